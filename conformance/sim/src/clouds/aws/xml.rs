//! The little of XML that EC2's replies need.

use std::fmt::{Display, Write};

/// A run of elements, built in order.
#[derive(Default)]
pub struct Xml(String);

impl Xml {
    pub fn new() -> Self {
        Self::default()
    }

    pub fn text(mut self, name: &str, value: impl Display) -> Self {
        let text = value.to_string().replace('&', "&amp;").replace('<', "&lt;");
        let text = text.replace('>', "&gt;").replace('"', "&quot;");
        let _ = match text.as_str() {
            "" => write!(self.0, "<{name}/>"),
            _ => write!(self.0, "<{name}>{text}</{name}>"),
        };
        self
    }

    pub fn optional(self, name: &str, value: Option<impl Display>) -> Self {
        match value {
            Some(value) => self.text(name, value),
            None => self,
        }
    }

    pub fn child(mut self, name: &str, inner: Xml) -> Self {
        let _ = match inner.0.as_str() {
            "" => write!(self.0, "<{name}/>"),
            inner => write!(self.0, "<{name}>{inner}</{name}>"),
        };
        self
    }

    pub fn items(self, name: &str, items: impl IntoIterator<Item = Xml>) -> Self {
        self.child(name, items.into_iter().fold(Xml::new(), |set, item| set.child("item", item)))
    }

    pub fn texts(self, name: &str, items: &[&str]) -> Self {
        self.child(name, items.iter().fold(Xml::new(), |set, item| set.text("item", item)))
    }

    pub fn has(&self, name: &str) -> bool {
        self.0.contains(&format!("<{name}>"))
    }

    pub fn append(mut self, more: Xml) -> Self {
        self.0.push_str(&more.0);
        self
    }

    pub fn document(self, root: &str, namespace: Option<&str>) -> String {
        let xmlns = namespace.map(|url| format!(" xmlns=\"{url}\"")).unwrap_or_default();
        format!("<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n<{root}{xmlns}>{}</{root}>", self.0)
    }
}
