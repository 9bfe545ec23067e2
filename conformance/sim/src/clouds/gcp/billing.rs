//! The Cloud Billing catalogue of Compute Engine.

use serde_json::json;

use super::error::Answer;
use crate::clouds::cursor;
use crate::framework::{Invalid, Request, Response, World, json_reply, text_reply};

pub const COMPUTE_ENGINE: &str = "6F81-5844-456A";

/// As many SKUs as the real list has, under the quirk `whole-price-list`.
const WHOLE_LIST: usize = 32_000;
/// A place as descriptions name it, its region, and its prices as a multiple of the first one's.
const PLACES: [(&str, &str, f64); 2] =
    [("Americas", "us-central1", 1.0), ("Netherlands", "europe-west4", 1.1)];
/// The name, the unit, and dollars on demand. Spot costs 30% of that.
const MACHINE_PARTS: [(&str, &str, f64); 17] = [
    ("E2 Custom Instance Core", "h", 0.09),
    ("E2 Instance Core", "h", 0.02),
    ("E2 Instance Ram", "GiBy.h", 0.003),
    ("N1 Predefined Instance Core", "h", 0.03),
    ("N1 Predefined Instance Ram", "GiBy.h", 0.004),
    ("N2 Instance Core", "h", 0.031),
    ("N2 Instance Ram", "GiBy.h", 0.0042),
    ("N2 Sole Tenancy Instance Core", "h", 0.09),
    ("N2D AMD Instance Core", "h", 0.027),
    ("C3 Instance Core", "h", 0.035),
    ("C3 Instance Ram", "GiBy.h", 0.004),
    ("C4A Arm Instance Core", "h", 0.03),
    ("C4A Arm Instance Ram", "GBy.h", 0.003),
    ("A2 Instance Core", "h", 0.032),
    ("A2 Instance Ram", "GiBy.h", 0.004),
    ("Small Instance with 1 VCPU", "h", 0.025),
    ("Nvidia Tesla A100 GPU", "h", 2.9),
];
const DISKS: [(&str, f64); 5] = [
    ("Regional Balanced PD Capacity", 0.2),
    ("Balanced PD Capacity", 0.1),
    ("Hyperdisk Balanced Capacity", 0.08),
    ("Storage PD Capacity", 0.04),
    ("SSD backed Local Storage", 0.08),
];
const SPOT_SHARE: f64 = 0.3;

struct Sku {
    description: String,
    usage: &'static str,
    region: String,
    unit: &'static str,
    /// The price of each tier.
    dollars: Vec<f64>,
}

fn sku(
    description: String,
    usage: &'static str,
    region: &str,
    unit: &'static str,
    dollars: f64,
) -> Sku {
    Sku { description, usage, region: region.into(), unit, dollars: vec![dollars] }
}

fn skus_in(place: &str, region: &str, markup: f64) -> Vec<Sku> {
    let mut skus = Vec::new();
    for (name, unit, dollars) in MACHINE_PARTS {
        let spot = match name.ends_with("GPU") {
            true => format!("{name} attached to Spot Preemptible VMs running in {place}"),
            false => format!("Spot Preemptible {name} running in {place}"),
        };
        let dollars = dollars * markup;
        skus.extend([
            sku(
                format!("Commitment v1: {name} in {place} for 1 Year"),
                "Commit1Yr",
                region,
                unit,
                dollars * 0.6,
            ),
            sku(format!("{name} running in {place}"), "OnDemand", region, unit, dollars),
            sku(spot, "Preemptible", region, unit, dollars * SPOT_SHARE),
        ]);
    }
    // The first region's disks name no place.
    let suffix = if place == PLACES[0].0 { String::new() } else { format!(" in {place}") };
    let disks = DISKS.map(|(name, dollars)| {
        sku(format!("{name}{suffix}"), "OnDemand", region, "GiBy.mo", dollars * markup)
    });
    skus.extend(disks);
    let spot_ssd = format!("SSD backed Local Storage attached to Spot Preemptible VMs{suffix}");
    skus.push(sku(spot_ssd, "Preemptible", region, "GiBy.mo", 0.08 * markup * SPOT_SHARE));
    skus
}

/// What makes the real list long: forty other regions with many series, and traffic between them.
fn filler(number: usize) -> Sku {
    let (place, series) = (number % 40, number / 40);
    let description = match series % 4 {
        0 => format!("X{series} Instance Core running in Place {place}"),
        _ => format!("Network Inter Region Data Transfer Out from Place {place} to Place {series}"),
    };
    sku(description, "OnDemand", &format!("elsewhere-north{place}"), "h", 0.01)
}

impl Sku {
    /// Indented, as Google writes it. It is not built as a `Value`, which would take seconds for the
    /// whole list.
    fn show(&self, number: u64) -> String {
        let Sku { description, usage, region, unit, dollars } = self;
        let tiers = dollars.iter().zip(0..).map(|(price, tier)| {
            let nanos = (price * 1e9).round() as u64;
            let (start, units, nanos) = (tier * 720, nanos / 1_000_000_000, nanos % 1_000_000_000);
            format!(
                r#"
              {{
                "startUsageAmount": {start},
                "unitPrice": {{
                  "currencyCode": "USD",
                  "units": "{units}",
                  "nanos": {nanos}
                }}
              }}"#
            )
        });
        let tiers = Vec::from_iter(tiers).join(",");
        format!(
            r#"
    {{
      "name": "services/{COMPUTE_ENGINE}/skus/0000-0000-{number:04X}",
      "skuId": "0000-0000-{number:04X}",
      "description": "{description}",
      "category": {{
        "serviceDisplayName": "Compute Engine",
        "resourceFamily": "Compute",
        "resourceGroup": "CPU",
        "usageType": "{usage}"
      }},
      "serviceRegions": [
        "{region}"
      ],
      "pricingInfo": [
        {{
          "summary": "",
          "pricingExpression": {{
            "usageUnit": "{unit}",
            "displayQuantity": 1,
            "tieredRates": [{tiers}
            ],
            "usageUnitDescription": "hour",
            "baseUnit": "s",
            "baseUnitDescription": "second",
            "baseUnitConversionFactor": 3600
          }},
          "aggregationInfo": {{
            "aggregationLevel": "ACCOUNT",
            "aggregationInterval": "MONTHLY",
            "aggregationCount": 1
          }},
          "currencyConversionRate": 1,
          "effectiveTime": "2020-01-01T08:00:00Z"
        }}
      ],
      "serviceProviderName": "Google",
      "geoTaxonomy": {{
        "type": "REGIONAL",
        "regions": [
          "{region}"
        ]
      }}
    }}"#
        )
    }
}

pub fn list_skus(world: &World, request: &Request) -> Answer<Response> {
    request.only_params("currencyCode pageSize pageToken")?;
    if world.switches.prices_denied {
        let message =
            "Cloud Billing API has not been used in project 123456789012 before or it is disabled.";
        let details = json!([{"@type": "type.googleapis.com/google.rpc.ErrorInfo", "reason": "SERVICE_DISABLED"}]);
        let error = json!({"code": 403, "message": message, "status": "PERMISSION_DENIED", "details": details});
        return Ok(json_reply(403, &json!({"error": error})));
    }
    let mut skus: Vec<Sku> = PLACES
        .into_iter()
        .flat_map(|(place, region, markup)| skus_in(place, region, markup))
        .collect();
    for (terms, dollars) in [("Standard", vec![0.0, 0.005]), ("Spot Preemptible", vec![0.0025])] {
        let description = format!("External IP Charge on a {terms} VM");
        skus.push(Sku { dollars, ..sku(description, "OnDemand", "global", "h", 0.0) });
    }
    let asked = request.number_param("pageSize")?.filter(|it| *it > 0).unwrap_or(5000).min(5000);
    let (others, size) = match world.has_quirk("whole-price-list") {
        true => (WHOLE_LIST - skus.len(), asked),
        false => (0, world.page_size(asked, 70)),
    };
    let all = cursor::numbered((0..others).map(filler).chain(skus))
        .map(|(number, sku)| (number, (number, sku)));
    let page = cursor::page(all, request.param("pageToken").filter(|it| !it.is_empty()), size)
        .ok_or_else(|| Invalid::new("pageToken", "is not valid"))?;
    let skus = Vec::from_iter(page.items.iter().map(|(number, sku)| sku.show(*number))).join(",");
    let token = page.next.unwrap_or_default();
    let body = format!("{{\n  \"skus\": [{skus}\n  ],\n  \"nextPageToken\": \"{token}\"\n}}\n");
    Ok(text_reply(200, "application/json; charset=UTF-8", body))
}
