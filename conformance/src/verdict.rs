//! How a check ends early.

use std::fmt::Display;

use geass_model::{Error, ErrorKind};

#[derive(Clone, Debug)]
pub(crate) enum Stop {
    Skipped(String),
    Failed { expected: String, happened: String },
}

pub(crate) type Verdict<T = ()> = Result<T, Stop>;

pub(crate) fn failed<T>(expected: impl Display, happened: impl Display) -> Verdict<T> {
    Err(Stop::Failed { expected: expected.to_string(), happened: happened.to_string() })
}

pub(crate) fn skipped<T>(why: impl Display) -> Verdict<T> {
    Err(Stop::Skipped(why.to_string()))
}

/// `ensure!(condition, what was expected, what happened)`; both texts may name variables.
macro_rules! ensure {
    ($holds:expr, $expected:literal, $($happened:tt)+) => {{
        let holds: bool = $holds;
        if !holds {
            return $crate::verdict::failed(format!($expected), format!($($happened)+));
        }
    }};
}
pub(crate) use ensure;

pub(crate) fn describe(error: &Error) -> String {
    format!("it failed as `{}`: {error}", error.kind)
}

pub(crate) trait Expect<T> {
    /// The value of a call that has to succeed.
    fn must(self, what: &str) -> Verdict<T>;
    /// The error of a call that has to fail with one of `kinds`.
    fn must_fail(self, what: &str, kinds: &[ErrorKind]) -> Verdict<Error>;
}

impl<T: std::fmt::Debug> Expect<T> for Result<T, Error> {
    fn must(self, what: &str) -> Verdict<T> {
        self.or_else(|error| failed(format!("{what} succeeds"), describe(&error)))
    }

    fn must_fail(self, what: &str, kinds: &[ErrorKind]) -> Verdict<Error> {
        let names: Vec<String> = kinds.iter().map(|kind| format!("`{kind}`")).collect();
        let expected = format!("{what} fails as {}, with a message", names.join(" or "));
        match self {
            Err(error) if kinds.contains(&error.kind) && !error.message.is_empty() => Ok(error),
            Err(error) => failed(expected, describe(&error)),
            Ok(value) => failed(expected, format!("it answered {value:?}")),
        }
    }
}

pub(crate) const TEMPORARY: &[ErrorKind] =
    &[ErrorKind::Unavailable, ErrorKind::OutcomeUnknown, ErrorKind::Throttled];
