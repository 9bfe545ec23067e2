//! What can go wrong with one request.

use std::fmt;
use std::time::Duration;

use geass_host::transport::{Failure, Request, Response};

/// Just within the host's `late_write` limit.
const LATE: Duration = Duration::from_secs(110);
const GATEWAY_PAGE: &str =
    "<html><head><title>Error</title></head><body><h1>The gateway is unwell</h1></body></html>";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Fault {
    NeverSent,
    ReplyLost,
    ServerError,
    ServerErrorAfter,
    Throttled,
    CutOff,
    BadGatewayPage,
    NotFoundPage,
    HostDies,
    /// No reply comes, and the cloud acts long after the time-out.
    LandsLate,
    /// The cloud acts some time after the host has died.
    LandsAfterDeath,
    /// A gateway's 404 with this body.
    ForeignNotFound(&'static str),
    /// No reply ever comes.
    Hangs,
    /// A refusal that repeats the whole request.
    Echoes,
}

impl Fault {
    pub(crate) const SWEPT: [Self; 11] = [
        Self::NeverSent,
        Self::ReplyLost,
        Self::ServerError,
        Self::ServerErrorAfter,
        Self::Throttled,
        Self::CutOff,
        Self::BadGatewayPage,
        Self::NotFoundPage,
        Self::HostDies,
        Self::LandsLate,
        Self::LandsAfterDeath,
    ];

    /// How long after it was sent the cloud acts on a request that is late.
    pub(crate) fn delay(self) -> Option<Duration> {
        matches!(self, Self::LandsLate | Self::LandsAfterDeath).then_some(LATE)
    }

    /// Whether the cloud acts on the request all the same.
    pub(super) fn reaches_cloud(self) -> bool {
        matches!(
            self,
            Self::ReplyLost
                | Self::ServerErrorAfter
                | Self::CutOff
                | Self::BadGatewayPage
                | Self::HostDies
                | Self::Hangs
        )
    }

    /// What the host gets, given the cloud's own reply if it made one; `None` for nothing, ever.
    pub(super) fn outcome(
        self,
        request: &Request,
        real: Option<Response>,
    ) -> Option<Result<Response, Failure>> {
        let reply = |status, header: (&str, &str), body: &[u8]| {
            Ok(Response::new(status, vec![(header.0.into(), header.1.into())], body.into()))
        };
        let (html, text) = (("content-type", "text/html"), ("content-type", "text/plain"));
        Some(match self {
            Self::NeverSent => Err(Failure::NotSent("connection refused".into())),
            Self::ReplyLost => Err(Failure::MaybeSent("connection reset".into())),
            Self::ServerError | Self::ServerErrorAfter => {
                reply(500, text, b"Internal Server Error")
            }
            Self::Throttled => reply(429, ("retry-after", "2"), b"Too Many Requests"),
            Self::BadGatewayPage => reply(502, html, GATEWAY_PAGE.as_bytes()),
            Self::NotFoundPage => reply(404, html, GATEWAY_PAGE.as_bytes()),
            Self::CutOff => real.ok_or_else(|| Failure::MaybeSent("connection reset".into())).map(
                |mut reply| {
                    reply.body.truncate(reply.body.len() / 2);
                    reply
                },
            ),
            Self::Echoes => {
                let headers: Vec<String> = request
                    .headers
                    .iter()
                    .map(|(name, value)| format!("{name}: {value}"))
                    .collect();
                let body = String::from_utf8_lossy(&request.body);
                // The end first: messages are cut short, and the user data is seldom at the start.
                let (start, end) = body.split_at(body.floor_char_boundary(body.len() / 2));
                reply(400, text, format!("{} {end} {start}", headers.join(" ")).as_bytes())
            }
            Self::ForeignNotFound(body) => {
                reply(404, ("content-type", "application/json"), body.as_bytes())
            }
            Self::HostDies | Self::Hangs | Self::LandsLate | Self::LandsAfterDeath => return None,
        })
    }
}

impl fmt::Display for Fault {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::NeverSent => "never sent",
            Self::ReplyLost => "done, and the reply lost",
            Self::ServerError => "not done, and status 500",
            Self::ServerErrorAfter => "done, and status 500",
            Self::Throttled => "status 429",
            Self::CutOff => "done, and the body cut off",
            Self::BadGatewayPage => "done, and an HTML page with status 502",
            Self::NotFoundPage => "not done, and an HTML page with status 404",
            Self::HostDies => "done, and the host dies",
            Self::LandsLate => "done long after it timed out",
            Self::LandsAfterDeath => "done long after the host died",
            Self::ForeignNotFound(_) => "not done, and a gateway's 404",
            Self::Hangs => "done, and no reply ever comes",
            Self::Echoes => "refused, with the request repeated",
        })
    }
}
