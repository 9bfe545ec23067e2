//! The flags that pools and single nodes share.

use std::path::Path;

use geass_app::Result;
use geass_app::login::Login;
use geass_app::machine_spec::MachineEdit;
use geass_app::placement::{PlacementEdit, word};
use geass_model::Name;
use geass_resources::{AddressType, Storage};

use crate::input::{self, switch};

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
}

fn address_type(text: &str) -> Result<AddressType, String> {
    input::one_of(text, [("public", AddressType::Public), ("private", AddressType::Private)])
}

pub fn storage(text: &str) -> Result<Storage, String> {
    input::one_of(text, [("none", Storage::None), ("allow", Storage::Allow)])
}

impl MachineFlags {
    pub fn read(self) -> Result<MachineEdit> {
        let Self { connection, size, region, image, spot, no_spot, address_type, setting } = self;
        let (spot, settings) = (switch(spot, no_spot), input::pairs("--setting", &setting)?);
        Ok(MachineEdit { connection, size, region, image, spot, address_type, settings })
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

/// Each file is given with its flag.
pub fn read_login(key: (&str, Option<&Path>), known_hosts: (&str, Option<&Path>)) -> Result<Login> {
    Ok(Login {
        ssh_key: input::read_file(key.0, key.1, MAX_KEY_BYTES)?,
        known_hosts: input::read_file(known_hosts.0, known_hosts.1, MAX_KNOWN_HOSTS_BYTES)?,
    })
}
