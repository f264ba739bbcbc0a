use std::ops::ControlFlow::{Break, Continue};

use super::*;

#[test]
fn blocking_collectives_keep_worker_order() {
    for workers in [1, 3] {
        execute(TeamConfig::threads(workers), |team| {
            let (me, all) = (team.index(), (0..workers).collect::<Vec<_>>());
            let got = team.exchange(all.iter().map(|&to| (me, to)).collect());
            assert_eq!(got, all.iter().map(|&from| (from, me)).collect::<Vec<_>>());
            assert_eq!(team.scatter(team.is_leader().then(|| all.clone())), me);
            assert_eq!(team.gather(me), team.is_leader().then(|| all.clone()));
            assert_eq!(team.all_reduce(vec![me], |sum, part| sum.extend(part)), all);
            assert_eq!(*team.broadcast(team.is_leader().then_some(7)), 7);
            assert_eq!(team.agree(Ok::<_, usize>(me)), Ok(me));
            let outcome = team.agree(if me == 0 { Ok(()) } else { Err(me) });
            assert_eq!(outcome, if workers == 1 { Ok(()) } else { Err(1) });
            let share = Vec::from_iter(team.even_share(7));
            assert_eq!(team.all_reduce(share, Vec::extend), Vec::from_iter(0..7));
        })
        .unwrap();
    }
}

#[test]
fn two_loops_gather_side_by_side() {
    let config = TeamConfig { profile: true, ..TeamConfig::threads(3) };
    execute(config, |team| {
        let me = team.index() as u64;
        let fits = [4, 9].map(|rounds| {
            team.launch("Fit", |scope| {
                repeat(scope, 0, |sums| {
                    sums.kernel("Part", move |_, sum| vec![sum + me]).all_gather().kernel(
                        "Sum",
                        move |round, all| {
                            let sum = all.iter().sum();
                            if round + 1 < rounds { Continue(sum) } else { Break(sum) }
                        },
                    )
                })
            })
        });
        let plain = |rounds| (0..rounds).fold(0, |sum, _| 3 * sum + 3);
        assert_eq!(fits.map(|fit| team.wait(fit)), [plain(4), plain(9)]);
        if let Some(profile) = team.profile() {
            assert!(profile.workers[2].operators.iter().any(|operator| operator.name == "Part"));
        }
    })
    .unwrap();
}
