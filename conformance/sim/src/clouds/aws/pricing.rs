//! The Price List service's `GetProducts`, in AWS's JSON protocol.

use serde_json::{Value, json};

use super::USER_ARN;
use super::catalogue::{INSTANCE_TYPES, REGIONS};
use crate::clouds::cursor;
use crate::framework::{Fields, Invalid, Request, Response, World, text_reply};

/// How a type's product differs from plain Linux, and its price as a multiple of that one's. The plain
/// one is neither the first, the last nor the cheapest.
const VARIANTS: [(&str, &str, f64); 6] = [
    ("operatingSystem", "Windows", 2.0),
    ("tenancy", "Host", 0.0),
    ("operatingSystem", "Linux", 1.0),
    ("capacitystatus", "UnusedCapacityReservation", 1.5),
    ("marketoption", "CapacityBlock", 0.5),
    ("preInstalledSw", "SQL Std", 4.0),
];

struct Product {
    service: &'static str,
    family: Option<&'static str>,
    attributes: Value,
    unit: &'static str,
    dollars: f64,
}

fn products_in(region: &str) -> Vec<Product> {
    let markup = if region.starts_with("us-") { 1.0 } else { 1.125 };
    let mut products = Vec::new();
    for (kind, (name, value, factor)) in
        INSTANCE_TYPES.iter().flat_map(|it| VARIANTS.map(|variant| (it, variant)))
    {
        let mut attributes = json!({
            "instanceType": kind.name, "operatingSystem": "Linux", "tenancy": "Shared",
            "preInstalledSw": "NA", "capacitystatus": "Used", "marketoption": "OnDemand",
            "usagetype": format!("BoxUsage:{}", kind.name),
        });
        attributes[name] = json!(value);
        let dollars = kind.dollars_an_hour() * factor * markup;
        products.push(Product {
            service: "AmazonEC2",
            family: Some("Compute Instance"),
            attributes,
            unit: "Hrs",
            dollars,
        });
    }
    for (family, volume, usage, unit, dollars) in [
        ("System Operation", "gp3", "EUN1-EBS:VolumeP-IOPS.gp3", "IOPS-Mo", 0.005),
        ("Storage", "gp2", "EUN1-EBS:VolumeUsage.gp2", "GB-Mo", 0.1),
        ("Storage", "gp3", "EUN1-EBS:VolumeUsage.gp3", "GB-Mo", 0.08),
    ] {
        let attributes = json!({"volumeApiName": volume, "usagetype": usage});
        products.push(Product {
            service: "AmazonEC2",
            family: Some(family),
            attributes,
            unit,
            dollars: dollars * markup,
        });
    }
    for (usage, dollars) in
        [("EUN1-PublicIPv4:ContiguousBlock", 0.008), ("EUN1-PublicIPv4:InUseAddress", 0.005)]
    {
        let attributes = json!({"group": "VPCPublicIPv4Address", "usagetype": usage});
        products.push(Product {
            service: "AmazonVPC",
            family: None,
            attributes,
            unit: "Hrs",
            dollars,
        });
    }
    products.iter_mut().for_each(|product| product.attributes["regionCode"] = json!(region));
    products
}

impl Product {
    fn has(&self, field: &str, value: &str) -> bool {
        let own =
            if field == "productFamily" { self.family } else { self.attributes[field].as_str() };
        own.is_some_and(|own| own.eq_ignore_ascii_case(value))
    }

    fn show(&self) -> String {
        let term = |code: &str, dollars: f64| {
            let dimension =
                json!({"unit": self.unit, "pricePerUnit": {"USD": format!("{dollars:.10}")}});
            json!({format!("SKU.{code}"): {"priceDimensions": {format!("SKU.{code}.RATE"): dimension}}})
        };
        let mut product = json!({"sku": "SKU", "attributes": self.attributes});
        if let Some(family) = self.family {
            product["productFamily"] = json!(family);
        }
        let terms = json!({"OnDemand": term("NOW", self.dollars), "Reserved": term("YEAR", self.dollars * 5000.0)});
        json!({"product": product, "serviceCode": self.service, "terms": terms}).to_string()
    }
}

fn json_11(status: u16, body: &Value) -> Response {
    text_reply(status, "application/x-amz-json-1.1", body.to_string())
}

pub fn fault(code: &str, message: &str) -> Response {
    json_11(400, &json!({"__type": code, "Message": message}))
}

fn get_products(world: &World, request: &Request) -> Result<Value, Invalid> {
    let body = serde_json::from_slice(&request.body)
        .map_err(|_| Invalid::new("", "the body is not JSON"))?;
    let body = Fields::of(&body, "ServiceCode Filters FormatVersion MaxResults NextToken")?;
    let service: &str = body.required("ServiceCode")?;
    let asked = body.optional("MaxResults")?.unwrap_or(100);
    Invalid::unless((1..=100).contains(&asked), "MaxResults", "must be from 1 to 100")?;
    let mut filters: Vec<(&str, &str)> = Vec::new();
    for filter in body.objects("Filters", "Type Field Value")? {
        filter.choice("Type", "TERM_MATCH", None)?;
        filters.push((filter.required("Field")?, filter.required("Value")?));
    }
    let products = cursor::numbered(REGIONS.into_iter().flat_map(products_in)).filter(|(_, it)| {
        it.service == service && filters.iter().all(|(field, value)| it.has(field, value))
    });
    let page = cursor::page(products, body.optional("NextToken")?, world.page_size(asked, 6))
        .ok_or_else(|| Invalid::new("NextToken", "is not valid"))?;
    let list = Vec::from_iter(page.items.iter().map(Product::show));
    let mut answer = json!({"FormatVersion": "aws_v1", "PriceList": list});
    if let Some(next) = page.next {
        answer["NextToken"] = json!(next);
    }
    Ok(answer)
}

pub fn answer(world: &World, request: &Request) -> Response {
    if request.header("x-amz-target") != Some("AWSPriceListService.GetProducts")
        || !request.has_content_type("application/x-amz-json-1.1")
    {
        return fault("UnknownOperationException", "");
    }
    if world.switches.prices_denied || world.has_quirk("machines-only") {
        let message = format!("User: {USER_ARN} is not authorized to perform: pricing:GetProducts");
        return fault("AccessDeniedException", &message);
    }
    if world.throttled_for().is_some() {
        return fault("ThrottlingException", "Rate exceeded");
    }
    match get_products(world, request) {
        Ok(body) => json_11(200, &body),
        Err(invalid) => fault("InvalidParameterException", &String::from(invalid)),
    }
}
