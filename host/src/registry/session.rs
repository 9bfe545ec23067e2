//! Requests to one repository, with the registry's challenges answered and its redirects followed.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};
use std::time::Duration;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use geass_model::{Error, ErrorKind, Result};
use secrecy::ExposeSecret;
use serde_json::Value;
use url::{Position, Url};

use super::login::{Login, TOKEN_USER};
use super::reference::Reference;
use crate::redact::{self, Private, Secrets};
use crate::transport::{Request, Response, Transport, check_origin};

const TIMEOUT: Duration = Duration::from_secs(600);
const MAX_REDIRECTS: usize = 5;
const MAX_JSON_BYTES: usize = 4 * 1024 * 1024;

pub(super) struct Session<'a> {
    transport: &'a dyn Transport,
    login: Option<&'a Login>,
    reference: &'a Reference,
    scope: String,
    base: Url,
    authorization: Option<String>,
    secrets: Secrets,
}

/// The addresses of a URL that is on this computer, where plain HTTP is allowed.
fn loopback(url: &Url) -> Option<Vec<IpAddr>> {
    match url.host()? {
        url::Host::Domain("localhost") => {
            Some(vec![Ipv4Addr::LOCALHOST.into(), Ipv6Addr::LOCALHOST.into()])
        }
        url::Host::Ipv4(address) if address.is_loopback() => Some(vec![address.into()]),
        url::Host::Ipv6(address) if address.is_loopback() => Some(vec![address.into()]),
        _ => None,
    }
}

impl<'a> Session<'a> {
    pub(super) fn new(
        transport: &'a dyn Transport,
        login: Option<&'a Login>,
        reference: &'a Reference,
        actions: &str,
    ) -> Result<Self> {
        let at = |scheme: &str| {
            Url::parse(&format!("{scheme}://{}/v2/{}/", reference.api_host(), reference.repository))
        };
        let base =
            at("https").and_then(|url| if loopback(&url).is_some() { at("http") } else { Ok(url) });
        let base = base.map_err(|error| {
            Error::invalid(format!("{} is not a registry's address: {error}", reference.registry))
        })?;
        let secrets = Secrets::default();
        login.iter().for_each(|login| secrets.add(login.secret.expose_secret()));
        let scope = format!("repository:{}:{actions}", reference.repository);
        Ok(Self { transport, login, reference, scope, base, authorization: None, secrets })
    }

    /// A request to `target`: a path in the repository, or a location that the registry gave.
    pub(super) fn request(&self, method: &str, target: &str) -> Result<Request> {
        let url = self.base.join(target).map_err(|error| {
            self.error(ErrorKind::Unavailable, &format!("it gave a malformed address ({error})"))
        })?;
        let mut request = Request::new(method, url.as_str());
        request.max_reply_bytes = MAX_JSON_BYTES;
        Ok(request)
    }

    /// Sends it, and fails unless the answer is a success.
    pub(super) async fn send(&mut self, request: Request) -> Result<Response> {
        let mut reply = self.follow(request.clone()).await?;
        if reply.status == 401 {
            self.authorization = Some(self.answer(&reply).await?);
            reply = self.follow(request).await?;
        }
        self.successful(reply)
    }

    async fn follow(&self, mut request: Request) -> Result<Response> {
        for _ in 0..=MAX_REDIRECTS {
            let url =
                Url::parse(&request.url).map_err(|error| Error::invalid(error.to_string()))?;
            // Blobs are often kept at another host, which must not get the login.
            let authorization =
                self.authorization.as_deref().filter(|_| url.origin() == self.base.origin());
            let reply = self.deliver(request.clone(), &url, authorization).await?;
            let next =
                reply.header("location").filter(|_| matches!(reply.status, 301..=303 | 307 | 308));
            match next.and_then(|location| url.join(location).ok()) {
                Some(next) => request.url = next.into(),
                None => return Ok(reply),
            }
        }
        Err(self.error(ErrorKind::Unavailable, "it redirects without end"))
    }

    async fn deliver(
        &self,
        mut request: Request,
        url: &Url,
        authorization: Option<&str>,
    ) -> Result<Response> {
        request.addresses = loopback(url);
        let stays_here = request.addresses.is_some() && loopback(&self.base).is_some();
        if url.scheme() != "https" && !stays_here {
            return Err(self.error(
                ErrorKind::Denied,
                "it points to plain HTTP, which is allowed only on loopback",
            ));
        }
        check_origin(&url[..Position::AfterPort])?;
        (request.url, request.destination) = (url.to_string(), url.to_string());
        request.headers.extend(authorization.map(|value| ("authorization".into(), value.into())));
        if request.method != "GET" {
            request.headers.push(("content-length".into(), request.body.len().to_string()));
        }
        let outcome = tokio::time::timeout(TIMEOUT, self.transport.send(&request)).await;
        let outcome = outcome
            .map_err(|_| self.error(ErrorKind::Unavailable, "it did not answer in ten minutes"))?;
        outcome.map_err(|failure| self.error(ErrorKind::Unavailable, &failure.to_string()))
    }

    /// The `Authorization` header that a challenge asks for.
    async fn answer(&self, challenge: &Response) -> Result<String> {
        let header = challenge.header("www-authenticate").unwrap_or_default();
        let parameter = |name: &str| header.split_once(&format!("{name}=\""))?.1.split('"').next();
        let basic = self.login.map(|login| {
            STANDARD.encode(format!("{}:{}", login.username, login.secret.expose_secret()))
        });
        basic.iter().for_each(|pair| self.secrets.add(pair));
        let mut basic = basic.map(|pair| format!("Basic {pair}"));
        let realm =
            parameter("realm").filter(|_| header.to_ascii_lowercase().starts_with("bearer"));
        let Some(mut realm) = realm.and_then(|realm| Url::parse(realm).ok()) else {
            return basic.ok_or_else(|| self.refusal(challenge));
        };

        let asked = [("service", parameter("service").unwrap_or_default()), ("scope", &self.scope)];
        let mut request = Request::new("GET", realm.as_str());
        request.max_reply_bytes = MAX_JSON_BYTES;
        if let Some(login) = self.login.filter(|login| login.username == TOKEN_USER) {
            let grant = [
                ("grant_type", "refresh_token"),
                ("client_id", "geass"),
                ("refresh_token", login.secret.expose_secret()),
            ];
            request.method = "POST".into();
            request
                .headers
                .push(("content-type".into(), "application/x-www-form-urlencoded".into()));
            request.body = form_urlencoded::Serializer::new(String::new())
                .extend_pairs(asked)
                .extend_pairs(grant)
                .finish()
                .into();
            basic = None;
        } else {
            realm.query_pairs_mut().extend_pairs(asked);
        }
        let reply = self.successful(self.deliver(request, &realm, basic.as_deref()).await?)?;
        let json: Value = serde_json::from_slice(&reply.body).unwrap_or_default();
        let token = json["token"].as_str().or(json["access_token"].as_str());
        let token = token.ok_or_else(|| self.error(ErrorKind::Unavailable, "it gave no token"))?;
        self.secrets.add_token(token);
        Ok(format!("Bearer {token}"))
    }

    fn successful(&self, reply: Response) -> Result<Response> {
        if (200..300).contains(&reply.status) { Ok(reply) } else { Err(self.refusal(&reply)) }
    }

    fn refusal(&self, reply: &Response) -> Error {
        let json: Value = serde_json::from_slice(&reply.body).unwrap_or_default();
        let words =
            json.pointer("/errors/0/message").and_then(Value::as_str).unwrap_or("no reason given");
        let (kind, cure) = match reply.status {
            401 | 403 => (
                ErrorKind::Credentials,
                format!("; log in with `docker login {}`", self.reference.registry),
            ),
            404 => (ErrorKind::Invalid, "; check the repository and the tag".to_owned()),
            _ => (ErrorKind::Unavailable, String::new()),
        };
        self.error(kind, &format!("status {}: {words}{cure}", reply.status))
    }

    pub(super) fn error(&self, kind: ErrorKind, why: &str) -> Error {
        Error::new(
            kind,
            format!(
                "{}: {}",
                self.reference,
                redact::message(why, &self.secrets, &Private::default())
            ),
        )
    }
}
