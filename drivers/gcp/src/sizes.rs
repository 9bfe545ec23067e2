use geass_sdk::prelude::*;
use serde::Deserialize;

use crate::api::{self, Project};

/// For a type that does not state its architecture.
const ARM_SERIES: [&str; 4] = ["t2a-", "c4a-", "n4a-", "a4x-"];

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct MachineType {
    name: String,
    guest_cpus: u32,
    memory_mb: u64,
    architecture: Option<String>,
    #[serde(default)]
    deprecated: Value,
    #[serde(default)]
    accelerators: Vec<Value>,
}

impl MachineType {
    fn arch(&self) -> Arch {
        Arch::arm_if(match self.architecture.as_deref() {
            Some(stated @ ("ARM64" | "X86_64")) => stated == "ARM64",
            _ => ARM_SERIES.iter().any(|series| self.name.starts_with(series)),
        })
    }
}

/// Without the types that are deprecated or have GPUs.
pub fn sold_in(project: &Project, zone: &str) -> Result<Vec<Size>> {
    let types: Vec<MachineType> =
        api::every(project.api.get(path!("/zones/{}/machineTypes", zone)))?;
    let plain = types.iter().filter(|it| {
        it.accelerators.is_empty()
            && it.deprecated["state"].as_str().is_none_or(|it| it == "ACTIVE")
    });
    Ok(plain.map(|it| Size::new(&it.name, it.guest_cpus, it.memory_mb).arch(it.arch())).collect())
}

pub fn arch_of(project: &Project, zone: &str, size: &str) -> Result<Arch> {
    if !text::is_plain(size) {
        return Err(Error::invalid(format!("{size} is not a machine type; see `geass sizes`")));
    }
    cache::remember(&format!("type/{zone}/{size}"), Duration::from_secs(3600), || {
        let found = project.api.get(path!("/zones/{}/machineTypes/{}", zone, size));
        Ok(found.json::<MachineType>()?.arch())
    })
}
