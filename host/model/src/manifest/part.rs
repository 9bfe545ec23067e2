//! Values inside a credential that is a JSON file.

use std::collections::BTreeMap;
use std::path::Path;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{Credential, Manifest, Pattern};
use crate::{Error, Result};

/// A string inside a JSON credential. Exchanges name it as `{credential.part}`.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(deny_unknown_fields, rename_all(serialize = "camelCase"))]
#[non_exhaustive]
pub struct Part {
    /// Its JSON pointer.
    pub at: String,
    /// What it must look like. If the pattern has a group, that is the value.
    pub pattern: Option<Pattern>,
    /// Whether the file must have it.
    #[serde(default = "super::yes")]
    pub required: bool,
    /// Whether it is redacted, and kept out of URLs and from the driver.
    #[serde(default = "super::yes")]
    pub secret: bool,
    /// Whether it is the path of a token file.
    #[serde(default)]
    pub token_file: bool,
    /// The part that names the token's key, where the token file is JSON.
    pub token_key: Option<String>,
    /// What the user is told if it is missing or wrong.
    pub cure: Option<String>,
}

impl Credential {
    /// The parts that `value` has, as `credential.part`. No message shows a value.
    #[doc(hidden)]
    pub fn parts_of(&self, value: &str) -> Result<BTreeMap<String, String>> {
        let mut found = BTreeMap::new();
        if self.parts.is_empty() {
            return Ok(found);
        }
        let refuse = |why: String, cure: Option<&String>| {
            let cure = cure.unwrap_or(&self.description);
            Error::invalid(format!("the credential {} {why}. {cure}", self.name))
        };
        let file: Value = serde_json::from_str(value)
            .map_err(|error| refuse(format!("is not JSON (line {})", error.line()), None))?;
        for (name, part) in &self.parts {
            let (at, cure) = (&part.at, part.cure.as_ref());
            let text = match file.pointer(at) {
                Some(Value::String(text)) if !text.is_empty() => text,
                None | Some(Value::Null) if !part.required => continue,
                _ => return Err(refuse(format!("has no text at {at}"), cure)),
            };
            if part.pattern.as_ref().is_some_and(|pattern| !pattern.matches(text)) {
                return Err(refuse(format!("has a value at {at} that is not allowed"), cure));
            }
            let text = part.pattern.as_ref().and_then(|it| it.group(text)).unwrap_or(text);
            if part.token_file && !Path::new(text).is_absolute() {
                return Err(refuse(format!("must have an absolute path at {at}"), None));
            }
            found.insert(format!("{}.{name}", self.name), text.to_owned());
        }
        Ok(found)
    }
}

impl Manifest {
    /// The part that a placeholder names.
    #[doc(hidden)]
    pub fn part(&self, name: &str) -> Option<&Part> {
        let (credential, part) = name.split_once('.')?;
        self.credential(credential)?.parts.get(part)
    }

    /// Whether a placeholder stands for the content of the file that its field names.
    #[doc(hidden)]
    pub fn is_token_file(&self, name: &str) -> bool {
        self.credential(name).is_some_and(|it| it.token_file)
            || self.part(name).is_some_and(|it| it.token_file)
    }
}
