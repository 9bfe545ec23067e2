//! One token for all of a connection's callers.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use geass_model::manifest::Template;
use geass_model::{Error, ErrorKind, Result, Timestamp};
use serde_json::Value;
use tokio::sync::Mutex;
use url::Url;

use super::grant::{Grant, TokenFormat};
use super::header::Headers;
use super::scheme::{Inputs, missing};
use crate::Clock;
use crate::origin::fill_url;
use crate::redact::Secrets;
use crate::transport::{Draft, Response, Unanswered};

const RENEWAL_MARGIN: Duration = Duration::from_secs(300);

pub(crate) struct Token {
    pub(super) headers: Headers,
    renew_at: Timestamp,
}

pub(crate) struct TokenSource {
    url: Url,
    chosen: bool,
    grant: Box<dyn Grant>,
    format: TokenFormat,
    /// The latest fetch. It is locked during the next, so callers wait for that and do not repeat it.
    latest: Mutex<Option<Result<Arc<Token>, Unanswered>>>,
    fetches: AtomicU64,
}

impl TokenSource {
    pub(super) fn new(
        url: &Template,
        inputs: &Inputs,
        grant: impl Grant + 'static,
        format: TokenFormat,
    ) -> Result<Self> {
        Ok(Self {
            url: fill_url(url, &inputs.fields)?.ok_or_else(|| missing(url))?,
            chosen: url.as_str().starts_with('{'),
            grant: Box::new(grant),
            format,
            latest: Mutex::default(),
            fetches: AtomicU64::new(0),
        })
    }

    pub(crate) fn url(&self) -> &Url {
        &self.url
    }

    /// Whether the connection chose the origin, not the manifest.
    pub(crate) fn is_chosen(&self) -> bool {
        self.chosen
    }

    pub(super) fn depends_on_clock(&self) -> bool {
        self.grant.depends_on_clock()
    }

    /// A token that is still good. `fetch` is awaited only if there is none.
    pub(crate) async fn token(
        &self,
        clock: &dyn Clock,
        fetch: impl Future<Output = Result<Token, Unanswered>>,
    ) -> Result<Arc<Token>, Unanswered> {
        let fetches_before = self.fetches.load(Ordering::Acquire);
        let mut latest = self.latest.lock().await;
        let fetched_meanwhile = self.fetches.load(Ordering::Acquire) != fetches_before;
        match &*latest {
            Some(Ok(token)) if clock.now() < token.renew_at => return Ok(Arc::clone(token)),
            Some(Err(failure)) if fetched_meanwhile => return Err(failure.clone()),
            _ => {}
        }
        let fetched = fetch.await.map(Arc::new);
        self.fetches.fetch_add(1, Ordering::AcqRel);
        latest.insert(fetched).clone()
    }

    /// Drops a token that the cloud refused, unless another caller has already replaced it.
    pub(crate) async fn forget(&self, refused: &Arc<Token>) {
        let is_refused = |latest: &mut Result<_, _>| {
            latest.as_ref().is_ok_and(|token| Arc::ptr_eq(token, refused))
        };
        self.latest.lock().await.take_if(is_refused);
    }

    pub(crate) fn request(&self, now: Timestamp, secrets: &Secrets) -> Result<Draft> {
        Ok(Draft {
            method: "POST".into(),
            url: self.url.to_string(),
            headers: vec![
                ("content-type".into(), self.grant.content_type().into()),
                ("accept".into(), "application/json".into()),
            ],
            body: self.grant.body(now, secrets)?.into_bytes(),
        })
    }

    pub(crate) fn read(
        &self,
        reply: &Response,
        asked_at: Timestamp,
        secrets: &Secrets,
    ) -> Option<Token> {
        let (token, lifetime) =
            self.format.read(reply, asked_at).filter(|_| (200..300).contains(&reply.status))?;
        secrets.add_token(&token);
        let margin = RENEWAL_MARGIN.min(lifetime / 5);
        Some(Token {
            headers: self.format.headers(&token)?,
            renew_at: asked_at.after(lifetime - margin),
        })
    }

    /// The error for a reply with no token in it.
    pub(crate) fn refusal(reply: &Response, retry_after: Option<Duration>) -> Error {
        let json: Value = serde_json::from_slice(&reply.body).unwrap_or_default();
        let places = ["/error", "/error_description", "/error/message", "/message"];
        let words: Vec<&str> =
            places.iter().filter_map(|place| json.pointer(place)?.as_str()).collect();
        let status = reply.status;
        let (kind, words) = match status {
            // Its body may hold a token that was not where the manifest said.
            200..300 => (ErrorKind::Unavailable, "the reply holds none".to_owned()),
            429 => (ErrorKind::Throttled, words.join(": ")),
            // With no words of the cloud's, this may be a gateway's page.
            402 | 404..500 if words.is_empty() => (ErrorKind::Unavailable, String::new()),
            400..500 if status != 408 => (ErrorKind::Credentials, words.join(": ")),
            _ => (ErrorKind::Unavailable, words.join(": ")),
        };
        let mut error = Error::new(
            kind,
            format!("the cloud gave no token (status {status}): {words}").trim_end_matches(": "),
        );
        error.retry_after = retry_after;
        error
    }
}
