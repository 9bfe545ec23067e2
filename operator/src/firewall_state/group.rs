use std::collections::BTreeMap;

use geass_model::Name;
use geass_model::firewall::{Firewall, FirewallRequest, Rule};
use geass_resources::GeassNode;

/// The machines that are behind one firewall, in one place.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Group {
    pub(crate) connection: String,
    cluster: Name,
    pub(crate) name: Option<Name>,
    region: Option<String>,
    settings: BTreeMap<String, String>,
}

impl Group {
    pub(crate) fn of(node: &GeassNode) -> Option<Self> {
        let (spec, machine) = node.spec.cloud.as_ref().zip(node.machine())?;
        Some(Self {
            connection: spec.connection_ref.clone(),
            cluster: machine.cluster.clone(),
            name: machine.firewall.clone(),
            region: machine.region.clone(),
            settings: spec.settings.clone(),
        })
    }

    /// The same firewall, at a cloud that has one for all regions and networks.
    pub(crate) fn everywhere(&self) -> Self {
        Self { region: None, settings: BTreeMap::new(), ..self.clone() }
    }

    pub(crate) fn request(&self, rules: Vec<Rule>) -> FirewallRequest {
        let mut request =
            FirewallRequest::new(self.cluster.clone(), Firewall { name: self.name.clone(), rules });
        request.region.clone_from(&self.region);
        request.settings.clone_from(&self.settings);
        request
    }
}
