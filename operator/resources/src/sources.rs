//! Where a pool may buy, and what its machines must be.

use std::collections::BTreeMap;

use geass_model::{Arch, Size};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use wildmatch::WildMatch;

use crate::{AddressType, is_default};

/// A smaller machine has little left beside Kubernetes itself.
const LEAST_MEMORY_GIB: f64 = 1.9;

/// A connection that a pool may buy from.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Source {
    /// The GeassCloudConnection.
    #[schemars(length(min = 1, max = 253))]
    pub connection_ref: String,
    /// By default, the connection's region.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 8))]
    pub regions: Vec<String>,
    /// By default, the cloud's Ubuntu 24.04.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub image: Option<String>,
    /// By default, the pool's.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub address_type: Option<AddressType>,
    /// Values of the cloud's own. `geass providers PROVIDER` lists them.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub settings: BTreeMap<String, String>,
}

impl Source {
    /// `None` stands for the connection's region.
    pub fn places(&self) -> Vec<Option<&str>> {
        match &self.regions[..] {
            [] => vec![None],
            regions => regions.iter().map(|region| Some(region.as_str())).collect(),
        }
    }

    pub fn names_region(&self, region: Option<&str>) -> bool {
        self.regions.iter().any(|own| region.is_some_and(|it| it.eq_ignore_ascii_case(own.trim())))
    }
}

/// What the machines of a pool with sources must be.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
pub struct Requirements {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub min_vcpus: Option<u32>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub max_vcpus: Option<u32>,
    /// By default about 2.
    #[serde(rename = "minMemoryGiB", skip_serializing_if = "Option::is_none")]
    pub min_memory_gib: Option<f64>,
    #[serde(rename = "maxMemoryGiB", skip_serializing_if = "Option::is_none")]
    pub max_memory_gib: Option<f64>,
    /// amd64 or arm64. By default, arm64 is bought only for pods that select an architecture.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    #[schemars(with = "Vec<ArchName>", length(max = 2))]
    pub arch: Vec<Arch>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub min_gpus: Option<u32>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub max_gpus: Option<u32>,
    /// Patterns with * and ?, in any letter case, such as *L4*.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 32))]
    pub gpu_models: Vec<String>,
    /// Only sizes that the cloud says have dedicated processors; or, with false, only the others.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub dedicated_cpu: Option<bool>,
    /// Patterns of the sizes that may be bought, such as cx*.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 64))]
    pub sizes: Vec<String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 64))]
    pub exclude_sizes: Vec<String>,
    /// With spot: never fall back to on demand.
    #[serde(skip_serializing_if = "is_default")]
    pub spot_only: bool,
}

#[derive(JsonSchema)]
#[serde(rename_all = "lowercase")]
#[expect(dead_code, reason = "only its schema is used")]
enum ArchName {
    Amd64,
    Arm64,
}

fn any_matches(patterns: &[String], text: &str) -> bool {
    patterns.iter().any(|pattern| WildMatch::new_case_insensitive(pattern.trim()).matches(text))
}

fn within<T: PartialOrd>(value: T, least: Option<T>, most: Option<T>) -> bool {
    least.is_none_or(|least| value >= least) && most.is_none_or(|most| value <= most)
}

impl Requirements {
    pub fn admit_name(&self, size: &str) -> bool {
        (self.sizes.is_empty() || any_matches(&self.sizes, size))
            && !any_matches(&self.exclude_sizes, size)
    }

    pub fn admit(&self, size: &Size) -> bool {
        let least_memory =
            self.min_memory_gib.or(self.sizes.is_empty().then_some(LEAST_MEMORY_GIB));
        let model = size.gpu_model.as_deref().unwrap_or_default();
        within(size.vcpus, self.min_vcpus, self.max_vcpus)
            && within(size.memory_mib as f64 / 1024.0, least_memory, self.max_memory_gib)
            && within(size.gpus, self.min_gpus, self.max_gpus)
            && (self.arch.is_empty() || self.arch.contains(&size.arch))
            && (self.gpu_models.is_empty() || any_matches(&self.gpu_models, model))
            && self.dedicated_cpu.is_none_or(|wanted| wanted == (size.dedicated_cpu == Some(true)))
            && self.admit_name(&size.id)
    }

    pub(crate) fn check(&self) -> Result<(), String> {
        let number = |count: Option<u32>| count.map(f64::from);
        for (what, least, most) in [
            ("Vcpus", number(self.min_vcpus), number(self.max_vcpus)),
            ("MemoryGiB", self.min_memory_gib, self.max_memory_gib),
            ("Gpus", number(self.min_gpus), number(self.max_gpus)),
        ] {
            if !least.iter().chain(&most).all(|it| it.is_finite() && *it >= 0.0) {
                return Err(format!("requirements: min{what} and max{what} cannot be negative"));
            }
            if least.zip(most).is_some_and(|(least, most)| least > most) {
                return Err(format!("requirements: max{what} must be at least min{what}"));
            }
        }
        Ok(())
    }
}
