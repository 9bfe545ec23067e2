//! Locations and images, for a person to choose from.

use geass_sdk::offers::{Image, Region};
use geass_sdk::prelude::*;
use serde::Deserialize;

use crate::api::Group;

/// Publishers and offers. The marketplace has thousands, and no call lists them together.
const SYSTEMS: [(&str, &str); 4] = [
    ("Canonical", "ubuntu-24_04-lts"),
    ("Canonical", "ubuntu-22_04-lts"),
    ("Debian", "debian-13"),
    ("Debian", "debian-12"),
];

fn needing(action: &str) -> impl Fn(Error) -> Error {
    move |error| match error.kind {
        ErrorKind::Permission => error.with_advice(format!("allow {action} on the subscription")),
        _ => error,
    }
}

pub fn locations(group: &Group) -> Result<Vec<Region>> {
    #[derive(Deserialize)]
    #[serde(rename_all = "camelCase")]
    struct Location {
        name: String,
        display_name: String,
        #[serde(default)]
        metadata: Value,
    }

    let listing = group.subscription.get("/locations").query("api-version", "2022-12-01");
    let all: Vec<Location> = group
        .every(listing)
        .map_err(needing("Microsoft.Resources/subscriptions/locations/read"))?;
    // A logical one, such as `europe`, holds no machines.
    let physical = all.into_iter().filter(|it| it.metadata["regionType"] != "Logical");
    Ok(physical.map(|it| Region::new(it.name, it.display_name)).collect())
}

pub fn images(group: &Group, location: &str) -> Result<Vec<Image>> {
    #[derive(Deserialize)]
    struct Sku {
        name: String,
    }

    let mut images = Vec::new();
    for (publisher, offer) in SYSTEMS {
        let path = path!(
            "/providers/Microsoft.Compute/locations/{}/publishers/{}/artifacttypes/vmimage/offers/{}/skus",
            location,
            publisher,
            offer
        );
        let listing = group.subscription.get(path).query("api-version", "2024-11-01");
        let skus: Option<Vec<Sku>> = listing.optional().map_err(needing(
            "Microsoft.Compute/locations/publishers/artifacttypes/offers/skus/read",
        ))?;
        // Ubuntu Pro bills a licence, and a `cvm` image needs a confidential machine.
        let plain = |it: &Sku| !it.name.contains("pro") && !it.name.contains("cvm");
        images.extend(skus.into_iter().flatten().filter(plain).map(|Sku { name }| {
            Image::new(format!("{publisher}:{offer}:{name}:latest"), "")
                .arch(Arch::arm_if(name.contains("arm64")))
        }));
    }
    Ok(images)
}
