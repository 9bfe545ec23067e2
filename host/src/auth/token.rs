//! A scheme's request for a token, and what its reply means.

use std::time::Duration;

use geass_model::manifest::Template;
use geass_model::{Error, ErrorKind, Result, Timestamp};
use url::Url;

use super::cache::{RENEWAL_MARGIN, Token, TokenCache, Validity};
use super::grant::{Grant, TokenFormat};
use super::reply::error_words;
use super::scheme::{Inputs, missing};
use crate::origin::fill_url;
use crate::redact::Secrets;
use crate::transport::{Draft, Response};

pub(crate) struct TokenSource {
    url: Url,
    chosen: bool,
    grant: Box<dyn Grant>,
    format: TokenFormat,
    pub(super) cache: TokenCache,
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
            cache: TokenCache::default(),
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
        let held = vec![secrets.add_token(&token)];
        let validity = Validity::new(asked_at, lifetime, RENEWAL_MARGIN);
        Some(Token {
            signer: Box::new(self.format.headers(&token)?),
            validity,
            held,
            services: Default::default(),
        })
    }

    /// The error for a reply with no token in it.
    pub(crate) fn refusal(reply: &Response, retry_after: Option<Duration>) -> Error {
        let words = error_words(&reply.body);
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
