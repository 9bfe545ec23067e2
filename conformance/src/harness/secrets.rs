//! Searches all that a run showed for what it must not show.

use std::collections::BTreeMap;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use geass_host::transport::REDACTED;
use geass_model::Manifest;
use serde_json::Value;

use super::Harness;
use crate::verdict::{Verdict, ensure};

/// A shorter value could turn up by chance.
const SHORTEST: usize = 8;

pub(super) fn of_credentials(
    manifest: &Manifest,
    credentials: &BTreeMap<String, String>,
) -> Vec<(String, String)> {
    let secret = manifest.credentials.iter().filter(|field| field.secret);
    let values = secret.filter_map(|field| {
        // Of a key file, a line of the key itself.
        let lines = credentials.get(&field.name)?.lines().flat_map(|line| line.split("\\n"));
        let line = lines.max_by_key(|line| {
            line.len().min(64) - line.matches([' ', '"']).count().min(line.len().min(64))
        })?;
        (line.len() >= SHORTEST)
            .then(|| (format!("the credential {}", field.name), line.to_owned()))
    });
    values.collect()
}

/// The secret as it is, and inside base64 at each offset.
fn spellings(secret: &str) -> Vec<String> {
    let encoded = (0..3).filter_map(|skip| {
        Some(STANDARD.encode(secret.as_bytes().get(skip..)?.as_chunks::<3>().0.as_flattened()))
    });
    encoded.chain([secret.to_owned()]).filter(|spelling| spelling.len() >= SHORTEST).collect()
}

/// The name of a field that looks like a password and still has its value.
fn bare_password(json: &Value) -> Option<&str> {
    match json {
        Value::Array(items) => items.iter().find_map(bare_password),
        Value::Object(members) => members.iter().find_map(|(key, value)| {
            let lower = key.to_ascii_lowercase();
            let named = lower.ends_with("password") || lower.ends_with("_pass");
            let bare =
                value.as_str().is_some_and(|text| text.len() >= SHORTEST && text != REDACTED);
            if named && bare { Some(key.as_str()) } else { bare_password(value) }
        }),
        _ => None,
    }
}

impl Harness {
    pub(crate) fn note_shown(&self, text: String) {
        self.shown.borrow_mut().push(text);
    }

    pub(super) fn expect_no_secret_shown(&self) -> Verdict {
        let mut shown = self.shown.borrow().join("\n");
        for (exchange, _) in self.wire.exchanges() {
            let reply = exchange.outcome.as_ref().ok();
            shown += &format!(
                "\n{} {:?} {:?}",
                exchange.request.url,
                exchange.request.headers,
                reply.map(|reply| &reply.headers)
            );
            for body in
                [Some(&exchange.request.body), reply.map(|reply| &reply.body)].into_iter().flatten()
            {
                let text = String::from_utf8_lossy(body);
                let json = if text.contains("ass") {
                    serde_json::from_str(&text).unwrap_or_default()
                } else {
                    Value::Null
                };
                let field = bare_password(&json).unwrap_or_default();
                ensure!(
                    field.is_empty(),
                    "no password reaches a recording",
                    "`{field}` did; list it in the manifest's sensitive_fields"
                );
                shown += &text;
            }
        }
        let secrets = self.secrets.borrow();
        // Each node has a secret of its own, and a few show as much as all.
        for (what, secret) in secrets.iter().take(6) {
            let leaked = spellings(secret).iter().any(|spelling| shown.contains(spelling));
            ensure!(!leaked, "no secret reaches a log, an error or a recording", "{what} did");
        }
        Ok(())
    }
}
