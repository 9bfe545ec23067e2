//! The Secrets that reach a server: the login keys, and each machine's host key and request.

use geass_model::CreateRequest;
use geass_model::cloud_init::USER;
use geass_resources::NodePhase;
use geass_resources::marks::{
    LOGIN_SECRET, PREVIOUS_KEY, PRIVATE_KEY as PRIVATE, PUBLIC_KEY as PUBLIC, host_key_secret,
};

use super::context::{Context, Halt, Result};
use crate::operator::SecretData;
use crate::ssh::{self, Failure, HostKeyCheck, KeyPair, Session, Target, fingerprint};

const REQUEST: &str = "request";
const FORMAT: (&str, &str) = ("format", "1");
const KEY_NAMES: [&str; 4] = ["ssh-privatekey", "id_rsa", "private-key", "key"];
const SSH_PORT: u16 = 22;

fn key_pair(secret: &SecretData) -> Result<KeyPair, String> {
    let format = secret.text(&[FORMAT.0]).unwrap_or_else(|_| FORMAT.1.to_owned());
    if format != FORMAT.1 {
        let name = secret.meta.name.as_deref().unwrap_or_default();
        return Err(format!("Secret {name} was written by a newer Geass: upgrade the operator"));
    }
    let public = secret.text(&[PUBLIC])?.trim().to_owned();
    Ok(KeyPair { private: secret.text(&[PRIVATE])?, public })
}

pub(crate) fn stored_request(secret: &SecretData) -> Option<CreateRequest> {
    serde_json::from_slice(secret.values.get(REQUEST)?).ok()
}

/// The pair in `secret`, or a new one.
pub(super) fn key_pair_or_new(cx: &Context<'_>, secret: Option<&SecretData>) -> Result<KeyPair> {
    let pair = secret.map_or_else(|| KeyPair::generate(&*cx.operator.random), key_pair);
    pair.map_err(|why| cx.hold(why))
}

/// The key that logs in to every machine. The first node to need it makes it.
pub(super) async fn login_key(cx: &Context<'_>) -> Result<KeyPair> {
    let stored = cx.operator.secret(LOGIN_SECRET).await?;
    let pair = key_pair_or_new(cx, stored.as_ref())?;
    if stored.is_none() {
        let values = [FORMAT, (PRIVATE, &pair.private), (PUBLIC, &pair.public)];
        match cx.operator.write_secret(LOGIN_SECRET, None, &values).await {
            Err(error) if error.is_conflict() => {
                let others = cx.operator.secret(LOGIN_SECRET).await?.ok_or(error)?;
                return key_pair_or_new(cx, Some(&others));
            }
            written => written?,
        }
    }
    Ok(pair)
}

pub(super) async fn store_request(
    cx: &Context<'_>,
    read: Option<&SecretData>,
    host_key: &KeyPair,
    request: &CreateRequest,
) -> Result {
    let request = serde_json::to_string(request).map_err(|why| cx.hold(why.to_string()))?;
    let values =
        [FORMAT, (PRIVATE, &host_key.private), (PUBLIC, &host_key.public), (REQUEST, &request)];
    Ok(cx.operator.write_secret(&host_key_secret(&cx.name), read, &values).await?)
}

pub(super) struct MachineKeys {
    pub login: KeyPair,
    /// During a rotation, the one that a machine may still have.
    pub previous_login: Option<KeyPair>,
    /// The host key that the machine is to have.
    pub host: KeyPair,
    /// Those that it may have instead, unless the status says which.
    earlier_hosts: Vec<String>,
}

pub(super) async fn of_machine(cx: &Context<'_>) -> Result<MachineKeys> {
    let first = existing_key(cx, &host_key_secret(&cx.name)).await?.0.public;
    let (login, previous_login) = existing_key(cx, LOGIN_SECRET).await?;
    let host_key = |login: &KeyPair| login.host_key_after(&first).map_err(|why| cx.hold(why));
    let (host, previous) = (host_key(&login)?, previous_login.as_ref().map(host_key).transpose()?);
    let earlier_hosts = [first].into_iter().chain(previous.map(|it| it.public)).collect();
    Ok(MachineKeys { login, previous_login, host, earlier_hosts })
}

/// The old login key of a rotation that is under way, for a machine.
pub(super) async fn previous_login(cx: &Context<'_>) -> Result<Option<KeyPair>> {
    match cx.node.spec.cloud {
        Some(_) => Ok(existing_key(cx, LOGIN_SECRET).await?.1),
        None => Ok(None),
    }
}

/// Logs in to send secrets. Others can read a machine's user data, so the host key in that is replaced
/// first, and the status notes the only one to accept from now on.
pub(super) async fn log_in(
    cx: &mut Context<'_>,
    target: &Target,
) -> Result<Result<Box<dyn Session>, Failure>> {
    let (client, previous) = (&*cx.operator.ssh, previous_login(cx).await?);
    let replacement = match target.host_key {
        HostKeyCheck::Pinned(_) if cx.status.host_key.is_none() => Some(of_machine(cx).await?.host),
        _ => None,
    };
    let login = async {
        let session = ssh::with_either_key(client, target, previous.as_ref()).await?;
        match &replacement {
            Some(key) => ssh::with_host_key(client, session, target, previous.as_ref(), key).await,
            None => Ok(session),
        }
    };
    let login = login.await;
    if let Ok(session) = &login
        && (replacement.is_some() || cx.node.spec.cloud.is_none())
    {
        cx.status.host_key = session.host_key();
    }
    if let (HostKeyCheck::Unchecked, Ok(_)) = (&target.host_key, &login) {
        let shown = cx.status.host_key.as_deref().and_then(fingerprint).unwrap_or_default();
        cx.awaits_approval = true;
        cx.enter(NodePhase::Pending, "");
        return Err(Halt::Hold(
            format!(
                "nothing is sent to the server until its host key is approved. It shows {shown}. If \
             `ssh-keygen -lf` on the server prints the same, run `geass nodes approve {} {shown}`",
                cx.name
            ),
            cx.operator.timeouts.ready_node_poll,
        ));
    }
    Ok(login)
}

/// For steps that send no secret. The inner error is why there is no login.
pub(super) async fn log_in_again(cx: &Context<'_>) -> Result<Result<Box<dyn Session>, String>> {
    let target = match cx.node.spec.cloud {
        Some(_) => Ok(machine_target(cx).await?),
        None => server_target(cx).await?,
    };
    let (client, previous) = (&*cx.operator.ssh, previous_login(cx).await?);
    Ok(match target {
        Ok(it) => {
            ssh::with_either_key(client, &it, previous.as_ref()).await.map_err(|it| it.message)
        }
        Err(why) => Err(why),
    })
}

/// There is no way to a machine that does not check its host key.
pub(super) async fn machine_target(cx: &Context<'_>) -> Result<Target> {
    let host = cx.address().ok_or_else(|| cx.wait("waiting for the machine's address"))?;
    let keys = of_machine(cx).await?;
    let mut pins = cx.status.host_key.clone().map_or(keys.earlier_hosts, |key| vec![key]);
    pins.extend((!pins.contains(&keys.host.public)).then_some(keys.host.public));
    Ok(Target {
        host: host.to_owned(),
        port: SSH_PORT,
        user: USER.to_owned(),
        private_key: keys.login.private.into(),
        host_key: HostKeyCheck::Pinned(pins),
    })
}

/// With the key that it is replacing.
async fn existing_key(cx: &Context<'_>, name: &str) -> Result<(KeyPair, Option<KeyPair>)> {
    let secret = cx.operator.secret(name).await?;
    let pair = secret.ok_or(format!("Secret {name} is missing")).and_then(|it| {
        let previous = it.text(&[PREVIOUS_KEY]).ok().as_deref().and_then(KeyPair::from_private);
        Ok((key_pair(&it)?, previous))
    });
    pair.map_err(|why| cx.wait(format!("cannot log in with the host key checked: {why}")))
}

/// The inner error is the user's to fix.
pub(super) async fn server_target(cx: &Context<'_>) -> Result<Result<Target, String>> {
    let spec = &cx.node.spec;
    let Some(reference) = spec.ssh_key_secret_ref.as_ref().filter(|it| !it.name.is_empty()) else {
        return Ok(Err("ssh key secret ref is required for worker nodes".to_owned()));
    };
    let secret = cx.operator.users_secret(reference).await?;
    let keys = secret.and_then(|secret| {
        // A known_hosts that is there and empty pins nothing, and must not pass for "unchecked".
        let host_key = match secret.values.contains_key("known_hosts") {
            true => HostKeyCheck::KnownHosts(secret.text(&["known_hosts"])?),
            false => {
                approved_fingerprint(cx).map_or(HostKeyCheck::Unchecked, HostKeyCheck::Fingerprint)
            }
        };
        Ok((secret.text(&KEY_NAMES)?, host_key))
    });
    let required = |value: &Option<String>, field: &str| {
        let value = value.as_deref().map(str::trim).filter(|value| !value.is_empty());
        value.map(str::to_owned).ok_or(format!("spec.{field} is required for worker nodes"))
    };
    Ok(keys.map_err(|why| format!("ssh key: {why}")).and_then(|(private_key, host_key)| {
        Ok(Target {
            host: required(&spec.eip, "eip")?,
            port: spec.ssh_port,
            user: required(&spec.ssh_user, "sshUser")?,
            private_key: private_key.into(),
            host_key,
        })
    }))
}

/// That of a pool's server is in the inventory, where it outlasts the node.
fn approved_fingerprint(cx: &Context<'_>) -> Option<String> {
    let listed = cx.pool().and_then(|pool| {
        let mut hosts = pool.spec.inventory.iter().flat_map(|inventory| &inventory.hosts);
        let host =
            hosts.find(|it| it.name == cx.name && Some(&it.address) == cx.node.spec.eip.as_ref());
        host?.host_key_fingerprint.clone()
    });
    listed.or(cx.node.spec.host_key_fingerprint.clone())
}
