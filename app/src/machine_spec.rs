//! Which machines a pool or a node makes, and the check of that against the driver's manifest.

use std::collections::{BTreeMap, BTreeSet};

use geass_model::firewall::Source;
use geass_model::manifest::Ability;
use geass_model::{Cidr, Manifest, Name};
use geass_operator::check_network;
use geass_resources::{AddressType, CloudSpec, GeassCloudConnection, GeassCluster};
use kube::ResourceExt;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::catalogue::require_ability;
use crate::connections::cluster::ClusterStore;
use crate::edit::{set_text, unless_empty};
use crate::machines::OpenPort;
use crate::{App, Code, Error, Result};

#[derive(Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase", deny_unknown_fields)]
pub struct MachineEdit {
    pub connection: Option<Name>,
    pub size: Option<String>,
    pub region: Option<String>,
    pub image: Option<String>,
    pub spot: Option<bool>,
    pub address_type: Option<AddressType>,
    pub settings: BTreeMap<String, String>,
    /// They replace those that were open.
    pub open_ports: Option<Vec<OpenPort>>,
}

impl MachineEdit {
    pub(crate) fn apply(&self, cloud: &mut CloudSpec) {
        if let Some(connection) = &self.connection {
            cloud.connection_ref = connection.to_string();
        }
        if let Some(size) = &self.size {
            size.trim().clone_into(&mut cloud.size);
        }
        set_text(&mut cloud.region, &self.region);
        set_text(&mut cloud.image, &self.image);
        cloud.spot = self.spot.unwrap_or(cloud.spot);
        cloud.address_type = self.address_type.unwrap_or(cloud.address_type);
        if let Some(ports) = &self.open_ports {
            cloud.ports = grouped(ports);
        }
        for (key, value) in &self.settings {
            cloud.settings.retain(|old, _| letters(old) != letters(key));
            cloud.settings.extend(unless_empty(value).map(|value| (key.clone(), value)));
        }
    }
}

fn grouped(ports: &[OpenPort]) -> Vec<geass_resources::OpenPort> {
    let mut sources = BTreeMap::<_, BTreeSet<_>>::new();
    for OpenPort(rule) in ports {
        if let Source::Network(network) = rule.source {
            sources.entry(rule.ports).or_default().insert(network);
        }
    }
    let open = sources.into_iter().map(|(ports, mut from)| {
        if from == BTreeSet::from([Cidr::ANYWHERE]) {
            from.clear();
        }
        geass_resources::OpenPort {
            port: ports.to_string(),
            from: from.into_iter().map(String::from).collect(),
        }
    });
    open.collect()
}

/// A manifest takes `disk_gb` and `diskGb` as one key.
fn letters(key: &str) -> String {
    key.replace(['_', '-'], "").to_ascii_lowercase()
}

/// A connection that may make machines, with its driver's manifest where this computer has it.
pub(crate) struct Cloud {
    connection: GeassCloudConnection,
    pub manifest: Option<Manifest>,
}

impl Cloud {
    pub async fn find(app: &App, name: &str) -> Result<Self> {
        let connection = ClusterStore::open(app).await?.resource(name).await?;
        connection.check_for_machines().map_err(Error::invalid)?;
        let driver = app.provider(&connection.spec.provider);
        Ok(Self { manifest: driver.ok().map(|file| file.manifest().clone()), connection })
    }

    /// Holds the machine to the manifest, and gives its region and settings their one spelling.
    pub fn check(&self, machine: &mut CloudSpec) -> Result<()> {
        if machine.size.is_empty() {
            let code = Code::SizeMissing(machine.connection_ref.clone());
            return Err(Error::usage("machines need a size").code(code));
        }
        let Some(manifest) = &self.manifest else { return Ok(()) };
        if machine.spot {
            require_ability(manifest, Ability::Spot, &["spot"])?;
        }
        if machine.address_type == AddressType::Private {
            require_ability(manifest, Ability::PrivateAddress, &["addressType"])?;
        }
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

    /// The same for a source. Spot is a wish there, since another source may have it.
    pub fn check_source(
        &self,
        source: &mut geass_resources::Source,
        usual: AddressType,
    ) -> Result<()> {
        let mut regions = Vec::new();
        for region in source.places() {
            let mut machine = CloudSpec {
                size: "any".to_owned(),
                region: region.map(str::to_owned),
                address_type: source.address_type.unwrap_or(usual),
                settings: source.settings.clone(),
                ..CloudSpec::default()
            };
            self.check(&mut machine)?;
            regions.push((machine.region, machine.settings));
        }
        source.regions = regions.iter().filter_map(|(region, _)| region.clone()).collect();
        source.settings = regions.pop().map(|(_, settings)| settings).unwrap_or_default();
        Ok(())
    }

    pub fn check_region(&self, region: &str) -> Result<String> {
        let checked = self.manifest.as_ref().map(|manifest| manifest.check_region(region));
        Ok(checked.transpose()?.unwrap_or_else(|| region.to_owned()))
    }

    /// Says so where the operator will buy nothing, as far as it has read the cluster.
    pub fn warn_of_network(
        &self,
        app: &App,
        cluster: &GeassCluster,
        machine: &CloudSpec,
        nodes: usize,
    ) {
        let manifest = self.manifest.as_ref().filter(|_| cluster.is_ready());
        if let Some(Err(refusal)) = manifest.map(|it| check_network(cluster, it, machine, nodes)) {
            app.warn(format!("no machine will be bought yet: {}", refusal.message));
        }
    }

    /// What does not stop an operation, and will not go as the user expects.
    pub fn warn(&self, app: &App) {
        let (name, provider) = (self.connection.name_any(), &self.connection.spec.provider);
        if self.manifest.is_none() {
            app.warn(format!(
                "the driver {provider} is not installed here, so only the operator checks the \
                 region and the settings"
            ));
        }
        if let Some(status) = self.connection.status.as_ref().filter(|status| !status.available) {
            app.warn(format!("the connection {name} is not available: {}", status.message));
        }
    }
}
