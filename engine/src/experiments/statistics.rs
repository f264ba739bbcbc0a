//! Intervals that stay valid however often they are read.
//!
//! Users are dealt to arms at random. So if two arms are equal, each next user to convert is in one
//! of them with the chance of its share, however late people buy and whatever the season. A beta
//! mixture of that coin's likelihood is a martingale, and by Ville's inequality it ever exceeds
//! 1/α with a chance of at most α. See Lindon and Malek, "Anytime-valid inference for multinomial
//! count data", 2022.

use serde::Serialize;

/// The chance that any arm is ever wrongly called different from the control.
pub(super) const ALPHA: f64 = 0.05;
/// The same for the warning of an uneven split.
const SPLIT_ALPHA: f64 = 0.001;
/// The mixture's weight, in conversions. With equal shares, it expects lifts of about 30%.
const PRIOR: f64 = 50.0;

/// How an arm compares with the control.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Verdict {
    Control,
    Undecided,
    Better,
    Worse,
}

#[derive(Clone, Copy, Default)]
pub(super) struct Counts {
    /// The share of the users that the arm was to get.
    pub share: f64,
    pub users: u64,
    pub converted: u64,
}

/// The logarithm of the evidence against the given `odds` of the first count's kind, for a mixture
/// around the share that was `expected`.
fn evidence(counts: [u64; 2], expected: f64) -> impl Fn(f64) -> f64 {
    let log_beta = |a: f64, b: f64| libm::lgamma(a) + libm::lgamma(b) - libm::lgamma(a + b);
    let ([own, other], a, b) =
        (counts.map(|it| it as f64), PRIOR * expected, PRIOR * (1.0 - expected));
    let mixed = log_beta(a + own, b + other) - log_beta(a, b);
    move |odds| mixed + own * odds.recip().ln_1p() + other * odds.ln_1p()
}

/// The least and the greatest lift of `arm` over `control` that the counts allow. -1 is no
/// conversion at all, and the greatest may be infinite.
pub(super) fn lift_interval(arm: Counts, control: Counts, alpha: f64) -> [f64; 2] {
    if arm.users == 0 || control.users == 0 {
        return [-1.0, f64::INFINITY];
    }
    let against =
        evidence([arm.converted, control.converted], arm.share / (arm.share + control.share));
    let likeliest = ((arm.converted as f64 + 1e-9) / (control.converted as f64 + 1e-9)).ln();
    let edge = |mut outside: f64| {
        let mut inside = likeliest;
        for _ in 0..40 {
            let middle = inside.midpoint(outside);
            *(if against(middle.exp()) < -alpha.ln() { &mut inside } else { &mut outside }) =
                middle;
        }
        outside.exp()
    };
    let least = if arm.converted == 0 { 0.0 } else { edge(-100.0) };
    let greatest = if control.converted == 0 { f64::INFINITY } else { edge(100.0) };
    // The guarantee is for the planned split. Covering the actual one too keeps the measured lift inside.
    let (planned, actual) = (arm.share / control.share, arm.users as f64 / control.users as f64);
    [least / planned.max(actual) - 1.0, greatest / planned.min(actual) - 1.0]
}

pub(super) fn verdict([least, greatest]: [f64; 2]) -> Verdict {
    if least > 0.0 {
        Verdict::Better
    } else if greatest < 0.0 {
        Verdict::Worse
    } else {
        Verdict::Undecided
    }
}

/// Whether the arms' users are further from their shares than chance explains.
pub(super) fn is_uneven(arms: &[Counts]) -> bool {
    let all: u64 = arms.iter().map(|arm| arm.users).sum();
    arms.iter().any(|&Counts { share, users, .. }| {
        evidence([users, all - users], share)(share / (1.0 - share))
            > (arms.len() as f64 / SPLIT_ALPHA).ln()
    })
}

#[cfg(test)]
mod tests {
    use operators::random::Random;

    use super::*;

    const RUNS: u64 = 400;

    /// What a reader saw who looked 100 times.
    #[derive(Default)]
    struct Seen {
        better: u64,
        worse: u64,
        missed_lift: u64,
        uneven: u64,
    }

    /// Users come in 100 rounds. They convert up to 10 rounds later, and half as often in the
    /// second half, as after a sale.
    fn simulate(users: usize, share: f64, rate: f64, lift: f64) -> Seen {
        let mut seen = Seen::default();
        for run in 0..RUNS {
            let mut random = Random::new(run);
            let mut arms = [1.0 - share, share].map(|share| Counts { share, ..Counts::default() });
            let (mut due, mut ever) = ([[0; 2]; 110], [false; 4]);
            for round in 0..100 {
                let rate = if round < 50 { rate } else { rate / 2.0 };
                for _ in 0..users / 100 {
                    let arm = usize::from(random.unit() < share);
                    arms[arm].users += 1;
                    if random.unit() < rate * (1.0 + lift * arm as f64) {
                        due[round + random.below(10)][arm] += 1;
                    }
                }
                (0..2).for_each(|arm| arms[arm].converted += due[round][arm]);
                let interval @ [least, greatest] = lift_interval(arms[1], arms[0], ALPHA);
                let now = [
                    verdict(interval) == Verdict::Better,
                    verdict(interval) == Verdict::Worse,
                    !(least..=greatest).contains(&lift),
                    is_uneven(&arms),
                ];
                ever = std::array::from_fn(|at| ever[at] || now[at]);
            }
            let Seen { better, worse, missed_lift, uneven } = &mut seen;
            [better, worse, missed_lift, uneven]
                .into_iter()
                .zip(ever)
                .for_each(|(sum, it)| *sum += u64::from(it));
        }
        let Seen { better, worse, missed_lift, uneven } = seen;
        println!(
            "{users} users, share {share}, rate {rate}, lift {lift}: of {RUNS} runs, {better} better, {worse} worse, {missed_lift} missed the lift, {uneven} uneven"
        );
        seen
    }

    #[test]
    fn equal_arms_are_called_different_in_at_most_5_percent_of_runs_though_read_all_along() {
        for (share, rate) in [(0.5, 0.05), (0.1, 0.05), (0.5, 0.6)] {
            let seen = simulate(20_000, share, rate, 0.0);
            assert!(seen.better + seen.worse <= RUNS / 20 && seen.uneven <= RUNS / 100);
        }
    }

    #[test]
    fn a_real_lift_is_found_and_lies_in_the_interval() {
        let (gain, loss) = (simulate(40_000, 0.5, 0.05, 0.3), simulate(40_000, 0.1, 0.05, -0.5));
        assert!(gain.better >= RUNS * 9 / 10 && loss.worse >= RUNS * 9 / 10);
        assert!(
            gain.worse + loss.better == 0 && gain.missed_lift.max(loss.missed_lift) <= RUNS / 20
        );
    }

    #[test]
    fn a_split_that_loses_a_tenth_of_an_arm_is_uneven() {
        let arms = |users: [u64; 2]| users.map(|users| Counts { share: 0.5, users, converted: 0 });
        assert!(is_uneven(&arms([10_000, 9_000])) && !is_uneven(&arms([10_000, 9_800])));
    }
}
