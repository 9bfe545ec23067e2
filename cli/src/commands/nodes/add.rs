use std::num::NonZeroU16;
use std::path::PathBuf;

use clap::ArgGroup;
use geass_app::{Result, nodes};
use geass_model::Name;
use geass_resources::Storage;

use super::view::describe;
use crate::commands::node_flags::{self, MachineFlags, OptionFlags, PlacementFlags};
use crate::context::{Context, Waiting};

const KEY_FLAG: &str = "--ssh-key-file";
const KNOWN_HOSTS_FLAG: &str = "--known-hosts-file";

/// Join a server that you bring, or make one machine at a cloud
#[derive(clap::Args)]
#[command(group = ArgGroup::new("source").args(["address", "connection"]).required(true))]
#[command(after_help = "Examples:
  geass nodes add worker-1 --address 203.0.113.20 --ssh-user ubuntu --ssh-key-file ./geass-worker --known-hosts-file ./known_hosts
  geass nodes add db-1 --connection hetzner --size cx33 --reserved-tag storage --wait")]
#[command(arg = crate::dry_run::flag())]
pub struct Add {
    /// The Kubernetes node's name: lower-case letters, digits and hyphens; at most 55
    name: Name,
    /// The GeassCluster to join
    #[arg(long, value_name = "NAME", default_value = "default")]
    cluster: Name,
    /// Whether it may hold data: none or allow
    #[arg(long, value_name = "RULE", default_value = "allow", value_parser = node_flags::storage)]
    storage: Storage,
    /// Wait until it is ready, or fails
    #[arg(long)]
    wait: bool,
    #[command(flatten)]
    waiting: Waiting,
    #[command(flatten)]
    server: Server,
    #[command(flatten)]
    machine: MachineFlags,
    #[command(flatten)]
    placement: PlacementFlags,
    #[command(flatten)]
    options: OptionFlags,
}

#[derive(clap::Args)]
#[command(next_help_heading = "A server that you bring")]
struct Server {
    /// The address or host name at which the control plane reaches it
    #[arg(long, value_name = "HOST")]
    address: Option<String>,
    /// root, or a user with passwordless sudo [default: root]
    #[arg(long, value_name = "USER")]
    ssh_user: Option<String>,
    /// [default: 22]
    #[arg(long, value_name = "PORT")]
    ssh_port: Option<NonZeroU16>,
    /// A private key without a passphrase; it is copied into a Secret
    #[arg(long, value_name = "PATH")]
    ssh_key_file: Option<PathBuf>,
    /// The server's host key, as ssh-keyscan prints it
    #[arg(long, value_name = "PATH")]
    known_hosts_file: Option<PathBuf>,
    /// Instead of that file, its fingerprint, as `ssh-keygen -l` prints it on the server
    #[arg(long, value_name = "SHA256:...", conflicts_with = "known_hosts_file")]
    host_key_fingerprint: Option<String>,
    /// Instead of those files, a Secret that holds ssh-privatekey and known_hosts
    #[arg(long, value_name = "NAME", conflicts_with_all = ["ssh_key_file", "known_hosts_file"])]
    ssh_key_secret: Option<String>,
}

impl Add {
    pub async fn run(self, context: &Context) -> Result<()> {
        let Self { name, cluster, storage, wait, waiting, server, machine, placement, options } =
            self;
        let login = node_flags::read_login(
            (KEY_FLAG, server.ssh_key_file.as_deref()),
            (KNOWN_HOSTS_FLAG, server.known_hosts_file.as_deref()),
        )?;
        let Server { address, ssh_user, ssh_port, ssh_key_secret, host_key_fingerprint, .. } =
            server;
        let server = nodes::Server {
            address,
            ssh_user,
            ssh_port,
            login,
            ssh_key_secret,
            host_key_fingerprint,
        };
        let (machine, placement, options) = (machine.read()?, placement.into(), options.read()?);
        let request =
            nodes::Add { name, cluster, storage, server, machine, placement, options, wait };
        let context = context.with_flags(&[
            ("sshKey", KEY_FLAG),
            ("knownHosts", KNOWN_HOSTS_FLAG),
            ("registries", node_flags::REGISTRIES_FLAG),
        ]);
        context.within(waiting).show(request, describe).await
    }
}
