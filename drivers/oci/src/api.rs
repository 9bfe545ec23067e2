//! What all of Oracle's calls share: hosts, errors and pages.

use geass_sdk::http::Request;
use geass_sdk::prelude::*;
use serde::Deserialize;
use serde::de::DeserializeOwned;

pub const ALLOW_DOMAINS: &str = "add the policy `Allow group geass to inspect compartments in tenancy`, \
                                 or give every machine the setting availabilityDomain";

/// The connection's compartment in one region.
pub struct Compartment {
    pub id: String,
    /// Never taken from a reply, where Ashburn is `iad`.
    pub region: String,
    pub api: Api,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Subnet {
    pub vcn_id: String,
    /// Only an old kind of subnet is in one domain.
    pub availability_domain: Option<String>,
    pub prohibit_public_ip_on_vnic: Option<bool>,
}

impl Compartment {
    pub fn in_region(region: &str) -> Result<Self> {
        Ok(Self {
            id: host::required_field("compartmentOcid")?,
            region: region.to_owned(),
            api: Api::new(format!("https://iaas.{region}.oraclecloud.com/20160918"), explain),
        })
    }

    pub fn listing(&self, path: &str) -> Request {
        self.api.get(path).query("compartmentId", &self.id)
    }

    pub fn subnet(&self, id: &str) -> Result<Subnet> {
        self.api.get(path!("/subnets/{}", id)).json()
    }

    /// The tenancy's availability domains, in order.
    pub fn domains(&self) -> Result<Vec<String>> {
        #[derive(Deserialize)]
        struct Domain {
            name: String,
        }

        cache::remember(&format!("domains/{}", self.region), Duration::from_secs(3600), || {
            let listing = identity(&self.region).get("/availabilityDomains");
            let listing = listing.query("compartmentId", host::required_field("tenancyOcid")?);
            let domains: Vec<Domain> = every(listing).map_err(|error| match error.kind {
                ErrorKind::Permission => error.with_advice(ALLOW_DOMAINS),
                _ => error,
            })?;
            let mut names: Vec<String> = domains.into_iter().map(|domain| domain.name).collect();
            names.sort();
            Ok(names)
        })
    }
}

pub fn identity(region: &str) -> Api {
    Api::new(format!("https://identity.{region}.oci.oraclecloud.com/20160918"), explain)
}

#[derive(Deserialize)]
pub struct Fault {
    pub code: String,
    pub message: String,
}

impl Fault {
    /// The status misleads: a stock-out is a 500 that only its words tell apart, and a quota a 400.
    pub fn kind(&self) -> Option<ErrorKind> {
        Some(match self.code.as_str() {
            _ if self.message.to_ascii_lowercase().contains("out of host capacity") => {
                ErrorKind::Capacity
            }
            "LimitExceeded" | "QuotaExceeded" => ErrorKind::Quota,
            "NotAuthorizedOrNotFound" => ErrorKind::Permission,
            "IncorrectState" | "Conflict" => ErrorKind::Unavailable,
            _ => return None,
        })
    }
}

fn explain(reply: &Response) -> Option<Error> {
    let fault: Fault = reply.json().ok()?;
    let mut error = reply.refusal(&fault.code, &fault.message);
    error.kind = fault.kind().unwrap_or(error.kind);
    Some(error)
}

/// The items on every page.
pub fn every<T: DeserializeOwned>(listing: Request) -> Result<Vec<T>> {
    all_pages(|page: Option<String>| {
        let reply = listing.clone().query_if("page", page).send()?;
        let next = reply.header("opc-next-page").filter(|token| !token.is_empty());
        Ok((reply.json()?, next.map(str::to_owned)))
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_its_words_make_a_500_a_stock_out() {
        let kind = |message| {
            let body = json!({ "code": "InternalError", "message": message });
            explain(&Response::new(500, body)).unwrap().kind
        };
        assert_eq!(kind("Out of host capacity."), ErrorKind::Capacity);
        assert_eq!(kind("Internal error occurred"), ErrorKind::Unavailable);
    }
}
