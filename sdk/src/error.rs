use std::fmt;
use std::time::Duration;

/// The result of a driver's work.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// What the caller should do about a failure.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum ErrorKind {
    /// The cloud does not accept the credentials.
    Credentials,
    /// The credentials are good, and may not do this.
    Permission,
    /// The account is at a limit. From `create`, it says that there is no machine.
    Quota,
    /// The cloud has no such machine to give now. From `create`, it says that there is no machine.
    Capacity,
    /// Too many requests. The host holds the connection back for the wait.
    Throttled,
    /// The request will be wrong again. From `create`, it says that there is no machine.
    Invalid,
    /// Something that is not this cluster's is in the way.
    Conflict,
    /// The cloud cannot answer now. After a write in doubt, the host makes it `OutcomeUnknown`.
    Unavailable,
    /// A write may or may not have happened.
    OutcomeUnknown,
}

/// A failure, in the cloud's own words where it gave any.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Error {
    /// What to do about it.
    pub kind: ErrorKind,
    /// For people.
    pub message: String,
    /// How long to wait before trying again.
    pub retry_after: Option<Duration>,
    /// The status of the reply that it came from; 0 if there was none.
    pub status: u16,
    /// The cloud's code for it, or empty.
    pub code: String,
    /// The cloud itself says that the thing does not exist. A gateway's 404 does not set this.
    pub not_found: bool,
}

impl Error {
    /// An error that came from no reply.
    pub fn new(kind: ErrorKind, message: impl Into<String>) -> Self {
        Self {
            kind,
            message: message.into(),
            retry_after: None,
            status: 0,
            code: String::new(),
            not_found: false,
        }
    }

    /// The error that the cloud reports with this HTTP status, as in the record of a failed job. Its
    /// kind comes from the status.
    pub fn from_status(status: u16, code: &str, message: &str) -> Self {
        let kind = match status {
            401 => ErrorKind::Credentials,
            403 => ErrorKind::Permission,
            409 => ErrorKind::Conflict,
            429 => ErrorKind::Throttled,
            408 | 423 | 425 => ErrorKind::Unavailable,
            400..500 => ErrorKind::Invalid,
            _ => ErrorKind::Unavailable,
        };
        let message = match (code, message) {
            ("", "") => format!("status {status}"),
            (words, "") | ("", words) => words.to_owned(),
            _ => format!("{message} ({code})"),
        };
        Self { status, code: code.to_owned(), not_found: status == 404, ..Self::new(kind, message) }
    }

    /// The same error from a read that follows an accepted create, such as that of its job. Left as
    /// `Invalid`, a "not found" there would tell the caller that there is no machine.
    #[must_use]
    pub fn after_write(self) -> Self {
        self.with_kind(ErrorKind::OutcomeUnknown).with_not_found(false)
    }

    /// An error of kind [`ErrorKind::Invalid`].
    pub fn invalid(message: impl Into<String>) -> Self {
        Self::new(ErrorKind::Invalid, message)
    }

    /// An error of kind [`ErrorKind::Conflict`].
    pub fn conflict(message: impl Into<String>) -> Self {
        Self::new(ErrorKind::Conflict, message)
    }

    /// An error of kind [`ErrorKind::Unavailable`].
    pub fn unavailable(message: impl Into<String>) -> Self {
        Self::new(ErrorKind::Unavailable, message)
    }

    /// The same error as another kind.
    #[must_use]
    pub fn with_kind(self, kind: ErrorKind) -> Self {
        Self { kind, ..self }
    }

    /// The same error with a wait.
    #[must_use]
    pub fn with_retry_after(self, wait: Duration) -> Self {
        Self { retry_after: Some(wait), ..self }
    }

    /// The same error, saying or not saying that the thing does not exist.
    #[must_use]
    pub fn with_not_found(self, not_found: bool) -> Self {
        Self { not_found, ..self }
    }

    /// The same error with the cure after the cloud's words.
    #[must_use]
    pub fn with_advice(self, advice: impl fmt::Display) -> Self {
        Self { message: format!("{}; {advice}", self.message), ..self }
    }

    /// Whether the message holds `words`, in any letter case. Some clouds tell causes apart no other way.
    pub fn mentions(&self, words: &str) -> bool {
        self.message.to_ascii_lowercase().contains(&words.to_ascii_lowercase())
    }

    /// The same error with the kind of the first phrase that it [mentions](Self::mentions), if any.
    #[must_use]
    pub fn with_kind_by_words(self, phrases: &[(&str, ErrorKind)]) -> Self {
        let kind = phrases.iter().find(|(words, _)| self.mentions(words)).map(|(_, kind)| *kind);
        Self { kind: kind.unwrap_or(self.kind), ..self }
    }

    /// Whether the same request may succeed later with nobody's help.
    pub fn is_temporary(&self) -> bool {
        use ErrorKind::{OutcomeUnknown, Throttled, Unavailable};
        matches!(self.kind, Throttled | Unavailable | OutcomeUnknown)
    }
}

/// `None` in place of a refusal for lack of permission, for a read that a driver can do without.
pub fn if_permitted<T>(outcome: Result<T>) -> Result<Option<T>> {
    match outcome {
        Err(error) if error.kind == ErrorKind::Permission => Ok(None),
        outcome => outcome.map(Some),
    }
}

/// `None` in place of a "not found" that `is_about_it` picks. One that is about something else, such
/// as the project, says nothing of what was asked for, and becomes temporary.
pub fn if_exists<T>(outcome: Result<T>, is_about_it: impl Fn(&Error) -> bool) -> Result<Option<T>> {
    match outcome {
        Err(error) if error.not_found && is_about_it(&error) => Ok(None),
        Err(error) if error.not_found => {
            Err(error.with_kind(ErrorKind::Unavailable).with_not_found(false))
        }
        outcome => outcome.map(Some),
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.message)
    }
}

impl std::error::Error for Error {}
