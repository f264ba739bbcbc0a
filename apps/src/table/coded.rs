//! A worker's rows of a build as numbers, where a category is a code that all workers share.

use std::cmp::Reverse;
use std::sync::Arc;

use operators::team::Team;

use super::{Kind, Row, Schema, spellings};
use crate::ids::Interner;

/// Up to so many values, their room grows eightfold.
const EAGER_VALUES: usize = 32 << 20;

/// Takes rows, and gives their categories this worker's own codes until it is finished.
pub(crate) struct CodedRows {
    values: Vec<f64>,
    interners: Vec<Interner>,
}

impl CodedRows {
    pub fn new(schema: &Schema) -> Self {
        let interners = schema.columns().map(|_| Interner::default()).collect();
        Self { values: Vec::new(), interners }
    }

    /// Returns the row's values. NaN is a missing one.
    #[inline]
    pub fn push(&mut self, row: &Row) -> &[f64] {
        let start = self.values.len();
        // Room costs nothing until it is used, but each move of the values touches as much anew.
        if start + row.numbers.len() > self.values.capacity() && start < EAGER_VALUES {
            self.values.reserve((7 * start).min(EAGER_VALUES));
        }
        self.values.extend_from_slice(&row.numbers);
        for (place, label) in &row.labels {
            self.values[start + place] = self.interners[*place].intern(label).into();
        }
        &self.values[start..]
    }

    /// The values, row after row, and each column's categories in sorted order; a numeric column
    /// has none. A code is a place among those. A collective.
    pub fn finish(self, team: &mut Team, schema: &Schema) -> (Vec<f64>, Arc<Vec<Vec<String>>>) {
        let Self { mut values, interners } = self;
        let width = interners.len();
        let (mut categories, mut numbers) = (vec![Vec::new(); width], Vec::new());
        for (place, (interner, (_, kind))) in
            interners.into_iter().zip(schema.columns()).enumerate()
        {
            if kind == Kind::Categorical {
                let mut numbering = interner.number(team);
                categories[place] = numbering.names.iter().map(String::from).collect();
                if schema.merges_spellings {
                    let own = values.iter().skip(place).step_by(width).filter(|it| !it.is_nan());
                    let codes = own.map(|&it| numbering.numbers[it as usize] as usize);
                    if let Some(merged) =
                        merge_spellings(team, &mut categories[place], numbering.count, codes)
                    {
                        numbering.numbers.iter_mut().for_each(|it| *it = merged[*it as usize]);
                    }
                }
                numbers.push((place, numbering.numbers));
            }
        }
        for row in values.chunks_exact_mut(width) {
            for (place, numbers) in &numbers {
                if !row[*place].is_nan() {
                    row[*place] = numbers[row[*place] as usize].into();
                }
            }
        }
        (values, team.broadcast(team.is_leader().then_some(categories)))
    }
}

/// Keeps the commonest spelling of each of the `count` categories, whose `names` worker 0 has, and
/// returns each one's new code if any was dropped. `codes` are this worker's rows'. A collective.
fn merge_spellings(
    team: &mut Team,
    names: &mut Vec<String>,
    count: usize,
    codes: impl Iterator<Item = usize>,
) -> Option<Vec<u32>> {
    let groups = team.broadcast(team.is_leader().then(|| spellings::groups(names)));
    if groups.is_empty() {
        return None;
    }
    let mut rows = vec![0_u64; count];
    codes.for_each(|code| rows[code] += 1);
    let (rows, mut kept) = (team.all_sum(rows), Vec::from_iter(0..count));
    for group in groups.iter() {
        let commonest = *group.iter().min_by_key(|&&code| Reverse(rows[code]))?;
        group.iter().for_each(|&code| kept[code] = commonest);
    }
    let left = Vec::from_iter((0..count).filter(|&code| kept[code] == code));
    if team.is_leader() {
        *names = left.iter().map(|&code| std::mem::take(&mut names[code])).collect();
    }
    Some(kept.iter().map(|code| left.partition_point(|it| it < code) as u32).collect())
}
