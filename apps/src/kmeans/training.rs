//! What a generation keeps about the rows that it was built from.

use engine::{AppError, Artifacts, Generation};
use serde::{Deserialize, Serialize};

use super::percentiles::Percentiles;

const FILE: &str = "training.json";

#[derive(Serialize, Deserialize)]
pub(super) struct Training {
    /// The standard deviation of each coordinate.
    pub deviations: Vec<f64>,
    /// How many values were filled in, in each column.
    pub missing: Vec<u64>,
    pub percentiles: Percentiles,
}

impl Training {
    /// Why [`Self::open`] may find none.
    pub const LACKING: &str = "this generation was imported, or stored by an earlier release, so \
        it has no percentiles or segments; the next build adds them";

    pub fn open(generation: &Generation) -> Result<Option<Self>, AppError> {
        generation.has(FILE).then(|| generation.json(FILE)).transpose()
    }

    pub fn write(&self, out: &mut Artifacts) -> Result<(), AppError> {
        out.json(FILE, self)
    }
}
