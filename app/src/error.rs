//! Why an operation failed.

use std::fmt::Display;
use std::time::Duration;

use geass_model::ErrorKind;

use crate::code::Code;

pub type Result<T, E = Error> = std::result::Result<T, E>;

/// The kinds of a call to a cloud, and those that only an operation has.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    Call(ErrorKind),
    Usage,
    /// A file of the local store cannot be read or written.
    Store,
    /// The computer refused something else, such as a port.
    System,
    Timeout,
    Interrupted,
    /// Standard output already holds a report of what failed.
    Reported,
}

impl Kind {
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Call(kind) => kind.as_str(),
            Self::Usage => "usage",
            Self::Store => "store",
            Self::System => "system",
            Self::Timeout => "timeout",
            Self::Interrupted => "interrupted",
            Self::Reported => "reported",
        }
    }
}

impl From<ErrorKind> for Kind {
    fn from(kind: ErrorKind) -> Self {
        Self::Call(kind)
    }
}

#[derive(Debug, thiserror::Error)]
#[error("{message}")]
pub struct Error {
    pub kind: Kind,
    pub code: Code,
    pub message: String,
    pub retry_after: Option<Duration>,
}

impl Error {
    pub fn new(kind: impl Into<Kind>, message: impl Into<String>) -> Self {
        Self { kind: kind.into(), code: Code::General, message: message.into(), retry_after: None }
    }

    pub fn usage(message: impl Into<String>) -> Self {
        Self::new(Kind::Usage, message)
    }

    pub fn invalid(message: impl Into<String>) -> Self {
        Self::new(ErrorKind::Invalid, message)
    }

    pub fn conflict(message: impl Into<String>) -> Self {
        Self::new(ErrorKind::Conflict, message)
    }

    pub fn code(self, code: Code) -> Self {
        Self { code, ..self }
    }

    /// Declares the fields of the request that the message names.
    pub fn fields(self, fields: &'static [&'static str]) -> Self {
        self.code(Code::Fields(fields.iter().map(ToString::to_string).collect()))
    }

    /// Makes the message the reason why that field's value cannot be used.
    pub(crate) fn in_field(self, field: &'static [&'static str; 1]) -> Self {
        Self { message: format!("cannot use `{}`: {}", field[0], self.message), ..self }
            .fields(field)
    }

    pub(crate) fn nothing_to_change() -> Self {
        Self::usage("nothing to change").code(Code::NothingToChange)
    }

    /// Adds a line on what to do next.
    pub fn advise(self, advice: impl Display) -> Self {
        Self { message: format!("{}\n{advice}", self.message), ..self }
    }
}

impl From<geass_model::Error> for Error {
    fn from(error: geass_model::Error) -> Self {
        Self { retry_after: error.retry_after, ..Self::new(error.kind, error.message) }
    }
}
