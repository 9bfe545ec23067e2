//! Oracle's public price list, which gets no credentials and is the same in every region.

use geass_sdk::offers::{Extras, PriceList, per_hour};
use geass_sdk::prelude::*;
use serde::Deserialize;

use crate::api::Compartment;
use crate::shapes::{self, Config, Shape};

const PREEMPTIBLE_SHARE: f64 = 0.5;
/// The size of Oracle's Linux images, which a boot volume has by default.
const DEFAULT_DISK_GB: f64 = 47.0;
const STORAGE: &str = "B91961";
const PERFORMANCE_UNIT: &str = "B91962";
/// Of a Balanced volume, the default.
const UNITS_PER_GB: f64 = 10.0;

/// The part numbers that a shape bills. Their names are too irregular to match.
#[derive(Clone, Copy)]
enum Parts {
    OcpuAndMemory(&'static str, &'static str),
    Ocpu(&'static str),
    Gpu(&'static str),
}

/// By the start of the shape's name; the first that fits counts.
const PARTS: [(&str, Parts); 17] = [
    ("VM.Standard.A1.", Parts::OcpuAndMemory("B93297", "B93298")),
    ("VM.Standard.A2.", Parts::OcpuAndMemory("B109529", "B109530")),
    ("VM.Standard.A4.Flex", Parts::OcpuAndMemory("B112145", "B112146")),
    ("VM.Standard.E3.", Parts::OcpuAndMemory("B92306", "B92307")),
    ("VM.Standard.E4.", Parts::OcpuAndMemory("B93113", "B93114")),
    ("VM.Standard.E5.", Parts::OcpuAndMemory("B97384", "B97385")),
    ("VM.Standard.E6.Flex", Parts::OcpuAndMemory("B111129", "B111130")),
    ("VM.Standard3.", Parts::OcpuAndMemory("B94176", "B94177")),
    ("VM.Optimized3.", Parts::OcpuAndMemory("B93311", "B93312")),
    ("VM.Standard.E2.1.Micro", Parts::Ocpu("B91444")),
    ("VM.Standard.E2.", Parts::Ocpu("B90425")),
    ("VM.Standard.B1.", Parts::Ocpu("B91120")),
    ("VM.Standard2.", Parts::Ocpu("B88514")),
    ("VM.DenseIO2.", Parts::Ocpu("B88516")),
    ("VM.GPU2.", Parts::Gpu("B88518")),
    ("VM.GPU3.", Parts::Gpu("B89734")),
    ("VM.GPU.A10.", Parts::Gpu("B95909")),
];

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Product {
    part_number: String,
    #[serde(default)]
    currency_code_localizations: Value,
}

struct Products(Vec<Product>);

impl Products {
    /// The last tier's, since a first one is the tenancy's free allowance.
    fn rate(&self, part: &str) -> Option<f64> {
        let product = self.0.iter().find(|it| it.part_number == part)?;
        let mut currencies = product.currency_code_localizations.as_array()?.iter();
        let prices = currencies.find(|it| it["currencyCode"] == "USD")?["prices"].as_array()?;
        prices.iter().rfind(|it| it["model"] == "PAY_AS_YOU_GO")?["value"].as_f64()
    }

    fn hourly(&self, shape: &Shape, Config { ocpus, memory_gb }: Config) -> Option<f64> {
        Some(match PARTS.iter().find(|(start, _)| shape.shape.starts_with(start))?.1 {
            Parts::OcpuAndMemory(ocpu, gb) => self.rate(ocpu)? * ocpus + self.rate(gb)? * memory_gb,
            Parts::Ocpu(ocpu) => self.rate(ocpu)? * ocpus,
            Parts::Gpu(gpu) => self.rate(gpu)? * f64::from(shape.gpus.filter(|it| *it > 0)?),
        })
    }

    fn disk(&self) -> Option<f64> {
        let gb_month = self.rate(STORAGE)? + self.rate(PERFORMANCE_UNIT)? * UNITS_PER_GB;
        Some(per_hour(gb_month * DEFAULT_DISK_GB))
    }
}

pub fn list(compartment: &Compartment) -> Result<PriceList> {
    let api = Api::new("https://apexapps.oracle.com/pls/apex/cetools/api/v1", |_| None);
    let products = Products(api.get("/products/").query("currencyCode", "USD").member("items")?);
    let extras = Extras::new(0.0, products.disk());
    let mut list = PriceList::new("USD");
    for shape in shapes::virtual_machines(compartment)? {
        for config in shape.configs() {
            if let Some(hourly) = products.hourly(&shape, config) {
                list.add(shape.size_id(config), false, hourly, extras);
                list.add(shape.size_id(config), true, hourly * PREEMPTIBLE_SHARE, extras);
            }
        }
    }
    Ok(list)
}
