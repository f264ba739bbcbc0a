//! What a user should know of a model or of the settings, though neither is an error.

use engine::{Config, Overlay, Setting};
use operators::als::{Factorisation, dot};
use operators::team::Team;

use crate::ids::NameRange;

/// An item with fewer users than this is obscure.
const FEW_USERS: usize = 5;
const SAMPLED_USERS: usize = 20;

/// History holds a named event as the number that it had when it was ingested.
pub(super) fn of_changed_weights(config: &Config, built_with: &Overlay) -> Option<String> {
    let changes = config.section("als.event-weights").into_iter().filter_map(|(name, now)| {
        let Setting::Text(then) = built_with.get(&format!("als.event-weights.{name}"))? else {
            return None;
        };
        (then.parse::<f64>() != now.parse()).then(|| format!("{name} from {then} to {now}"))
    });
    let changes = Some(Vec::from_iter(changes).join(", ")).filter(|it| !it.is_empty())?;
    Some(format!(
        "oryx.als.event-weights changes {changes}, but only for new events: history keeps the old \
         weights. To change the past too, ingest it into a new --dir, or use `gemsbok recommend`, \
         which keeps the names"
    ))
}

/// Explicit ratings let one enthusiast put an item at the top of everybody's list. `support` has
/// each item's number of users. A collective.
pub(super) fn of_obscure_items(
    team: &mut Team,
    model: &Factorisation,
    users: &NameRange,
    support: &[usize],
) -> Option<String> {
    let pairs = |most: usize| support.iter().filter(|&&users| users < most).sum::<usize>() as f64;
    let (step, mut listed, mut obscure) = (users.count / SAMPLED_USERS + 1, 0.0, 0.0);
    let sampled = (0..users.count as u32).step_by(step).filter(|it| users.numbers.contains(it));
    for user in sampled.map(|user| model.users.vector(user)) {
        let mut all =
            Vec::from_iter(model.items.vectors().map(|item| dot(user, item)).zip(support));
        if all.len() > 10 {
            all.select_nth_unstable_by(10, |a, b| b.0.total_cmp(&a.0));
        }
        for &(_, &users) in all.iter().take(10) {
            (listed, obscure) = (listed + 1.0, obscure + f64::from(users < FEW_USERS));
        }
    }
    let sums = team.all_sum(vec![obscure, listed]);
    let share = sums[0] / sums[1];
    (share > 0.25 && share > 2.0 * pairs(FEW_USERS) / pairs(usize::MAX)).then(|| {
        format!(
            "items with fewer than {FEW_USERS} users fill {:.0}% of the top lists; set \
             oryx.als.min-item-users={FEW_USERS} to leave them out",
            100.0 * share
        )
    })
}
