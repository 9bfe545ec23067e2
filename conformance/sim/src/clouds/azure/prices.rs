//! The public retail price list.

use serde_json::{Value, json};

use super::catalogue::{LOCATIONS, SIZES, Size};
use crate::framework::{Page, Request, Response, World, json_reply, text_reply};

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

/// What a machine has besides: service, product, meter, unit and price.
const PARTS: [(&str, &str, &str, &str, f64); 4] = [
    ("Virtual Network", "IP Addresses", "Basic IPv4 Static Public IP", "1 Hour", 0.0036),
    ("Virtual Network", "IP Addresses", "Standard IPv4 Static Public IP", "1 Hour", 0.005),
    ("Storage", "Standard SSD Managed Disks", "E4 LRS Disk Operations", "10K", 0.002),
    ("Storage", "Standard SSD Managed Disks", "E4 LRS Disk", "1/Month", 2.4),
];

pub fn list(world: &mut World, request: &Request) -> Response {
    let has_credentials = request.header("authorization").is_some();
    world.hazard_if(has_credentials, "A credential was sent to the public price list.");
    if world.switches.prices_denied {
        return text_reply(403, "text/html", "<h1>The request is blocked.</h1>");
    }
    let filter = parse_filter(request.param("$filter").unwrap_or_default());
    let (Some(filter), Ok(skip)) = (filter, request.number_param("$skip")) else {
        let error = json!({"Code": "BadRequest", "Message": "Invalid OData parameters supplied"});
        return json_reply(400, &json!({"Error": error}));
    };
    let passes = |row: &Value| {
        let has = |(field, value): &(&str, &str)| {
            let own = row[if *field == "priceType" { "type" } else { field }].as_str();
            own.is_some_and(|own| own.eq_ignore_ascii_case(value))
        };
        filter.iter().all(|either| either.iter().any(has))
    };
    let rows = LOCATIONS.into_iter().flat_map(|location| {
        let machines =
            SIZES.iter().flat_map(move |size| ROWS.map(|terms| machine_row(location, size, terms)));
        machines.chain(PARTS.map(|part| row(location, part, "Consumption", "")))
    });
    let page = Page::at(rows.filter(passes), skip.unwrap_or(0), world.page_size(1000, 28));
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
            "Items": page.items,
            "NextPageLink": next, "Count": page.items.len(),
        }),
    )
}

/// Terms joined by `and`, each of them comparisons `field eq 'value'` joined by `or`.
fn parse_filter(text: &str) -> Option<Vec<Vec<(&str, &str)>>> {
    fn comparison(text: &str) -> Option<(&str, &str)> {
        let (field, value) = text.trim_matches([' ', '(', ')']).split_once(" eq ")?;
        let known = [
            "serviceName",
            "serviceFamily",
            "armRegionName",
            "armSkuName",
            "meterName",
            "priceType",
        ];
        known.contains(&field).then_some((field, value.strip_prefix('\'')?.strip_suffix('\'')?))
    }
    let terms = text.split(" and ").filter(|term| !term.is_empty());
    terms.map(|term| term.split(" or ").map(comparison).collect()).collect()
}

fn machine_row(
    location: &str,
    size: &Size,
    (system, tier, kind, factor): (&str, &str, &str, f64),
) -> Value {
    let short = size.name.trim_start_matches("Standard_").replace('_', " ");
    let (product, meter) =
        (format!("Virtual Machines {short} Series{system}"), format!("{short}{tier}"));
    row(
        location,
        ("Virtual Machines", &product, &meter, "1 Hour", size.dollars_an_hour * factor),
        kind,
        size.name,
    )
}

fn row(
    location: &str,
    (service, product, meter, unit, price): (&str, &str, &str, &str, f64),
    kind: &str,
    size: &str,
) -> Value {
    json!({
        "currencyCode": "USD", "tierMinimumUnits": 0.0, "retailPrice": price, "unitPrice": price,
        "armRegionName": location, "effectiveStartDate": "2020-01-01T00:00:00Z",
        "meterName": meter, "skuName": meter, "productName": product, "serviceName": service,
        "serviceFamily": if size.is_empty() { service } else { "Compute" }, "unitOfMeasure": unit,
        "type": kind, "isPrimaryMeterRegion": true, "armSkuName": size,
    })
}
