//! What a build needs of the catalogue.

use std::collections::HashSet;
use std::sync::Arc;

use engine::{AppError, Build};
use operators::team::Team;

use super::items::Catalogue;

/// The items whose events a build leaves out.
pub(crate) struct Deleted(Arc<HashSet<String>>);

impl Deleted {
    #[inline]
    pub fn contains(&self, item: &str) -> bool {
        !self.0.is_empty() && self.0.contains(item)
    }
}

/// The catalogue, which is empty on all workers but the first. A collective.
pub(crate) fn for_build(team: &mut Team, build: &Build) -> Result<(Catalogue, Deleted), AppError> {
    let catalogue = team.agree(build.notes::<Catalogue>())?;
    let deleted = catalogue.iter().filter(|(_, meta)| meta.deleted).map(|(id, _)| id.to_owned());
    let deleted = team.broadcast(team.is_leader().then(|| deleted.collect()));
    Ok((catalogue, Deleted(deleted)))
}
