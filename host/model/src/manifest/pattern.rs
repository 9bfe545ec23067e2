use std::fmt;

use regex_lite::{Regex, RegexBuilder};
use serde::{Deserialize, Serialize};

/// A regular expression that a whole value must match. Matching takes linear time.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(into = "String", try_from = "String")]
pub struct Pattern {
    source: String,
    whole: Regex,
}

impl Pattern {
    /// Whether all of `value` matches.
    pub fn matches(&self, value: &str) -> bool {
        self.whole.is_match(value)
    }

    /// The part of `value` that its first group matches.
    pub fn group<'a>(&self, value: &'a str) -> Option<&'a str> {
        Some(self.whole.captures(value)?.get(1)?.as_str())
    }
}

impl TryFrom<String> for Pattern {
    type Error = String;

    fn try_from(source: String) -> Result<Self, String> {
        let build = |pattern: &str| RegexBuilder::new(pattern).size_limit(256 * 1024).build();
        // Built alone first, or `a)|(b` would close the group and escape the anchors.
        let whole = build(&source)
            .and_then(|_| build(&format!(r"\A(?:{source})\z")))
            .map_err(|error| format!("this is not a regular expression: {error}"))?;
        Ok(Self { source, whole })
    }
}

impl From<Pattern> for String {
    fn from(pattern: Pattern) -> Self {
        pattern.source
    }
}

impl fmt::Display for Pattern {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.source)
    }
}
