//! What every action of EC2 shares: the key's policy, pages and tags.

use super::error::{Answer, Fault};
use super::query::Params;
use super::xml::Xml;
use crate::clouds::cursor;
use crate::framework::{Labels, World};

/// One authenticated request to EC2.
pub struct Call<'a> {
    pub world: &'a mut World,
    pub region: &'static str,
    pub action: &'a str,
    pub params: &'a Params,
}

impl Call<'_> {
    /// Ends a write that the policy refuses, or that is a dry run. Nothing may change before it.
    pub fn authorize_write(&self, policy_allows: bool) -> Answer<()> {
        if !policy_allows || self.world.switches.read_only {
            return Err(Fault::unauthorized(self.action));
        }
        self.end_dry_run()
    }

    pub fn end_dry_run(&self) -> Answer<()> {
        if self.params.typed("DryRun")? == Some(true) {
            let message = "Request would have succeeded, but DryRun flag is set.";
            return Err(Fault::new(412, "DryRunOperation", message));
        }
        Ok(())
    }

    /// One page of a listing. With no `cap`, it is only paged if the caller asks for that.
    pub fn page<T>(
        &self,
        set: &str,
        all: impl Iterator<Item = (u64, T)>,
        (most, cap): (usize, Option<usize>),
        show: impl Fn(T) -> Xml,
    ) -> Answer {
        let size = match self.params.typed::<usize>("MaxResults")? {
            Some(asked) if !(5..=most).contains(&asked) => {
                return Err(Fault::value("maxResults", &asked.to_string()));
            }
            None if cap.is_none() => usize::MAX,
            asked => self.world.page_size(asked.unwrap_or(most), cap.unwrap_or(3)),
        };
        let page = cursor::page(all, self.params.get("NextToken"), size)
            .ok_or_else(|| Fault::bad("InvalidPaginationToken", "The token is not valid."))?;
        Ok(Xml::new().items(set, page.items.into_iter().map(show)).optional("nextToken", page.next))
    }

    /// The tags asked for a type of resource. The policy lets only `allowed` types be tagged.
    pub fn tags(&self, resource_type: &str, allowed: &[&str]) -> Answer<Labels> {
        let mut tags = Labels::new();
        for specification in self.params.structures("TagSpecification") {
            let tagged = specification.require("ResourceType")?;
            if !allowed.contains(&tagged) {
                return Err(Fault::unauthorized("CreateTags"));
            }
            for tag in specification.structures("Tag").iter().filter(|_| tagged == resource_type) {
                let (key, value) = (tag.require("Key")?, tag.get("Value").unwrap_or_default());
                let problem = if key.starts_with("aws:") {
                    "Tag keys starting with 'aws:' are reserved for internal use"
                } else if key.chars().count() > 127 || value.chars().count() > 256 {
                    "Tag exceeds the maximum length"
                } else if tags.insert(key.to_owned(), value.to_owned()).is_some() {
                    "Duplicate tag key specified"
                } else {
                    continue;
                };
                return Err(Fault::bad("InvalidParameterValue", problem));
            }
        }
        if tags.len() > 50 {
            return Err(Fault::bad("TagLimitExceeded", "The maximum number of tags is 50."));
        }
        Ok(tags)
    }
}

/// The condition of the policy's statements.
pub fn is_managed(tags: &Labels) -> bool {
    tags.get("geass-managed").is_some_and(|value| value == "true")
}

/// EC2 leaves an empty tag set out.
pub fn tag_set(tags: &Labels) -> Xml {
    let items = tags.iter().map(|(key, value)| Xml::new().text("key", key).text("value", value));
    if tags.is_empty() { Xml::new() } else { Xml::new().items("tagSet", items) }
}
