use std::net::IpAddr;
use std::pin::Pin;
use std::time::Duration;
use std::{fmt, io};

use geass_model::Timestamp;
use geass_model::manifest::Access;

/// A boxed future.
pub type Boxed<'a, T> = Pin<Box<dyn Future<Output = T> + Send + 'a>>;

/// What stands in a message or a recording for something secret.
pub const REDACTED: &str = "[redacted]";

/// Delivers requests that have passed every check.
pub trait Transport: Send + Sync {
    /// Sends the request once. It must not follow a redirect, nor send it again.
    fn send<'a>(&'a self, request: &'a Request) -> Boxed<'a, Result<Response, Failure>>;
}

/// Finds the addresses of an origin that a connection chooses, so that the host can judge them.
pub trait Resolver: Send + Sync {
    /// Every address of `name`.
    fn resolve<'a>(&'a self, name: &'a str) -> Boxed<'a, io::Result<Vec<IpAddr>>>;
}

/// The operating system's resolver.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct SystemResolver;

impl Resolver for SystemResolver {
    fn resolve<'a>(&'a self, name: &'a str) -> Boxed<'a, io::Result<Vec<IpAddr>>> {
        Box::pin(async move {
            Ok(tokio::net::lookup_host((name, 0)).await?.map(|found| found.ip()).collect())
        })
    }
}

/// Is shown every exchange of a connection.
pub trait Recorder: Send + Sync {
    /// Called once for each request that reached the transport.
    fn record(&self, exchange: Exchange);
}

/// A request with its credentials. `Debug` shows no query, headers or body.
#[derive(Clone)]
#[non_exhaustive]
pub struct Request {
    /// In capitals.
    pub method: String,
    /// The URL at the real cloud.
    pub url: String,
    /// Names are in lower case. `host` is among them.
    pub headers: Vec<(String, String)>,
    /// The body.
    pub body: Vec<u8>,
    /// Whether the manifest says that it may change something.
    pub access: Access,
    /// The URL to deliver it to: `url`, or its path and query at the connection's endpoint.
    pub destination: String,
    /// Where the connection chose the destination: the only addresses to connect to, with no proxy.
    pub addresses: Option<Vec<IpAddr>>,
    /// The largest body to read.
    pub max_reply_bytes: usize,
    /// Whether its host gets the credentials, and so the client certificate and the pinned fingerprint.
    pub authenticated: bool,
}

impl Request {
    /// A request straight to `url`, for a program that uses a transport by itself.
    pub fn new(method: &str, url: &str) -> Self {
        Self {
            method: method.to_owned(),
            url: url.to_owned(),
            headers: Vec::new(),
            body: Vec::new(),
            access: Access::Read,
            destination: url.to_owned(),
            addresses: None,
            authenticated: false,
            max_reply_bytes: crate::Limits::default().reply_bytes,
        }
    }

    /// The value of a header, by its lower-case name.
    pub fn header(&self, name: &str) -> Option<&str> {
        find_header(&self.headers, name)
    }
}

impl fmt::Debug for Request {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {}", self.method, self.url.split('?').next().unwrap_or_default())
    }
}

/// A whole reply.
#[derive(Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct Response {
    /// The status code.
    pub status: u16,
    /// Names are in lower case.
    pub headers: Vec<(String, String)>,
    /// The body.
    pub body: Vec<u8>,
}

impl Response {
    /// A reply. Header names are put in lower case.
    pub fn new(status: u16, mut headers: Vec<(String, String)>, body: Vec<u8>) -> Self {
        headers.iter_mut().for_each(|(name, _)| name.make_ascii_lowercase());
        Self { status, headers, body }
    }

    /// The value of a header, by its lower-case name.
    pub fn header(&self, name: &str) -> Option<&str> {
        find_header(&self.headers, name)
    }
}

impl fmt::Debug for Response {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} with {} bytes", self.status, self.body.len())
    }
}

fn find_header<'a>(headers: &'a [(String, String)], name: &str) -> Option<&'a str> {
    headers.iter().find(|(key, _)| key == name).map(|(_, value)| value.as_str())
}

/// Whether every server would read the body as a form.
pub(crate) fn is_form(method: &str, headers: &[(String, String)]) -> bool {
    let mut types = headers.iter().filter(|(name, _)| name == "content-type");
    method == "POST"
        && types.next().is_some_and(|(_, it)| it.starts_with("application/x-www-form-urlencoded"))
        && types.next().is_none()
}

/// Why there is no reply.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum Failure {
    /// The server has certainly not seen the request.
    #[error("not sent: {0}")]
    NotSent(String),
    /// The server may have acted on it.
    #[error("no reply: {0}")]
    MaybeSent(String),
    /// The reply's body is over the limit.
    #[error("the reply is too large")]
    TooLarge,
}

/// A request and its outcome, without credentials, user data or the manifest's sensitive fields.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Exchange {
    /// The call that made it, such as `create`.
    pub operation: &'static str,
    /// Whether it traded the credentials for a token. Its request body is then left out.
    pub for_token: bool,
    /// When it began.
    pub started: Timestamp,
    /// How long it took.
    pub elapsed: Duration,
    /// The request, as it was before the credentials were added.
    pub request: Request,
    /// The reply, or why there was none.
    pub outcome: Result<Response, Failure>,
}
