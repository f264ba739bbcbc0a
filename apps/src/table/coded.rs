//! A worker's rows of a build as numbers, where a category is a code that all workers share.

use std::sync::Arc;

use operators::team::Team;

use super::{Kind, Row, Schema};
use crate::ids::Interner;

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
        let (mut categories, mut numbers) = (vec![Vec::new(); interners.len()], Vec::new());
        for (place, (interner, (_, kind))) in
            interners.into_iter().zip(schema.columns()).enumerate()
        {
            if kind == Kind::Categorical {
                let numbering = interner.number(team);
                categories[place] = numbering.names.iter().map(String::from).collect();
                numbers.push((place, numbering.numbers));
            }
        }
        for row in values.chunks_exact_mut(categories.len()) {
            for (place, numbers) in &numbers {
                if !row[*place].is_nan() {
                    row[*place] = numbers[row[*place] as usize].into();
                }
            }
        }
        (values, team.broadcast(team.is_leader().then_some(categories)))
    }
}
