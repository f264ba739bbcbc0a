//! Gives the records of merged visitors to their accounts as history is read. What is stored keeps
//! the ids that it came with.

use std::sync::Arc;

use crate::app::Plugin;
use crate::control::read_state;
use crate::deployment::Deployment;
use crate::error::Result;
use crate::merges::Merges;
use crate::topic::Block;

#[derive(Clone)]
pub(super) struct Merged {
    plugin: Arc<dyn Plugin>,
    merges: Arc<Merges>,
}

impl Merged {
    /// With the merges before offset `end` of the control topic.
    pub fn read(deployment: &Arc<Deployment>, plugin: &Arc<dyn Plugin>, end: u64) -> Result<Self> {
        let state = plugin.has_merges().then(|| read_state(deployment, end)).transpose()?;
        let merges = std::mem::take(&mut *state.unwrap_or_default().merges.write());
        Ok(Self { plugin: plugin.clone(), merges: merges.into() })
    }

    /// The reverse of [`Self::list`].
    pub fn of(plugin: &Arc<dyn Plugin>, pairs: &[(String, String)]) -> Self {
        let mut merges = Merges::default();
        pairs.iter().for_each(|(visitor, account)| merges.add(visitor, account));
        Self { plugin: plugin.clone(), merges: merges.into() }
    }

    /// Each visitor with its account.
    pub fn list(&self) -> Vec<(String, String)> {
        self.merges.pairs().map(|(visitor, account)| (visitor.into(), account.into())).collect()
    }

    pub fn renamed(&self, block: Block) -> Block {
        if self.merges.is_empty() {
            return block;
        }
        block.rewritten(|message| {
            let subject = self.plugin.subject(message)?;
            let account = Some(self.merges.account(&subject)).filter(|it| *it != subject)?;
            self.plugin.with_subject(message, account)
        })
    }
}
