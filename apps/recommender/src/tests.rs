use std::collections::BTreeMap;
use std::sync::Arc;

use operators::boost::{self, Loss, Params, Rounds};
use operators::forest::Kind;
use operators::random::Random;
use operators::team::{Team, TeamConfig, execute};

use crate::features::{FEATURES, Row};
use crate::lists::Lists;
use crate::ranker::{Tree, margins};
use crate::*;

fn on_workers<T: Send>(workers: usize, work: impl Fn(&mut Team) -> T + Sync + Send) -> T {
    execute(TeamConfig::threads(workers), work).unwrap().swap_remove(0)
}

fn data(team: &mut Team, users: &[Vec<Event>], items: usize) -> Data {
    let mut own = RowsBuilder::default();
    team.even_share(users.len()).for_each(|user| own.push(users[user].clone()));
    let (histories, sources) = (Histories::new(team, own), Source::ALL.map(|it| it.1).into());
    Data {
        histories,
        first_fresh: Arc::default(),
        items,
        descriptions: Arc::default(),
        sources,
        seed: 1,
    }
}

fn counted(team: &mut Team, users: &[Vec<Event>], items: usize) -> Model {
    let histories = data(team, users, items).histories;
    Model::new(&Sources::default().recount(team, &histories, items), histories, Arc::default())
}

/// Every pair's count, and each item's likes and dislikes, in units.
fn counts(model: &Model) -> BTreeMap<(usize, u32, u32), i64> {
    let mut counts = BTreeMap::new();
    for item in 0..model.items() as u32 {
        for (kind, table) in [&model.after, &model.before, &model.basket].into_iter().enumerate() {
            let row = table.row(item, &model.selection).iter();
            counts.extend(row.map(|it| ((kind, item, it.item), it.score as i64)));
        }
        let stats = model.trends.standings()(item).stats;
        let units = |count: f32| (count * counts::UNIT).round() as i64;
        counts.extend([((3, item, 0), units(stats.likes)), ((3, item, 1), units(stats.dislikes))]);
    }
    counts
}

#[test]
fn live_counts_equal_a_recount_after_late_events_deletes_and_erasures() {
    let mut random = Random::new(7);
    let event = |random: &mut Random| Event {
        name: 0,
        time_ms: random.below(500) as i64,
        item: random.below(30) as u32,
        weight: [1.0, 1.0, 2.5, 0.0, -2.0][random.below(5)],
        basket: random.below(3) as u32,
    };
    let mut users =
        Vec::from_iter((0..6).map(|_| Vec::from_iter((0..90).map(|_| event(&mut random)))));
    users.iter_mut().for_each(|events| events.sort_by_key(|event| event.time_ms));
    let mut live = on_workers(2, |team| counted(team, &users, 30));
    for step in 0..400 {
        let (user, event) = (random.below(users.len()), event(&mut random));
        let (plain, user) = (&mut users[user], user as u32);
        let before = live.histories.latest(user, usize::MAX, usize::MAX);
        if step == 300 {
            plain.clear();
            live.histories.erase(user);
        } else if step % 4 == 0 {
            plain.retain(|it| it.item != event.item);
            live.histories.delete(user, event.item);
        } else {
            plain.insert(plain.partition_point(|it| it.time_ms <= event.time_ms), event);
            live.histories.add(user, event);
        }
        let after = live.histories.latest(user, usize::MAX, usize::MAX);
        assert_eq!(after, *plain);
        let attitude = plain.iter().filter(|it| it.item == event.item).map(Event::attitude).max();
        assert_eq!(live.histories.attitudes(user)(event.item), attitude);
        count_changes(&before, &after, &mut |count, units| live.add_count(count, units.into()));
    }
    assert_eq!(counts(&live), counts(&on_workers(3, |team| counted(team, &users, 30))));
}

#[test]
fn trees_score_a_block_as_the_booster_scores_each_row() {
    let mut random = Random::new(1);
    let rows =
        Vec::from_iter((0..1000).map(|_| Row([0; FEATURES.len()].map(|_| random.normal() as f32))));
    let features = Vec::from_iter(FEATURES.iter().map(|it| it.0).step_by(9));
    let target = |row: &Row| f32::from(row[features[1]] * row[features[2]] > 0.3);
    let labels = (0..).zip(&rows).map(|(at, row)| (at / 10, at as u16 % 10, target(row)));
    let lists = Lists { labels: labels.collect(), rows: rows.clone(), cases: Vec::new() };
    let booster = on_workers(1, |team| {
        let mut params = Params::new(Loss::Listwise);
        params.rounds = Rounds::Exactly(12);
        let kinds = vec![Kind::Numeric; features.len()];
        let fit = boost::fit(team, &lists.select(&features, &|_| true), &kinds, &params, |_| {});
        team.wait(fit)
    });
    for (row, margin) in rows.iter().zip(margins(&Tree::all_of(&booster, &features), &rows)) {
        let values = Vec::from_iter(features.iter().map(|&feature| f64::from(row[feature])));
        assert!((booster.margins(&values)[0] - f64::from(margin)).abs() < 1e-5);
    }
}

/// The hit rate of each model, for 1,200 users who each take 8 of 500 items by the rule `next`.
fn hit_rates(next: impl Fn(&[Event], &mut Random) -> Option<u32>) -> BTreeMap<String, f64> {
    let mut random = Random::new(2);
    let mut user = |_| {
        let mut events = Vec::new();
        for _ in 0..8 {
            let item = next(&events, &mut random).unwrap_or_else(|| random.below(500) as u32);
            events.push(Event { time_ms: 0, item, weight: 1.0, basket: 0, name: 0 });
        }
        events
    };
    let users = Vec::from_iter((0..1200).map(&mut user));
    let figures = on_workers(2, |team| {
        let data = data(team, &users, 500);
        let holdout = Holdout::for_test(team, &data);
        compare(team, &data, &holdout, 15)
    });
    figures.into_iter().map(|(name, figures)| (name, figures.hit_rate.value)).collect()
}

#[test]
fn no_model_beats_chance_on_noise_so_none_has_read_its_answers() {
    let rates = hit_rates(|_, _| None);
    assert!(rates.len() == 8 && rates.values().all(|&rate| rate < 0.04), "{rates:?}");
}

#[test]
fn a_rule_that_holds_for_half_of_the_steps_is_found() {
    let rates = hit_rates(|events, random| {
        events.last().filter(|_| random.unit() < 0.5).map(|last| (last.item * 7 + 3) % 500)
    });
    for model in ["transitions alone", "sequence alone", "recommend"] {
        assert!(rates[model] > 0.45, "{rates:?}");
    }
    assert!(rates["popularity"] < 0.04);
}

/// What worker 0 gets of `work` on processes of so many workers, which are threads with real
/// connections on loopback.
fn on_processes<T: Send>(
    processes: usize,
    workers: usize,
    work: impl Fn(&mut Team) -> T + Sync,
) -> T {
    let free = || std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let listeners = Vec::from_iter((0..processes).map(|_| free()));
    let hosts =
        Vec::from_iter(listeners.into_iter().map(|it| it.local_addr().unwrap().to_string()));
    std::thread::scope(|scope| {
        let members = Vec::from_iter((0..processes).map(|process| {
            let config =
                TeamConfig { process, hosts: hosts.clone(), ..TeamConfig::threads(workers) };
            scope.spawn(|| execute(config, &work).unwrap().swap_remove(0))
        }));
        Vec::from_iter(members.into_iter().map(|it| it.join().unwrap())).swap_remove(0)
    })
}

#[test]
fn a_cluster_counts_ranks_and_scores_as_one_process_does() {
    let mut random = Random::new(3);
    let mut user = |_| {
        let (start, length) = (random.below(5000), 1 + random.below(40));
        let event = |at: usize| Event {
            name: 0,
            time_ms: (start + 1000 * (at / 3)) as i64,
            item: (random.unit().powi(3) * 200.0) as u32,
            weight: [1.0, 1.0, 2.5, 0.0, -2.0][random.below(5)],
            basket: 1 + at as u32 / 3,
        };
        Vec::from_iter((0..length).map(event))
    };
    let users = Vec::from_iter((0..400).map(&mut user));
    let build = |team: &mut Team| {
        let data = data(team, &users, 200);
        let trial = Trial::new(team, data, &|_, _| {});
        let tests = trial.choose_tests(0.2, false);
        let rankers = trial.fit(team, 7, &tests);
        let ndcg = score(team, &trial, &rankers, &tests).map(|[own, _]| own.ndcg.value);
        let mut tables = BTreeMap::new();
        trial
            .finish(team, &|_, _| {})
            .visit(&mut |name, words| _ = tables.insert(name.to_owned(), words.to_vec()));
        (
            ndcg,
            [Question::Next, Question::Together, Question::Again].map(|it| rankers.size(it)),
            tables,
        )
    };
    let (alone, cluster) = (on_workers(6, build), on_processes(3, 2, build));
    assert!(alone.0 > Some(0.0) && !alone.1.contains(&0), "{:?}", (alone.0, alone.1));
    assert_eq!((alone.0, alone.1), (cluster.0, cluster.1));
    alone.2.iter().for_each(|(name, words)| assert!(*words == cluster.2[name], "{name}"));
}
