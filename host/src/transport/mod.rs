//! The last hop of a request, and the parts of it that a program may replace.

mod draft;
mod exchange;
mod http;
mod tls;

pub(crate) use self::draft::{Draft, Unanswered};
pub use self::exchange::{
    Boxed, Exchange, Failure, REDACTED, Recorder, Request, Resolver, Response, Transport,
};
pub(crate) use self::exchange::{SystemResolver, is_form};
pub use self::http::HttpTransport;
pub(crate) use self::tls::Tls;
pub use crate::origin::check_origin;
