use std::fs;
use std::path::Path;

use tempfile::TempDir;

use super::{block_of, values};
use crate::topic::{Address, Block, Bounds, Position, TopicError};

fn log() -> (TempDir, Address) {
    let dir = TempDir::new().unwrap();
    let file = dir.path().join("log.db");
    (dir, Address::Embedded { file, max_message_bytes: 2 << 20 })
}

super::suite::run_on!(log());

/// Text that compression leaves as it is.
fn secret(nth: u64) -> String {
    blake3::hash(&nth.to_le_bytes()).to_hex()[..24].to_owned()
}

fn bytes_in(dir: &Path) -> Vec<u8> {
    fs::read_dir(dir).unwrap().flat_map(|file| fs::read(file.unwrap().path()).unwrap()).collect()
}

#[test]
fn trimming_splits_a_block_and_offsets_outlive_the_last_record() {
    let (_dir, address) = log();
    let topic = address.open().unwrap();
    topic.append(vec![block_of(0..3), block_of(3..6)]).unwrap();
    topic.trim(&Position::single(4)).unwrap();
    assert_eq!(values(&*topic, 0), ["4", "5"]);

    topic.trim(&Position::single(99)).unwrap();
    let topic = address.open().unwrap();
    let six = Position::single(6);
    assert_eq!(topic.bounds().unwrap(), Bounds { start: six.clone(), end: six });
    assert!(values(&*topic, 0).is_empty());
    assert_eq!(topic.append(vec![block_of(6..7)]).unwrap(), Position::single(7));
}

#[test]
fn trimmed_records_leave_no_trace_and_no_used_room() {
    let (dir, address) = log();
    let topic = address.open().unwrap();
    let mut end = 0;
    let blocks = (0..600).map(|nth| {
        let start = end;
        end += if nth % 97 == 0 { 400 } else { 1 + nth * nth % 13 };
        block_of((start..end).map(secret))
    });
    topic.append(blocks.collect()).unwrap();
    let traces = |trimmed: std::ops::Range<u64>| {
        let bytes = bytes_in(dir.path());
        trimmed
            .filter(|&nth| memchr::memmem::find(&bytes, secret(nth).as_bytes()).is_some())
            .count()
    };
    assert!(traces(0..100) > 50, "the search must be able to find records");

    for start in (0..end).step_by(211) {
        topic.trim(&Position::single(start + 211)).unwrap();
        topic.scrub().unwrap();
        assert_eq!(traces(start..start + 211), 0, "after {start}");
    }
    assert!(bytes_in(dir.path()).len() < 100_000);
}

#[test]
fn a_damaged_block_is_reported() {
    let (dir, address) = log();
    address.open().unwrap().append(vec![Block::of("", secret(0))]).unwrap();
    let file = dir.path().join("log.db");
    let mut bytes = fs::read(&file).unwrap();
    let at = memchr::memmem::find(&bytes, &secret(0).as_bytes()[8..]).unwrap();
    bytes[at] ^= 1;
    fs::write(&file, bytes).unwrap();

    let mut cursor = address.open().unwrap().cursor(&Position::default()).unwrap();
    let error = cursor.poll(super::PATIENCE).unwrap_err();
    assert!(matches!(&error, TopicError::Unusable { cause, .. } if cause.contains("damaged")));
}

#[test]
fn a_newer_format_is_refused_untouched() {
    let (dir, address) = log();
    drop(address.open().unwrap());
    let newer = rusqlite::Connection::open(dir.path().join("log.db")).unwrap();
    newer.execute_batch("PRAGMA user_version = 2").unwrap();
    drop(newer);
    let before = bytes_in(dir.path());

    let error = address.open().err().unwrap();
    assert!(error.to_string().contains("upgrade"), "{error}");
    assert!(bytes_in(dir.path()) == before);
}

#[test]
fn a_lone_writer_spares_the_write_ahead_log_and_then_goes_back_to_it() {
    let (dir, address) = log();
    let topic = address.open().unwrap();
    // Byte 18 of an SQLite file is 2 with a write-ahead log, and 1 without.
    let mode = || fs::read(dir.path().join("log.db")).unwrap()[18];
    let append = |first: u64| {
        let mut modes = Vec::new();
        let chunks = [first, first + 1].into_iter().inspect(|_| modes.push(mode()));
        topic.append_alone(&mut chunks.map(|at| vec![block_of(at..at + 1)])).unwrap();
        (modes[0], mode())
    };
    assert_eq!(append(0), (1, 2));
    let other = address.open().unwrap();
    assert_eq!(append(2), (2, 2));
    assert_eq!([values(&*topic, 0), values(&*other, 0)], [["0", "1", "2", "3"]; 2]);
}
