//! Ranks items for some profiles, and says why.

use engine::{Note, Reply, Request};
use foldhash::HashMap;
use recommender::{Attitude, Profile, Question, Reason, Scored, Source};
use serde_json::json;

use super::filter::Filter;
use super::recommender::Recommender;
use crate::lists::{self, List};

/// With `considerKnownItems`, the user's own items get at least this share of the chance.
pub(super) const KNOWN_SHARE: f32 = 0.2;

/// What puts a list in order.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Order {
    Ranker,
    Popularity,
    Source(Source),
}

/// Which of the user's own items a list may hold.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Known {
    None,
    NotDisliked,
    /// The disliked ones come last.
    All,
}

/// A request for a list, once it is read.
pub(super) struct Asked {
    /// One for each user of a group.
    pub profiles: Vec<Profile>,
    pub question: Question,
    pub known: Known,
    pub order: Order,
}

impl Asked {
    pub fn answer<'a>(&self, own: &'a Recommender, list: &List<'a>) -> Reply {
        list.answer(|filters, count| self.best(own, &Filter::new(own, list, filters), count))
    }

    fn best<'a>(
        &self,
        own: &Recommender,
        filter: &Filter<'a, '_>,
        count: usize,
    ) -> Vec<lists::Scored<'a>> {
        let (model, question) = (&own.model, self.question);
        let attitudes = Vec::from_iter(self.profiles.iter().map(|it| it.attitudes(model)));
        let includes_known = self.known != Known::None;
        let lists_known = includes_known || question == Question::Again;
        let suits = |item| {
            let suits = |attitude| match attitude {
                Attitude::Likes => lists_known,
                Attitude::Neutral => includes_known,
                Attitude::Dislikes => self.known == Known::All,
            };
            attitudes.iter().all(|of| of(item).is_none_or(suits))
        };
        let (is_allowed, extra) = (&|item| filter.allows(item) && suits(item), filter.extra());
        let rank = |profile: &Profile| {
            // The sources name only the likeliest of a user's own items.
            let own_items = profile.items().filter(|_| lists_known && count > 100);
            let extra = &Vec::from_iter(extra.iter().copied().chain(own_items));
            let request = recommender::Request {
                profile,
                question,
                is_allowed,
                among: filter.mask.as_ref(),
                extra,
                count,
            };
            match self.order {
                Order::Source(source) => model.rank_by_source(request, source),
                _ if includes_known && question == Question::Next && !profile.is_empty() => {
                    model.rank_with_known(request, KNOWN_SHARE)
                }
                _ => model.rank(request),
            }
        };
        let ranked = match &self.profiles[..] {
            _ if self.order == Order::Popularity => rank(&Profile::default()),
            [only] => rank(only),
            group => {
                let mut sums = HashMap::<u32, f32>::default();
                for Scored { item, score } in group.iter().flat_map(rank) {
                    *sums.entry(item).or_default() += score / group.len() as f32;
                }
                model.sorted(sums.into_iter().map(|(item, score)| Scored { item, score }).collect())
            }
        };
        filter.filled(&ranked, count, (question != Question::Again).then_some(&suits))
    }
}

/// Adds each item's reason, if the request asks for that.
pub(super) fn with_reasons(
    reply: Reply,
    own: &Recommender,
    request: &Request,
    (profiles, question): (&[Profile], Question),
) -> Reply {
    if !request.flag("explain") {
        return reply;
    }
    let items = Vec::from_iter(reply.entries().filter_map(|(id, _)| own.item(id)));
    // In a group, an item's reason is that of the member who wants it most.
    let mut keenest = vec![(0, f32::MIN); items.len()];
    for (member, profile) in profiles.iter().enumerate().filter(|_| profiles.len() > 1) {
        let scores = own.model.estimate(profile, &items, 0.0).into_iter().zip(&mut keenest);
        scores.filter(|(score, it)| *score > it.1).for_each(|(score, it)| *it = (member, score));
    }
    let mut reasons = HashMap::default();
    for (member, profile) in profiles.iter().enumerate() {
        let theirs = items.iter().zip(&keenest).filter(|(_, it)| it.0 == member);
        let theirs = Vec::from_iter(theirs.map(|(&item, _)| item));
        if theirs.is_empty() {
            continue;
        }
        let found = own.model.explain(profile, question, &theirs, &|item| !own.is_hidden(item));
        reasons.extend(theirs.iter().map(|&item| own.items.name(item)).zip(found));
    }
    reply.with_details(|id| {
        let reason = reasons.get(id);
        let because = reason.and_then(|it: &Reason| it.because).map(|item| own.items.name(item));
        let source = reason.map(|it| it.source.name());
        Note::from_iter([("source".into(), json!(source)), ("because".into(), json!(because))])
    })
}
