//! How the operator logs in to a server, and runs steps there.

mod client;
mod command;
mod keys;
mod known_hosts;
mod pins;
mod redact;
mod rekey;
mod session;
mod step;

pub use client::Russh;
pub use keys::{KeyPair, check_private_key, fingerprint, parse_fingerprint};
pub use known_hosts::{check_known_hosts, is_known_host};
pub(crate) use redact::shown_end;
pub use rekey::{replace_login_key, with_either_key, with_host_key};
pub use step::{Step, StepFailure, shell_quote};

use std::net::IpAddr;

use geass_host::transport::Boxed;
use secrecy::SecretString;

/// Logs in to servers. Simulations replace it.
pub trait Ssh: Send + Sync {
    /// Checks the host key before anything is sent.
    fn connect<'a>(&'a self, target: &'a Target) -> Boxed<'a, Result<Box<dyn Session>, Failure>>;
}

/// One login. Every step has a time limit.
pub trait Session: Send + Sync {
    /// The public key that the server showed.
    fn host_key(&self) -> Option<String>;

    /// The address that answered.
    fn address(&self) -> IpAddr;

    /// Gives the end of what the step printed. A failure shows none of `secrets`.
    fn run<'a>(
        &'a self,
        step: &'a Step,
        secrets: &'a [SecretString],
    ) -> Boxed<'a, Result<String, StepFailure>>;

    /// Sends one UDP packet to the server, from where the login comes.
    fn send_datagram<'a>(&'a self, port: u16, payload: &'a [u8]) -> Boxed<'a, std::io::Result<()>>;
}

#[derive(Clone)]
pub struct Target {
    /// An address or a host name.
    pub host: String,
    pub port: u16,
    pub user: String,
    /// The text of the key's file.
    pub private_key: SecretString,
    pub host_key: HostKeyCheck,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum HostKeyCheck {
    /// Only for a login that sends no secret.
    Unchecked,
    /// `SHA256:...`, which a person has approved.
    Fingerprint(String),
    /// The text of a `known_hosts` file.
    KnownHosts(String),
    /// The public keys that Geass may have put on its own machine: `ssh-ed25519 AAAA...`.
    Pinned(Vec<String>),
}

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{message}")]
pub struct Failure {
    /// For the node's status, such as `ssh dial HOST: ...` or `step NAME failed: ...`. It holds no
    /// secret.
    pub message: String,
    /// The server could not be logged in to, or the connection broke. A machine in its first boot
    /// does that, so it is worth another try. Otherwise a step ran and failed.
    pub unreachable: bool,
}
