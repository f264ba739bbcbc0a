//! Plug-ins that exclude items or change their scores before a list is ranked.

use std::sync::Arc;

use engine::{ApiError, Config, ConfigError};

/// Rules for one request. They apply before ranking and paging, so a list stays full.
pub trait Rescorer {
    /// Whether to leave out this item, or for `/mostActiveUsers` this user.
    fn excludes(&self, _id: &str) -> bool {
        false
    }

    /// The score by which an item is ranked, and which is returned. NaN excludes the item.
    fn rescore(&self, _id: &str, score: f64) -> f64 {
        score
    }

    /// Whether [`rescore`](Self::rescore) can return more than it was given. If so, every item is
    /// scored. Return `false` where that is the truth, and the search skips as much as without it.
    fn may_raise(&self) -> bool {
        true
    }
}

/// A hook's answer: rules for this request, `None` for no rules, or a refusal of the request.
pub type Provided<'a> = Result<Option<Box<dyn Rescorer + 'a>>, ApiError>;

/// Makes a [`Rescorer`] for each request. `params` are the request's `rescorerParams`, in order.
pub trait RescorerProvider: Send + Sync + 'static {
    /// For `/recommend`, `/recommendToMany`, `/recommendWithContext`, `/again` and `/rank`.
    fn recommend(&self, _users: &[&str], _params: &[&str]) -> Provided<'_> {
        Ok(None)
    }

    /// For `/recommendToAnonymous` and `/together`.
    fn anonymous(&self, _items: &[&str], _params: &[&str]) -> Provided<'_> {
        Ok(None)
    }

    /// For `/similarity`.
    fn similar_items(&self, _params: &[&str]) -> Provided<'_> {
        Ok(None)
    }

    /// For `/trending`, and for `/mostPopularItems`, which only excludes.
    fn popular_items(&self, _params: &[&str]) -> Provided<'_> {
        Ok(None)
    }

    /// For `/mostActiveUsers`, which only excludes.
    fn active_users(&self, _params: &[&str]) -> Provided<'_> {
        Ok(None)
    }
}

/// The providers that a program is built with. `rescorer-provider-class`, under `oryx.recommend` or
/// `oryx.als`, chooses among them by name.
#[derive(Clone, Default)]
pub struct Rescorers(Vec<(String, Arc<dyn RescorerProvider>)>);

impl Rescorers {
    /// Adds a provider. Under the name of the Java class that it replaces, an Oryx
    /// configuration selects it unchanged.
    #[must_use]
    pub fn with(mut self, name: &str, provider: impl RescorerProvider) -> Self {
        self.0.push((name.to_owned(), Arc::new(provider)));
        self
    }

    /// Those that the setting `key` names, in its order.
    pub(crate) fn chosen(&self, config: &Config, key: &str) -> Result<Self, ConfigError> {
        let choose = |name: String| {
            self.0.iter().find(|(known, _)| *known == name).cloned().ok_or_else(|| {
                let known: Vec<_> = self.0.iter().map(|(known, _)| known.as_str()).collect();
                let known = if known.is_empty() { "none".into() } else { known.join(", ") };
                let rule = format!(
                    "names the rescorer {name}, but this program has {known}; Java classes cannot \
                     be loaded, see \"Rescorers\" in docs/writing-an-app.md"
                );
                config.invalid(key, rule)
            })
        };
        config.list(key).into_iter().flatten().map(choose).collect::<Result<_, _>>().map(Self)
    }

    /// Asks each provider's `hook`.
    pub(crate) fn ask<'a>(
        &'a self,
        hook: impl Fn(&'a dyn RescorerProvider) -> Provided<'a>,
    ) -> Result<Chain<'a>, ApiError> {
        let provided = self.0.iter().filter_map(|(_, provider)| hook(&**provider).transpose());
        provided.collect::<Result<_, _>>().map(Chain)
    }
}

/// One request's rescorers, in order.
#[derive(Default)]
pub(crate) struct Chain<'a>(Vec<Box<dyn Rescorer + 'a>>);

impl Chain<'_> {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn excludes(&self, id: &str) -> bool {
        self.0.iter().any(|rescorer| rescorer.excludes(id))
    }

    pub fn may_raise(&self) -> bool {
        self.0.iter().any(|rescorer| rescorer.may_raise())
    }

    /// The new score, or NaN if any rescorer excludes the item.
    pub fn score(&self, id: &str, score: f64) -> f64 {
        let step = |score, rescorer: &dyn Rescorer| {
            let kept = (!rescorer.excludes(id)).then(|| rescorer.rescore(id, score));
            // JSON has no infinity.
            kept.filter(|score| !score.is_nan()).map(|score| score.clamp(f64::MIN, f64::MAX))
        };
        self.0.iter().map(Box::as_ref).try_fold(score, step).unwrap_or(f64::NAN)
    }
}
