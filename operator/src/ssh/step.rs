//! A script to run on a server, and how it ended.

use std::sync::Arc;
use std::time::Duration;

use secrecy::SecretString;

use super::Failure;

/// Quoting fails only on a NUL, which the server refuses in a command.
pub fn shell_quote(word: &str) -> String {
    shlex::Quoter::new().allow_nul(true).quote(word).unwrap_or_default().into_owned()
}

/// It can be run again after it was cut off.
pub struct Step {
    pub name: &'static str,
    /// For `sh -e`, as root. It shows in the server's process list, so it holds no secret.
    pub script: String,
    /// Its standard input.
    pub input: Option<SecretString>,
    /// Or a file that is no secret.
    pub upload: Option<Arc<[u8]>>,
    pub limit: Duration,
    /// A join goes on if it fails.
    pub optional: bool,
}

impl Step {
    pub fn new(name: &'static str, minutes: u64, script: impl Into<String>) -> Self {
        let limit = Duration::from_secs(60 * minutes);
        Self { name, script: script.into(), input: None, upload: None, limit, optional: false }
    }

    pub fn optional(self) -> Self {
        Self { optional: true, ..self }
    }

    pub fn reading(self, input: impl Into<SecretString>) -> Self {
        Self { input: Some(input.into()), ..self }
    }

    /// Wherever it is cut off, the key's file holds the old key or the whole new one: `ssh-keygen` fails
    /// on part of a key. A restart of sshd ends no login.
    pub fn replace_host_key(private_key: &str) -> Self {
        let script = r#"umask 022
key=/etc/ssh/ssh_host_ed25519_key
new=$(mktemp /etc/ssh/geass-new.XXXXXX)
trap 'rm -f "$new" "$new.pub"' EXIT
cat >"$new"
ssh-keygen -y -f "$new" >"$new.pub"
sync "$new"
rm -f $key.pub
mv -f "$new" $key
mv -f "$new.pub" $key.pub
sync /etc/ssh
systemctl restart ssh || systemctl restart sshd"#;
        Self::new("replace-host-key", 2, script).reading(private_key)
    }
}

/// A step that did not end well.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct StepFailure {
    /// Its exit status, if it had one.
    pub status: Option<u32>,
    /// The end of its standard error, without secrets.
    pub stderr: String,
    pub failure: Failure,
}

impl From<StepFailure> for Failure {
    fn from(step: StepFailure) -> Self {
        step.failure
    }
}
