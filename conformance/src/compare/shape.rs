//! The fields and types of a set of replies, without their values.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::Value;

/// Deeper than any cloud's reply. The XML parser recurses.
const MAX_XML_TAGS: usize = 100_000;
const MAX_DEPTH: usize = 64;
const ITEMS: &str = "[]";

#[derive(Default)]
pub(super) struct Shape {
    /// How many values were at this place.
    seen: usize,
    /// How many of those had fields.
    objects: usize,
    /// Null fits every type, and is not among them.
    types: BTreeSet<&'static str>,
    fields: BTreeMap<String, Shape>,
}

impl Shape {
    pub(super) fn add(&mut self, body: &[u8]) {
        let text = String::from_utf8_lossy(body);
        let xml = || {
            let is_small = text.matches('<').count() <= MAX_XML_TAGS;
            is_small.then(|| roxmltree::Document::parse(&text).ok()).flatten()
        };
        if let Ok(json) = serde_json::from_slice(body) {
            self.add_json(&json);
        } else if let Some(xml) = xml() {
            self.types.insert("XML");
            self.add_xml(xml.root(), 0);
        } else {
            self.types.insert(if text.trim().is_empty() { "empty" } else { "text" });
        }
    }

    fn field(&mut self, name: &str) -> &mut Self {
        self.fields.entry(name.to_owned()).or_default()
    }

    fn add_json(&mut self, value: &Value) {
        self.seen += 1;
        let kind = match value {
            Value::Null => return,
            Value::Bool(_) => "a boolean",
            Value::Number(_) => "a number",
            Value::String(_) => "a string",
            Value::Array(items) => {
                items.iter().for_each(|item| self.field(ITEMS).add_json(item));
                "a list"
            }
            Value::Object(members) => {
                self.objects += 1;
                members.iter().for_each(|(name, value)| self.field(name).add_json(value));
                "an object"
            }
        };
        self.types.insert(kind);
    }

    fn add_xml(&mut self, element: roxmltree::Node, depth: usize) {
        self.seen += 1;
        self.objects += 1;
        for child in element.children().filter(|it| it.is_element() && depth < MAX_DEPTH) {
            self.field(child.tag_name().name()).add_xml(child, depth + 1);
        }
    }

    /// Where a driver that was written against `simulated` could be wrong about these replies. A
    /// field that only the cloud has cannot mislead it.
    pub(super) fn differences(&self, simulated: &Self) -> Vec<String> {
        let mut found = Vec::new();
        self.compare(simulated, "", &mut found);
        found
    }

    fn compare(&self, simulated: &Self, place: &str, found: &mut Vec<String>) {
        let words = |shape: &Self| Vec::from_iter(shape.types.iter().copied()).join(" or ");
        if !simulated.types.is_empty() && !self.types.is_subset(&simulated.types) {
            let place = if place.is_empty() { "the body" } else { place };
            let (real, own) = (words(self), words(simulated));
            return found
                .push(format!("{place} is {real} at the cloud, and {own} in the simulation"));
        }
        // Where few names are shared, they are data: labels, or networks by name.
        let shared = simulated.fields.keys().filter(|name| self.fields.contains_key(*name)).count();
        let is_record = place.is_empty() || 2 * shared >= simulated.fields.len();
        for (name, own) in &simulated.fields {
            let place = format!("{place}/{name}");
            let is_always_there = name != ITEMS && own.seen >= simulated.objects;
            match self.fields.get(name) {
                Some(real) => real.compare(own, &place, found),
                None if is_record && is_always_there && self.objects > 0 => {
                    found.push(format!(
                        "{place} is always in the simulation's reply, and never in the cloud's"
                    ));
                }
                None => {}
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn differences(real: &[&str], simulated: &[&str]) -> Vec<String> {
        let [real, simulated] = [real, simulated].map(|bodies| {
            let mut shape = Shape::default();
            bodies.iter().for_each(|body| shape.add(body.as_bytes()));
            shape
        });
        real.differences(&simulated)
    }

    #[test]
    fn another_type_and_an_invented_field_are_found() {
        let found = differences(
            &[r#"{"servers":[{"id":"7","name":"a","extra":1}]}"#],
            &[r#"{"servers":[{"id":7,"name":"b","state":"on"}]}"#],
        );
        let expected = [
            "/servers/[]/id is a string at the cloud, and a number in the simulation",
            "/servers/[]/state is always in the simulation's reply, and never in the cloud's",
        ];
        assert_eq!(found, expected);
        assert_eq!(differences(&["<a><id/></a>"], &["<a><id/><state/></a>"]).len(), 1);
        assert_eq!(differences(&["<html>Not Found"], &["{}"]).len(), 1);
    }

    #[test]
    fn nulls_empty_lists_optional_fields_and_names_that_are_data_agree() {
        let real = r#"{"ip":null,"disks":[],"networks":{"ext-net":[1]}}"#;
        let first = r#"{"ip":"a","disks":[{"id":1}],"networks":{"public":[1]},"next":"b"}"#;
        let last = r#"{"ip":null,"disks":[],"networks":{"public":[1]}}"#;
        assert_eq!(differences(&[real], &[first, last]), [""; 0]);
    }
}
