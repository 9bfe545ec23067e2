//! The flags that pools and single nodes share.

use std::ffi::OsString;
use std::path::Path;

use clap::builder::OsStringValueParser;
use geass_app::Result;
use geass_app::login::Login;
use geass_app::machine_spec::MachineEdit;
use geass_app::machines::OpenPort;
use geass_app::node_options::OptionsEdit;
use geass_app::placement::{PlacementEdit, word};
use geass_model::Name;
use geass_resources::{AddressType, Storage};

use crate::input::{self, switch};

pub const REGISTRIES_FLAG: &str = "--registries-file";
/// Two fit in a Secret.
const MAX_FILE_BYTES: u64 = 256 * 1024;
const MAX_KEY_BYTES: u64 = 64 * 1024;
/// With the key, it fits in a Secret.
const MAX_KNOWN_HOSTS_BYTES: u64 = 900 * 1024;

#[derive(clap::Args)]
#[command(next_help_heading = "At a cloud")]
pub struct MachineFlags {
    /// The connection in Kubernetes that makes the machines
    #[arg(short, long, value_name = "NAME")]
    connection: Option<Name>,
    /// One of `geass sizes`
    #[arg(long)]
    size: Option<String>,
    /// The cloud's own name for a place [default: the connection's region]
    #[arg(long)]
    region: Option<String>,
    /// An image that reads cloud-init [default: Ubuntu 24.04]
    #[arg(long)]
    image: Option<String>,
    /// Ask for cheaper machines that the cloud may take back
    #[arg(long, conflicts_with = "no_spot")]
    spot: bool,
    /// Ask for ordinary machines
    #[arg(long)]
    no_spot: bool,
    /// The address that a machine is reached on: public or private [default: public]
    #[arg(long, value_name = "TYPE", value_parser = address_type)]
    address_type: Option<AddressType>,
    /// A setting that `geass providers P` lists; may be repeated; KEY= takes one out
    #[arg(long, value_name = "KEY=VALUE")]
    setting: Vec<String>,
    /// Let in a port or a range, such as 443 or 53/udp=10.0.0.0/8; may be repeated; replaces the earlier ones; "" closes all
    #[arg(long, value_name = "PORT[/PROTO][=CIDR]", value_parser = open_port)]
    open_port: Option<Vec<OpenPortOrNone>>,
}

/// An alias, because clap gives `Option` a meaning of its own.
type OpenPortOrNone = Option<OpenPort>;

fn open_port(text: &str) -> geass_model::Result<OpenPortOrNone> {
    (!text.trim().is_empty()).then(|| text.parse()).transpose()
}

pub fn address_type(text: &str) -> Result<AddressType, String> {
    input::one_of(text, [("public", AddressType::Public), ("private", AddressType::Private)])
}

pub fn storage(text: &str) -> Result<Storage, String> {
    input::one_of(text, [("none", Storage::None), ("allow", Storage::Allow)])
}

impl MachineFlags {
    pub fn read(self) -> Result<MachineEdit> {
        let Self {
            connection,
            size,
            region,
            image,
            spot,
            no_spot,
            address_type,
            setting,
            open_port,
        } = self;
        let open_ports = open_port.map(|given| given.into_iter().flatten().collect());
        let (spot, settings) = (switch(spot, no_spot), input::pairs("--setting", &setting)?);
        Ok(MachineEdit {
            connection,
            size,
            region,
            image,
            spot,
            address_type,
            settings,
            open_ports,
        })
    }
}

#[derive(clap::Args)]
#[command(next_help_heading = "Placement")]
pub struct PlacementFlags {
    /// The label topology.kubernetes.io/region; "" takes it out
    #[arg(long, value_name = "NAME")]
    placement_region: Option<String>,
    /// The label topology.kubernetes.io/zone; "" takes it out
    #[arg(long, value_name = "NAME")]
    placement_zone: Option<String>,
    /// A tag: the label tag.geass.dev/NAME; may be repeated
    #[arg(long, value_name = "NAME", value_parser = word, value_delimiter = ',')]
    tag: Vec<Name>,
    /// A tag with a taint, so that only pods which ask for it run there
    #[arg(long, value_name = "NAME", value_parser = word, value_delimiter = ',')]
    reserved_tag: Vec<Name>,
    /// A reserved tag that marks a compliance boundary
    #[arg(long, value_name = "NAME", value_parser = word, value_delimiter = ',')]
    compliance_tag: Vec<Name>,
    /// A tag to take off
    #[arg(long, value_name = "NAME", value_parser = word, value_delimiter = ',')]
    remove_tag: Vec<Name>,
}

impl From<PlacementFlags> for PlacementEdit {
    fn from(flags: PlacementFlags) -> Self {
        Self {
            region: flags.placement_region,
            zone: flags.placement_zone,
            tag: flags.tag,
            reserved_tag: flags.reserved_tag,
            compliance_tag: flags.compliance_tag,
            remove_tag: flags.remove_tag,
        }
    }
}

#[derive(clap::Args)]
#[command(next_help_heading = "The Kubernetes node")]
pub struct OptionFlags {
    /// A label; may be repeated
    #[arg(long, value_name = "KEY=VALUE")]
    label: Vec<String>,
    /// A label to take out
    #[arg(long, value_name = "KEY")]
    remove_label: Vec<String>,
    /// A taint; may be repeated
    #[arg(long, value_name = "KEY[=VALUE]:EFFECT")]
    taint: Vec<String>,
    /// A taint that a node registers with, and that something else takes off
    #[arg(long, value_name = "KEY[=VALUE]:EFFECT")]
    startup_taint: Vec<String>,
    /// A taint or startup taint to take out
    #[arg(long, value_name = "KEY")]
    remove_taint: Vec<String>,
    /// A flag of the kubelet, such as max-pods=50; may be repeated; KEY= takes one out
    #[arg(long, value_name = "KEY=VALUE")]
    kubelet: Vec<String>,
    /// A setting of the K3s or RKE2 agent, such as snapshotter=native; KEY= takes one out
    #[arg(long, value_name = "KEY=VALUE")]
    agent: Vec<String>,
    /// The agent's registries.yaml; it is copied into a Secret; "" takes it out
    #[arg(long, value_name = "PATH", value_parser = OsStringValueParser::new())]
    registries_file: Option<OsString>,
    /// A cloud-config or a script for a machine's first boot; it is copied into a Secret; "" takes it out
    #[arg(long, value_name = "PATH", value_parser = OsStringValueParser::new())]
    user_data: Option<OsString>,
}

impl OptionFlags {
    pub fn read(self) -> Result<OptionsEdit> {
        let file = |flag, path: Option<OsString>| match path {
            Some(path) if path.is_empty() => Ok(Some(String::new())),
            path => {
                let path = path.as_deref().map(Path::new);
                match (input::read_file(flag, path, MAX_FILE_BYTES)?, path) {
                    (Some(text), Some(path)) if text.trim().is_empty() => {
                        Err(input::unusable(flag, path, "it is empty"))
                    }
                    (text, _) => Ok(text),
                }
            }
        };
        Ok(OptionsEdit {
            label: input::pairs("--label", &self.label)?,
            remove_label: self.remove_label,
            taint: self.taint,
            startup_taint: self.startup_taint,
            remove_taint: self.remove_taint,
            kubelet: input::pairs("--kubelet", &self.kubelet)?,
            agent: input::pairs("--agent", &self.agent)?,
            registries: file(REGISTRIES_FLAG, self.registries_file)?,
            user_data: file("--user-data", self.user_data)?,
        })
    }
}

/// Each file is given with its flag.
pub fn read_login(key: (&str, Option<&Path>), known_hosts: (&str, Option<&Path>)) -> Result<Login> {
    Ok(Login {
        ssh_key: input::read_file(key.0, key.1, MAX_KEY_BYTES)?,
        known_hosts: input::read_file(known_hosts.0, known_hosts.1, MAX_KNOWN_HOSTS_BYTES)?,
    })
}
