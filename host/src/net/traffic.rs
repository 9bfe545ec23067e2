use super::operation::Operation;
use crate::redact::Private;

/// What one call has sent so far.
pub(crate) struct Traffic {
    pub operation: Operation,
    pub requests: u32,
    pub writes: Writes,
    pub private: Private,
    /// Set while the latest reply is a refusal from a cloud whose clock is far from ours.
    pub skew: Option<String>,
}

#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Writes {
    /// A write was handed to the transport, whatever came of it.
    pub tried: bool,
    /// One was neither refused nor certainly lost on the way.
    pub may_have_happened: bool,
    /// One got no answer, or a server's error.
    pub in_doubt: bool,
}

impl Traffic {
    pub(crate) fn new(operation: Operation) -> Self {
        Self {
            operation,
            requests: 0,
            writes: Writes::default(),
            private: Private::default(),
            skew: None,
        }
    }
}
