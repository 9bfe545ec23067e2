//! `driver.toml`: all that a driver takes, can do and may call.

pub mod auth;
mod calls;
mod check;
mod discovery;
mod exchange;
mod import;
mod input;
mod part;
mod pattern;
mod permissions;
mod template;
#[cfg(test)]
mod tests;
mod tls;

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;
use std::time::Duration;

use serde::{Deserialize, Serialize};

pub use auth::{Auth, Digest, Encoding};
pub use calls::{Access, Call, HostRule};
pub use discovery::{Discovered, Origins, trim_suffixes};
pub use exchange::{HEADER_PLACE, ReplyFormat, TokenExchange};
pub use import::{FieldSources, FileFormat, Import, ImportFile, UnsupportedLogin};
pub use part::Part;
pub use pattern::Pattern;
pub use template::Template;
pub use tls::Tls;

/// The newest format that this release reads.
pub const FORMAT: u32 = 1;
/// The custom section of a component that holds its manifest.
pub const SECTION: &str = "geass-manifest";
/// The size of the largest manifest.
pub const MAX_BYTES: usize = 256 * 1024;

/// A driver's manifest. Get one from [`Manifest::parse`], which checks it.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(deny_unknown_fields, rename_all(serialize = "camelCase"))]
#[non_exhaustive]
pub struct Manifest {
    /// The version of this format.
    pub format: u32,
    /// A lower-case DNS label, such as `hetzner`.
    pub id: String,
    /// How people write it, such as `Hetzner`. It is taken wherever the id is.
    pub name: String,
    /// One line on what the cloud is.
    pub description: String,
    /// The driver's own version.
    pub version: String,
    /// What the driver does beyond the six calls.
    #[serde(default)]
    pub abilities: BTreeSet<Ability>,
    /// The unit of time that the cloud bills in, where it is known.
    pub billing_step_seconds: Option<u32>,
    /// For how long a new machine may be missing from reads.
    #[serde(default)]
    pub visibility_lag_seconds: u32,
    /// Fields of requests and replies whose values are secret, such as a root password.
    #[serde(default)]
    pub sensitive_fields: Vec<String>,
    /// Whether settings that are not declared are passed on, not refused.
    #[serde(default)]
    pub any_settings: bool,
    /// Whether a machine's private address is a second address of its public interface.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub private_address_is_alias: bool,
    /// Whether a machine's interface has only its private address, which the cloud translates.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub public_address_is_translated: bool,
    /// What a region is at this cloud.
    pub region: Region,
    /// The cloud's limit on requests.
    pub rate_limit: Option<RateLimit>,
    /// What machines run at first boot.
    #[serde(default)]
    pub user_data: UserData,
    /// The cloud's firewalls, where the driver exports the interface that changes their rules.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub firewall: Option<FirewallLimits>,
    /// Present where the driver exports the interface for offers, regions and images.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub offers: Option<OfferSupport>,
    /// The fields of a connection.
    #[serde(default)]
    pub credentials: Vec<Credential>,
    /// Where the vendor's own tools keep those fields.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub import: Option<Import>,
    /// Fields looked up from another field's value.
    #[serde(default)]
    pub derived: BTreeMap<String, Derived>,
    /// The settings of a machine.
    #[serde(default)]
    pub settings: Vec<Setting>,
    /// Requests that trade credentials for others, which a way to authenticate may name.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub exchanges: Vec<TokenExchange>,
    /// Ways to authenticate. The first whose fields are all given is used.
    pub auth: Vec<Auth>,
    /// Services whose addresses a login's reply gives.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub discovered: BTreeMap<String, Discovered>,
    /// The credentials that set up TLS.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub tls: Option<Tls>,
    /// Where requests may go, and which.
    pub hosts: Vec<HostRule>,
}

/// Something that only some drivers do.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum Ability {
    /// Makes spot machines.
    Spot,
    /// Gives sizes with prices.
    Prices,
    /// Keeps a firewall around its machines.
    Firewall,
    /// Opens and closes the control plane's firewall.
    ControlPlaneFirewall,
    /// Makes Arm machines.
    Arm64,
    /// Reports a private address.
    PrivateAddress,
    /// Stores the user's own labels.
    Labels,
}

impl fmt::Display for Ability {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Spot => "spot",
            Self::Prices => "prices",
            Self::Firewall => "firewall",
            Self::ControlPlaneFirewall => "control-plane-firewall",
            Self::Arm64 => "arm64",
            Self::PrivateAddress => "private-address",
            Self::Labels => "labels",
        })
    }
}

/// What a region is at one cloud.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct Region {
    /// For people: "A location, such as fsn1".
    pub meaning: String,
    /// What every region looks like.
    pub pattern: Pattern,
    /// Whether sizes, create and list need one.
    #[serde(default)]
    pub required: bool,
    /// The region used when neither the request nor the connection has one.
    pub default: Option<String>,
    /// Whether a machine's id is `REGION/ID`, so that the host checks its region like any other.
    #[serde(default, rename(serialize = "inIds"))]
    pub in_ids: bool,
    /// Where the cloud calls this a zone: its first group is the name of the wider region.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub parent: Option<Pattern>,
    /// Whether it is divided into zones, which the driver reports for each machine.
    #[serde(default, rename(serialize = "hasZones"), skip_serializing_if = "std::ops::Not::not")]
    pub has_zones: bool,
}

/// A cloud's limit on requests, as a bucket that refills.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(deny_unknown_fields, rename_all(serialize = "camelCase"))]
#[non_exhaustive]
pub struct RateLimit {
    /// The size of the bucket.
    pub burst: u32,
    /// How fast it refills.
    pub per_second: f64,
    /// The reply header in which the cloud says how many requests are left.
    pub remaining_header: Option<String>,
}

/// What a cloud's machines run at first boot.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(deny_unknown_fields, default, rename_all(serialize = "camelCase"))]
#[non_exhaustive]
pub struct UserData {
    /// The form that the cloud takes.
    pub form: UserDataForm,
    /// The most that it takes, before any encoding.
    pub max_bytes: Option<usize>,
    /// Shell commands that this cloud's images need once.
    pub first_boot: Vec<String>,
    /// Text to append to files, by absolute path, before the image's services and `first_boot` run.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub append_files: BTreeMap<String, String>,
    /// The cloud has no firewall, so the machine filters its own traffic.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub firewall: bool,
    /// An nftables ruleset that the machine loads at every boot.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub nftables: Option<String>,
}

/// What a cloud's firewalls can do.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(deny_unknown_fields, rename_all(serialize = "camelCase"))]
#[non_exhaustive]
pub struct FirewallLimits {
    /// How many rules, each of one source and one range of ports, always fit in one firewall.
    pub max_rules: usize,
    /// How many different ranges of ports those rules may have, at a cloud that takes few rules
    /// with many sources each.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub max_port_ranges: Option<usize>,
    /// Whether one rule can name all of a cluster's machines, by their private addresses.
    #[serde(default)]
    pub members_by_reference: bool,
    /// Whether it filters traffic between private addresses too.
    #[serde(default = "yes")]
    pub filters_private: bool,
}

/// Which optional calls of the offers interface a driver answers.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(deny_unknown_fields, rename_all(serialize = "camelCase"))]
#[non_exhaustive]
pub struct OfferSupport {
    /// The cloud keeps its prices apart from its sizes, and a list of them is fresh for this long.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub price_list_seconds: Option<u32>,
    /// Whether the cloud's API shows that it is taking a spot machine back.
    #[serde(default)]
    pub interruptions: bool,
}

/// The language of user data.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum UserDataForm {
    /// A cloud-init document.
    #[default]
    CloudConfig,
    /// A script for `/bin/sh`.
    Shell,
}

/// One field of a connection.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct Credential {
    /// Its key, in camel case.
    pub name: String,
    /// What it is and where to get it.
    pub description: String,
    /// Whether it is kept from the driver and from every output.
    pub secret: bool,
    /// Whether a connection needs it.
    #[serde(default = "yes")]
    pub required: bool,
    /// Whether it has several lines, as a key file does.
    #[serde(default)]
    pub multiline: bool,
    /// What it must look like.
    pub pattern: Option<Pattern>,
    /// The only values that it may have, if there are any.
    #[serde(default)]
    pub choices: Vec<String>,
    /// Its value when none is given.
    pub default: Option<String>,
    /// Endings that are taken off a URL that people write with or without them.
    #[serde(default, rename(serialize = "trimSuffixes"), skip_serializing_if = "Vec::is_empty")]
    pub trim_suffixes: Vec<String>,
    /// Whether it is the path of a file with a token, which is read again for each exchange.
    #[serde(default, rename(serialize = "tokenFile"), skip_serializing_if = "std::ops::Not::not")]
    pub token_file: bool,
    /// Where it is a JSON file, the values in it that are checked or used.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub parts: BTreeMap<String, Part>,
}

/// A field whose value is looked up from that of a credential with choices.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct Derived {
    /// The credential.
    pub from: String,
    /// This field's value for each of its choices.
    pub values: BTreeMap<String, String>,
}

/// One setting of a machine.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct Setting {
    /// Its key, in camel case.
    pub name: String,
    /// What it does.
    pub description: String,
    /// The kind of value that it takes.
    #[serde(rename = "type", default)]
    pub kind: SettingType,
    /// Whether a create needs it.
    #[serde(default)]
    pub required: bool,
    /// Its value when none is given.
    pub default: Option<String>,
    /// The least value of an integer.
    pub min: Option<i64>,
    /// The greatest value of an integer.
    pub max: Option<i64>,
    /// What a string must look like.
    pub pattern: Option<Pattern>,
    /// With it, the user takes over the firewall that the driver would make.
    #[serde(default, rename(serialize = "ownFirewall"))]
    pub own_firewall: bool,
}

/// The kind of value that a setting takes.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum SettingType {
    /// Text.
    #[default]
    String,
    /// A whole number.
    Integer,
    /// `true` or `false`.
    Boolean,
}

impl fmt::Display for SettingType {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::String => "string",
            Self::Integer => "integer",
            Self::Boolean => "boolean",
        })
    }
}

fn yes() -> bool {
    true
}

impl Manifest {
    /// Whether the driver has that ability.
    pub fn can(&self, ability: Ability) -> bool {
        self.abilities.contains(&ability)
    }

    /// For how long a new machine may be missing from reads.
    pub fn visibility_lag(&self) -> Duration {
        Duration::from_secs(self.visibility_lag_seconds.into())
    }

    /// For how long a price list is fresh; `None` where the sizes carry their own prices, or none.
    pub fn price_list_lifetime(&self) -> Option<Duration> {
        Some(Duration::from_secs(self.offers?.price_list_seconds?.into()))
    }

    /// Whether `name` is this driver's id or display name, in any letter case.
    pub fn is_called(&self, name: &str) -> bool {
        self.id.eq_ignore_ascii_case(name) || self.name.eq_ignore_ascii_case(name)
    }

    /// Whether with these settings the user takes over the firewall.
    pub fn leaves_firewall_to_user(&self, settings: &BTreeMap<String, String>) -> bool {
        let settings = self.check_settings(settings).unwrap_or_default();
        let mut own = self.settings.iter().filter(|setting| setting.own_firewall);
        own.any(|setting| settings.get(&setting.name).is_some_and(|value| value != "false"))
    }
}
