//! What every call shares: its compartment, pages and times.

use serde_json::Value;

use super::COMPARTMENT;
use super::error::{Answer, Fault};
use super::regions::Region;
use crate::clouds::cursor;
use crate::framework::{
    Fields, Invalid, Labels, Request, WithHeader, World, format_time, json_reply,
};

pub struct Call<'a> {
    pub world: &'a mut World,
    pub request: &'a Request,
    pub region: &'static Region,
}

impl Call<'_> {
    /// Checks a listing's query. The policy reaches one compartment.
    pub fn check_listing(&self, filters: &str) -> Answer<()> {
        self.request.only_params(&format!("compartmentId limit page {filters}"))?;
        let compartment = self.request.param("compartmentId");
        check_compartment(compartment.ok_or_else(|| Invalid::new("compartmentId", "is required"))?)
    }

    pub fn page<T>(
        &self,
        all: impl Iterator<Item = (u64, T)>,
        cap: usize,
        show: impl Fn(T) -> Value,
    ) -> Answer {
        let asked = self.request.number_param("limit")?.unwrap_or(100);
        Invalid::unless((1..=1000).contains(&asked), "limit", "must be from 1 to 1000")?;
        let page = cursor::page(all, self.request.param("page"), self.world.page_size(asked, cap))
            .ok_or_else(|| Fault::invalid("Invalid page token"))?;
        let response = json_reply(200, &page.items.into_iter().map(show).collect());
        Ok(page.next.into_iter().fold(response, |it, token| it.with_header("opc-next-page", token)))
    }
}

pub fn check_compartment(id: &str) -> Answer<()> {
    match id {
        COMPARTMENT => Ok(()),
        _ if id.starts_with("ocid1.") => Err(Fault::unknown()),
        _ => Err(Fault::invalid("Invalid compartmentId")),
    }
}

pub fn timestamp(ms: u64) -> String {
    format_time(ms, "%Y-%m-%dT%H:%M:%S.%3fZ")
}

pub fn read_tags(parent: Fields) -> Result<Labels, Invalid> {
    let tags: Labels = parent.or_default("freeformTags")?;
    Invalid::unless(tags.len() <= 10, "freeformTags", "may be at most 10")?;
    for (key, value) in &tags {
        let is_key =
            (1..=100).contains(&key.len()) && key.chars().all(|c| c.is_ascii_graphic() && c != '.');
        Invalid::unless(
            is_key && value.chars().count() <= 256,
            "freeformTags",
            &format!("has the invalid tag {key}"),
        )?;
    }
    Ok(tags)
}
