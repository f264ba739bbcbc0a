//! Says why an item is in a list.

use crate::answers::Shortlist;
use crate::columns::cosine;
use crate::features::{FEATURES, Row, Source};
use crate::kernels::dot;
use crate::model::Model;
use crate::pairs::PairTable;
use crate::profile::Profile;
use crate::ranker::Question;
use crate::signals::WHOLE;

/// What did most for an item.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Reason {
    /// The source without which it would lose most.
    pub source: Source,
    /// The user's item that this source links it to most strongly. Trends have none.
    pub because: Option<u32>,
}

impl Model {
    /// Finds each item's source by giving it, source by source, a middling candidate's features.
    /// Only items that pass `may_name` are given as reasons.
    pub fn explain(
        &self,
        profile: &Profile,
        question: Question,
        items: &[u32],
        may_name: &dyn Fn(u32) -> bool,
    ) -> Vec<Reason> {
        let shortlist = Shortlist::new(self, profile, question);
        let usual = Row(std::array::from_fn(|feature| {
            let mut values = Vec::from_iter(shortlist.rows.iter().map(|row| row.0[feature]));
            values.sort_unstable_by(f32::total_cmp);
            values.get(values.len().saturating_sub(1) / 2).copied().unwrap_or(0.0)
        }));
        let rows = shortlist.rows_of(items);
        let margins = Source::ALL.map(|(_, source)| {
            let without = rows.iter().map(|&(mut row)| {
                let own = FEATURES.iter().filter(|it| it.1 == Some(source));
                own.for_each(|&(feature, _)| row[feature] = usual[feature]);
                crate::columns::set_blend(&mut row);
                row
            });
            self.rankers.margins(question, &Vec::from_iter(without))
        });
        let reason = |(place, &item): (usize, &u32)| {
            let reasons = Source::ALL.into_iter().filter_map(|(_, source)| {
                let because = self.strongest_link(profile, source, item, may_name);
                (because.is_some() || source == Source::Trends)
                    .then_some(Reason { source, because })
            });
            let margin = |reason: &Reason| margins[reason.source as usize][place];
            reasons.min_by(|a, b| margin(a).total_cmp(&margin(b))).expect("trends are a reason")
        };
        items.iter().enumerate().map(reason).collect()
    }

    fn strongest_link(
        &self,
        profile: &Profile,
        source: Source,
        item: u32,
        may_name: &dyn Fn(u32) -> bool,
    ) -> Option<u32> {
        if source == Source::Repeats {
            return profile.events.iter().any(|event| event.item == item).then_some(item);
        }
        let (vectors, damping) = (self.networks.vectors(), self.selection.damping());
        let count =
            |table: &PairTable, own: u32| table.count(own, item, &self.selection) * damping(own);
        let link = |own: u32| match source {
            Source::Transitions => count(&self.after, own) + count(&self.before, own) / 2.0,
            Source::Neighbours => count(&self.shared_users, own) + count(&self.basket, own),
            Source::Factors => dot(self.factors.vector(own), self.factors.vector(item)),
            Source::Sequence => cosine(vectors(own), vectors(item)),
            Source::Content => self.content.similarity(own, item).unwrap_or(0.0),
            Source::Trends | Source::Repeats => 0.0,
        };
        let others = profile
            .faded(WHOLE, 0.85)
            .filter(|&(own, _)| own != item && may_name(own) && self.uses(source));
        let links = others.map(|(own, weight)| (own, weight * link(own))).filter(|it| it.1 > 0.0);
        links.max_by(|a, b| a.1.total_cmp(&b.1)).map(|(own, _)| own)
    }
}
