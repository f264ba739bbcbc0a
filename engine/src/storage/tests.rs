use operators::broadcast::Payload;

use super::*;

/// A generation whose array `a` counts from 0, in shards that end at these places.
fn sharded(ends: &[usize]) -> (tempfile::TempDir, Store, Files) {
    let folder = tempfile::tempdir().unwrap();
    let store = Store::open(folder.path().to_str().unwrap(), &[]).unwrap();
    let (mut out, mut start) = (Artifacts::new(store.clone()), 0);
    for &end in ends {
        out.shard("a", start..end, &[&Vec::from_iter(start as u32..end as u32)]).unwrap();
        start = end;
    }
    let files = out.finish().unwrap();
    (folder, store, files)
}

const ENDS: [usize; 5] = [300_001, 300_004, 700_000, 1 << 20, 1_500_003];

#[test]
fn any_slice_of_shards_is_that_of_the_whole_and_so_is_a_broadcast_copy() {
    let (_folder, store, files) = sharded(&ENDS);
    let places = [0, 1, 300_001, 300_003, 700_000, 1_100_000, 1_500_003];
    for (at, &start) in places.iter().enumerate() {
        for &end in &places[at..] {
            let slice = Generation::open(&store, &files).unwrap().slice::<u32>("a", start..end);
            assert!(slice.unwrap().iter().copied().eq(start as u32..end as u32), "{start}..{end}");
        }
    }
    let generation = Generation::open(&store, &files).unwrap();
    assert!(
        generation.array::<f32>("a").is_err() && generation.slice::<u32>("a", 0..1 << 21).is_err()
    );
    let copy = Generation::from_bytes(generation.to_bytes());
    assert!(copy.array::<u32>("a").unwrap().iter().copied().eq(0..1_500_003));
}

#[test]
fn large_shards_are_mapped_and_not_copied() {
    let (folder, store, files) = sharded(&ENDS);
    let _array = Generation::open(&store, &files).unwrap().array::<u32>("a").unwrap();
    let maps = std::fs::read_to_string("/proc/self/maps").unwrap();
    let own = maps.lines().filter(|line| line.contains(folder.path().to_str().unwrap()));
    let length = |line: &str| {
        let (start, end) = line.split_once(' ').unwrap().0.split_once('-').unwrap();
        usize::from_str_radix(end, 16).unwrap() - usize::from_str_radix(start, 16).unwrap()
    };
    assert!(own.map(length).sum::<usize>().abs_diff(4 * 1_500_003) < 5 * mapped::PAGE);
}

#[test]
fn a_process_needs_only_its_own_shards_and_a_lost_one_is_named() {
    let (folder, store, mut files) = sharded(&ENDS);
    let lost = "a.shard-0-300001.safetensors";
    std::fs::remove_file(folder.path().join(lost)).unwrap();
    let mut generation = Generation::open(&store, &files).unwrap();
    generation.place = (1, 2);
    let placement = generation.placement("a").unwrap();
    assert_eq!(generation.slice::<u32>("a", placement.own()).unwrap()[0], 300_004);
    assert_eq!([300_003, 300_004, 300_005].map(|row| placement.worker(row, 4)), [1, 2, 3]);
    assert!(generation.open_shards().unwrap_err().to_string().contains(lost));
    files.remove(lost);
    assert!(matches!(Generation::open(&store, &files), Err(StorageError::Damaged { .. })));
}
