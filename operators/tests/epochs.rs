//! A program of its own, so that no other test's memory is counted.
#![cfg(target_os = "linux")]

use operators::cooccurrence::PairFinder;
use operators::team::{self, TeamConfig};

fn resident_pages() -> u64 {
    let figures = std::fs::read_to_string("/proc/self/statm").unwrap();
    figures.split(' ').nth(1).unwrap().parse().unwrap()
}

#[test]
fn a_million_epochs_with_no_data_leave_memory_flat() {
    let grown = team::execute(TeamConfig::threads(1), |team| {
        let mut finder = PairFinder::install(team, Box::new(|_| false));
        assert_eq!(finder.advance(team, [(0..3).collect()]).len(), 3);
        let mut pages_after = |epochs| {
            (0..epochs).for_each(|_| assert!(finder.advance(team, []).is_empty()));
            resident_pages()
        };
        let before = pages_after(1_000);
        pages_after(1_000_000).saturating_sub(before)
    });
    let grown = grown.unwrap()[0];
    assert!(grown < 256, "memory grew by {grown} pages");
}
