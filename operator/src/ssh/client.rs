//! Dials a server, checks its host key and logs in.

use std::io;
use std::sync::Arc;
use std::time::Duration;

use geass_host::transport::Boxed;
use russh::client::{Config, Handle};
use russh::keys::PrivateKeyWithHashAlg;
use russh::{AlgorithmKind, Preferred};
use secrecy::ExposeSecret;
use ssh_key::{Algorithm, HashAlg, PrivateKey, PublicKey};
use tokio::net::TcpStream;

use super::keys::{fingerprint, parse_fingerprint, parse_private_key};
use super::known_hosts::KnownHosts;
use super::pins::Pins;
use super::session::Login;
use super::{Failure, HostKeyCheck, Session, Ssh, Target};

/// For the connection, the key exchange and the login together.
const CONNECT_LIMIT: Duration = Duration::from_secs(30);
const KEEPALIVE: Duration = Duration::from_secs(15);
const KEEPALIVES_MISSED: usize = 4;
/// Ends a connection that stalled in its key exchange, where no keepalive is sent.
const SILENCE_LIMIT: Duration = Duration::from_secs(120);

/// Real SSH.
#[derive(Clone, Copy, Debug, Default)]
pub struct Russh;

impl Ssh for Russh {
    fn connect<'a>(&'a self, target: &'a Target) -> Boxed<'a, Result<Box<dyn Session>, Failure>> {
        Box::pin(async move {
            let failure = |why: String, unreachable| Failure {
                message: format!("ssh dial {}: {why}", target.host),
                unreachable,
            };
            let dial = Dial::new(target).map_err(|why| failure(why, false))?;
            let login = tokio::time::timeout(CONNECT_LIMIT, dial.log_in()).await;
            let login = login.unwrap_or_else(|_| Err(dial.explain(io::ErrorKind::TimedOut.into())));
            Ok(Box::new(login.map_err(|why| failure(why, true))?) as Box<dyn Session>)
        })
    }
}

/// A target whose keys have been read.
struct Dial<'a> {
    target: &'a Target,
    /// Without the brackets of an IPv6 address.
    host: &'a str,
    key: Arc<PrivateKey>,
    pins: Pins,
}

impl<'a> Dial<'a> {
    fn new(target: &'a Target) -> Result<Self, String> {
        let host = target.host.trim().trim_start_matches('[').trim_end_matches(']');
        if host.is_empty() {
            return Err("no address is set".to_owned());
        }
        if target.user.is_empty() {
            return Err("no SSH user is set: name root, or a user with passwordless sudo".into());
        }
        let key = parse_private_key(target.private_key.expose_secret())
            .map_err(|why| format!("parse key: {why}"))?;
        let recorded = |key: &String| {
            PublicKey::from_openssh(key.trim())
                .map_err(|_| "the host key that is recorded for the machine is damaged")
        };
        let mut pins = Pins::default();
        match &target.host_key {
            HostKeyCheck::Unchecked => {}
            HostKeyCheck::Fingerprint(text) => pins.fingerprint = Some(parse_fingerprint(text)?),
            HostKeyCheck::KnownHosts(text) => {
                pins.keys = Some(KnownHosts::parse(text)?.keys_of(host, target.port));
            }
            HostKeyCheck::Pinned(keys) => {
                pins.keys = Some(keys.iter().map(recorded).collect::<Result<_, _>>()?);
            }
        }
        if pins.algorithms().is_empty() {
            return Err(format!(
                "the SSH host key of {host} is not listed in known_hosts; add what `ssh-keyscan \
                 -p {} {host}` prints, once you have compared it with the machine's own",
                target.port
            ));
        }
        Ok(Self { target, host, key: Arc::new(key), pins })
    }

    async fn log_in(&self) -> Result<Login, String> {
        let Target { port, user, .. } = self.target;
        let explain = |error| self.explain(error);
        let stream = TcpStream::connect((self.host, *port)).await.map_err(explain)?;
        stream.set_nodelay(true).map_err(explain)?;
        let address = stream.peer_addr().map_err(explain)?.ip();
        match self.shake_hands(stream).await {
            Ok(Some(connection)) => {
                Ok(Login::new(connection, user == "root", address, self.pins.shown.get().cloned()))
            }
            Ok(None) => Err(format!(
                "ssh: unable to authenticate as {user}: add the key {} to that user's \
                 authorized_keys, or name another user",
                self.key.fingerprint(HashAlg::Sha256)
            )),
            Err(
                russh::Error::UnknownKey
                | russh::Error::NoCommonAlgo { kind: AlgorithmKind::Key, .. },
            ) if self.target.host_key != HostKeyCheck::Unchecked => Err(self.wrong_host_key()),
            Err(russh::Error::IO(error)) => Err(self.explain(error)),
            Err(error) => Err(format!("handshake failed on port {port}: {error}")),
        }
    }

    /// `None` when the server refuses the key.
    async fn shake_hands(&self, stream: TcpStream) -> Result<Option<Handle<Pins>>, russh::Error> {
        let config = Config {
            preferred: Preferred { key: self.pins.algorithms().into(), ..Preferred::DEFAULT },
            keepalive_interval: Some(KEEPALIVE),
            keepalive_max: KEEPALIVES_MISSED,
            inactivity_timeout: Some(SILENCE_LIMIT),
            ..Config::default()
        };
        let mut connection =
            russh::client::connect_stream(Arc::new(config), stream, self.pins.clone()).await?;
        let hash = match self.key.algorithm() {
            Algorithm::Rsa { .. } => {
                connection.best_supported_rsa_hash().await?.unwrap_or(Some(HashAlg::Sha256))
            }
            _ => None,
        };
        let key = PrivateKeyWithHashAlg::new(self.key.clone(), hash);
        let answer = connection.authenticate_publickey(&self.target.user, key).await?;
        Ok(answer.success().then_some(connection))
    }

    fn wrong_host_key(&self) -> String {
        let expected = match self.target.host_key {
            HostKeyCheck::Pinned(_) => "that Geass put on the machine",
            HostKeyCheck::Fingerprint(_) => &format!(
                "that was approved, but {}: another machine has the address, or this one was \
                 rebuilt; check the fingerprint on the machine itself, then `geass nodes approve` it",
                self.pins.shown.get().and_then(|key| fingerprint(key)).unwrap_or_default()
            ),
            _ => {
                "recorded in known_hosts: another machine has the address, or this one was \
                 rebuilt; check its fingerprint on the machine itself, then update known_hosts"
            }
        };
        format!("the SSH host key of {} is not the key {expected}", self.host)
    }

    fn explain(&self, error: io::Error) -> String {
        let port = self.target.port;
        match error.kind() {
            io::ErrorKind::TimedOut => {
                format!("i/o timeout on port {port}; check the address and the firewalls")
            }
            io::ErrorKind::ConnectionRefused => {
                format!("connection refused on port {port}; check the port, and that sshd runs")
            }
            _ => format!("port {port}: {error}"),
        }
    }
}
