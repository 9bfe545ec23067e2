//! The Price List service, which speaks JSON and serves every commercial region from one.

use std::collections::BTreeMap;

use geass_sdk::offers::{Extras, PriceList, per_hour};
use geass_sdk::prelude::*;
use serde::Deserialize;

use crate::api::needing;
use crate::catalogue::is_govcloud;
use crate::spot;

/// The default of the setting `diskGb`.
const DEFAULT_DISK_GB: f64 = 30.0;
/// One type has a product for each system, tenancy, licence and way to buy.
const PLAIN_LINUX: [(&str, &str); 6] = [
    ("productFamily", "Compute Instance"),
    ("operatingSystem", "Linux"),
    ("tenancy", "Shared"),
    ("preInstalledSw", "NA"),
    ("capacitystatus", "Used"),
    ("marketoption", "OnDemand"),
];

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct Page {
    /// Each is JSON in a string.
    price_list: Vec<String>,
    next_token: Option<String>,
}

#[derive(Deserialize)]
struct Item {
    product: Product,
    terms: Terms,
}

#[derive(Deserialize)]
struct Product {
    attributes: Attributes,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Attributes {
    instance_type: Option<String>,
    #[serde(default)]
    usagetype: String,
}

#[derive(Deserialize)]
struct Terms {
    #[serde(rename = "OnDemand", default)]
    on_demand: BTreeMap<String, Term>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Term {
    price_dimensions: BTreeMap<String, Value>,
}

impl Item {
    /// A price of 0 stands for one that is not sold on these terms.
    fn dollars(&self) -> Option<f64> {
        let dimensions = self.terms.on_demand.values().flat_map(|it| it.price_dimensions.values());
        let prices = dimensions.filter_map(|it| it["pricePerUnit"]["USD"].as_str()?.parse().ok());
        prices.filter(|price| *price > 0.0).reduce(f64::max)
    }
}

fn explain(reply: &Response) -> Option<Error> {
    let fault: Value = reply.json().ok()?;
    let code = fault["__type"].as_str()?.rsplit('#').next()?;
    let message = fault["message"].as_str().or(fault["Message"].as_str());
    let error = reply.refusal(code, message.unwrap_or_default());
    Some(match code {
        "AccessDeniedException" => error.with_kind(ErrorKind::Permission),
        "ThrottlingException" => error.with_kind(ErrorKind::Throttled),
        "InternalErrorException" | "ExpiredNextTokenException" => {
            error.with_kind(ErrorKind::Unavailable)
        }
        _ => error,
    })
}

fn products(service: &str, region: &str, filters: &[(&str, &str)]) -> Result<Vec<Item>> {
    let api = Api::new("https://api.pricing.us-east-1.amazonaws.com", explain);
    let filters: Vec<Value> = [&[("regionCode", region)], filters]
        .concat()
        .into_iter()
        .map(|(field, value)| json!({ "Type": "TERM_MATCH", "Field": field, "Value": value }))
        .collect();
    let items = all_pages(|token: Option<String>| {
        let mut body = json!({ "ServiceCode": service, "Filters": filters, "MaxResults": 100 });
        if let Some(token) = token {
            body["NextToken"] = token.into();
        }
        let page: Page = api
            .request("POST", "/")
            .header("x-amz-target", "AWSPriceListService.GetProducts")
            .body("application/x-amz-json-1.1", body.to_string())
            .send()?
            .json()?;
        let items = page.price_list.iter().map(|text| Response::new(200, text).json());
        Ok((items.collect::<Result<_>>()?, page.next_token.filter(|token| !token.is_empty())))
    });
    items.map_err(needing("pricing:GetProducts"))
}

fn on_demand(region: &str) -> Result<(Vec<Item>, Extras)> {
    if is_govcloud(region) {
        return Err(Error::invalid("the Price List service takes no GovCloud key"));
    }
    let instances = products("AmazonEC2", region, &PLAIN_LINUX)?;
    let price_of = |service, filter, usage: &str| -> Result<Option<f64>> {
        let items = products(service, region, &[filter])?;
        let item = items.iter().find(|it| it.product.attributes.usagetype.ends_with(usage));
        Ok(item.and_then(Item::dollars))
    };
    let address =
        price_of("AmazonVPC", ("group", "VPCPublicIPv4Address"), "PublicIPv4:InUseAddress")?;
    let gb_month = price_of("AmazonEC2", ("volumeApiName", "gp3"), "EBS:VolumeUsage.gp3")?;
    Ok((instances, Extras::new(address, gb_month.map(|it| per_hour(it * DEFAULT_DISK_GB)))))
}

/// The two kinds of price need a permission each, so one may be missing for good.
pub fn list(region: &str) -> Result<PriceList> {
    let mut list = PriceList::new("USD");
    let ((instances, extras), spot) = match (on_demand(region), spot::prices(region)) {
        (Ok(on_demand), Ok(spot)) => (on_demand, spot),
        (Err(error), _) | (_, Err(error)) if error.is_temporary() => return Err(error),
        (Err(first), Err(second)) => return Err(first.with_advice(second)),
        (Err(error), Ok(spot)) => {
            list.warnings.push(format!("AWS's on-demand prices cannot be read: {error}"));
            (Default::default(), spot)
        }
        (Ok(on_demand), Err(error)) => {
            list.warnings.push(format!("AWS's spot prices cannot be read: {error}"));
            (on_demand, Default::default())
        }
    };
    for item in &instances {
        if let (Some(size), Some(hourly)) = (&item.product.attributes.instance_type, item.dollars())
        {
            list.add(size, false, hourly, extras);
        }
    }
    spot.into_iter().for_each(|(size, hourly)| list.add(size, true, hourly, extras));
    Ok(list)
}
