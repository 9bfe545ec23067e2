//! The public retail price list.

use serde_json::{Value, json};

use super::catalogue::{LOCATIONS, SIZES, Size};
use crate::framework::{Page, Request, Response, World, json_reply};

/// A size's rows: product suffix, meter suffix, type, and price as a multiple of the plain one.
/// The row that a Linux machine pays is neither the first, the last nor the cheapest.
const ROWS: [(&str, &str, &str, f64); 6] = [
    (" Windows", "", "Consumption", 2.0),
    ("", " Low Priority", "Consumption", 0.25),
    ("", "", "Reservation", 4096.0),
    ("", "", "Consumption", 1.0),
    (" Windows", "", "DevTestConsumption", 1.0),
    ("", " Spot", "Consumption", 0.125),
];

pub fn list(world: &mut World, request: &Request) -> Response {
    let has_credentials = request.header("authorization").is_some();
    world.hazard_if(has_credentials, "A credential was sent to the public price list.");
    let filter = parse_filter(request.param("$filter").unwrap_or_default());
    let (Some(filter), Ok(skip)) = (filter, request.number_param("$skip")) else {
        let error = json!({"Code": "BadRequest", "Message": "Invalid OData parameters supplied"});
        return json_reply(400, &json!({"Error": error}));
    };
    let passes = |row: &Row| {
        filter.iter().all(|either| {
            either.iter().any(|(field, value)| row.field(field).eq_ignore_ascii_case(value))
        })
    };
    let rows = LOCATIONS.into_iter().flat_map(|location| {
        SIZES.iter().flat_map(move |size| ROWS.map(|terms| Row { location, size, terms }))
    });
    let page = Page::at(rows.filter(passes), skip.unwrap_or(0), world.page_size(1000, 22));
    let next = page.next_offset().map(|skip| {
        format!(
            "https://prices.azure.com:443{}?{}",
            request.path,
            request.query_with("$skip", skip)
        )
    });
    json_reply(
        200,
        &json!({
            "BillingCurrency": "USD", "CustomerEntityId": "Default", "CustomerEntityType": "Retail",
            "Items": page.items.iter().map(Row::show).collect::<Vec<_>>(),
            "NextPageLink": next, "Count": page.items.len(),
        }),
    )
}

/// Terms joined by `and`, each of them comparisons `field eq 'value'` joined by `or`.
fn parse_filter(text: &str) -> Option<Vec<Vec<(&str, &str)>>> {
    fn comparison(text: &str) -> Option<(&str, &str)> {
        let (field, value) = text.trim_matches([' ', '(', ')']).split_once(" eq ")?;
        let known = ["serviceName", "serviceFamily", "armRegionName", "armSkuName", "priceType"];
        known.contains(&field).then_some((field, value.strip_prefix('\'')?.strip_suffix('\'')?))
    }
    let terms = text.split(" and ").filter(|term| !term.is_empty());
    terms.map(|term| term.split(" or ").map(comparison).collect()).collect()
}

struct Row {
    location: &'static str,
    size: &'static Size,
    terms: (&'static str, &'static str, &'static str, f64),
}

impl Row {
    fn field(&self, name: &str) -> &str {
        match name {
            "serviceName" => "Virtual Machines",
            "serviceFamily" => "Compute",
            "armRegionName" => self.location,
            "armSkuName" => self.size.name,
            _ => self.terms.2,
        }
    }

    fn show(&self) -> Value {
        let (system, meter, kind, factor) = self.terms;
        let short = self.size.name.trim_start_matches("Standard_").replace('_', " ");
        let price = self.size.dollars_an_hour * factor;
        json!({
            "currencyCode": "USD", "tierMinimumUnits": 0.0, "retailPrice": price, "unitPrice": price,
            "armRegionName": self.location, "effectiveStartDate": "2020-01-01T00:00:00Z",
            "meterName": format!("{short}{meter}"), "skuName": format!("{short}{meter}"),
            "productName": format!("Virtual Machines {short} Series{system}"),
            "serviceName": "Virtual Machines", "serviceFamily": "Compute", "unitOfMeasure": "1 Hour",
            "type": kind, "isPrimaryMeterRegion": true, "armSkuName": self.size.name,
        })
    }
}
