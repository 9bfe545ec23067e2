//! Listings, and the way that Compute Engine spells things.

use serde_json::{Value, json};

use super::PROJECT;
use super::ZONES;
use super::error::{Answer, Fault};
use super::filter::Filter;
use super::identity::Caller;
use crate::clouds::cursor::{self, Slice};
use crate::framework::{Invalid, MINUTE, Request, World, format_time};

/// Links in replies name another host than the one that is called.
const LINK_BASE: &str = "https://www.googleapis.com/compute/v1/";

pub struct Call<'a> {
    pub world: &'a mut World,
    pub request: &'a Request,
    pub caller: Caller,
}

impl Call<'_> {
    fn slice(&self, all: impl Iterator<Item = (u64, Value)>) -> Answer<Slice<Value>> {
        let request = self.request;
        request.only_params(
            "filter maxResults pageToken orderBy returnPartialSuccess includeAllScopes fields alt prettyPrint",
        )?;
        let asked = request.number_param("maxResults")?.filter(|asked| *asked > 0).unwrap_or(500);
        Invalid::unless(asked <= 500, "maxResults", "must be at most 500")?;
        let sorts_too = request.param("filter").is_some() && request.param("orderBy").is_some();
        Invalid::unless(!sorts_too, "orderBy", "cannot be given with a list filter")?;
        let filter = Filter::parse(request.param("filter").unwrap_or_default())
            .ok_or_else(|| Invalid::new("filter", "is an invalid list filter expression"))?;
        let passing = all.filter(|(_, item)| filter.passes(item));
        let token = request.param("pageToken").filter(|token| !token.is_empty());
        let page = cursor::page(passing, token, self.world.page_size(asked, 5));
        Ok(page.ok_or_else(|| Invalid::new("pageToken", "is not valid"))?)
    }

    /// A page with nothing on it has no `items`.
    pub fn list(&self, kind: &str, all: impl Iterator<Item = (u64, Value)>) -> Answer {
        let page = self.slice(all)?;
        let items = (!page.items.is_empty()).then(|| json!(page.items));
        Ok(self.envelope(&format!("compute#{kind}List"), items, page.next))
    }

    pub fn aggregated(&self, kind: &str, all: impl Iterator<Item = (u64, Value)>) -> Answer {
        let page = self.slice(all)?;
        let scope = |zone: &str| {
            let (name, link) = (format!("zones/{zone}"), link(&format!("zones/{zone}")));
            let here: Vec<_> = page.items.iter().filter(|item| item["zone"] == link).collect();
            let warning = json!({
                "code": "NO_RESULTS_ON_PAGE", "data": [{"key": "scope", "value": name}],
                "message": format!("There are no results for scope '{name}' on this page."),
            });
            (
                name,
                if here.is_empty() {
                    json!({"warning": warning})
                } else {
                    json!({format!("{kind}s"): here})
                },
            )
        };
        let items = Value::Object(ZONES.into_iter().map(scope).collect());
        Ok(self.envelope(&format!("compute#{kind}AggregatedList"), Some(items), page.next))
    }

    fn envelope(&self, kind: &str, items: Option<Value>, next: Option<String>) -> Value {
        let id = self.request.path.trim_start_matches("/compute/v1/");
        without_nulls(json!({
            "kind": kind, "id": id, "selfLink": format!("{LINK_BASE}{id}"),
            "items": items, "nextPageToken": next,
        }))
    }
}

/// Google leaves out what is not set.
pub fn without_nulls(mut object: Value) -> Value {
    if let Some(members) = object.as_object_mut() {
        members.retain(|_, value| !value.is_null());
    }
    object
}

/// The full name of something in the project.
pub fn path(relative: &str) -> String {
    format!("projects/{PROJECT}/{relative}")
}

pub fn instance_target(zone: &str, name: &str) -> String {
    format!("zones/{zone}/instances/{name}")
}

pub fn link(relative: &str) -> String {
    full_link(&path(relative))
}

pub fn full_link(path: &str) -> String {
    format!("{LINK_BASE}{path}")
}

/// A link or a path without its origin and without this project's name.
pub fn relative(reference: &str) -> &str {
    let path = reference.split_once("/compute/v1/").map_or(reference, |(_, path)| path);
    let path = path.trim_start_matches('/');
    let inside = path.strip_prefix("projects/").and_then(|rest| rest.strip_prefix(PROJECT));
    inside.and_then(|rest| rest.strip_prefix('/')).unwrap_or(path)
}

/// In Pacific time.
pub fn timestamp(ms: u64) -> String {
    format_time(ms.saturating_sub(8 * 60 * MINUTE), "%Y-%m-%dT%H:%M:%S.%3f-08:00")
}

pub fn check_name(field: &str, name: &str) -> Answer<()> {
    let sound = name.len() <= 63
        && name.starts_with(|c: char| c.is_ascii_lowercase())
        && !name.ends_with('-')
        && name.chars().all(|c| c.is_ascii_lowercase() || c.is_ascii_digit() || c == '-');
    let rule = "Must be a match of regex '(?:[a-z](?:[-a-z0-9]{0,61}[a-z0-9])?)'";
    if sound { Ok(()) } else { Err(Fault::field(field, name, rule)) }
}
