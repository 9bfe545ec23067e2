//! The token that a server joins with. The K3s server's own token is the administrator's, so it is never
//! sent: each join gets a bootstrap token, which only joins agents, expires, and is deleted afterwards.

use geass_resources::{BootstrapToken, GeassCluster};
use ring::digest::{SHA256, digest};
use ring::hmac;
use rustls::pki_types::CertificateDer;
use rustls::pki_types::pem::PemObject;
use secrecy::{ExposeSecret, SecretString};
use serde_json::json;

use super::context::{Context, Result};
use crate::cluster;
use crate::join::{Distribution, Join};
use crate::store::{self, Address, Kind, Request, found};

const ID_LENGTH: usize = 6;
const SECRET_LENGTH: usize = 16;

/// Gives the join its token, and the CA that the server is checked by.
pub(super) async fn add(
    cx: &mut Context<'_>,
    cluster: &GeassCluster,
    how: &dyn Distribution,
    key: &SecretString,
    join: &mut Join,
) -> Result {
    let Stored { hash, ca, credentials } = Stored::read(cx, cluster).await?;
    let credentials = match credentials {
        Some(credentials) => credentials,
        None => bootstrap_token(cx, &how.token_group(), key).await?,
    };
    (join.token, join.ca) = (how.token(&credentials, &hash).into(), ca);
    Ok(())
}

/// The user's token as a node keeps it, if it may be sent to one.
pub(super) async fn for_agents(
    cx: &Context<'_>,
    cluster: &GeassCluster,
    how: &dyn Distribution,
) -> Result<Option<SecretString>> {
    let Stored { hash, credentials, .. } = Stored::read(cx, cluster).await?;
    Ok(credentials.map(|it| how.token(&it, &hash).into()))
}

/// What the cluster has for every join.
struct Stored {
    hash: String,
    /// Empty where the token has the hash.
    ca: String,
    /// `None` unless they only join agents.
    credentials: Option<String>,
}

impl Stored {
    async fn read(cx: &Context<'_>, cluster: &GeassCluster) -> Result<Self> {
        let token = cluster::join_token(cx.operator, cluster).await?.map_err(|why| cx.hold(why))?;
        let token = token.as_ref().map_or("", ExposeSecret::expose_secret);
        let (mut hash, mut ca) = (split(token).0.to_owned(), String::new());
        if hash.is_empty() || !cluster.distribution().is_some_and(|it| it.has_agent()) {
            let missing =
                "waiting for the ConfigMap kube-root-ca.crt, which holds the cluster's CA";
            ca = cluster::root_ca(cx.operator).await?.ok_or_else(|| cx.hold(missing))?;
            hash = ca_hash(&ca).ok_or_else(|| cx.hold("kube-root-ca.crt holds no certificate"))?;
        }
        let credentials = only_joins_agents(token).then(|| split(token).1.to_owned());
        Ok(Self { hash, ca, credentials })
    }
}

/// What a node's logs may hold; `None` if that cannot be read. A bootstrap token is revoked by then.
pub(super) async fn secrets(cx: &Context<'_>, cluster: &GeassCluster) -> Option<Vec<SecretString>> {
    Some(Vec::from_iter(cluster::join_token(cx.operator, cluster).await.ok()?.ok()?))
}

/// As K3s computes it: over the file of a single CA, or over the root of a chain, which comes last.
fn ca_hash(pem: &str) -> Option<String> {
    let certificates: Vec<_> = CertificateDer::pem_slice_iter(pem.as_bytes()).flatten().collect();
    let hashed = match &certificates[..] {
        [] => return None,
        [_] => pem.as_bytes(),
        [.., root] => root,
    };
    Some(hex::encode(digest(&SHA256, hashed)))
}

/// The secret part follows from `key`, which no node holds, so that a repeated install sends the same token.
async fn bootstrap_token(cx: &mut Context<'_>, group: &str, key: &SecretString) -> Result<String> {
    let operator = cx.operator;
    let lifetime = operator.timeouts.bootstrap_token;
    let fresh = cx
        .status
        .bootstrap_token
        .clone()
        .filter(|it| it.expires_at.since(operator.now()) > lifetime / 2);
    let is_new = fresh.is_none();
    let token = fresh.unwrap_or_else(|| BootstrapToken {
        id: operator.random_word(ID_LENGTH),
        expires_at: operator.now().after(lifetime),
    });
    if is_new {
        revoke(cx).await?;
        cx.status.bootstrap_token = Some(token.clone());
        cx.save().await?;
    }
    let BootstrapToken { id, expires_at } = token;
    let key = hmac::Key::new(hmac::HMAC_SHA256, key.expose_secret().as_bytes());
    let mut secret = hex::encode(hmac::sign(&key, format!("{id}/{expires_at}").as_bytes()));
    secret.truncate(SECRET_LENGTH);
    let data = json!({
        "token-id": id,
        "token-secret": secret,
        "expiration": expires_at.to_string(),
        "description": format!("Geass joins the node {} with it", cx.name),
        "usage-bootstrap-authentication": "true",
        "usage-bootstrap-signing": "true",
        "auth-extra-groups": group,
    });
    let object = json!({
        "apiVersion": "v1", "kind": "Secret", "type": "bootstrap.kubernetes.io/token",
        "metadata": {"name": secret_name(&id), "labels": {"app.kubernetes.io/managed-by": crate::NAME}},
        "stringData": data,
    });
    if let Err(error) = operator.store.send(in_kube_system(""), Request::Create(object)).await
        && (is_new || !error.is_conflict())
    {
        // Only a refusal shows that there is nothing to delete.
        cx.status.bootstrap_token.take_if(|_| is_new && (400..500).contains(&error.code));
        return Err(cx.hold(format!(
            "cannot make a bootstrap token; apply what `geass operator manifests` prints: {error}"
        )));
    }
    Ok(format!("{id}.{secret}"))
}

/// An agent that has joined restarts with its kubelet's certificate.
pub(super) async fn revoke(cx: &mut Context<'_>) -> store::Result<()> {
    if let Some(BootstrapToken { id, .. }) = &cx.status.bootstrap_token {
        found(cx.operator.store.send(in_kube_system(&secret_name(id)), Request::Delete).await)?;
        cx.status.bootstrap_token = None;
    }
    Ok(())
}

fn secret_name(id: &str) -> String {
    format!("bootstrap-token-{id}")
}

fn in_kube_system(name: &str) -> Address<'_> {
    Address { kind: Kind::BootstrapToken, namespace: "kube-system", name }
}

/// `K10HASH::CREDENTIALS`, or the credentials alone. The agent checks the server's CA by the hash.
fn split(token: &str) -> (&str, &str) {
    token.strip_prefix("K10").and_then(|rest| rest.split_once("::")).unwrap_or(("", token))
}

/// A bare password may be the server's.
pub fn only_joins_agents(token: &str) -> bool {
    let (_, credentials) = split(token);
    let is_word = |word: &str, length| {
        word.len() == length
            && word.bytes().all(|it| it.is_ascii_lowercase() || it.is_ascii_digit())
    };
    (credentials != token && credentials.starts_with("node:"))
        || credentials
            .split_once('.')
            .is_some_and(|(id, secret)| is_word(id, ID_LENGTH) && is_word(secret, SECRET_LENGTH))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_token_that_is_surely_not_the_servers_is_sent() {
        for (token, hash, is_sent) in [
            ("K10c0ffee::server:password", "c0ffee", false),
            ("K10c0ffee::server:node:a::b", "c0ffee", false),
            ("password", "", false),
            ("node:password", "", false),
            ("K10password", "", false),
            ("K10c0ffee::node:password", "c0ffee", true),
            ("K10c0ffee::abcdef.0123456789abcdef", "c0ffee", true),
            ("abcdef.0123456789abcdef", "", true),
        ] {
            assert_eq!((split(token).0, only_joins_agents(token)), (hash, is_sent), "{token}");
        }
    }
}
