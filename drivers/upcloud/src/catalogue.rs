//! Plans, their prices, zones and templates.

use geass_sdk::offers::{Extras, Image, Region};
use geass_sdk::prelude::*;
use serde::{Deserialize, Serialize};

use crate::api::{self, Wrapped};

/// "Ubuntu Server 24.04 LTS (Noble Numbat)".
const DEFAULT_TEMPLATE: &str = "01000000-0000-4000-8000-000030240200";
const DEFAULT_DISK_GB: u64 = 25;
const LIFETIME: Duration = Duration::from_secs(3600);

#[derive(Serialize, Deserialize)]
struct Plan {
    name: String,
    core_number: u32,
    memory_amount: u64,
    storage_size: Option<u64>,
    storage_tier: Option<String>,
    current_offering: Option<String>,
    gpu_amount: Option<u32>,
    gpu_model: Option<String>,
}

#[derive(Deserialize)]
struct Prices {
    currency: Option<String>,
    zone: Vec<Value>,
}

#[derive(Serialize, Deserialize)]
struct Template {
    uuid: String,
    title: String,
    template_type: Option<String>,
}

fn plans(api: &Api) -> Result<Vec<Plan>> {
    cache::remember("plans", LIFETIME, || api.get("/plan").member("plans").map(Wrapped::into_vec))
}

pub fn sizes(api: &Api, zone: &str) -> Result<Vec<Size>> {
    let prices: Prices = api.get("/price").member("prices")?;
    text::check_region(Some(zone), prices.zone.iter().filter_map(|it| it["name"].as_str()))?;
    let here = prices.zone.iter().find(|it| it["name"] == zone);
    let here = here.ok_or_else(|| Error::invalid(format!("UpCloud has no zone {zone}")))?;
    let price = |item: String| here[item]["price"].as_f64().map(|hundredths| hundredths / 100.0);
    let sizes = plans(api)?
        .into_iter()
        // UpCloud may take such a server back, and the driver has no ability `spot` to say so.
        .filter(|plan| !plan.name.contains("SPOT"))
        .filter(|plan| plan.current_offering.as_deref() != Some("no"))
        .filter_map(|plan| {
            // Plans are not listed by zone, and a price is the only sign that a zone sells one.
            let hourly = price(format!("server_plan_{}", plan.name))?;
            let disk_gb = plan.storage_size.unwrap_or(0);
            let tier =
                plan.storage_tier.as_deref().filter(|tier| !tier.is_empty()).unwrap_or("hdd");
            let own_disk = price(format!("storage_{tier}")).map(|gb| gb * DEFAULT_DISK_GB as f64);
            let size = Size::new(&plan.name, plan.core_number, plan.memory_amount)
                .disk_gb(disk_gb)
                .hourly(hourly, prices.currency.as_deref().unwrap_or("EUR"))
                // The API does not say which plans include their first address.
                .extras(Extras::new(None, if disk_gb > 0 { Some(0.0) } else { own_disk }))
                .gpus(plan.gpu_amount.unwrap_or(0), plan.gpu_model.unwrap_or_default());
            Some(size)
        });
    Ok(sizes.collect())
}

pub fn zones(api: &Api) -> Result<Vec<Region>> {
    #[derive(Deserialize)]
    struct Zone {
        id: String,
        description: String,
    }

    let zones: Vec<Zone> = api.get("/zone").member("zones").map(Wrapped::into_vec)?;
    Ok(zones.into_iter().map(|zone| Region::new(zone.id, zone.description)).collect())
}

fn templates(api: &Api) -> Result<Vec<Template>> {
    cache::remember("templates", LIFETIME, || api::every(api.get("/storage/template"), "storages"))
}

/// The templates that have cloud-init.
pub fn images(api: &Api) -> Result<Vec<Image>> {
    let usable =
        templates(api)?.into_iter().filter(|it| it.template_type.as_deref() == Some("cloud-init"));
    Ok(usable.map(|it| Image::new(it.uuid, it.title).arch(Arch::Amd64)).collect())
}

/// `image` is a UUID, or a template's title in any letter case.
fn template(api: &Api, image: Option<&str>) -> Result<String> {
    let image = image.unwrap_or(DEFAULT_TEMPLATE);
    if text::is_uuid(image) {
        return Ok(image.to_owned());
    }
    let found =
        templates(api)?.into_iter().find(|template| template.title.eq_ignore_ascii_case(image));
    found.map(|template| template.uuid).ok_or_else(|| {
        Error::invalid(format!(
            "UpCloud has no template {image:?}; give its whole title, or its UUID"
        ))
    })
}

/// The disk to ask for. It is in the plan's tier, or it would be billed on top of the plan, and it
/// is labelled from the start, because it can outlive the server. Its title marks it too.
pub fn disk(api: &Api, request: &CreateRequest) -> Result<Value> {
    let plan = plans(api)?.into_iter().find(|plan| plan.name == request.size).ok_or_else(|| {
        Error::invalid(format!("UpCloud has no plan {}; see `geass sizes`", request.size))
    })?;
    let included = plan.storage_size.filter(|size| *size > 0);
    Ok(json!({
        "action": "clone",
        "storage": template(api, request.image.as_deref())?,
        "title": request.name,
        "size": request.number("diskGb")?.or(included).unwrap_or(DEFAULT_DISK_GB),
        "tier": plan.storage_tier.filter(|tier| !tier.is_empty()),
        "labels": api::write_labels(&request.labels),
    }))
}
