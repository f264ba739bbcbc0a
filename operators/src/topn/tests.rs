use std::collections::BTreeSet;
use std::thread;

use super::*;
use crate::random::Random;
use crate::simd::Level;
use crate::vector::dot;

type Shape = fn(&mut Random, usize) -> Vec<f32>;

fn scaled(random: &mut Random, features: usize, scale: f64) -> Vec<f32> {
    (0..features).map(|_| (random.normal() * scale) as f32).collect()
}

const NORMAL: Shape = |random, features| scaled(random, features, 1.0);

const SHAPES: [(&str, Shape); 8] = [
    ("normal", NORMAL),
    ("skewed lengths", |random, features| {
        let scale = (3.0 * random.normal()).exp();
        scaled(random, features, scale)
    }),
    ("one large feature", |random, features| {
        let mut vector = scaled(random, features, 0.01);
        vector[random.below(features.min(3))] = random.normal().signum() as f32;
        vector
    }),
    ("nearly parallel", |random, features| {
        scaled(random, features, 0.003).iter().map(|value| value + 1.0).collect()
    }),
    ("mostly zero", |random, features| {
        let scale = f64::from(random.below(100) == 0);
        scaled(random, features, scale)
    }),
    ("subnormal", |random, features| scaled(random, features, 1e-42)),
    ("huge", |random, features| scaled(random, features, 1e37)),
    ("tied", |random, features| (0..features).map(|_| random.below(3) as f32 - 1.0).collect()),
];

fn items(random: &mut Random, shape: Shape, count: usize, features: usize) -> Items {
    let vectors: Vec<f32> = (0..count).flat_map(|_| shape(random, features)).collect();
    let index = build_index(&vectors, features);
    Items::new(features, vectors, index).unwrap()
}

fn query(items: &Items, vector: Vec<f32>, metric: Metric, count: usize) -> Query {
    Query { vector, metric, count, allowed: items.all() }
}

/// Scores every item and sorts.
fn plain_scan(items: &Items, query: &Query, rescore: impl Fn(u32, f64) -> f64) -> Vec<Hit> {
    let length = |vector: &[f32]| dot(vector, vector).sqrt();
    let hit = |slot| {
        let row = items.row(slot);
        let vector = items.vector(row).unwrap();
        let score = match (dot(&query.vector, vector), query.metric) {
            (0.0, _) => 0.0,
            (product, Metric::Dot) => product,
            (product, Metric::Cosine) => product / (length(&query.vector) * length(vector)),
        };
        (Hit { row, score: rescore(row, score) }, items.rank(slot))
    };
    let mut hits: Vec<_> = query.allowed.slots().map(hit).collect();
    hits.retain(|(hit, _)| !hit.score.is_nan());
    hits.sort_by(|a, b| b.0.score.partial_cmp(&a.0.score).unwrap().then(a.1.cmp(&b.1)));
    hits.into_iter().map(|(hit, _)| hit).take(query.count).collect()
}

fn assert_exact(items: &Items, queries: &[Query], case: &str) {
    let expected: Vec<_> = queries.iter().map(|query| plain_scan(items, query, |_, s| s)).collect();
    for level in Level::tested() {
        assert_eq!(items.search_at(level, queries.to_vec(), None), expected, "{case}, {level}");
    }
}

#[test]
fn the_dot_product_is_accumulated_in_f64() {
    let left: Vec<f32> = (1..=19).map(|n| n as f32 * 1e20).collect();
    let expected: f64 = left.iter().map(|&value| f64::from(value).powi(2)).sum();
    assert!((dot(&left, &left) / expected - 1.0).abs() < 1e-15);
}

#[test]
fn every_shape_of_vectors_matches_a_plain_scan() {
    for (name, shape) in SHAPES {
        for (features, count) in [(1, 600), (2, 600), (7, 1100), (50, 600), (251, 280)] {
            let random = &mut Random::new(1).named(name).at(features as u64);
            let items = items(random, shape, count, features);
            let opposite = shape(random, features).iter().map(|value| -value).collect();
            let queries = [
                query(&items, shape(random, features), Metric::Dot, 10),
                query(&items, shape(random, features), Metric::Cosine, 10),
                query(&items, opposite, Metric::Dot, 3),
                query(&items, NORMAL(random, features), Metric::Dot, 1),
                query(&items, NORMAL(random, features), Metric::Cosine, count * 3 / 4),
                query(&items, NORMAL(random, features), Metric::Dot, count * 3 / 4),
                query(&items, vec![0.0; features], Metric::Cosine, 5),
            ];
            assert_exact(&items, &queries, &format!("{name}, {features} features"));
        }
    }
}

#[test]
fn changed_added_and_removed_items_match_a_plain_scan_under_any_filter() {
    for (name, shape) in [SHAPES[1], SHAPES[7]] {
        let random = &mut Random::new(2).named(name);
        let mut items = items(random, shape, 1500, 6);
        for round in 0..4 {
            for _ in 0..200 {
                let row = random.below(items.rows()) as u32;
                match random.below(4) {
                    0 => items.unset(row),
                    1 => {
                        let row = items.add_row(random.bits() as u32);
                        items.set(row, &shape(random, 6));
                    }
                    _ => items.set(row, &shape(random, 6)),
                }
            }
            let filtered = |(one_in, metric)| {
                let mut tag = SlotSet::default();
                let rows = (0..items.rows() as u32).filter(|_| random.below(one_in) == 0);
                rows.for_each(|row| tag.insert(items.slot(row)));
                let mut query = query(&items, shape(random, 6), metric, 10);
                query.allowed.keep_any([&tag]);
                query
            };
            let cases = [1, 3, 20, 80, 500].map(|n| [(n, Metric::Dot), (n, Metric::Cosine)]);
            let queries: Vec<_> = cases.into_iter().flatten().map(filtered).collect();
            assert_exact(&items, &queries, &format!("{name}, round {round}"));
        }
    }
}

#[test]
fn rescoring_comes_before_ranking() {
    let random = &mut Random::new(3);
    let items = items(random, SHAPES[1].1, 900, 5);
    let lower = |row, score: f64| if row % 3 == 0 { f64::NAN } else { score - f64::from(row % 7) };
    let invert = |_, score: f64| -score;
    let rescores =
        [Rescore { score: &lower, may_raise: false }, Rescore { score: &invert, may_raise: true }];
    for rescore in rescores {
        let query = query(&items, NORMAL(random, 5), Metric::Dot, 10);
        let expected = plain_scan(&items, &query, rescore.score);
        assert_eq!(items.search_above(query.clone(), rescore, expected[4].score), expected[..4]);
        assert_eq!(items.search_rescored(query, rescore), expected);
    }
}

#[test]
fn sampling_searches_the_longest_items_and_still_fills_the_list() {
    let random = &mut Random::new(8);
    let items = items(random, NORMAL, 2560, 40).sampling(0.1);
    let whole = query(&items, NORMAL(random, 40), Metric::Dot, 10);
    let longest = Query { allowed: Mask::first(256), ..whole.clone() };
    let mut others = whole.clone();
    longest.allowed.slots().for_each(|slot| others.allowed.remove(slot));

    let sampled = items.search(whole.clone());
    assert_eq!(sampled, plain_scan(&items, &longest, |_, score| score));
    assert_ne!(sampled, plain_scan(&items, &whole, |_, score| score));
    assert_eq!(items.search(others).len(), 10);
    assert_exact(&items, &[Query { metric: Metric::Cosine, ..whole }], "cosine");
}

#[test]
fn the_bound_on_a_cosine_is_tight() {
    let random = &mut Random::new(4);
    let items = items(random, NORMAL, 5000, 16);
    let query = query(&items, NORMAL(random, 16), Metric::Cosine, 10);
    let probe = codes::Probe::new(&query.vector, codes::length(&query.vector));
    let span = &items.layout.stripe(&items.index, 0).0.span;
    assert!(probe.cosine_ceiling(0, span) < 0.03);
}

/// The scans are long, so that the checkpoint moves far from the end.
#[test]
fn scans_that_stop_at_checkpoints_match_a_plain_scan() {
    const FEATURES: usize = 61;
    const STRIPES: usize = 200;
    let early: Shape = |random, features| {
        let scale = (0.3 * random.normal()).exp();
        let values = (0..).zip(scaled(random, features, scale));
        values.map(|(at, value)| value * 0.85_f32.powi(at)).collect()
    };
    let random = &mut Random::new(8);
    let mut vectors: Vec<f32> =
        (0..STRIPES * codes::STRIPE).flat_map(|_| early(random, FEATURES)).collect();
    // A few items are close to one query only in the features that a scan would skip.
    let late: Vec<f32> = early(random, FEATURES).into_iter().rev().collect();
    for vector in vectors.chunks_mut(FEATURES).step_by(4001) {
        let scale = (0.5 * random.normal()).exp() as f32;
        for (value, late) in vector.iter_mut().zip(&late) {
            *value = scale * (late + 0.02 * random.normal() as f32);
        }
    }
    let index = build_index(&vectors, FEATURES);
    let (mut of_first_release, head) = (index.clone(), size_of::<codes::Head>() / 8);
    let words = codes::Layout { features: FEATURES }.stripe_words();
    for stripe in of_first_release.chunks_exact_mut(words).take(STRIPES) {
        stripe[head - 4..head].fill(0);
    }
    for (case, index) in [("today's index", index), ("the first release's", of_first_release)] {
        let items = Items::new(FEATURES, vectors.clone(), index).unwrap();
        for vector in [late.clone(), early(random, FEATURES), NORMAL(random, FEATURES)] {
            for metric in [Metric::Dot, Metric::Cosine] {
                let queries = [1, 3].map(|count| query(&items, vector.clone(), metric, count));
                assert_exact(&items, &queries, &format!("{case}, {metric:?}"));
            }
        }
    }
}

#[test]
fn threads_that_share_passes_get_their_own_answers() {
    let items = &items(&mut Random::new(5), SHAPES[1].1, 60_000, 2);
    thread::scope(|scope| {
        for seed in 0..8 {
            scope.spawn(move || {
                let query = query(items, NORMAL(&mut Random::new(seed), 2), Metric::Cosine, 5);
                let alone = items.search_all(vec![query.clone()]).remove(0);
                (0..3).for_each(|_| assert_eq!(items.search(query.clone()), alone));
            });
        }
    });
}

#[test]
fn empty_and_unanswerable_questions_get_empty_answers() {
    let random = &mut Random::new(6);
    let (none, some) = (items(random, NORMAL, 0, 2), items(random, NORMAL, 5, 2));
    assert_eq!(none.search(query(&none, vec![1.0, 0.0], Metric::Dot, 3)), []);
    assert_eq!(some.search(query(&some, vec![1.0, 0.0], Metric::Dot, 0)), []);
    assert_eq!(some.search(query(&some, vec![f32::INFINITY, 0.0], Metric::Dot, 3)), []);
    assert_eq!(some.search(query(&some, vec![1.0, 0.0], Metric::Dot, usize::MAX)).len(), 5);
}

#[test]
fn an_index_of_other_vectors_is_refused() {
    assert!(Items::new(2, vec![0.0; 600], build_index(&[0.0; 4], 2)).is_err());
    assert!(Items::new(0, Vec::new(), Vec::new()).is_err());
}

#[test]
fn a_set_holds_the_same_members_as_a_list_and_as_a_bitmap() {
    let random = &mut Random::new(7);
    let (mut set, mut expected) = (SlotSet::default(), BTreeSet::new());
    for step in 1..=3000 {
        let slot = Slot(random.below(20_000) as u32);
        set.insert(slot);
        expected.insert(slot);
        if step % 3 == 0 {
            set.remove(expected.pop_first().unwrap());
        }
        if step % 300 == 0 {
            let (mut kept, mut rest) = (Mask::first(20_000), Mask::first(20_000));
            kept.keep_any([&set]);
            rest.remove_all(&set);
            assert_eq!(kept.slots().collect::<BTreeSet<_>>(), expected);
            assert_eq!(rest.count(), 20_000 - expected.len());
            assert!((0..).map_while(|nth| kept.nth(nth)).eq(expected.iter().copied()));
            assert_eq!(set.contains(slot), expected.contains(&slot));
            assert!(set.bytes() <= 8 * expected.len());
        }
    }
}
