//! What every call of Azure Resource Manager shares: authorization, pages, tags and operations.

use serde_json::{Value, json};

use super::error::{Answer, Fault};
use super::identity::Role;
use super::{Azure, SUBSCRIPTION};
use crate::clouds::cursor;
use crate::framework::{
    Fields, Invalid, Labels, Request, Response, WithHeader, World, empty_reply, json_reply, ok,
    rfc3339,
};

const ORIGIN: &str = "https://management.azure.com";
pub const NETWORK: &str = "microsoft.network";

/// One authenticated request to Azure Resource Manager.
pub struct Call<'a> {
    pub world: &'a mut World,
    pub request: &'a Request,
    pub role: Role,
}

/// A change that goes on after its request was answered.
pub struct Operation {
    started_at: u64,
    ends_at: u64,
    error: Option<Value>,
}

impl Call<'_> {
    /// Checks the API version, and that the role may use this method on this type of resource.
    pub fn admit(&self, resource_type: &str, versions: &str) -> Answer<()> {
        let version = self.request.param("api-version").ok_or_else(|| {
            let message =
                "The api-version query parameter (?api-version=) is required for all requests.";
            Fault::bad("MissingApiVersionParameter", message)
        })?;
        if !versions.split(' ').any(|known| known == version) {
            let message = format!(
                "No registered resource provider found for API version '{version}' and type \
                 '{resource_type}'. The supported api-versions are '{versions}'."
            );
            return Err(Fault::bad("NoRegisteredProviderFound", message));
        }
        let verb = match self.request.method.as_str() {
            "GET" => "read",
            "DELETE" => "delete",
            _ => "write",
        };
        self.role.authorize(&format!("{resource_type}/{verb}"), &self.request.path)
    }

    pub fn page<T>(
        &self,
        all: impl Iterator<Item = (u64, T)>,
        cap: usize,
        show: impl Fn(T) -> Value,
    ) -> Answer {
        let size = self.world.page_size(1000, cap);
        let page = cursor::page(all, self.request.param("$skiptoken"), size)
            .ok_or_else(|| Invalid::new("$skiptoken", "is not valid"))?;
        let mut body = json!({"value": page.items.into_iter().map(show).collect::<Vec<_>>()});
        if let Some(token) = page.next {
            let query = self.request.query_with("$skiptoken", token);
            body["nextLink"] = json!(format!("{ORIGIN}{}?{query}", self.request.path));
        }
        Ok(json_reply(200, &body))
    }

    /// Judges `If-Match` and `If-None-Match` against the resource's tag, if it exists.
    pub fn check_preconditions(&self, etag: Option<String>) -> Answer<()> {
        let message = match (self.request.header("if-match"), etag) {
            (_, Some(_)) if self.request.header("if-none-match") == Some("*") => {
                "The resource already exists, and the if-none-match header is *.".to_owned()
            }
            (None, _) | (Some("*"), Some(_)) => return Ok(()),
            (Some(given), Some(etag)) if given == etag => return Ok(()),
            (Some(given), etag) => format!(
                "Etag provided in if-match header {given} does not match etag {} of resource.",
                etag.unwrap_or_default()
            ),
        };
        Err(Fault::new(412, "PreconditionFailed", message))
    }
}

pub fn group_id(group: &str) -> String {
    format!("/subscriptions/{SUBSCRIPTION}/resourceGroups/{group}")
}

pub fn read_tags(body: &Fields) -> Answer<Labels> {
    let tags: Labels = body.or_default("tags")?;
    let distinct: std::collections::BTreeSet<_> =
        tags.keys().map(|key| key.to_lowercase()).collect();
    if let Some(key) = tags.keys().find(|key| key.contains(['<', '>', '%', '&', '\\', '?', '/'])) {
        let message = format!("The tag names '{key}' have reserved characters '<,>,%,&,\\,?,/'.");
        return Err(Fault::bad("InvalidTagNameCharacters", message));
    }
    let too_long =
        |(key, value): (&String, &String)| key.len() > 512 || value.chars().count() > 256;
    if tags.len() > 50 || distinct.len() < tags.len() || tags.iter().any(too_long) {
        return Err(Fault::bad("InvalidTag", "The tags are too many, too long or not distinct."));
    }
    Ok(tags)
}

pub fn check_name(name: &str, longest: usize) -> Answer<()> {
    let sound = name.len() <= longest
        && name.starts_with(|c: char| c.is_ascii_alphanumeric())
        && !name.ends_with(['.', '-'])
        && name.chars().all(|c| c.is_ascii_alphanumeric() || "_.-".contains(c));
    let message = format!(
        "Resource name {name} is invalid. The name can be up to {longest} characters long. It must \
         begin and end with a word character, and may contain word characters or '.', '-', '_'."
    );
    if sound { Ok(()) } else { Err(Fault::bad("InvalidResourceName", message)) }
}

impl Azure {
    /// Starts an operation, and adds the headers that lead to it.
    pub fn accepted(
        &mut self,
        call: &mut Call,
        response: Response,
        location: &str,
        ends_at: u64,
        error: Option<Value>,
    ) -> Answer {
        let id = call.world.ids.uuid();
        let is_network = call.request.path.to_lowercase().contains(NETWORK);
        let provider = if is_network { "Microsoft.Network" } else { "Microsoft.Compute" };
        let version = call.request.param("api-version").unwrap_or_default();
        let url = format!(
            "{ORIGIN}/subscriptions/{SUBSCRIPTION}/providers/{provider}/locations/{location}\
             /operations/{id}?api-version={version}&t={}&s={}",
            call.world.now,
            signature(&id),
        );
        self.operations.insert(id, Operation { started_at: call.world.now, ends_at, error });
        let wait = ends_at.saturating_sub(call.world.now).div_ceil(1000).min(10);
        let response =
            response.with_header("azure-asyncoperation", &url).with_header("retry-after", wait);
        Ok(match (response.status().as_u16(), is_network) {
            (202, true) => {
                response.with_header("location", url.replace("/operations/", "/operationResults/"))
            }
            (202, false) => response.with_header("location", format!("{url}&monitor=true")),
            _ => response,
        })
    }

    pub fn operation(&self, call: &Call, id: &str, is_result: bool) -> Answer {
        let is_signed = call.request.param("s") == Some(&signature(id));
        let operation = self.operations.get(id).filter(|_| is_signed);
        let operation =
            operation.ok_or_else(|| Fault::new(404, "NotFound", "Operation not found."))?;
        let is_over = call.world.now >= operation.ends_at;
        if is_result || call.request.param("monitor").is_some() {
            return Ok(empty_reply(if is_over { 200 } else { 202 }));
        }
        let mut body =
            json!({"name": id, "startTime": rfc3339(operation.started_at), "status": "InProgress"});
        if is_over {
            body["endTime"] = json!(rfc3339(operation.ends_at));
            body["status"] = json!("Succeeded");
            if let Some(error) = &operation.error {
                body["status"] = json!("Failed");
                body["error"] = error.clone();
            }
        }
        ok(body)
    }
}

/// An operation's address only works with the query that it came with.
fn signature(operation: &str) -> String {
    crate::clouds::fixtures::stable_hex(&[operation])
}

pub fn no_route() -> Fault {
    Fault::new(404, "InvalidResourceType", "The resource type could not be found in the namespace.")
}
