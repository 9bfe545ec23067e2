//! A size is a fixed shape's name, or `SHAPE:OCPUS:MEMORY_GB` for a Flex shape.

use std::collections::BTreeMap;
use std::fmt;

use geass_sdk::prelude::*;
use serde::Deserialize;

use crate::api::{self, Compartment};

/// The points of a Flex shape's range that are listed. `create` takes any other too.
const LISTED_OCPUS: [f64; 6] = [1.0, 2.0, 4.0, 8.0, 16.0, 32.0];
const LISTED_GB_PER_OCPU: [f64; 5] = [2.0, 4.0, 6.0, 8.0, 16.0];

#[derive(Clone, Copy, Debug, PartialEq, Deserialize, serde::Serialize)]
pub struct Config {
    pub ocpus: f64,
    #[serde(rename = "memoryInGBs")]
    pub memory_gb: f64,
}

#[derive(Debug, PartialEq)]
pub struct SizeId<'a> {
    pub shape: &'a str,
    pub config: Option<Config>,
}

pub fn is_flex(shape: &str) -> bool {
    shape.ends_with(".Flex") || shape.ends_with(".Generic")
}

impl<'a> SizeId<'a> {
    pub fn parse(size: &'a str) -> Result<Self> {
        let amount = |text: &str| text.parse::<u16>().ok().filter(|it| *it > 0).map(f64::from);
        let parsed = match size.split(':').collect::<Vec<_>>()[..] {
            [shape] if !is_flex(shape) => Some(Self { shape, config: None }),
            [shape, ocpus, memory] if is_flex(shape) => {
                amount(ocpus).zip(amount(memory)).map(|(ocpus, memory_gb)| Self {
                    shape,
                    config: Some(Config { ocpus, memory_gb }),
                })
            }
            _ => None,
        };
        parsed.ok_or_else(|| {
            Error::invalid(format!(
                "{size} is not a size; write a fixed shape's name, such as VM.Standard2.2, or a \
                 Flex shape as SHAPE:OCPUS:MEMORY_GB, such as VM.Standard.E4.Flex:2:8"
            ))
        })
    }
}

impl fmt::Display for SizeId<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.config {
            Some(Config { ocpus, memory_gb }) => write!(f, "{}:{ocpus}:{memory_gb}", self.shape),
            None => f.write_str(self.shape),
        }
    }
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Shape {
    pub shape: String,
    processor_description: Option<String>,
    ocpus: Option<f64>,
    #[serde(rename = "memoryInGBs")]
    memory_gb: Option<f64>,
    pub gpus: Option<u32>,
    gpu_description: Option<String>,
    ocpu_options: Option<OcpuOptions>,
    memory_options: Option<MemoryOptions>,
}

#[derive(Deserialize)]
struct OcpuOptions {
    min: Option<f64>,
    max: Option<f64>,
}

#[derive(Deserialize)]
struct MemoryOptions {
    #[serde(rename = "minInGBs")]
    min: Option<f64>,
    #[serde(rename = "maxInGBs")]
    max: Option<f64>,
    #[serde(rename = "minPerOcpuInGBs")]
    min_per_ocpu: Option<f64>,
    #[serde(rename = "maxPerOcpuInGBs")]
    max_per_ocpu: Option<f64>,
}

fn within(value: f64, min: Option<f64>, max: Option<f64>) -> bool {
    min.is_none_or(|min| min <= value) && max.is_none_or(|max| value <= max)
}

impl Shape {
    fn allows(&self, Config { ocpus, memory_gb }: Config) -> bool {
        self.ocpu_options.as_ref().is_some_and(|it| within(ocpus, it.min, it.max))
            && self.memory_options.as_ref().is_none_or(|it| {
                within(memory_gb, it.min, it.max)
                    && within(memory_gb / ocpus, it.min_per_ocpu, it.max_per_ocpu)
            })
    }

    fn size(&self, config: Config) -> Size {
        let arm = self.processor_description.as_ref().is_some_and(|it| it.contains("Ampere"));
        // An OCPU is a core with two threads on x86, one core on A1, and two on later Arm shapes.
        let vcpus = config.ocpus * if self.shape.contains(".A1.") { 1.0 } else { 2.0 };
        // It has an eighth of its OCPU, and is not sold as preemptible.
        let is_micro = self.shape.ends_with(".Micro");
        Size::with_gib(self.size_id(config), vcpus as u32, config.memory_gb)
            .arch(Arch::arm_if(arm))
            .gpus(self.gpus.unwrap_or(0), self.gpu_description.as_deref().unwrap_or_default())
            .dedicated_cpu(!is_micro)
            .spot(!is_micro)
    }

    pub fn size_id(&self, config: Config) -> String {
        SizeId { shape: &self.shape, config: is_flex(&self.shape).then_some(config) }.to_string()
    }

    /// Those that are listed as sizes.
    pub fn configs(&self) -> Vec<Config> {
        if !is_flex(&self.shape) {
            let fixed = self.ocpus.zip(self.memory_gb);
            return Vec::from_iter(fixed.map(|(ocpus, memory_gb)| Config { ocpus, memory_gb }));
        }
        let configs = LISTED_OCPUS.into_iter().flat_map(|ocpus| {
            LISTED_GB_PER_OCPU.map(|per_ocpu| Config { ocpus, memory_gb: ocpus * per_ocpu })
        });
        configs.filter(|config| self.allows(*config)).collect()
    }

    fn sizes(&self) -> Vec<Size> {
        self.configs().into_iter().map(|config| self.size(config)).collect()
    }
}

/// Each once. Oracle repeats a shape for each domain that has it.
pub fn virtual_machines(compartment: &Compartment) -> Result<Vec<Shape>> {
    let shapes = api::every::<Shape>(compartment.listing("/shapes"))?.into_iter();
    let shapes = shapes.filter(|it| it.shape.starts_with("VM.")).map(|it| (it.shape.clone(), it));
    Ok(BTreeMap::from_iter(shapes).into_values().collect())
}

pub fn sizes(compartment: &Compartment) -> Result<Vec<Size>> {
    Ok(virtual_machines(compartment)?.iter().flat_map(Shape::sizes).collect())
}

/// Whether the domain has the shape at all.
pub fn is_offered(compartment: &Compartment, domain: &str, shape: &str) -> Result<bool> {
    let key = format!("shapes/{}/{domain}", compartment.region);
    let offered: Vec<String> = cache::remember(&key, Duration::from_secs(600), || {
        let listing = compartment.listing("/shapes").query("availabilityDomain", domain);
        Ok(api::every::<Shape>(listing)?.into_iter().map(|it| it.shape).collect())
    })?;
    Ok(offered.iter().any(|offered| offered == shape))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_size_has_amounts_exactly_if_its_shape_is_flexible() {
        for size in ["VM.Standard2.2", "VM.Standard.E4.Flex:2:8"] {
            assert_eq!(SizeId::parse(size).unwrap().to_string(), size);
        }
        for size in ["A.Flex", "A.Flex:2", "A.Flex:0:8", "A.Flex:NaN:8", "VM.Standard2.2:2:8"] {
            assert!(SizeId::parse(size).is_err(), "{size}");
        }
    }

    #[test]
    fn only_sizes_inside_a_flex_shapes_range_are_listed() {
        let shape = json!({
            "shape": "VM.Standard.A1.Flex", "processorDescription": "Ampere Altra",
            "ocpuOptions": { "min": 1.0, "max": 2.0 },
            "memoryOptions": { "maxInGBs": 12.0, "minPerOcpuInGBs": 6.0 },
        });
        let sizes = Shape::deserialize(shape).unwrap().sizes();
        let amounts: Vec<_> = sizes.iter().map(|it| (it.vcpus, it.memory_mib / 1024)).collect();
        assert_eq!(amounts, [(1, 6), (1, 8), (2, 12)]);
    }
}
