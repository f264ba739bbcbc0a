//! What every back end must do. Each test gets a way to open one empty topic again and again.

use std::sync::Arc;
use std::time::Duration;

use super::{PATIENCE, block_of, read, records_of, values};
use crate::topic::{Address, Block, Position, Topic, WriteTag};

/// Makes a test of each function here, on the topic that `$fixture()` returns with its guard.
macro_rules! run_on {
    ($fixture:expr) => {
        super::suite::run_on!($fixture;
            records_come_back_with_keys_marks_and_headers,
            a_cursor_starts_inside_a_block,
            a_waiting_cursor_gets_what_another_writer_appends,
            each_of_many_writers_learns_where_its_records_end,
            a_bulk_append_keeps_the_order_of_its_chunks,
            the_largest_message_passes
        );
    };
    ($fixture:expr; $($test:ident),*) => {$(
        #[test]
        fn $test() {
            let (_guard, address) = $fixture;
            super::suite::$test(&address);
        }
    )*};
}
pub(super) use run_on;

pub fn records_come_back_with_keys_marks_and_headers(address: &Address) {
    let mut marked = Block::default().with_header("run", 7).with_header("empty", "");
    marked.write = Some(WriteTag { id: "a b:ü".into(), index: 40, time_ms: Some(-1) });
    marked.push(b"", b"no key");
    marked.push("ключ".as_bytes(), b"\xff\0 not text");
    marked.push(b"", b"");
    let mut of_a_file = block_of(["x", "y"]);
    of_a_file.write = Some(WriteTag { id: "file".into(), index: 0, time_ms: None });
    let mut blocks = vec![marked, Block::default(), Block::of("UP", "plain"), of_a_file];

    let end = address.open().unwrap().append(blocks.clone()).unwrap();

    assert_eq!(end, Position::single(6));
    blocks.iter_mut().zip([0, 3, 3, 4]).for_each(|(block, offset)| block.offset = offset);
    let expected: Vec<_> = blocks.iter().flat_map(records_of).collect();
    assert_eq!(read(&*address.open().unwrap(), &Position::default()), expected);
}

pub fn a_cursor_starts_inside_a_block(address: &Address) {
    let topic = address.open().unwrap();
    let mut block = block_of(0..5);
    block.write = Some(WriteTag { id: "w".into(), index: 10, time_ms: None });
    topic.append(vec![block]).unwrap();
    let rest = read(&*topic, &Position::single(3));
    let places: Vec<_> = rest.iter().map(|r| (r.offset, r.write.as_ref().unwrap().index)).collect();
    assert_eq!(places, [(3, 13), (4, 14)]);
}

pub fn a_waiting_cursor_gets_what_another_writer_appends(address: &Address) {
    let mut cursor = address.open().unwrap().cursor(&Position::default()).unwrap();
    assert_eq!(cursor.poll(Duration::from_millis(10)).unwrap(), None);
    let started_ms = crate::clock::now_ms();
    std::thread::scope(|scope| {
        scope.spawn(|| address.open().unwrap().append(vec![Block::of("k", "late")]).unwrap());
        let block = cursor.poll(PATIENCE).unwrap().unwrap();
        assert!(block.arrival(0).0.is_some_and(|arrived_ms| arrived_ms >= started_ms));
        assert_eq!(block.arrived_at(None), Block::of("k", "late"));
    });
}

pub fn each_of_many_writers_learns_where_its_records_end(address: &Address) {
    let handles: [Arc<dyn Topic>; 2] = [address.open().unwrap(), address.open().unwrap()];
    let write = |writer: usize| {
        let ends = (0..10).map(|nth| {
            let last = format!("{writer}/{nth}");
            let end = handles[writer % 2].append(vec![block_of(["first", &last])]).unwrap();
            (end.get(0), last)
        });
        ends.collect::<Vec<_>>()
    };
    let ends: Vec<_> = std::thread::scope(|scope| {
        let writers: Vec<_> = (0..8).map(|writer| scope.spawn(move || write(writer))).collect();
        writers.into_iter().flat_map(|writer| writer.join().unwrap()).collect()
    });
    let stored = values(&*handles[0], 0);
    assert_eq!(stored.len(), 160);
    ends.iter().for_each(|(end, last)| assert_eq!(&stored[*end as usize - 1], last));
}

pub fn a_bulk_append_keeps_the_order_of_its_chunks(address: &Address) {
    let topic = address.open().unwrap();
    let mut chunks = [0..3, 3..3, 3..4, 4..9].map(|range| vec![block_of(range)]).into_iter();
    assert_eq!(topic.append_bulk(&mut chunks).unwrap(), Position::single(9));
    assert_eq!(values(&*topic, 0), Vec::from_iter((0..9).map(|n| n.to_string())));
}

pub fn the_largest_message_passes(address: &Address) {
    let topic = address.open().unwrap();
    let mut value = vec![0; topic.max_message_bytes()];
    blake3::Hasher::new().finalize_xof().fill(&mut value);
    topic.append(vec![Block::of("MODEL", &value).with_header("generation", "1")]).unwrap();
    assert!(read(&*topic, &Position::default())[0].value == value);
}
