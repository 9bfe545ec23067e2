//! Azure's public price list, which gets no credentials.

use std::collections::BTreeMap;

use geass_sdk::prelude::*;
use serde::Deserialize;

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
    /// One size has rows for Windows, spot and other terms too.
    fn is_plain_linux(&self) -> bool {
        let is_cheap_tier = |name: &str| name.ends_with(" Spot") || name.ends_with(" Low Priority");
        self.kind == "Consumption"
            && self.retail_price > 0.0
            && !self.product_name.ends_with(" Windows")
            && !self.product_name.replace(' ', "").contains("CloudServices")
            && !is_cheap_tier(&self.sku_name)
            && !is_cheap_tier(&self.meter_name)
    }
}

fn fetch(location: &str) -> Result<BTreeMap<String, f64>> {
    let api = Api::new("https://prices.azure.com", crate::api::explain);
    let filter = format!(
        "serviceName eq 'Virtual Machines' and armRegionName eq '{location}' and priceType eq 'Consumption'"
    );
    let rows = all_pages(|link: Option<String>| {
        let page: Page = match link {
            Some(link) => api.get(link.replace(' ', "%20")).json()?,
            None => api.get("/api/retail/prices").query("$filter", &filter).json()?,
        };
        Ok((page.items, page.next_page_link.filter(|link| !link.is_empty())))
    })?;
    let plain = rows.into_iter().filter(Row::is_plain_linux);
    Ok(plain.map(|row| (row.arm_sku_name, row.retail_price)).collect())
}

/// US dollars by size. Sizes are of use without them, so a failure gives none.
pub fn hourly(location: &str) -> BTreeMap<String, f64> {
    let key = format!("prices/{location}");
    cache::remember(&key, Duration::from_secs(6 * 3600), || fetch(location)).unwrap_or_else(
        |error| {
            host::log(host::Level::Warn, format!("sizes have no prices: {error}"));
            BTreeMap::new()
        },
    )
}
