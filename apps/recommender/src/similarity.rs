//! Which items are alike: those that could stand in for each other, not those that go together.

use crate::best::Scored;
use crate::candidates::Evidence;
use crate::columns::cosine;
use crate::counts::UNIT;
use crate::kernels::{WIDTH, add_scaled, dot};
use crate::model::Model;
use crate::pairs::PairTable;
use crate::profile::Profile;
use crate::ranker::Question;
use crate::signals::Signal;

/// The candidates that each source names.
const EACH: usize = 60;
/// The most items of a request that are compared one by one.
const MAX_COMPARED: usize = 64;
/// Vectors count half for an item with so many likes.
const HALF_TRUST: f32 = 10.0;

impl Model {
    /// From about 0 for unrelated items to 1 for the same one. Behaviour and content count equally.
    pub fn similarity(&self, a: u32, b: u32) -> f32 {
        if a == b {
            return 1.0;
        }
        let (vectors, damping) = (self.networks.vectors(), self.selection.damping());
        let [x, y] = [a, b].map(|item| self.factors.vector(item));
        let factors = dot(x, y) / (dot(x, x) * dot(y, y)).sqrt().max(1e-20);
        let fewest = self.trends.stored_likes(a).min(self.trends.stored_likes(b));
        let trust = fewest / (fewest + HALF_TRUST);
        // Counts know an item from its first event on, which vectors do not.
        let count = |table: &PairTable| table.count(a, b, &self.selection) / UNIT;
        let counted = count(&self.after) + count(&self.before) + count(&self.shared_users);
        let counted = (counted * damping(a) * damping(b)).min(1.0);
        let learnt = (cosine(vectors(a), vectors(b)) + factors) / 2.0;
        let behaviour = trust * learnt + (1.0 - trust) * counted;
        let has_terms = |item: u32| !self.content.terms(item).is_empty();
        match self.content.similarity(a, b) {
            Some(content) => (behaviour + content) / 2.0,
            None if has_terms(a) || has_terms(b) => behaviour / 2.0,
            None => behaviour,
        }
    }

    /// The items with the highest mean [similarity](Self::similarity) to `items`.
    pub fn similar(
        &self,
        items: &[u32],
        is_allowed: &dyn Fn(u32) -> bool,
        extra: &[u32],
    ) -> Vec<Scored> {
        let profile = Profile::new(self, &[], &Vec::from_iter(items.iter().map(|&it| (it, 1.0))));
        let attitude = profile.attitudes(self);
        let keep = |item| attitude(item).is_none() && is_allowed(item);
        let (evidence, mut query) =
            (Evidence::new(self, &profile, Question::Next), [0.0; WIDTH + 1]);
        items
            .iter()
            .for_each(|&item| add_scaled(&mut query, 1.0, self.networks.vectors()(item)[0]));
        let found = [
            evidence.by_content(2 * EACH, &keep),
            self.network_index.best(&query, EACH, &keep),
            self.factor_index.best(&evidence.factors[1], EACH, &keep),
            evidence.signals.best(Signal::SharedWhole, EACH, keep),
            evidence.signals.best(Signal::Near, EACH, keep),
        ];
        let extra = extra.iter().copied().filter(|&item| keep(item));
        let mut candidates = Vec::from_iter(found.iter().flatten().map(|it| it.item).chain(extra));
        candidates.sort_unstable();
        candidates.dedup();
        let compared = &items[items.len().saturating_sub(MAX_COMPARED)..];
        let list = Vec::from_iter(candidates.into_iter().map(|item| {
            let sum: f32 = compared.iter().map(|&other| self.similarity(other, item)).sum();
            Scored { item, score: sum / compared.len() as f32 }
        }));
        self.sorted(list)
    }

    /// How well each item suits a profile's whole history, by the factors.
    pub fn fit<'a>(&'a self, profile: &Profile) -> impl Fn(u32) -> f32 + use<'a> {
        let vector = self.factors.fold_in(&profile.events);
        move |item| dot(&vector, self.factors.vector(item))
    }

    /// For each of the factors, the item that has most of it.
    pub fn representatives(&self, is_allowed: &dyn Fn(u32) -> bool) -> Vec<Option<u32>> {
        let along = |factor: usize| {
            let axis: [f32; WIDTH] = std::array::from_fn(|at| f32::from(at == factor));
            self.factor_index.best(&axis, 1, is_allowed).first().map(|it| it.item)
        };
        (0..WIDTH).map(along).collect()
    }
}
