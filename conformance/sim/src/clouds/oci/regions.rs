//! Regions, with their availability domains and ids.

use super::error::{Answer, Fault};
use crate::clouds::fixtures::stable_hex;

pub struct Region {
    pub name: &'static str,
    pub key: &'static str,
    /// How replies and ids spell it.
    pub spelling: &'static str,
    domain_prefix: &'static str,
}

pub static REGIONS: [Region; 3] = [
    Region {
        name: "eu-frankfurt-1",
        key: "FRA",
        spelling: "eu-frankfurt-1",
        domain_prefix: "EU-FRANKFURT-1",
    },
    Region { name: "us-ashburn-1", key: "IAD", spelling: "iad", domain_prefix: "US-ASHBURN" },
    Region {
        name: "uk-london-1",
        key: "LHR",
        spelling: "uk-london-1",
        domain_prefix: "UK-LONDON-1",
    },
];

impl Region {
    pub fn domains(&self) -> [String; 3] {
        [1, 2, 3].map(|number| format!("Uocm:{}-AD-{number}", self.domain_prefix))
    }

    pub fn domain(&self, name: &str) -> Answer<String> {
        let domain = self.domains().into_iter().find(|known| known.eq_ignore_ascii_case(name));
        domain.ok_or_else(|| Fault::invalid(format!("Invalid availabilityDomain: {name}")))
    }

    /// The id of the thing of this type that goes by `name`.
    pub fn ocid(&self, resource_type: &str, name: &str) -> String {
        let unique = stable_hex(&[self.name, resource_type, name]);
        format!("ocid1.{resource_type}.oc1.{}.aaaaaaaa{unique}", self.spelling)
    }
}
