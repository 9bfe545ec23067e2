//! The flags that say which machines a pool or a node makes, and the check of the result.

use std::collections::BTreeMap;

use geass_app::kubernetes::{Kubernetes, connections};
use geass_app::{Error, Result};
use geass_model::manifest::Ability;
use geass_model::{Manifest, Name};
use geass_resources::{AddressType, CloudSpec, GeassCloudConnection, Storage};
use kube::ResourceExt;

use crate::context::Context;
use crate::input::{self, switch, unless_empty};
use crate::output;

#[derive(Default, PartialEq, clap::Args)]
#[command(next_help_heading = "At a cloud")]
pub struct MachineFlags {
    /// The connection in Kubernetes that makes the machines
    #[arg(short, long, value_name = "NAME")]
    pub connection: Option<Name>,
    /// One of `geass sizes`
    #[arg(long)]
    pub size: Option<String>,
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
    pub fn is_empty(&self) -> bool {
        *self == Self::default()
    }

    pub fn apply(&self, cloud: &mut CloudSpec) -> Result<()> {
        if let Some(connection) = &self.connection {
            cloud.connection_ref = connection.to_string();
        }
        if let Some(size) = &self.size {
            size.trim().clone_into(&mut cloud.size);
        }
        for (field, given) in [(&mut cloud.region, &self.region), (&mut cloud.image, &self.image)] {
            if let Some(given) = given {
                *field = unless_empty(given);
            }
        }
        cloud.spot = switch(self.spot, self.no_spot).unwrap_or(cloud.spot);
        cloud.address_type = self.address_type.unwrap_or(cloud.address_type);
        for (key, value) in input::pairs("--setting", &self.setting)? {
            cloud.settings.retain(|old, _| letters(old) != letters(&key));
            cloud.settings.extend(unless_empty(&value).map(|value| (key, value)));
        }
        Ok(())
    }
}

/// A manifest takes `disk_gb` and `diskGb` as one key.
fn letters(key: &str) -> String {
    key.replace(['_', '-'], "").to_ascii_lowercase()
}

/// A connection that may make machines, with its driver's manifest where this computer has it.
pub struct Cloud {
    connection: GeassCloudConnection,
    pub manifest: Option<Manifest>,
}

impl Cloud {
    pub async fn find(context: &Context, kubernetes: &Kubernetes, name: &str) -> Result<Self> {
        let connection = kubernetes.connection(context, name).await?;
        connection.check_for_machines().map_err(Error::invalid)?;
        let driver = connections::local_driver(context, &connection);
        Ok(Self { manifest: driver.ok().map(|file| file.manifest().clone()), connection })
    }

    /// Holds the machine to the manifest, and gives its region and settings their one spelling.
    pub fn check(&self, machine: &mut CloudSpec) -> Result<()> {
        if machine.size.is_empty() {
            return Err(Error::usage(format!(
                "machines need a --size; see `geass sizes --kube --connection {}`",
                machine.connection_ref
            )));
        }
        let Some(manifest) = &self.manifest else { return Ok(()) };
        let given = machine.region.as_deref();
        let region = manifest.choose_region(given.or(self.connection.spec.region.as_deref()))?;
        machine.region = region.filter(|_| given.is_some());
        // Defaults are left out, so that they follow the driver.
        let given: Vec<_> = machine.settings.keys().map(|key| letters(key)).collect();
        let mut checked: BTreeMap<_, _> = manifest.check_settings(&machine.settings)?;
        checked.retain(|key, _| given.contains(&letters(key)));
        machine.settings = checked;
        Ok(())
    }

    pub fn check_region(&self, region: &str) -> Result<String> {
        let checked = self.manifest.as_ref().map(|manifest| manifest.check_region(region));
        Ok(checked.transpose()?.unwrap_or_else(|| region.to_owned()))
    }

    /// What does not stop a command, and will not go as the user expects.
    pub fn warn(&self, spot: bool) {
        let (name, provider) = (self.connection.name_any(), &self.connection.spec.provider);
        match &self.manifest {
            None => output::warn(format!(
                "the driver {provider} is not installed here, so only the operator checks the \
                 region and the settings"
            )),
            Some(manifest) if spot && !manifest.can(Ability::Spot) => output::warn(format!(
                "{} has no spot machines, so --spot is ignored",
                manifest.name
            )),
            Some(_) => {}
        }
        if let Some(status) = self.connection.status.as_ref().filter(|status| !status.available) {
            output::warn(format!("the connection {name} is not available: {}", status.message));
        }
    }
}
