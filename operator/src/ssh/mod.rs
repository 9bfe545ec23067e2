//! How the operator reaches a server, and what it does there.

mod client;
mod command;
mod host_firewall;
mod k3s_config;
mod keys;
mod known_hosts;
mod pins;
mod redact;
mod session;
mod steps;

pub use self::steps::is_loopback;

pub use client::Russh;
pub use keys::{KeyPair, check_private_key};
pub use known_hosts::{check_known_hosts, is_known_host};

use std::net::IpAddr;

use geass_host::transport::Boxed;
use geass_model::Cidr;
use geass_resources::{Logs, Marking};
use secrecy::SecretString;

/// Logs in to servers. Simulations replace it.
pub trait Ssh: Send + Sync {
    /// Checks the host key before anything is sent.
    fn connect<'a>(&'a self, target: &'a Target) -> Boxed<'a, Result<Box<dyn Session>, Failure>>;
}

/// One login. Every call has a time limit, and can be repeated after it was cut off.
pub trait Session: Send {
    /// The public key that the server showed.
    fn host_key(&self) -> Option<String>;

    /// Has the server show this Ed25519 key to later logins.
    fn replace_host_key<'a>(&'a mut self, key: &'a KeyPair) -> Boxed<'a, Result<(), Failure>>;

    /// Installs the K3s agent and starts it.
    fn install<'a>(&'a mut self, join: &'a Join) -> Boxed<'a, Result<(), Failure>>;

    /// Takes the K3s agent off the server, and keeps the user's settings. No agent is a success.
    fn uninstall(&mut self) -> Boxed<'_, Result<(), Failure>>;

    /// The ends of the cloud-init and K3s logs, without `token` or any private key.
    fn logs<'a>(&'a mut self, token: Option<&'a SecretString>) -> Boxed<'a, Logs>;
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
    /// The first login to a server that the user brought and pinned nothing of.
    Unchecked,
    /// The public key that such a server showed then.
    FirstSeen(String),
    /// The text of a `known_hosts` file.
    KnownHosts(String),
    /// The public keys that Geass may have put on its own machine: `ssh-ed25519 AAAA...`.
    Pinned(Vec<String>),
}

pub struct Join {
    pub node_name: String,
    pub server_url: String,
    pub token: SecretString,
    /// `None` leaves the choice to the installer.
    pub version: Option<String>,
    pub marking: Marking,
    /// Set in a multi-site cluster: the address that the node advertises.
    pub external_address: Option<String>,
    /// Set for a machine whose node and overlay are to use its private address.
    pub private_address: Option<IpAddr>,
    pub networks: Networks,
    /// The machine is new, so cloud-init may still hold the package manager or be opening ports.
    pub first_boot: bool,
}

/// What the server's own firewall must let in.
#[derive(Default)]
pub struct Networks {
    pub pods_and_services: Vec<Cidr>,
    pub nodes: Vec<Cidr>,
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
