//! Finds out who is calling, by a token or a cookie, and signs browsers in.

mod limiter;

use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::Instant;

use axum::http::{HeaderMap, StatusCode, header};
use geass_app::access::{sessions, tokens};
use geass_app::crypto::{random_hex, sha256};
use geass_app::{App, Caller, Error, Role};
use geass_model::ErrorKind;
use tokio::sync::Semaphore;

use self::limiter::Limiter;
use crate::api::Failure;

pub const CSRF_HEADER: &str = "x-csrf-token";
/// Each hash takes 19 MiB.
const HASHES_AT_ONCE: usize = 2;
/// Strangers can cause these, and must not crowd the operator out of the API server.
const LOOKUPS_AT_ONCE: usize = 8;

pub struct Gate {
    app: App,
    cookie_name: String,
    is_secure: bool,
    /// A name, and the hash of the secret. It is taken out when it is used.
    ticket: Mutex<Option<(String, String)>>,
    /// That name, and the hash of the cookie that the ticket became.
    ticket_session: Mutex<Option<(String, String)>>,
    limiter: Mutex<Limiter>,
    hashing: Semaphore,
    looking_up: Semaphore,
}

#[derive(Clone)]
pub struct Visitor {
    pub caller: Caller,
    /// What a request that changes something must repeat. A token needs none, since no browser adds one.
    pub csrf_token: Option<String>,
}

impl Visitor {
    pub fn check_csrf(&self, given: Option<&str>) -> Result<(), Failure> {
        match &self.csrf_token {
            Some(own) if given.map(sha256) != Some(sha256(own)) => {
                Err(Failure::forbidden("this form is not of your session; reload the page"))
            }
            _ => Ok(()),
        }
    }
}

pub fn header_text(headers: &HeaderMap, name: impl header::AsHeaderName) -> Option<&str> {
    headers.get(name)?.to_str().ok()
}

pub fn cookie<'a>(headers: &'a HeaderMap, name: &str) -> Option<&'a str> {
    let mut pairs = headers
        .get_all(header::COOKIE)
        .iter()
        .filter_map(|it| it.to_str().ok())
        .flat_map(|it| it.split(';'));
    pairs.find_map(|pair| pair.trim().strip_prefix(name)?.strip_prefix('='))
}

impl Gate {
    pub fn new(
        app: App,
        is_secure: bool,
        port: Option<u16>,
        ticket: Option<(String, String)>,
    ) -> Self {
        let port = port.map(|it| format!("-{it}")).unwrap_or_default();
        Self {
            app,
            cookie_name: format!("{}geass{port}", if is_secure { "__Host-" } else { "" }),
            is_secure,
            ticket: Mutex::new(ticket.map(|(name, secret)| (name, sha256(&secret)))),
            ticket_session: Mutex::default(),
            limiter: Mutex::default(),
            hashing: Semaphore::new(HASHES_AT_ONCE),
            looking_up: Semaphore::new(LOOKUPS_AT_ONCE),
        }
    }

    /// To be held while the API server is asked on behalf of somebody unknown.
    pub async fn turn(&self) -> impl Sized {
        self.looking_up.acquire().await
    }

    /// A bad token is never made good by a cookie.
    pub async fn identify(&self, headers: &HeaderMap) -> Result<Option<Visitor>, Failure> {
        let _turn = self.turn().await;
        let scheme = header_text(headers, header::AUTHORIZATION).and_then(|it| it.split_once(' '));
        if let Some((_, token)) = scheme.filter(|(scheme, _)| scheme.eq_ignore_ascii_case("bearer"))
        {
            let caller =
                tokens::authenticate(&self.app, token.trim()).await.map_err(unavailable)?;
            return Ok(caller.map(|caller| Visitor { caller, csrf_token: None }));
        }
        let Some(secret) = cookie(headers, &self.cookie_name) else { return Ok(None) };
        let by_ticket = locked(&self.ticket_session).clone();
        let caller = match by_ticket.filter(|(_, own)| *own == sha256(secret)) {
            Some((name, _)) => Some(Caller::user(name, Role::Admin)),
            None => sessions::authenticate(&self.app, secret).await.map_err(unavailable)?,
        };
        Ok(caller
            .map(|caller| Visitor { caller, csrf_token: Some(sha256(&format!("csrf {secret}"))) }))
    }

    /// Gives the cookie to set.
    pub async fn sign_in(&self, name: &str, password: &str) -> Result<String, Failure> {
        let name = name.trim().to_lowercase();
        if let Err(wait) = locked(&self.limiter).take(&name, Instant::now()) {
            let message = format!("Too many tries. Try again in {} seconds.", wait.as_secs() + 1);
            return Err(Error::new(ErrorKind::Throttled, message).into());
        }
        let _turn = self.hashing.acquire().await;
        let Some(secret) =
            sessions::sign_in(&self.app, &name, password).await.map_err(unavailable)?
        else {
            // People type a password where the name belongs.
            tracing::info!(target: "geass_audit", "a sign-in failed");
            let error = Error::new(ErrorKind::Credentials, "The name or the password is wrong.");
            return Err(Failure::new(StatusCode::UNAUTHORIZED, error));
        };
        locked(&self.limiter).give_back(&name);
        tracing::info!(target: "geass_audit", "user {name} signed in");
        Ok(self.set_cookie(&secret, sessions::LIFETIME.as_secs()))
    }

    /// The same for a ticket, which works once.
    pub fn redeem(&self, ticket: &str) -> Option<String> {
        let (name, _) = locked(&self.ticket).take_if(|(_, own)| *own == sha256(ticket))?;
        let secret = random_hex(32);
        *locked(&self.ticket_session) = Some((name, sha256(&secret)));
        Some(self.set_cookie(&secret, sessions::LIFETIME.as_secs()))
    }

    pub async fn sign_out(&self, headers: &HeaderMap) -> Result<String, Failure> {
        if let Some(secret) = cookie(headers, &self.cookie_name)
            && locked(&self.ticket_session).take_if(|(_, own)| *own == sha256(secret)).is_none()
        {
            sessions::sign_out(&self.app, secret).await.map_err(unavailable)?;
        }
        Ok(self.set_cookie("", 0))
    }

    fn set_cookie(&self, value: &str, seconds: u64) -> String {
        let secure = if self.is_secure { "; Secure" } else { "" };
        format!(
            "{}={value}; Path=/; HttpOnly; SameSite=Lax; Max-Age={seconds}{secure}",
            self.cookie_name
        )
    }
}

fn locked<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// A stranger is not told the API server's address or its words.
pub fn unavailable(error: Error) -> Failure {
    tracing::warn!("cannot check who is calling: {error}");
    let message = "the cluster cannot be asked who you are; try again, or see the server's log";
    Failure::new(StatusCode::SERVICE_UNAVAILABLE, Error::new(ErrorKind::Unavailable, message))
}
