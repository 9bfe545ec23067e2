use geass_sdk::prelude::*;
use serde::{Deserialize, Serialize};

use crate::api::{self, Project};

/// For a type that does not state its architecture.
const ARM_SERIES: [&str; 4] = ["t2a", "c4a", "n4a", "a4x"];
/// The first two generations, which get a hard disk by default. Later ones get an SSD, and some of
/// them refuse `pd-*`. A bare `custom` is N1.
const HARD_DISK_SERIES: [&str; 15] = [
    "a2", "c2", "c2d", "custom", "e2", "f1", "g1", "g2", "m1", "m2", "n1", "n2", "n2d", "t2a",
    "t2d",
];

#[derive(Deserialize, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct MachineType {
    pub name: String,
    pub guest_cpus: u32,
    pub memory_mb: u64,
    architecture: Option<String>,
    is_shared_cpu: Option<bool>,
    #[serde(default)]
    deprecated: Value,
    #[serde(default)]
    pub accelerators: Vec<Accelerators>,
    #[serde(default)]
    pub bundled_local_ssds: Value,
}

#[derive(Deserialize, Serialize)]
pub struct Accelerators {
    #[serde(rename = "guestAcceleratorType", default)]
    pub model: String,
    #[serde(rename = "guestAcceleratorCount", default)]
    pub count: u32,
}

impl MachineType {
    pub fn series(&self) -> &str {
        self.name.split('-').next().unwrap_or_default()
    }

    pub fn arch(&self) -> Arch {
        Arch::arm_if(match self.architecture.as_deref() {
            Some(stated @ ("ARM64" | "X86_64")) => stated == "ARM64",
            _ => ARM_SERIES.contains(&self.series()),
        })
    }

    fn state(&self) -> &str {
        self.deprecated["state"].as_str().unwrap_or("ACTIVE")
    }

    fn size(&self) -> Size {
        let gpus = self.accelerators.iter().map(|it| it.count.max(1)).fold(0, u32::saturating_add);
        Size::new(&self.name, self.guest_cpus, self.memory_mb)
            .arch(self.arch())
            .gpus(gpus, self.accelerators.first().map_or("", |it| &it.model))
            .dedicated_cpu(self.is_shared_cpu.map(|shared| !shared))
            .retiring(self.state() == "DEPRECATED")
            .retires_at(self.deprecated["obsolete"].as_str().unwrap_or_default())
            .spot(true)
    }
}

pub fn gets_hard_disk(series: &str) -> bool {
    HARD_DISK_SERIES.contains(&series)
}

/// Without the types that are obsolete or have TPUs.
pub fn types_in(project: &Project, zone: &str) -> Result<Vec<MachineType>> {
    let mut types: Vec<MachineType> =
        api::every(project.api.get(path!("/zones/{}/machineTypes", zone)))?;
    types.retain(|it| {
        matches!(it.state(), "ACTIVE" | "DEPRECATED")
            && it.accelerators.iter().all(|it| it.model.starts_with("nvidia"))
    });
    Ok(types)
}

pub fn sold_in(project: &Project, zone: &str) -> Result<Vec<Size>> {
    Ok(types_in(project, zone)?.iter().map(MachineType::size).collect())
}

pub fn machine_type(project: &Project, zone: &str, size: &str) -> Result<MachineType> {
    if !text::is_plain(size) {
        return Err(Error::invalid(format!("{size} is not a machine type; see `geass sizes`")));
    }
    cache::remember(&format!("type/{zone}/{size}"), Duration::from_secs(3600), || {
        project.api.get(path!("/zones/{}/machineTypes/{}", zone, size)).json()
    })
}
