//! A program that prints a connection's credentials.

use std::collections::BTreeMap;
use std::io::{self, Read};
use std::process::{Command, Stdio};
use std::sync::{Arc, Mutex, mpsc};
use std::time::{Duration, Instant};
use std::{fmt, thread};

use geass_model::{Error, ErrorKind, Manifest, Result, Timestamp, clean_text, decode_text};
use secrecy::{ExposeSecret, SecretString};
use serde_json::{Map, Value};

use crate::locked;

const MAX_BYTES: u64 = 64 * 1024;
/// Time enough to unlock a password manager.
const TIMEOUT: Duration = Duration::from_secs(120);
pub(crate) const RENEWAL_MARGIN: Duration = Duration::from_secs(15 * 60);

/// A program and its arguments, run with no shell. Its clones share what it last printed.
#[derive(Clone)]
pub struct CredentialCommand {
    words: Vec<String>,
    timeout: Duration,
    latest: Arc<Mutex<Option<Printed>>>,
}

#[derive(Clone)]
pub(crate) struct Printed {
    text: SecretString,
    pub at: Timestamp,
    pub expires_at: Option<Timestamp>,
}

impl CredentialCommand {
    /// The program, and then its arguments.
    pub fn new(words: Vec<String>) -> Self {
        Self { words, timeout: TIMEOUT, latest: Arc::default() }
    }

    /// Replaces the two minutes after which it is killed.
    #[must_use]
    pub fn timeout(self, timeout: Duration) -> Self {
        Self { timeout, ..self }
    }

    /// No message shows what it printed, or an argument.
    fn failure(&self, why: impl fmt::Display) -> Error {
        let program = self.words.first().map_or("", String::as_str);
        Error::new(ErrorKind::Credentials, format!("the credential command {program:?} {why}"))
    }

    /// Runs it unless what it last printed is still good. This blocks.
    pub(crate) fn output(&self, now: Timestamp) -> Result<Printed> {
        let latest = &mut *locked(&self.latest);
        if let Some(printed) = latest.as_ref().filter(|it| !it.is_due(now)) {
            return Ok(printed.clone());
        }
        let text = decode_text(&self.run()?).map(|text| clean_text(&text));
        let text = text.ok().filter(|text| !text.is_empty());
        let text = text.ok_or_else(|| self.failure("printed no text"))?;
        let members = members(&text);
        let stated = ["Expiration", "expiresAt"].iter().find_map(|key| members.get(*key));
        let expires_at = stated.filter(|it| !it.is_null()).map(|time| {
            let time = time.as_str().and_then(|time| time.parse::<Timestamp>().ok());
            let rule = "printed an expiry that is past, or is not an RFC 3339 time";
            time.filter(|time| *time > now).ok_or_else(|| self.failure(rule))
        });
        let printed = Printed { text: text.into(), at: now, expires_at: expires_at.transpose()? };
        Ok(latest.insert(printed).clone())
    }

    fn run(&self) -> Result<Vec<u8>> {
        let (program, arguments) =
            self.words.split_first().ok_or_else(|| self.failure("names no program"))?;
        let cannot_run = |error: io::Error| self.failure(format!("cannot be run: {error}"));
        let mut command = Command::new(program);
        // Standard input may hold the user's own data, and a prompt needs standard error.
        command.args(arguments).stdin(Stdio::null()).stdout(Stdio::piped());
        let mut child = command.spawn().map_err(cannot_run)?;
        let (started, (sender, printed)) = (Instant::now(), mpsc::channel());
        let stdout = child.stdout.take();
        thread::spawn(move || {
            let mut bytes = Vec::new();
            let read = stdout.map(|it| it.take(MAX_BYTES + 1).read_to_end(&mut bytes));
            sender.send(read.transpose().map(|_| bytes))
        });
        let too_slow = || self.failure(format!("did not finish in {:?}", self.timeout));
        let mut finish = || {
            let bytes = printed.recv_timeout(self.timeout).map_err(|_| too_slow())?;
            let bytes = bytes.map_err(cannot_run)?;
            if bytes.len() as u64 > MAX_BYTES {
                return Err(self.failure(format!("printed over {MAX_BYTES} bytes")));
            }
            loop {
                match child.try_wait().map_err(cannot_run)? {
                    Some(status) if status.success() => return Ok(bytes),
                    Some(status) => return Err(self.failure(format!("failed ({status})"))),
                    None if started.elapsed() > self.timeout => return Err(too_slow()),
                    None => thread::sleep(Duration::from_millis(1)),
                }
            }
        };
        finish().inspect_err(|_| drop(child.kill().and_then(|()| child.wait())))
    }

    /// The credentials in what it printed: the members of a JSON object that has a secret, or else
    /// the one secret that `given` lacks.
    pub(crate) fn fields(
        &self,
        printed: &Printed,
        manifest: &Manifest,
        given: &BTreeMap<String, SecretString>,
    ) -> Result<BTreeMap<String, SecretString>> {
        let text = printed.text.expose_secret();
        let members = members(text);
        let named = members.iter().filter_map(|(key, value)| {
            Some((manifest.find_credential(key).ok()?, value.as_str()?))
        });
        let named = Vec::from_iter(named);
        if named.iter().any(|(field, _)| field.secret) {
            return Ok(named
                .into_iter()
                .map(|(it, value)| (it.name.clone(), value.into()))
                .collect());
        }
        let is_given = |name: &&str| {
            let is_it =
                |key: &String| manifest.find_credential(key).is_ok_and(|it| it.name == *name);
            given.keys().any(is_it)
        };
        let ways = manifest.simplest_auth_first().into_iter().filter_map(|auth| {
            let fields = manifest.fields_for(auth);
            let is_secret = |name: &&str| manifest.find_credential(name).is_ok_and(|it| it.secret);
            let lacking = fields.iter().copied().filter(|it| is_secret(it) && !is_given(it));
            let [only] = Vec::from_iter(lacking)[..] else { return None };
            Some((only, fields.into_iter().filter(is_given).count()))
        });
        // The way that uses most of what was given, so that a password is not taken for a token.
        match ways.min_by_key(|(_, used)| std::cmp::Reverse(*used)) {
            Some((name, _)) => Ok([(name.to_owned(), printed.text.clone())].into()),
            None => {
                let secrets = manifest.credentials.iter().filter(|field| field.secret);
                let names = Vec::from_iter(secrets.map(|field| field.name.as_str())).join(", ");
                Err(self.failure(format!("must print a JSON object with keys among: {names}")))
            }
        }
    }
}

fn members(text: &str) -> Map<String, Value> {
    serde_json::from_str(text).unwrap_or_default()
}

impl Printed {
    fn is_due(&self, now: Timestamp) -> bool {
        self.expires_at
            .is_some_and(|end| end.since(now) <= RENEWAL_MARGIN.min(end.since(self.at) / 4))
    }
}

impl fmt::Debug for CredentialCommand {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "CredentialCommand({:?})", self.words.first())
    }
}
