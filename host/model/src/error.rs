use std::fmt;
use std::time::Duration;

use serde::{Deserialize, Serialize};

/// The result of a call to a cloud.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// What a caller should do about a failure.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum ErrorKind {
    /// The cloud does not accept the credentials.
    Credentials,
    /// The credentials are good, and may not do this.
    Permission,
    /// The account is at a limit.
    Quota,
    /// The cloud has no such machine to give now.
    Capacity,
    /// Too many requests.
    Throttled,
    /// The request is wrong, and will be wrong again.
    Invalid,
    /// Something that is not this cluster's is in the way.
    Conflict,
    /// The cloud cannot answer now.
    Unavailable,
    /// A write may or may not have happened; the same call, repeated, finds out.
    OutcomeUnknown,
    /// The sandbox refused something that the driver tried.
    Denied,
    /// The driver crashed, passed a limit, or cannot be loaded.
    DriverFault,
}

impl ErrorKind {
    /// The name that JSON and the docs use.
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Credentials => "credentials",
            Self::Permission => "permission",
            Self::Quota => "quota",
            Self::Capacity => "capacity",
            Self::Throttled => "throttled",
            Self::Invalid => "invalid",
            Self::Conflict => "conflict",
            Self::Unavailable => "unavailable",
            Self::OutcomeUnknown => "outcome-unknown",
            Self::Denied => "denied",
            Self::DriverFault => "driver-fault",
        }
    }

    /// Whether the same call is worth repeating after a short wait.
    pub fn is_temporary(self) -> bool {
        matches!(self, Self::Throttled | Self::Unavailable | Self::OutcomeUnknown)
    }
}

impl fmt::Display for ErrorKind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.as_str())
    }
}

/// A failed call. It never holds a secret.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{message}")]
#[non_exhaustive]
pub struct Error {
    /// What to do about it.
    pub kind: ErrorKind,
    /// The cause, in the cloud's own words where it gave any.
    pub message: String,
    /// How long to wait before trying again, where that is known.
    pub retry_after: Option<Duration>,
    /// Whether the call may have changed something at the cloud before it failed.
    pub may_have_written: bool,
}

impl Error {
    /// An error with no wait, from a call that wrote nothing.
    pub fn new(kind: ErrorKind, message: impl Into<String>) -> Self {
        Self { kind, message: message.into(), retry_after: None, may_have_written: false }
    }

    /// An error of kind [`ErrorKind::Invalid`].
    pub fn invalid(message: impl Into<String>) -> Self {
        Self::new(ErrorKind::Invalid, message)
    }

    /// The same error with a wait.
    #[must_use]
    pub fn with_retry_after(mut self, wait: Duration) -> Self {
        self.retry_after = Some(wait);
        self
    }
}
