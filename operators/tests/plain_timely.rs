//! The operators in timely programs that have no team. Each process of a cluster is a thread of
//! this one, with real connections on loopback.

mod support;

use std::cell::RefCell;
use std::rc::Rc;
use std::sync::Arc;
use std::thread;

use operators::als::{self, Factorisation, Feedback, SparseRows, TrainAls, Training};
use operators::collectives::{AllGather, AllToAll, Collectives};
use operators::forest::{self, Example, FitForest, Kind, Objective, Params};
use operators::kmeans::{self, DenseRows, FitKMeans, Points, Seeding, Settings};
use operators::random::Random;
use operators::team::{self, Team, TeamConfig};
use operators::timely::dataflow::StreamVec;
use operators::timely::dataflow::operators::vec::{Input, Map};
use operators::timely::dataflow::operators::{Enter, Leave};
use operators::timely::order::Product;
use operators::timely::worker::Worker;
use operators::timely::{self, CommunicationConfig, Config};

use self::support::free_address;

/// Processes, and workers in each.
const SHAPES: [(usize, usize); 3] = [(1, 1), (1, 3), (2, 2)];
const EPOCHS: u64 = 3;

/// The results of `work`, by worker.
fn plain<R: Send + 'static>(
    (processes, threads): (usize, usize),
    work: impl Fn(&mut Worker) -> R + Clone + Send + Sync + 'static,
) -> Vec<R> {
    if processes * threads == 1 {
        return vec![timely::execute_directly(work)];
    }
    let addresses = Vec::from_iter((0..processes).map(|_| free_address()));
    let start = |process| {
        let (addresses, mut config) = (addresses.clone(), Config::process(threads));
        if processes > 1 {
            config.communication = CommunicationConfig::Cluster {
                threads,
                process,
                addresses,
                report: false,
                zerocopy: false,
            };
        }
        let work = work.clone();
        thread::spawn(|| timely::execute(config, work).unwrap().join())
    };
    let running = Vec::from_iter((0..processes).map(start));
    running.into_iter().flat_map(|process| process.join().unwrap()).map(Result::unwrap).collect()
}

/// Feeds `operator` each epoch's `records` before the first step, and returns what it yields.
fn epochs<D: Clone + 'static, R: 'static>(
    worker: &mut Worker,
    records: impl Fn(u64) -> Vec<D>,
    operator: impl for<'s> FnOnce(StreamVec<'s, u64, D>) -> StreamVec<'s, u64, R>,
) -> Vec<(u64, R)> {
    let results = Rc::new(RefCell::new(Vec::new()));
    let mut input = worker.dataflow(|scope| {
        let ((input, stream), results) = (scope.new_input(), Rc::clone(&results));
        operator(stream).kernel("Keep", move |&epoch, it| results.borrow_mut().push((epoch, it)));
        input
    });
    for epoch in 0..EPOCHS {
        input.advance_to(epoch);
        input.send_batch(&mut records(epoch));
    }
    drop(input);
    while worker.has_dataflows() {
        worker.step_or_park(None);
    }
    let mut results = results.take();
    results.sort_by_key(|result| result.0);
    results
}

fn each_epoch<R>(result: impl Fn(u64) -> R) -> Vec<(u64, R)> {
    (0..EPOCHS).map(|epoch| (epoch, result(epoch))).collect()
}

fn on_team<R: Send>(workers: usize, work: impl Fn(&mut Team) -> R + Sync) -> R {
    team::execute(TeamConfig::threads(workers), work).unwrap().remove(0)
}

/// A worker's share of `rows`. The last of several has none.
fn share<D>(rows: Vec<D>, worker: usize, peers: usize) -> Vec<D> {
    let is_own = |at: usize| at % (peers - 1).max(1) == worker;
    rows.into_iter().enumerate().filter(|(at, _)| is_own(*at)).map(|(_, row)| row).collect()
}

#[test]
fn collectives_match_plain_loops() {
    let part = |worker: usize, epoch: u64| vec![10 * epoch + worker as u64; worker % 3];
    for shape in SHAPES {
        let peers = shape.0 * shape.1;
        let results = plain(shape, move |worker| {
            let me = worker.index();
            let own = |epoch| vec![part(me, epoch)];
            let addressed = |epoch| vec![Vec::from_iter((0..peers).map(|to| (epoch, me, to)))];
            let reduced = epochs(worker, own, |parts| {
                let outer = parts.scope();
                outer.scoped::<Product<u64, u32>, _, _>("Nested", |inner| {
                    parts.enter(inner).all_reduce(|all, more| all.extend(more)).leave(outer)
                })
            });
            let gathered = epochs(worker, own, |parts| parts.all_gather().map(|all| all.to_vec()));
            (reduced, gathered, epochs(worker, addressed, |values| values.all_to_all()))
        });
        let joined = each_epoch(|epoch| (0..peers).flat_map(|from| part(from, epoch)).collect());
        for (me, (reduced, gathered, received)) in results.into_iter().enumerate() {
            assert_eq!((&reduced, &gathered), (&joined, &joined), "{shape:?}");
            let due = each_epoch(|epoch| (0..peers).map(|from| (epoch, from, me)).collect());
            assert_eq!(received, due, "{shape:?}");
        }
    }
}

#[test]
fn a_broadcast_from_any_worker_leaves_one_copy_in_each_process() {
    for shape in SHAPES {
        let results = plain(shape, |worker| {
            let (me, peers) = (worker.index() as u64, worker.peers() as u64);
            let own = |epoch| Vec::from_iter(((epoch + 1) % peers == me).then_some(7 * epoch));
            epochs(worker, own, |values| values.broadcast_shared())
        });
        for (worker, copies) in results.iter().enumerate() {
            assert_eq!(*copies, each_epoch(|epoch| Arc::new(7 * epoch)), "{shape:?}");
            let of_first = &results[worker / shape.1 * shape.1];
            assert!(copies.iter().zip(of_first).all(|(a, b)| Arc::ptr_eq(&a.1, &b.1)), "{shape:?}");
        }
    }
}

#[test]
fn als_gives_the_model_of_a_team() {
    const USERS: u32 = 12;
    const ITEMS: u32 = 10;
    let objective = als::Objective { feedback: Feedback::Implicit { alpha: 1.0 }, lambda: 0.1 };
    let training = Training { objective, features: 3, iterations: 3, seed: 1 };
    let row = |epoch: u64, user: u32| {
        let items = (0..ITEMS).filter(move |item| (user * item + epoch as u32) % 4 < 2);
        items.map(move |item| (user, item, 1.0 + item as f32))
    };
    let vectors = |model: Factorisation| {
        [model.users, model.items].map(|side| Vec::from_iter(side.vectors().flatten().copied()))
    };
    for shape in SHAPES {
        let peers = shape.0 * shape.1;
        let expected = each_epoch(|epoch| {
            on_team(peers, |team| {
                let lengths =
                    Vec::from_iter((0..USERS).map(|it| 2 * row(epoch, it).count() as u64));
                let users = als::balance(&lengths, peers)[team.index()].clone();
                let mut by_user = SparseRows::starting_at(users.start, 0);
                for (user, item, strength) in users.clone().flat_map(|user| row(epoch, user)) {
                    by_user.push(user, item, 2.0 * strength);
                }
                by_user.extend_to(users.end);
                let by_item = by_user.transpose(team, ITEMS as usize);
                let fit = als::train(team, training, by_user.into(), by_item.into(), |_, _| {});
                vectors(team.wait(fit))
            })
        });
        let results = plain(shape, move |worker| {
            let me = worker.index();
            // Every pair comes twice, and in no useful order.
            let twice = |epoch| (0..2 * USERS).rev().flat_map(move |at| row(epoch, at % USERS));
            let pairs = |epoch| share(twice(epoch).collect(), me, peers);
            epochs(worker, pairs, |pairs| pairs.train_als(training).map(vectors))
        });
        assert_eq!(results, vec![expected; peers], "{shape:?}");
    }
}

fn examples(epoch: u64) -> Vec<Example> {
    let mut random = Random::new(epoch);
    // The last epoch has enough distinct values to need codes of two bytes.
    let distinct = if epoch + 1 < EPOCHS { 20 } else { 2000 };
    let example = |id| {
        let values = vec![random.below(distinct) as f64, random.below(3) as f64];
        Example { id, target: (values[0] / distinct as f64 + values[1]).round() % 2.0, values }
    };
    (0..400).map(example).collect()
}

const SETTINGS: Settings =
    Settings { k: 4, iterations: 5, seeding: Seeding::Parallel { runs: 1 }, seed: 7 };
const FEATURES: [Kind; 2] = [Kind::Numeric, Kind::Categorical(3)];

#[test]
fn kmeans_gives_the_clusters_of_a_team() {
    for shape in SHAPES {
        let peers = shape.0 * shape.1;
        let expected = each_epoch(|epoch| {
            Ok(on_team(peers, |team| {
                let own = share(examples(epoch), team.index(), peers);
                let rows = DenseRows::collect(2, own.iter().map(|row| &row.values[..]));
                let ids = own.iter().map(|row| row.id).collect();
                let points = Rc::new(Points::prepare(team, rows, ids, false));
                let fit = kmeans::fit(team, points, SETTINGS, |_| {});
                team.wait(fit)
            }))
        });
        let results = plain(shape, move |worker| {
            let me = worker.index();
            let own = |epoch| share(examples(epoch), me, peers);
            epochs(worker, own, |rows| rows.map(|row| (row.id, row.values)).fit_kmeans(2, SETTINGS))
        });
        assert_eq!(results, vec![expected; peers], "{shape:?}");
    }
}

#[test]
fn a_forest_is_that_of_a_team() {
    for (shape, objective) in
        SHAPES.into_iter().zip([Objective::Gini(2), Objective::Variance, Objective::Entropy(2)])
    {
        let peers = shape.0 * shape.1;
        let params =
            move || Params { trees: 2, max_bins: 300, subtree_rows: 60, ..Params::new(objective) };
        let expected = each_epoch(|epoch| {
            Ok(on_team(peers, |team| {
                let own = share(examples(epoch), team.index(), peers);
                let fit = forest::fit(team, &own, &FEATURES, &params(), |_| {});
                team.wait(fit)
            }))
        });
        let results = plain(shape, move |worker| {
            let me = worker.index();
            let own = |epoch| share(examples(epoch), me, peers);
            epochs(worker, own, |rows| rows.fit_forest(&FEATURES, &params()))
        });
        assert_eq!(results, vec![expected; peers], "{shape:?}");
    }
}

#[test]
fn an_invalid_row_is_named_on_every_worker_and_spoils_only_its_epoch() {
    let results = plain((1, 3), |worker| {
        let me = worker.index();
        let own = |epoch| {
            let mut rows = examples(epoch);
            match epoch {
                0 => [8, 5].into_iter().for_each(|row| rows[row].values.push(0.0)),
                1 => rows[6].values[1] = f64::INFINITY,
                _ => rows[7].values[0] = f64::NAN,
            }
            share(rows, me, 3)
        };
        let params = Params { trees: 1, ..Params::new(Objective::Gini(2)) };
        let forests =
            epochs(worker, own, |rows| rows.fit_forest(&FEATURES, &params).map(Result::err));
        let clusters = epochs(worker, own, |rows| {
            rows.map(|row| (row.id, row.values)).fit_kmeans(2, SETTINGS).map(Result::err)
        });
        [forests, clusters]
    });
    for errors in results.into_iter().flatten() {
        let ids = Vec::from_iter(errors.iter().map(|(_, error)| error.as_ref().map(|it| it.id)));
        assert_eq!(ids, [Some(5), Some(6), None]);
        let message = errors[0].1.as_ref().unwrap().to_string();
        assert_eq!(message, "row 5 has 3 values, not 2; correct it or leave it out");
    }
}
