//! Changes the keys of a machine that Geass made. Each change can be cut off and made again.

use geass_model::cloud_init::USER;

use super::{Failure, HostKeyCheck, KeyPair, Session, Ssh, Step, Target, shell_quote};

impl KeyPair {
    /// The host key that replaces `first`, which others can read in the user data. It is derived from
    /// this login key, so that whoever dies during the change still knows it.
    pub fn host_key_after(&self, first: &str) -> Result<Self, String> {
        self.derive(&format!("host key after {first}"))
    }
}

/// Gives the server `host_key` unless it shows that, and then logs in by that key alone.
pub async fn with_host_key(
    ssh: &dyn Ssh,
    session: Box<dyn Session>,
    target: &Target,
    old_login: Option<&KeyPair>,
    host_key: &KeyPair,
) -> Result<Box<dyn Session>, Failure> {
    if session.host_key().as_ref() == Some(&host_key.public) {
        return Ok(session);
    }
    session.run(&Step::replace_host_key(&host_key.private), &[]).await?;
    let host_key = HostKeyCheck::Pinned(vec![host_key.public.clone()]);
    with_either_key(ssh, &Target { host_key, ..target.clone() }, old_login).await
}

/// Logs in with the target's key, or else with the one that it is replacing.
pub async fn with_either_key(
    ssh: &dyn Ssh,
    target: &Target,
    old: Option<&KeyPair>,
) -> Result<Box<dyn Session>, Failure> {
    match (ssh.connect(target).await, old) {
        (Err(_), Some(old)) => {
            ssh.connect(&Target { private_key: old.private.clone().into(), ..target.clone() }).await
        }
        (login, _) => login,
    }
}

/// The target has the `new` key. The `old` one is taken out only once the new one has logged in. Whoever
/// has it can compute the host key, so that changes too.
pub async fn replace_login_key(
    ssh: &dyn Ssh,
    target: &Target,
    (old, new): (&KeyPair, &KeyPair),
    host_key: &KeyPair,
) -> Result<(), Failure> {
    with_either_key(ssh, target, Some(old)).await?.run(&authorize(new), &[]).await?;
    let session = with_host_key(ssh, ssh.connect(target).await?, target, None, host_key).await?;
    Ok(session.run(&withdraw(old), &[]).await.map(drop)?)
}

fn authorize(key: &KeyPair) -> Step {
    let key = shell_quote(&key.public);
    let script = format!(
        "file=$(getent passwd {USER} | cut -d: -f6)/.ssh/authorized_keys
grep -qF {key} \"$file\" || printf '\\n%s\\n' {key} >>\"$file\"
sync \"$file\""
    );
    Step::new("add-login-key", 1, script)
}

/// Of every user: some clouds give the key to their own login too.
fn withdraw(key: &KeyPair) -> Step {
    let encoded = key.public.split_whitespace().nth(1).unwrap_or(&key.public);
    let (text, command) = (shell_quote(encoded), shell_quote(&format!("\\|{encoded}|d")));
    let script = format!(
        "cut -d: -f6 /etc/passwd | while read -r home; do
  file=$home/.ssh/authorized_keys
  if grep -qsF {text} \"$file\"; then sed -i {command} \"$file\"; sync \"$file\"; fi
done"
    );
    Step::new("remove-login-key", 1, script)
}
