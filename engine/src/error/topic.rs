//! A failure of a topic.

/// A topic could not be opened, read or written.
#[derive(Clone, Debug, thiserror::Error)]
pub(crate) enum TopicError {
    #[error("topic {topic} does not exist; create it with `gemsbok setup`")]
    Missing { topic: String },
    /// Trying again cannot help: a damaged block, a newer format, a refused setting.
    #[error("topic {topic} cannot be used: {cause}")]
    Unusable { topic: String, cause: String },
    /// It may work later: a broker is down or a disk is full.
    #[error("topic {topic} is unavailable: {cause}")]
    Unavailable { topic: String, cause: String },
}

impl TopicError {
    /// The same fault, of a topic that is known to exist and so is expected back.
    pub fn into_transient(self) -> Self {
        match self {
            Self::Missing { topic } => {
                let cause = "the broker does not know it; if it was deleted, create it with `gemsbok setup`";
                Self::Unavailable { topic, cause: cause.into() }
            }
            other => other,
        }
    }
}
