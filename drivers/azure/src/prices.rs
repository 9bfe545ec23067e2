//! Azure's public price list, which gets no credentials.

use geass_sdk::offers::{Extras, PriceList, per_hour};
use geass_sdk::prelude::*;
use serde::Deserialize;

const ADDRESS: &str = "Standard IPv4 Static Public IP";
/// The Standard SSD of up to 32 GiB, which holds the default of the setting `diskGb`.
const DISK: &str = "E4 LRS Disk";

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct Page {
    items: Vec<Row>,
    next_page_link: Option<String>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Row {
    arm_sku_name: String,
    product_name: String,
    sku_name: String,
    meter_name: String,
    #[serde(rename = "type")]
    kind: String,
    retail_price: f64,
}

impl Row {
    fn has_tier(&self, tier: &str) -> bool {
        self.sku_name.ends_with(tier) || self.meter_name.ends_with(tier)
    }

    /// One size has rows for Windows and other terms too.
    fn is_linux(&self) -> bool {
        !self.product_name.ends_with(" Windows")
            && !self.product_name.replace(' ', "").contains("CloudServices")
            && !self.has_tier(" Low Priority")
    }
}

fn rows(location: &str, filter: &str) -> Result<Vec<Row>> {
    let api = Api::new("https://prices.azure.com", crate::api::explain);
    let filter =
        format!("{filter} and armRegionName eq '{location}' and priceType eq 'Consumption'");
    let mut rows = all_pages(|link: Option<String>| {
        let page: Page = match link {
            Some(link) => api.get(link.replace(' ', "%20")).json()?,
            None => api.get("/api/retail/prices").query("$filter", &filter).json()?,
        };
        Ok((page.items, page.next_page_link.filter(|link| !link.is_empty())))
    })?;
    rows.retain(|row| row.kind == "Consumption" && row.retail_price > 0.0);
    Ok(rows)
}

pub fn list(location: &str) -> Result<PriceList> {
    let machines = rows(location, "serviceName eq 'Virtual Machines'")?;
    let parts = rows(location, &format!("(meterName eq '{ADDRESS}' or meterName eq '{DISK}')"))?;
    let price = |meter| parts.iter().find(|it| it.meter_name == meter).map(|it| it.retail_price);
    let extras = Extras::new(price(ADDRESS), price(DISK).map(per_hour));
    let mut list = PriceList::new("USD");
    for row in machines.iter().filter(|row| row.is_linux()) {
        list.add(&row.arm_sku_name, row.has_tier(" Spot"), row.retail_price, extras);
    }
    Ok(list)
}
