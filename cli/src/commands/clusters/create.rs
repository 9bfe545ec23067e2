use std::num::NonZeroU16;
use std::path::PathBuf;

use geass_app::clusters::{self, ExistingServer, PoolSettings, ServerSettings, Spec};
use geass_app::machines::OpenPort;
use geass_app::{Error, Result};
use geass_model::{Cidr, Name};
use geass_resources::AddressType;

use super::{OperatorFlags, view};
use crate::commands::node_flags;
use crate::context::Context;
use crate::input;

/// Create K3s servers, the operator and an autoscaling pool; run again, it goes on
///
/// It shows the plan and its monthly price first. Your own kubeconfig is not changed.
#[derive(clap::Args)]
#[command(after_help = "Examples:
  geass clusters create prod --connection work
  geass clusters create prod -c work --servers 3 --max 20 --open-port 443 --ssh-from 203.0.113.7
  geass clusters create -f cluster.yaml
  geass clusters create lab -c work --address 203.0.113.20 --ssh-key-file ./key --known-hosts-file ./known_hosts")]
#[command(arg = crate::dry_run::flag())]
pub struct Create {
    /// Lower-case letters, digits and hyphens; at most 32. Alone, it goes on with an earlier create
    #[arg(required_unless_present = "file")]
    name: Option<Name>,
    /// A file that describes the cluster, or - for standard input
    #[arg(short, long, value_name = "PATH", conflicts_with = "Flags")]
    file: Option<PathBuf>,
    /// Do not ask first
    #[arg(short, long)]
    yes: bool,
    #[command(flatten)]
    flags: Option<Flags>,
    #[command(flatten)]
    operator: OperatorFlags,
}

#[derive(clap::Args)]
#[command(next_help_heading = "The cluster")]
struct Flags {
    /// A local connection; the operator gets a copy
    #[arg(short, long, value_name = "NAME")]
    connection: Option<Name>,
    /// Where [default: the connection's region]
    #[arg(long)]
    region: Option<String>,
    /// A release of K3s [default: its stable one]
    #[arg(long = "k3s-version", visible_alias = "kubernetes-version", value_name = "VERSION")]
    k3s_version: Option<String>,
    /// The cloud's name for the machines' image [default: Ubuntu 24.04]
    #[arg(long)]
    image: Option<String>,
    /// A setting of `geass providers P`, for every machine; may be repeated
    #[arg(long, value_name = "KEY=VALUE")]
    setting: Vec<String>,
    /// public, or private for a network that this computer is on [default: public]
    #[arg(long, value_name = "TYPE", value_parser = node_flags::address_type)]
    address_type: Option<AddressType>,
    /// 1, or 3 so that one can be lost [default: 1]
    #[arg(long, value_name = "N")]
    servers: Option<u8>,
    /// [default: the cheapest with 2 vCPUs and 4 GiB]
    #[arg(long, value_name = "SIZE")]
    server_size: Option<String>,
    /// Who may reach the servers' SSH; include this computer [default: everybody]
    #[arg(long, value_name = "CIDR", value_delimiter = ',')]
    ssh_from: Vec<Cidr>,
    /// Let a port in to the servers, such as 443 for an Ingress; may be repeated
    #[arg(long, value_name = "PORT[/PROTO][=CIDR]")]
    open_port: Vec<OpenPort>,
    /// The pool's name [default: workers]
    #[arg(long, value_name = "NAME", help_heading = "The pool")]
    pool: Option<Name>,
    /// Its fewest nodes [default: 1]
    #[arg(long, value_name = "N", help_heading = "The pool")]
    min: Option<u32>,
    /// Its most nodes [default: 5]
    #[arg(long, value_name = "N", help_heading = "The pool")]
    max: Option<u32>,
    /// Their size [default: the cheapest mix for the pods, up to 8 vCPUs and 32 GiB]
    #[arg(long, value_name = "SIZE", visible_alias = "pool-size", help_heading = "The pool")]
    size: Option<String>,
    /// Buy spot machines for it
    #[arg(long, help_heading = "The pool")]
    spot: bool,
    /// The address or host name of a Linux server with no Kubernetes on it
    #[arg(long, value_name = "HOST", requires = "ssh_key_file", help_heading = OWN)]
    address: Option<String>,
    /// root, or a user with passwordless sudo [default: root]
    #[arg(long, value_name = "USER", requires = "address", help_heading = OWN)]
    ssh_user: Option<String>,
    /// [default: 22]
    #[arg(long, value_name = "PORT", requires = "address", help_heading = OWN)]
    ssh_port: Option<NonZeroU16>,
    /// A private key without a passphrase; it is not copied, so keep it there
    #[arg(long, value_name = "PATH", requires = "address", help_heading = OWN)]
    ssh_key_file: Option<PathBuf>,
    /// The server's host key, as ssh-keyscan prints it
    #[arg(long, value_name = "PATH", requires = "address", help_heading = OWN)]
    known_hosts_file: Option<PathBuf>,
    /// Instead of that file, its fingerprint, as `ssh-keygen -l` prints it on the server
    #[arg(long, value_name = "SHA256:...", requires = "address", help_heading = OWN)]
    #[arg(conflicts_with = "known_hosts_file")]
    host_key_fingerprint: Option<String>,
}

const OWN: &str = "A server of your own as the control plane";

fn no_connection() -> Error {
    Error::usage("give --connection, or a file with -f; `geass connections list` shows them")
}

impl Flags {
    fn spec(self, name: Name) -> Result<Spec> {
        let (servers, pool) = (ServerSettings::default(), PoolSettings::default());
        let existing =
            self.address.zip(self.ssh_key_file).map(|(address, ssh_key_file)| ExistingServer {
                address,
                ssh_user: self.ssh_user,
                ssh_port: self.ssh_port,
                ssh_key_file,
                known_hosts_file: self.known_hosts_file,
                host_key_fingerprint: self.host_key_fingerprint,
            });
        Ok(Spec {
            name,
            connection: self.connection.ok_or_else(no_connection)?,
            region: self.region,
            version: self.k3s_version,
            image: self.image,
            settings: input::pairs("--setting", &self.setting)?,
            address_type: self.address_type.unwrap_or_default(),
            servers: ServerSettings {
                count: self.servers.unwrap_or(servers.count),
                size: self.server_size,
                ssh_from: self.ssh_from,
                open_ports: self.open_port,
                existing,
            },
            pool: PoolSettings {
                name: self.pool.map_or(pool.name, Into::into),
                min: self.min.unwrap_or(pool.min),
                max: self.max.unwrap_or(pool.max.max(self.min.unwrap_or_default())),
                size: self.size,
                spot: self.spot,
            },
        })
    }
}

impl Create {
    pub async fn run(self, context: &Context) -> Result<()> {
        let spec = match (&self.file, self.name, self.flags) {
            (Some(path), name, _) => {
                let spec = Spec::read(path, |limit| input::read_text(path, limit))?;
                if let Some(name) = name.filter(|name| *name != spec.name) {
                    return Err(Error::usage(format!(
                        "the file is of {}, and not of {name}",
                        spec.name
                    )));
                }
                spec
            }
            (None, Some(name), Some(flags)) => flags.spec(name)?,
            (None, Some(name), None) if context.home()?.clusters().names()?.contains(&name) => {
                context.run(clusters::Show { name }).await?.spec
            }
            _ => return Err(no_connection()),
        };
        let request = |consent| clusters::Create {
            spec: spec.clone(),
            operator: (&self.operator).into(),
            consent,
        };
        context.confirm_and_show(self.yes, request, view::describe).await
    }
}
