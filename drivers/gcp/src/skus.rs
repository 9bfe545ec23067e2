//! The Cloud Billing catalogue. It cannot be filtered and has about 46 MB, so each page is reduced
//! to its rates before the next is read.

use std::collections::BTreeMap;

use geass_sdk::prelude::*;
use serde::{Deserialize, Serialize};

use crate::api;

/// Long enough for the zones that are priced together to share one download.
const LIFETIME: Duration = Duration::from_secs(600);
const EVERYWHERE: &str = "global";
const GB_IN_A_GIB: f64 = 1.073_741_824;
/// The ends of the names that a machine's price can need.
const WANTED: [&str; 8] =
    [" Core", " Ram", " GPU", " burstable CPU", " 1 VCPU", " Local Storage", " Capacity", " VM"];
const UNWANTED: [&str; 4] = ["Custom", "Sole Tenancy", "Reserved", "DWS"];

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Page {
    #[serde(default)]
    skus: Vec<Sku>,
    next_page_token: Option<String>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Sku {
    description: String,
    category: Category,
    #[serde(default)]
    service_regions: Vec<String>,
    #[serde(default)]
    pricing_info: Vec<Pricing>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Category {
    #[serde(default)]
    usage_type: String,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Pricing {
    pricing_expression: Expression,
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase", default)]
struct Expression {
    usage_unit: String,
    tiered_rates: Vec<Tier>,
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase", default)]
struct Tier {
    unit_price: Money,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Money {
    #[serde(deserialize_with = "de::number")]
    units: f64,
    nanos: f64,
}

impl Sku {
    /// Its description without the place or the words for spot.
    fn name(&self) -> Option<&str> {
        let text = self.description.as_str();
        let name =
            text.split_once(" running in ").or(text.split_once(" in ")).map_or(text, |it| it.0);
        let name = name.strip_prefix("Spot Preemptible ").unwrap_or(name);
        let name = name.strip_suffix(" attached to Spot Preemptible VMs").unwrap_or(name);
        let is_wanted = WANTED.iter().any(|end| name.ends_with(end))
            && !UNWANTED.iter().any(|word| name.contains(word));
        is_wanted.then_some(name)
    }

    /// The last tier's, since a first one may be a free allowance.
    fn dollars(&self) -> Option<f64> {
        let expression = &self.pricing_info.first()?.pricing_expression;
        let Money { units, nanos } = expression.tiered_rates.last()?.unit_price;
        let per_gib = if expression.usage_unit.starts_with("GBy") { GB_IN_A_GIB } else { 1.0 };
        Some((units + nanos / 1e9) * per_gib).filter(|price| *price > 0.0)
    }
}

/// US dollars for a unit, by the SKU's name.
#[derive(Default, Deserialize, Serialize)]
pub struct Rates {
    on_demand: BTreeMap<String, f64>,
    spot: BTreeMap<String, f64>,
}

impl Rates {
    pub fn of(&self, name: &str, spot: bool) -> Option<f64> {
        if spot { &self.spot } else { &self.on_demand }.get(name).copied()
    }
}

fn add(by_region: &mut BTreeMap<String, Rates>, sku: &Sku) {
    let spot = sku.category.usage_type == "Preemptible";
    let is_for_sale = spot || sku.category.usage_type == "OnDemand";
    let (true, Some(name), Some(price)) = (is_for_sale, sku.name(), sku.dollars()) else { return };
    for region in &sku.service_regions {
        let rates = by_region.entry(region.clone()).or_default();
        let rates = if spot { &mut rates.spot } else { &mut rates.on_demand };
        rates
            .entry(name.to_owned())
            .and_modify(|known| *known = price.max(*known))
            .or_insert(price);
    }
}

fn download() -> Result<BTreeMap<String, Rates>> {
    let api = Api::new("https://cloudbilling.googleapis.com/v1", api::explain);
    let listing = api.get("/services/6F81-5844-456A/skus").query("pageSize", 5000);
    let mut by_region = BTreeMap::new();
    let read = all_pages::<(), String>(|token| {
        let page: Page = listing.clone().query_if("pageToken", token).json()?;
        page.skus.iter().for_each(|sku| add(&mut by_region, sku));
        Ok((Vec::new(), page.next_page_token.filter(|token| !token.is_empty())))
    });
    read.map(|_| by_region).map_err(|error| match error.kind {
        ErrorKind::Permission => error.with_advice(
            "enable the Cloud Billing API in the service account's project: `gcloud services \
             enable cloudbilling.googleapis.com`",
        ),
        _ => error,
    })
}

pub fn rates_in(region: &str) -> Result<Rates> {
    let _one_download = host::lock("skus");
    let mut by_region = cache::remember("skus", LIFETIME, download)?;
    let mut rates = by_region.remove(EVERYWHERE).unwrap_or_default();
    let local = by_region.remove(region).unwrap_or_default();
    rates.on_demand.extend(local.on_demand);
    rates.spot.extend(local.spot);
    Ok(rates)
}
