//! What the services of a region share: their addresses, errors and pages.

use geass_sdk::http::Request;
use geass_sdk::prelude::*;
use serde::de::DeserializeOwned;

pub const VERSION_HEADER: &str = "OpenStack-API-Version";
/// Rocky's API: tags in a create, a server's flavor by name, and a flavor's extra specs.
pub const VERSION: &str = "compute 2.61";
/// For how long a burst of creates shares one look-up of a flavor, an image or a network.
pub const BURST: Duration = Duration::from_secs(60);
const DAY: Duration = Duration::from_secs(24 * 3600);

pub struct Region {
    pub name: String,
    pub nova: Api,
    pub neutron: Api,
    pub glance: Api,
    pub cinder: Option<Api>,
}

/// A catalog may leave a region out, or name it with any text, and a machine's id must hold it.
fn plain(region: &str) -> String {
    let name = region.replace(|c: char| !c.is_ascii_alphanumeric() && !"-_.".contains(c), "-");
    if text::is_plain(&name) { name } else { format!("default{name}") }
}

/// The regions that have servers.
pub fn region_names() -> Vec<String> {
    let mut names =
        Vec::from_iter(host::endpoints("compute").into_iter().map(|it| plain(&it.region)));
    names.sort();
    names.dedup();
    names
}

impl Region {
    /// With no name, the cloud's only region.
    pub fn new(name: Option<&str>) -> Result<Self> {
        let known = region_names();
        text::check_region(name, known.iter().map(String::as_str))?;
        let name = match (name, known.as_slice()) {
            (Some(name), _) => name,
            (None, [only]) => only,
            (None, _) => {
                return Err(Error::invalid(format!(
                    "this cloud has the regions {}; give one, or set the connection's default",
                    known.join(", ")
                )));
            }
        };
        let service = |kind: &str, version: &str| {
            let endpoint =
                host::endpoints(kind).into_iter().find(|it| plain(&it.region) == name)?;
            // Without this header, Glance words its errors in HTML.
            let api = Api::new(format!("{}{version}", endpoint.url), explain);
            Some(api.default_header("accept", "application/json"))
        };
        let required = |kind: &str, version: &str| {
            let missing = format!("the service catalog has no {kind} service in the region {name}");
            service(kind, version).ok_or_else(|| Error::invalid(missing))
        };
        Ok(Self {
            name: name.to_owned(),
            nova: required("compute", "")?.default_header(VERSION_HEADER, VERSION),
            neutron: required("network", "/v2.0")?,
            glance: required("image", "/v2")?,
            cinder: service("volume", ""),
        })
    }

    /// The id of the token's project. An application credential does not name it, and an
    /// administrator is shown every project's things unless a request does.
    pub fn project(&self) -> Result<String> {
        #[derive(serde::Deserialize)]
        struct Tenant {
            tenant_id: String,
        }
        cache::remember("project", DAY, || {
            Ok(self.neutron.get("/quotas/tenant").member::<Tenant>("tenant")?.tenant_id)
        })
    }

    /// A listing of the project's own things at Neutron.
    pub fn owned(&self, path: &str) -> Result<Request> {
        Ok(self.neutron.get(path).query("project_id", self.project()?))
    }

    /// How many more of a Neutron resource the project may have, if there is a limit to be read.
    pub fn allowance(&self, resource: &str) -> Result<Option<u64>> {
        let details = self.neutron.get(path!("/quotas/{}/details", self.project()?));
        let quota = if_permitted(details.optional_member::<Value>("quota"))?.flatten();
        let number = |key: &str| quota.as_ref()?[resource][key].as_u64();
        // No limit is -1, which is no u64.
        Ok(number("limit").zip(number("used")).map(|(limit, used)| limit.saturating_sub(used)))
    }

    pub fn machine_id(&self, server: &str) -> String {
        format!("{}/{server}", self.name)
    }
}

/// The code and the message, in the form of whichever service answered.
fn fault(body: &Value, status: u16) -> Option<(&str, &str)> {
    let members = body.as_object()?;
    if let Some(neutron) = members.get("NeutronError") {
        return neutron["type"].as_str().zip(neutron["message"].as_str());
    }
    if let Some(title) = body["title"].as_str() {
        let message = body["message"].as_str()?;
        return Some((title, message.split("<br />").next().unwrap_or(message)));
    }
    // Nova and Cinder: {"itemNotFound": {"code": 404, "message": "..."}}
    let (name, inner) = members.iter().next().filter(|_| members.len() == 1)?;
    let message = inner["message"].as_str().filter(|_| inner["code"] == status)?;
    Some((inner["title"].as_str().unwrap_or(name), message))
}

fn explain(reply: &Response) -> Option<Error> {
    let body: Value = reply.json().ok()?;
    let (code, message) = fault(&body, reply.status)?;
    let error = reply.refusal(code, message.trim());
    Some(match (reply.status, code) {
        (_, "OverQuota" | "overLimit") => error.with_kind(ErrorKind::Quota),
        (_, "ExternalIpAddressExhausted" | "IpAddressGenerationFailure") => {
            error.with_kind(ErrorKind::Capacity)
        }
        // An earlier request has landed late, or the server is on its way out.
        (_, "SecurityGroupRuleExists" | "FloatingIPPortAlreadyAssociated" | "PortNotFound") => {
            error.with_kind(ErrorKind::Unavailable)
        }
        // Only its words tell Nova's quota from its policy.
        (403, _) => error.with_kind_by_words(&[
            ("quota exceeded", ErrorKind::Quota),
            ("over limit", ErrorKind::Quota),
            ("maximum number of", ErrorKind::Quota),
        ]),
        (406, _) => {
            error.with_advice("Geass needs OpenStack Rocky or later, and Stein for volumeType")
        }
        _ => error,
    })
}

/// The query of the next page. The rest of the link is not used, since a service behind a proxy
/// often writes its own scheme or host there.
fn next_query(reply: &Response, key: &str) -> Option<String> {
    let links: Vec<Value> = reply.member(&format!("{key}_links")).unwrap_or_default();
    let link = links.iter().find(|link| link["rel"] == "next").and_then(|it| it["href"].as_str());
    let link = link.map(str::to_owned).or_else(|| reply.member("next").ok())?;
    link.split_once('?').map(|(_, query)| query.to_owned())
}

/// Every item of a listing.
pub fn every<T: DeserializeOwned>(listing: Request, key: &str) -> Result<Vec<T>> {
    all_pages(|query: Option<String>| {
        let mut page = listing.clone();
        if let Some(query) = &query {
            page.url = format!("{}?{query}", listing.url.split('?').next().unwrap_or_default());
        }
        let reply = page.send().map_err(|error| match error.kind {
            // The item that marks the page has been deleted meanwhile.
            ErrorKind::Invalid if query.is_some() => error.with_kind(ErrorKind::Unavailable),
            _ => error,
        })?;
        Ok((reply.member(key)?, next_query(&reply, key)))
    })
}

/// Routers or floating IPs, which a cloud with only provider networks does not have.
pub fn every_routed<T: DeserializeOwned>(listing: Request, key: &str) -> Result<Vec<T>> {
    Ok(if_exists(every(listing, key), |error| error.code == "HTTPNotFound")?.unwrap_or_default())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_services_errors_get_their_kind_and_keep_their_words() {
        let nova = |name: &str, code: u16, words: &str| {
            (code, json!({ name: { "code": code, "message": words } }))
        };
        let neutron = |code, kind: &str| {
            (code, json!({ "NeutronError": { "type": kind, "message": "words", "detail": "" } }))
        };
        let glance = json!({ "message": "words<br /><br />\n", "code": "404 Not Found", "title": "Not Found" });
        for ((status, body), kind) in [
            (nova("forbidden", 403, "Quota exceeded for instances: words"), ErrorKind::Quota),
            (nova("forbidden", 403, "Policy doesn't allow words"), ErrorKind::Permission),
            (nova("overLimit", 413, "words"), ErrorKind::Quota),
            (neutron(409, "OverQuota"), ErrorKind::Quota),
            (neutron(409, "SecurityGroupRuleExists"), ErrorKind::Unavailable),
            (neutron(400, "ExternalIpAddressExhausted"), ErrorKind::Capacity),
            ((404, glance), ErrorKind::Invalid),
        ] {
            let error = explain(&Response::new(status, &body)).unwrap();
            assert_eq!(error.kind, kind, "{body}");
            assert!(error.mentions("words") && !error.mentions("<br"), "{error}");
        }
    }

    #[test]
    fn every_region_gets_a_name_that_fits_in_an_id() {
        let names = ["RegionOne", "eu-de_1.a", "", "Zone 1/a"].map(plain);
        assert_eq!(names, ["RegionOne", "eu-de_1.a", "default", "Zone-1-a"]);
    }

    #[test]
    fn only_the_query_of_a_next_link_is_used() {
        let links = json!({ "ports_links": [
            { "rel": "previous", "href": "http://inner/v2.0/ports?marker=a&page_reverse=True" },
            { "rel": "next", "href": "http://inner/v2.0/ports?marker=b" },
        ] });
        let next = |body: Value, key| next_query(&Response::new(200, body), key);
        assert_eq!(next(links, "ports").as_deref(), Some("marker=b"));
        assert_eq!(
            next(json!({ "next": "/v2/images?marker=c" }), "images").as_deref(),
            Some("marker=c")
        );
        assert_eq!(next(json!({ "servers": [] }), "servers"), None);
    }
}
