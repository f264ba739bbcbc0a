//! A predictor's files in a generation.

use std::any::Any;
use std::hash::BuildHasher;
use std::sync::{Arc, Mutex, PoisonError, Weak};

use bincode::Options;
use engine::{AppError, Artifacts, Generation};
use serde::{Deserialize, Serialize};

use super::ensemble::Ensemble;

/// Holds a large ensemble, in a quarter of the bytes that JSON takes.
const TREES: &str = "trees.bin";

#[derive(Serialize, Deserialize)]
pub(super) struct Stored<E> {
    /// `None` if it is in [`TREES`].
    forest: Option<Arc<E>>,
    pub categories: Arc<Vec<Vec<String>>>,
    pub importances: Vec<f64>,
    /// The first release did not store them.
    #[serde(default)]
    pub gains: Vec<f64>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub weight_factors: Vec<f64>,
}

impl<E: Ensemble> Stored<E> {
    pub fn write(
        out: &mut Artifacts,
        ensemble: &Arc<E>,
        categories: Arc<Vec<Vec<String>>>,
        importances: Vec<f64>,
        weight_factors: Vec<f64>,
    ) -> Result<(), AppError> {
        let forest = (!ensemble.is_large()).then(|| ensemble.clone());
        if forest.is_none() {
            out.file(TREES, &bincode::options().serialize(ensemble).map_err(AppError::new)?)?;
        }
        let gains = gain_shares(&**ensemble, importances.len());
        out.json(E::FILE, &Self { forest, categories, importances, gains, weight_factors })
    }

    pub fn read(generation: &Generation) -> Result<(Arc<E>, Self), AppError> {
        let mut stored: Self = generation.json(E::FILE)?;
        let ensemble = stored.forest.take().map_or_else(|| decode(generation.file(TREES)?), Ok)?;
        if stored.gains.is_empty() {
            stored.gains = gain_shares(&*ensemble, stored.importances.len());
        }
        Ok((ensemble, stored))
    }
}

fn gain_shares(ensemble: &impl Ensemble, predictors: usize) -> Vec<f64> {
    let gains = ensemble.gains(predictors);
    let all: f64 = gains.iter().sum();
    gains.iter().map(|gain| if all > 0.0 && all.is_finite() { gain / all } else { 0.0 }).collect()
}

/// Each worker opens the generation for itself, but those of a process share one copy.
fn decode<E: Ensemble>(bytes: &[u8]) -> Result<Arc<E>, AppError> {
    type Shared = Weak<dyn Any + Send + Sync>;
    static LAST: Mutex<Option<(u64, Shared)>> = Mutex::new(None);
    let hash = foldhash::quality::FixedState::default().hash_one(bytes);
    let mut last = LAST.lock().unwrap_or_else(PoisonError::into_inner);
    let known = last.as_ref().filter(|it| it.0 == hash).and_then(|it| it.1.upgrade());
    if let Some(ensemble) = known.and_then(|it| it.downcast().ok()) {
        return Ok(ensemble);
    }
    let ensemble: Arc<E> = bincode::options()
        .deserialize(bytes)
        .map_err(|error| AppError::new(format_args!("{TREES} cannot be read: {error}")))?;
    *last = Some((hash, Arc::downgrade(&ensemble) as Shared));
    Ok(ensemble)
}
