//! The browsers that are signed in.

use std::time::Duration;

use geass_host::{Clock, SystemClock};
use geass_model::Timestamp;
use serde::{Deserialize, Serialize};

use super::records::Records;
use super::users::{USERS, has_password};
use crate::crypto::{random_hex, sha256};
use crate::{App, Caller, Result};

pub const LIFETIME: Duration = Duration::from_secs(12 * 3600);
/// By the hash of the cookie.
const SESSIONS: Records<Record> = Records::named("geass-sessions");
const MAX_FOR_EACH_USER: usize = 10;

#[derive(Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Record {
    user: String,
    /// Stands for the password that was given, so that a new one ends the session.
    login: String,
    expires_at: Timestamp,
}

/// The secret of a new session; `None` for a wrong name or password.
pub async fn sign_in(app: &App, name: &str, password: &str) -> Result<Option<String>> {
    let user = USERS.read(app).await?.remove(name);
    let is_right = has_password(user.as_ref(), password).await;
    let Some(user) = user.filter(|_| is_right) else { return Ok(None) };
    let (secret, now) = (random_hex(32), SystemClock.now());
    let session = Record {
        user: name.to_owned(),
        login: sha256(&user.password_hash),
        expires_at: now.after(LIFETIME),
    };
    SESSIONS
        .change(app, |all| {
            let mut ends =
                Vec::from_iter(all.values().filter(|it| it.user == name).map(|it| it.expires_at));
            ends.sort();
            let too_old = ends.iter().nth_back(MAX_FOR_EACH_USER - 1).copied();
            all.retain(|_, it| {
                it.expires_at > now && (it.user != name || Some(it.expires_at) > too_old)
            });
            all.insert(sha256(&secret), session.clone());
            Ok(())
        })
        .await?;
    Ok(Some(secret))
}

pub async fn authenticate(app: &App, secret: &str) -> Result<Option<Caller>> {
    let (mut sessions, users) = tokio::try_join!(SESSIONS.read(app), USERS.read(app))?;
    let session = sessions.remove(&sha256(secret)).filter(|it| it.expires_at > SystemClock.now());
    Ok(session.and_then(|session| {
        let user =
            users.get(&session.user).filter(|it| sha256(&it.password_hash) == session.login)?;
        Some(Caller::user(session.user, user.role))
    }))
}

pub async fn sign_out(app: &App, secret: &str) -> Result<()> {
    SESSIONS
        .change(app, |all| {
            all.remove(&sha256(secret));
            Ok(())
        })
        .await
}
