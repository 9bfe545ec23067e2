//! Tags. They outlive their Droplets, and keep the capitals that they were first written with.

use std::collections::BTreeMap;

use serde_json::{Value, json};

use super::api::{Error, Reply, listing};
use crate::framework::{Request, World, json_reply, reply};

/// Each tag's spelling, by its lower case.
#[derive(Default)]
pub struct Tags(BTreeMap<String, String>);

pub fn check(tag: &str) -> Result<(), Error> {
    let allowed = |c: char| c.is_ascii_alphanumeric() || ":-_".contains(c);
    if (1..=255).contains(&tag.len()) && tag.chars().all(allowed) {
        return Ok(());
    }
    Err(Error::unprocessable(
        "Tags may contain only letters, numbers, colons, dashes and underscores.",
    ))
}

fn show(name: &str) -> Value {
    json!({"name": name, "resources": {}})
}

impl Tags {
    /// Makes the tag unless it exists, and returns its spelling.
    pub fn make(&mut self, tag: &str) -> String {
        self.0.entry(tag.to_ascii_lowercase()).or_insert_with(|| tag.to_owned()).clone()
    }

    pub fn find(&self, tag: &str) -> Option<&String> {
        self.0.get(&tag.to_ascii_lowercase())
    }

    pub fn names(&self) -> impl Iterator<Item = &String> {
        self.0.values()
    }

    pub fn remove(&mut self, tag: &str) -> Option<String> {
        self.0.remove(&tag.to_ascii_lowercase())
    }

    pub fn list(&self, world: &World, request: &Request) -> Reply {
        listing(world, request, ("tags", ""), self.0.values(), |name| show(name))
    }

    pub fn get(&self, name: &str) -> Reply {
        reply(200, "tag", show(self.find(name).ok_or_else(Error::not_found)?))
    }

    pub fn create(&mut self, request: &Request) -> Reply {
        let name = request.fields("name")?.required("name")?;
        check(name)?;
        Ok(json_reply(201, &json!({"tag": show(&self.make(name))})))
    }
}
