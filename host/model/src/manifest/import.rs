//! `[import]`: where the vendor's own tools keep a connection's fields.

use std::collections::BTreeMap;
use std::fmt;

use serde::{Deserialize, Serialize};

use super::{Pattern, Template};

/// For each credential, or `region`, the names that may hold it. The first that is set counts.
/// `@NAME` holds the path of a file with the value.
pub type FieldSources = BTreeMap<String, Vec<String>>;

/// The variables and files of the vendor's own tools.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(deny_unknown_fields, default, rename_all(serialize = "camelCase"))]
#[non_exhaustive]
pub struct Import {
    /// The environment variables.
    pub variables: FieldSources,
    /// The variable that names the profile.
    pub profile_variable: Option<String>,
    /// The profile when nothing names one.
    pub default_profile: Option<String>,
    /// Whether the variables are ignored while another profile is active.
    pub variables_need_default_profile: bool,
    /// For each field, the vendor's spellings and the values that they stand for.
    pub values: BTreeMap<String, BTreeMap<String, String>>,
    /// The fields that name a role, which count only with a token file or a source profile.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub role_fields: Vec<String>,
    /// The key of a profile that names the profile whose login assumes its role.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub source_profile_at: Option<String>,
    /// The kinds of file, in the order in which they count.
    pub files: Vec<ImportFile>,
    /// Kinds of login that the driver cannot use.
    pub unsupported: Vec<UnsupportedLogin>,
}

/// One kind of file. A place in it is a path of keys, separated by `/`.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(deny_unknown_fields, rename_all(serialize = "camelCase"))]
#[non_exhaustive]
pub struct ImportFile {
    /// Its syntax.
    pub format: FileFormat,
    /// Where it is kept. With none, it is read only when the user names it.
    #[serde(default)]
    pub paths: Vec<String>,
    /// The places of the profiles, each with `{profile}` in its last key.
    #[serde(default)]
    pub profiles: Vec<String>,
    /// The place of the default profile, where that differs.
    pub default_profile_at: Option<String>,
    /// The place of the active profile's name.
    pub active_profile_at: Option<String>,
    /// The place of keys that every profile inherits. It may name a field of an earlier file.
    pub shared_at: Option<Template>,
    /// Places, and the text that each must have for the keys to count.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub only_if: BTreeMap<String, String>,
    /// It is laid over the next file, so its login may be completed from there.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub overlay: bool,
    /// The keys, within a profile if there are any.
    #[serde(default)]
    pub keys: FieldSources,
}

/// The syntax of a vendor's file.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum FileFormat {
    /// Sections of keys.
    Ini,
    /// TOML.
    Toml,
    /// YAML.
    Yaml,
    /// JSON.
    Json,
    /// A header and one row.
    Csv,
    /// One value.
    Text,
}

impl fmt::Display for FileFormat {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Ini => "INI",
            Self::Toml => "TOML",
            Self::Yaml => "YAML",
            Self::Json => "JSON",
            Self::Csv => "CSV",
            Self::Text => "text",
        })
    }
}

/// A kind of login that is refused, and how to recognise it.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct UnsupportedLogin {
    /// Variables, any of which shows it.
    #[serde(default)]
    pub variables: Vec<String>,
    /// Keys of a file, any of which shows it.
    #[serde(default)]
    pub keys: Vec<String>,
    /// What the value must be. By default, anything.
    pub matches: Option<Pattern>,
    /// Whether it is refused even beside a secret, which the vendor's tools would not use as it is.
    #[serde(default)]
    pub overrides: bool,
    /// For people: what it is, and what to use instead.
    pub cause: String,
}

impl ImportFile {
    /// The variable that a path starts with, and the rest of the path.
    #[doc(hidden)]
    pub fn path_variable(path: &str) -> Option<(&str, &str)> {
        let path = path.strip_prefix('$')?;
        Some(path.split_once('/').unwrap_or((path, "")))
    }

    fn describe_keys(&self) -> String {
        let keys = self.keys.iter().map(|(field, keys)| {
            let keys = Vec::from_iter(keys.iter().map(|key| match key.strip_prefix('@') {
                Some(key) => format!("the file that {key:?} names"),
                None if key == "." => "the whole value".to_owned(),
                None => format!("{key:?}"),
            }));
            format!("{field} from {}", keys.join(" or "))
        });
        let active = self.active_profile_at.iter().map(|at| match at.as_str() {
            "" => "the profile's name".to_owned(),
            at => format!("the profile's name from {at:?}"),
        });
        let places = (self.profiles.iter().chain(&self.default_profile_at).map(String::as_str))
            .chain(self.shared_at.iter().map(Template::as_str))
            .map(|at| if at.is_empty() { "the top level".to_owned() } else { format!("{at:?}") });
        let places = Vec::from_iter(places).join(" or ");
        let places = (!places.is_empty()).then(|| format!("in {places}"));
        Vec::from_iter(keys.chain(places).chain(active)).join("; ")
    }
}

impl Import {
    /// Every variable that it reads.
    #[doc(hidden)]
    pub fn variable_names(&self) -> impl Iterator<Item = &str> {
        let paths = self.files.iter().flat_map(|file| &file.paths);
        (self.variables.values().flatten().map(|name| name.strip_prefix('@').unwrap_or(name)))
            .chain(self.profile_variable.as_deref())
            .chain(self.unsupported.iter().flat_map(|it| &it.variables).map(String::as_str))
            .chain(paths.filter_map(|path| Some(ImportFile::path_variable(path)?.0)))
    }

    /// Each variable and file that it reads, with what is taken from there. Stored permissions hold
    /// these words.
    pub fn sources(&self) -> Vec<(String, String)> {
        let variable = |name: &str| match name.strip_prefix('@') {
            Some(name) => format!("the file that the variable {name} names"),
            None => format!("the variable {name}"),
        };
        let mut sources = Vec::new();
        for (field, names) in &self.variables {
            sources.extend(names.iter().map(|name| (variable(name), field.clone())));
        }
        let profile = self.profile_variable.iter();
        sources.extend(profile.map(|name| (variable(name), "the profile's name".into())));
        let refused = self.unsupported.iter().flat_map(|it| &it.variables);
        sources.extend(refused.map(|name| (variable(name), "the kind of login".into())));
        for file in &self.files {
            let source = match &file.paths[..] {
                [] => format!("{} that you name", file.format),
                paths => format!("{} in {}", file.format, paths.join(" or ")),
            };
            sources.push((source, file.describe_keys()));
        }
        sources
    }
}
