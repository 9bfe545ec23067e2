use std::sync::Arc;

use tokio::sync::{mpsc, oneshot};

use super::budget::Grant;
use super::operation::Operation;
use crate::auth::Services;
use crate::redact::Private;

/// What one call has sent so far.
pub(crate) struct Traffic {
    pub operation: Operation,
    /// Set before the driver starts.
    pub grant: Option<Grant>,
    pub requests: u32,
    pub writes: Writes,
    /// Set in a create, whose caller saves its attempt around each write.
    pub write_events: Option<mpsc::UnboundedSender<WriteEvent>>,
    pub private: Private,
    /// Set while the latest reply is a refusal from a cloud whose clock is far from ours.
    pub skew: Option<String>,
    /// Set before the driver starts, where a login names the hosts.
    pub services: Option<Arc<Services>>,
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

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum WriteState {
    /// A write that gets no answer from the cloud itself stays in this state.
    Leaving,
    /// It was refused, or certainly lost on the way.
    NotDone,
    Answered,
}

/// The call goes on once this is dropped.
pub(crate) struct WriteEvent {
    pub state: WriteState,
    _resume: oneshot::Sender<()>,
}

impl Traffic {
    pub(crate) async fn announce(&self, state: WriteState) {
        if let Some(events) = &self.write_events {
            let (_resume, resumed) = oneshot::channel();
            drop(events.send(WriteEvent { state, _resume }));
            drop(resumed.await);
        }
    }

    pub(crate) fn new(operation: Operation) -> Self {
        Self {
            operation,
            grant: None,
            requests: 0,
            writes: Writes::default(),
            write_events: None,
            private: Private::default(),
            skew: None,
            services: None,
        }
    }
}
