//! What a step answers.

use std::fmt;
use std::time::Duration;

use geass_model::{Error, ErrorKind, Machine};

#[derive(Clone, Debug, PartialEq, Eq)]
#[must_use]
pub enum Step {
    Done(Machine),
    /// Take another step after a pause.
    Retry(Wait),
    Failed(Failure),
}

/// What a goal is waiting for.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Wait {
    /// The driver has steps left.
    SetUp(Machine),
    /// The machine does not run yet, or has no address.
    Start(Machine),
    Deletion,
    /// For at most this long, an earlier request may yet take effect or show its machine.
    LateRequest(Duration),
    /// A call failed in a way that may pass.
    Error(Call, Error),
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Failure {
    /// A call failed in a way that waiting does not cure.
    Error(Call, Error),
    /// The machine will never run. Something of it may still bill.
    Lost(Machine),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Call {
    Create,
    Get,
    List,
    Delete,
    Save,
}

impl Step {
    /// The machine as the step saw it.
    pub fn machine(&self) -> Option<&Machine> {
        match self {
            Self::Done(machine)
            | Self::Retry(Wait::SetUp(machine) | Wait::Start(machine))
            | Self::Failed(Failure::Lost(machine)) => Some(machine),
            _ => None,
        }
    }
}

impl Wait {
    /// The pause before the next step, for a caller that would otherwise take `usual`.
    pub fn pause(&self, usual: Duration) -> Duration {
        match self {
            Self::LateRequest(left) => usual.min(*left),
            // That wait is the longest that the machine can stay hidden. Looking earlier is safe.
            Self::Error(_, error) if error.kind == ErrorKind::OutcomeUnknown => usual,
            Self::Error(_, error) => usual.max(error.retry_after.unwrap_or_default()),
            _ => usual,
        }
    }
}

/// A failed call, which ends the step.
pub(crate) struct Stop(pub Call, pub Error);

impl From<Stop> for Step {
    fn from(Stop(call, error): Stop) -> Self {
        match error.kind.is_temporary() && call != Call::Save {
            true => Self::Retry(Wait::Error(call, error)),
            false => Self::Failed(Failure::Error(call, error)),
        }
    }
}

impl fmt::Display for Wait {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::SetUp(_) => f.write_str("finishing the machine's set-up"),
            Self::Start(machine) if machine.state == geass_model::State::Running => {
                f.write_str("waiting for the machine's address")
            }
            Self::Start(Machine { state, .. }) => {
                write!(f, "waiting for the provider to start the machine (state {state})")
            }
            Self::Deletion => f.write_str("waiting for the cloud to delete the machine"),
            Self::LateRequest(_) => {
                f.write_str("waiting to see whether an earlier request still takes effect")
            }
            Self::Error(call, error) => write!(f, "{call}: {error}"),
        }
    }
}

impl fmt::Display for Call {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Create => "creating the machine",
            Self::Get => "reading the machine",
            Self::List => "looking for what is left",
            Self::Delete => "deleting the machine",
            Self::Save => "saving the machine's record",
        })
    }
}
