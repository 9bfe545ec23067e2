//! Runs the operations of the table on a server.

use std::time::Duration;

use axum::http::StatusCode;
use geass_app::changes::Preview;
use geass_app::store::SavedServer;
use geass_app::{Code, Error, Kind, Observer, Operation, Result};
use geass_host::transport::{Failure as Undelivered, HttpTransport, Request, Transport};
use geass_model::ErrorKind;
use geass_operator::join::is_loopback;
use serde_json::Value;
use url::Url;

use crate::api::{Arguments, Failure, MAX_PAGE, Reply, Route, route_of};

const MAX_REPLY_BYTES: usize = 64 << 20;
/// Longer than the server waits for a machine.
const TIME_LIMIT: Duration = Duration::from_secs(46 * 60);

pub struct Client {
    pub url: String,
    token: String,
    transport: HttpTransport,
    is_loopback: bool,
}

impl Client {
    /// With an empty token, only public operations work.
    pub fn new(SavedServer { url, token, ca_bundle, .. }: &SavedServer) -> Result<Self> {
        let url = url.trim();
        let parsed = Url::parse(&if url.contains("://") {
            url.to_owned()
        } else {
            format!("https://{url}")
        });
        let is_plain = |it: &Url| it.username().is_empty() && it.password().is_none();
        let url = parsed.ok().filter(is_plain).ok_or_else(|| {
            Error::usage("give the dashboard's address, such as https://geass.example.com")
        })?;
        let is_loopback = is_loopback(&url);
        if url.scheme() != "https" && !(url.scheme() == "http" && is_loopback) {
            return Err(Error::usage("a token is sent only over https://, or to this computer"));
        }
        let (url, token) = (url.origin().ascii_serialization(), token.trim().to_owned());
        if !token.chars().all(|c| c.is_ascii_graphic()) {
            return Err(Error::usage("a token is one word that begins with geass_"));
        }
        Ok(Self { url, token, transport: HttpTransport::new(ca_bundle.as_deref())?, is_loopback })
    }

    pub async fn send(&self, route: &Route, arguments: Arguments) -> Result<Reply, Failure> {
        let target = route.target(arguments);
        let mut request =
            Request::new(route.method.as_str(), &format!("{}{}", self.url, target.url));
        request.headers.push(("content-type".into(), "application/json".into()));
        request
            .headers
            .extend(route.role.map(|_| ("authorization".into(), format!("Bearer {}", self.token))));
        request.body = target.body.map(|it| it.to_string().into_bytes()).unwrap_or_default();
        request.max_reply_bytes = MAX_REPLY_BYTES;
        // No proxy may see a token in plain HTTP.
        request.addresses = self
            .is_loopback
            .then(|| vec![[127, 0, 0, 1].into(), std::net::Ipv6Addr::LOCALHOST.into()]);
        let sent = tokio::time::timeout(TIME_LIMIT, self.transport.send(&request)).await;
        let url = &self.url;
        let response = sent.unwrap_or(Err(Undelivered::MaybeSent("it timed out".into()))).map_err(
            |failure| match failure {
                Undelivered::NotSent(why) => {
                    Error::new(ErrorKind::Unavailable, format!("cannot reach {url}: {why}"))
                }
                Undelivered::MaybeSent(why) => Error::new(
                    ErrorKind::OutcomeUnknown,
                    format!("{url} did not answer, and may have made the change: {why}"),
                ),
                _ => {
                    Error::new(ErrorKind::Unavailable, format!("the reply of {url} cannot be read"))
                }
            },
        )?;
        let status = StatusCode::from_u16(response.status).unwrap_or(StatusCode::BAD_GATEWAY);
        if let Some(reply) =
            serde_json::from_slice(&response.body).ok().filter(|_| status.is_success())
        {
            return Ok(reply);
        }
        let foreign = || {
            Error::new(
                ErrorKind::Unavailable,
                format!("{url} answered {status}, and not as Geass does"),
            )
        };
        let failure: Failure = serde_json::from_slice(&response.body).map_err(|_| foreign())?;
        if status == StatusCode::UNAUTHORIZED {
            let message =
                format!("{url} does not accept the token; it may have expired or been revoked");
            return Err(Failure::new(
                status,
                Error::new(ErrorKind::Credentials, message).code(Code::NotSignedIn),
            ));
        }
        Err(Failure { status, ..failure })
    }

    /// A list comes whole.
    pub async fn run<O: Operation>(
        &self,
        request: O,
        observer: &dyn Observer,
    ) -> Result<O::Response> {
        let (route, mut arguments) = Self::prepare(request)?;
        arguments.limit = route.is_paged.then_some(MAX_PAGE);
        let Reply { mut data, mut next, .. } =
            self.observed(route, arguments.clone(), observer).await?;
        while let Some(cursor) = next.filter(|it| arguments.cursor.as_ref() != Some(it)) {
            arguments.cursor = Some(cursor);
            let page = self.send(route, arguments.clone()).await.map_err(Failure::into_error)?;
            if let (Value::Array(all), Value::Array(more)) = (&mut data, page.data) {
                all.extend(more);
            }
            next = page.next;
        }
        route.decode(data)
    }

    pub async fn dry_run<O: Operation>(
        &self,
        request: O,
        observer: &dyn Observer,
    ) -> Result<Preview> {
        let (route, arguments) = Self::prepare(request)?;
        let reply =
            self.observed(route, Arguments { dry_run: true, ..arguments }, observer).await?;
        serde_json::from_value(reply.data)
            .map_err(|why| Error::new(Kind::System, format!("the preview cannot be read: {why}")))
    }

    fn prepare<O: Operation>(request: O) -> Result<(&'static Route, Arguments)> {
        let route = route_of::<O>().ok_or_else(|| Error::usage("the API does not offer this"))?;
        Ok((route, Arguments::new(route.encode(&request))))
    }

    async fn observed(
        &self,
        route: &Route,
        arguments: Arguments,
        observer: &dyn Observer,
    ) -> Result<Reply> {
        let mut result = self.send(route, arguments).await;
        let notices = result.as_mut().map_or_else(|it| &mut it.notices, |it| &mut it.notices);
        notices.drain(..).for_each(|notice| observer.notice(notice));
        result.map_err(Failure::into_error)
    }
}
