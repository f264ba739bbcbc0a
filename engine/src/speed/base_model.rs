//! What a run starts from.

use crate::Generation;
use crate::app::Limits;
use crate::models::{Coverage, Opened};
use crate::updates::Base;

/// A generation or one of Oryx's models, and the input that it covers.
#[derive(Clone)]
pub(super) struct BaseModel {
    pub base: Base,
    pub generation: Generation,
    pub coverage: Coverage,
    /// It lacks the subjects that were erased before this offset of the control topic.
    pub erased: u64,
    pub limits: Limits,
}

impl BaseModel {
    pub fn of(activation: u64, Opened { entry, generation, manifest }: Opened) -> Self {
        let base = Base::Generation { id: entry.id, activation };
        Self {
            base,
            generation,
            coverage: entry.coverage,
            erased: entry.control,
            limits: manifest.outlier_limits,
        }
    }
}
