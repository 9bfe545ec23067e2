//! The public price list.

use serde_json::json;

use crate::framework::{Request, Response, World, json_reply, text_reply};

pub const HOST: &str = "apexapps.oracle.com";
pub const PATH: &str = "/pls/apex/cetools/api/v1/products/";

/// The part number, what it counts, and dollars for each tier.
const PARTS: [(&str, &str, &[f64]); 9] = [
    ("B88514", "OCPU Per Hour", &[0.064]),
    ("B89734", "GPU Per Hour", &[3.0]),
    ("B91444", "OCPU Per Hour", &[0.0]),
    ("B91961", "Gigabyte Storage Capacity Per Month", &[0.025]),
    ("B91962", "Performance Units Per Gigabyte Per Month", &[0.002]),
    ("B93113", "OCPU Per Hour", &[0.025]),
    ("B93114", "Gigabyte Per Hour", &[0.002]),
    ("B93297", "OCPU Per Hour", &[0.0, 0.01]),
    ("B93298", "Gigabyte Per Hour", &[0.0, 0.002]),
];

pub fn list(world: &mut World, request: &Request) -> Response {
    let has_credentials = request.header("authorization").is_some();
    world.hazard_if(has_credentials, "A credential was sent to the public price list.");
    if world.switches.prices_denied {
        return text_reply(403, "text/html", "<h1>Access Denied</h1>");
    }
    let items = PARTS.map(|(number, metric, tiers)| {
        let currencies = [("EUR", 0.9), ("USD", 1.0)].into_iter();
        let currencies = currencies.filter(|(code, _)| request.admits("currencyCode", code));
        let localizations = currencies.map(|(code, rate)| {
            let prices = tiers.iter().zip(0..).map(|(dollars, tier)| {
                json!({"model": "PAY_AS_YOU_GO", "value": dollars * rate, "rangeMin": tier * 3000})
            });
            json!({"currencyCode": code, "prices": Vec::from_iter(prices)})
        });
        json!({
            "partNumber": number, "displayName": number, "metricName": metric,
            "currencyCodeLocalizations": Vec::from_iter(localizations),
        })
    });
    json_reply(200, &json!({"lastUpdated": "2020-01-01T00:00:00.000Z", "items": items}))
}
