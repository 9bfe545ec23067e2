//! Flavors. A size is a flavor's name, since that is all that a server shows of it.

use geass_sdk::prelude::*;
use serde::{Deserialize, Serialize};

use crate::api::{self, Region};

const GPU_WORDS: [&str; 6] = ["gpu", "nvidia", "tesla", "rtx", "radeon", "instinct"];
const GPU_MODELS: &str = "t4 l4 l40 l40s a2 a10 a16 a30 a40 a100 h100 h200 b200 p100 v100 v100s";

#[derive(Serialize, Deserialize)]
pub struct Flavor {
    pub id: String,
    pub name: String,
    vcpus: u32,
    ram: u64,
    pub disk: u64,
    #[serde(default, rename = "OS-FLV-DISABLED:disabled")]
    disabled: bool,
    /// A cloud's policy may hide them.
    #[serde(default)]
    extra_specs: Labels,
}

impl Flavor {
    pub fn arch(&self) -> Arch {
        let spec = |key| self.extra_specs.get(key).unwrap_or_default();
        Arch::arm_if(
            spec("trait:HW_ARCH_AARCH64") == "required"
                || spec("capabilities:cpu_info:arch").ends_with("aarch64"),
        )
    }

    pub fn size(&self) -> Size {
        let (gpus, model) = self.gpus().unwrap_or_default();
        Size::new(&self.name, self.vcpus, self.ram)
            .disk_gb(self.disk)
            .arch(self.arch())
            .gpus(gpus, model)
            .dedicated_cpu(self.extra_specs.get("hw:cpu_policy").map(|it| it == "dedicated"))
    }

    /// Virtual GPUs, or else a passed-through device that is a GPU by its alias or the flavor's
    /// name. Network cards and disks are passed through in the same way.
    fn gpus(&self) -> Option<(u32, &str)> {
        if let Some(count) = self.extra_specs.get("resources:VGPU") {
            return Some((count.parse().ok()?, ""));
        }
        self.extra_specs.get("pci_passthrough:alias")?.split(',').find_map(|device| {
            let (alias, count) = device.trim().split_once(':')?;
            let words = format!("{alias} {}", self.name).to_ascii_lowercase();
            let mut parts = words.split(|c: char| !c.is_ascii_alphanumeric());
            let is_gpu = GPU_WORDS.iter().any(|word| words.contains(word))
                || parts.any(|part| GPU_MODELS.split(' ').any(|model| model == part));
            is_gpu.then_some((count.parse().ok()?, alias))
        })
    }
}

pub fn all(region: &Region) -> Result<Vec<Flavor>> {
    let mut flavors: Vec<Flavor> = api::every(region.nova.get("/flavors/detail"), "flavors")?;
    flavors.retain(|flavor| !flavor.disabled);
    Ok(flavors)
}

/// The flavor with this name, or else this id.
pub fn find(region: &Region, size: &str) -> Result<Flavor> {
    cache::remember(&format!("flavor/{}/{size}", region.name), api::BURST, || {
        let fitting = all(region)?.into_iter().filter(|it| it.name == size || it.id == size);
        fitting.min_by_key(|it| it.name != size).ok_or_else(|| {
            Error::invalid(format!("the region {} has no flavor {size}", region.name))
        })
    })
}
