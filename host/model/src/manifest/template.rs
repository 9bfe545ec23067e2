use std::fmt;

use serde::{Deserialize, Serialize};

/// Text with `{name}` where a value goes. A brace around anything but a name is plain text, so JSON
/// needs no escaping.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(transparent)]
pub struct Template(String);

/// Splits off the text before the first placeholder, its name, and the rest.
fn next_placeholder(text: &str) -> Option<(&str, &str, &str)> {
    text.match_indices('{').find_map(|(at, _)| {
        let (before, from_brace) = text.split_at(at);
        let inner = from_brace.strip_prefix('{')?;
        let end = inner.find(|c: char| !c.is_ascii_alphanumeric() && c != '.')?;
        let (name, rest) = inner.split_at(end);
        let named = name.starts_with(|c: char| c.is_ascii_alphabetic());
        Some((before, name, rest.strip_prefix('}').filter(|_| named)?))
    })
}

impl Template {
    /// The text as it was written.
    pub fn as_str(&self) -> &str {
        &self.0
    }

    /// Of a URL: the credential field that its origin comes from, if the connection chooses it.
    pub fn origin_field(&self) -> Option<&str> {
        self.names().next().filter(|_| self.0.starts_with('{'))
    }

    /// The names of the placeholders, in order.
    pub fn names(&self) -> impl Iterator<Item = &str> {
        let mut rest = self.0.as_str();
        std::iter::from_fn(move || {
            let (_, name, after) = next_placeholder(rest)?;
            rest = after;
            Some(name)
        })
    }

    /// Each run of plain text, with the placeholder that follows it.
    pub(crate) fn pieces(&self) -> impl Iterator<Item = (&str, Option<&str>)> {
        let mut rest = Some(self.0.as_str());
        std::iter::from_fn(move || {
            let text = rest.take()?;
            let Some((before, name, after)) = next_placeholder(text) else {
                return Some((text, None));
            };
            rest = Some(after);
            Some((before, Some(name)))
        })
    }

    /// The name of the placeholder, if the template is that and nothing else.
    pub(crate) fn sole_name(&self) -> Option<&str> {
        match next_placeholder(&self.0)? {
            ("", name, "") => Some(name),
            _ => None,
        }
    }

    /// The text with each placeholder replaced, or `None` if one has no value. A value is never
    /// searched for placeholders of its own.
    pub fn fill<V: AsRef<str>>(&self, mut value: impl FnMut(&str) -> Option<V>) -> Option<String> {
        let mut filled = String::new();
        let mut rest = self.0.as_str();
        while let Some((before, name, after)) = next_placeholder(rest) {
            filled.push_str(before);
            filled.push_str(value(name)?.as_ref());
            rest = after;
        }
        filled.push_str(rest);
        Some(filled)
    }
}

impl From<&str> for Template {
    fn from(text: &str) -> Self {
        Self(text.to_owned())
    }
}

impl fmt::Display for Template {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn json_braces_and_values_stay_text() {
        let template = Template::from(r#"{"user":"{user}","o":{}}"#);
        assert_eq!(template.names().collect::<Vec<_>>(), ["user"]);
        assert_eq!(template.fill(|_| Some("{user}")).unwrap(), template.as_str());
        assert_eq!(template.fill(|_| None::<&str>), None);
    }
}
