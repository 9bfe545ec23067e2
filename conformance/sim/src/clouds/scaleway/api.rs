//! Errors, filters and the two ways of paging.

use serde_json::{Value, json};

use super::PROJECT;
use crate::framework::{
    Fields, Invalid, Page, Request, Response, WithHeader, World, format_time, json_reply,
};

const PAGE_CAP: usize = 4;

pub type Reply = Result<Response, Error>;

/// A status, and a body whose `type` says what it means.
pub struct Error(pub u16, pub Value);

impl Error {
    pub fn not_found(resource: &str, id: &str) -> Error {
        Error(
            404,
            json!({"type": "not_found", "message": "resource is not found", "resource": resource, "resource_id": id}),
        )
    }

    pub fn denied(action: &str, resource: &str) -> Error {
        let details = json!([{"action": action, "resource": resource}]);
        Error(
            403,
            json!({"type": "permissions_denied", "message": "insufficient permissions", "details": details}),
        )
    }

    /// The Instance API says this with 400, and the Block API with 412.
    pub fn precondition(status: u16, help: &str) -> Error {
        let body = json!({
            "type": "precondition_failed", "message": "precondition is not respected",
            "precondition": "resource_not_usable", "help_message": help,
        });
        Error(status, body)
    }

    pub fn transient(id: &str, state: &str) -> Error {
        let body = json!({
            "type": "transient_state", "message": "resource is in a transient state",
            "resource": "instance_server", "resource_id": id, "current_state": state,
        });
        Error(409, body)
    }

    pub fn no_route() -> Error {
        Error(404, json!({"message": "Not Found"}))
    }
}

impl From<Invalid> for Error {
    fn from(Invalid { field, problem }: Invalid) -> Error {
        let reason = if problem == "is required" { "required" } else { "constraint" };
        let details = json!([{"argument_name": field, "reason": reason, "help_message": problem}]);
        Error(
            400,
            json!({"type": "invalid_arguments", "message": "invalid argument(s)", "details": details}),
        )
    }
}

pub fn check_project(body: &Fields) -> Result<(), Error> {
    match body.required("project")? {
        PROJECT => Ok(()),
        _ => Err(Error::denied("write", "compute_servers")),
    }
}

/// The name filter matches any part of a name. The tags filter wants every tag, exactly.
pub fn is_asked_for(request: &Request, name: &str, tags: &[String]) -> bool {
    let wanted = request.params("tags");
    let mut wanted = wanted.iter().flat_map(|list| list.split(','));
    name.contains(request.param("name").unwrap_or_default())
        && wanted.all(|tag| tags.iter().any(|own| own == tag))
}

pub fn date(ms: u64) -> String {
    format_time(ms, "%Y-%m-%dT%H:%M:%S.000000+00:00")
}

pub fn page<T>(
    world: &World,
    request: &Request,
    size_param: &str,
    filters: &str,
    all: impl IntoIterator<Item = T>,
) -> Result<Page<T>, Invalid> {
    request.only_params(&format!("page {size_param} {filters}"))?;
    let asked = request.number_param(size_param)?.unwrap_or(50);
    Invalid::unless((1..=100).contains(&asked), size_param, "must be between 1 and 100")?;
    Ok(Page::numbered(
        all,
        request.number_param("page")?.unwrap_or(1),
        world.page_size(asked, PAGE_CAP),
    ))
}

/// The Instance API gives the total only in a header, and links that lack the API's prefix.
pub fn counted<T>(request: &Request, page: &Page<T>, body: &Value) -> Response {
    let response = json_reply(200, body).with_header("x-total-count", page.total);
    let Some(next) = page.next_number() else { return response };
    let path = request.path.splitn(6, '/').last().unwrap_or_default();
    response.with_header(
        "link",
        format!("</{path}?{}>; rel=\"next\"", request.query_with("page", next)),
    )
}

/// One page of a list of the Instance API that takes the query parameters `filters`.
pub fn listing<T>(
    world: &World,
    request: &Request,
    (key, filters): (&str, &str),
    all: impl IntoIterator<Item = T>,
    show: impl FnMut(T) -> Value,
) -> Reply {
    let page = page(world, request, "per_page", filters, all)?.map(show);
    Ok(counted(request, &page, &json!({key: page.items})))
}
