//! What passes between a driver and its host, whether the real one or the fake.

use crate::Error;

/// A request that is not sent yet. Get one from an [`Api`](crate::http::Api).
#[derive(Clone)]
#[non_exhaustive]
#[must_use]
pub struct Request {
    /// In capitals.
    pub method: String,
    /// With its query.
    pub url: String,
    /// Without the credentials.
    pub headers: Vec<(String, String)>,
    /// The body.
    pub body: Vec<u8>,
    /// The headers that came from the `Api` and have not been replaced.
    pub(crate) default_headers: Vec<String>,
    pub(crate) explain: Explain,
    pub(crate) unwritable: Option<Error>,
}

/// A whole reply.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Response {
    /// The status code.
    pub status: u16,
    /// Names are in lower case.
    pub headers: Vec<(String, String)>,
    /// The body.
    pub body: Vec<u8>,
}

/// Reads the cloud's own error out of a reply that is not a success, usually by way of
/// [`Response::refusal`]. `None` says that the reply is not the cloud's, but a gateway's.
pub type Explain = fn(&Response) -> Option<Error>;

/// How much a log line matters.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Level {
    /// For the driver's author.
    Debug,
    /// For a user who asks for more.
    Info,
    /// For every user.
    Warn,
}
