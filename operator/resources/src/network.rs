use std::collections::BTreeSet;
use std::fmt;
use std::net::IpAddr;

use geass_model::Cidr;
use geass_model::firewall::{PortRange, Rule};
use k8s_openapi::apimachinery::pkg::util::intstr::IntOrString;
use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::{Deserialize, Deserializer, Serialize};

use crate::is_default;

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Network {
    /// The pod network, where it is not the one that Geass reads from the cluster.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub overlay: Option<Overlay>,
    /// Lets an unencrypted overlay run between public addresses, where others can read its traffic.
    #[serde(default, skip_serializing_if = "is_default")]
    pub allow_unencrypted: bool,
    /// If the cluster does not show its overlay, it is flannel's WireGuard.
    #[serde(default, skip_serializing_if = "is_default")]
    pub multi_site: bool,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub control_plane_firewall: Option<ControlPlaneFirewall>,
}

/// How pods' packets travel between nodes.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Overlay {
    /// It decides the advice in messages.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub plugin: Option<Plugin>,
    /// It encrypts, and authenticates its peers, so its port is opened to everyone.
    #[serde(default)]
    pub encrypted: bool,
    /// The UDP port of its tunnels. Left out, packets are routed, or sent in another protocol.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(range(min = 1))]
    pub port: Option<u16>,
    /// What else nodes must reach on each other, such as 4240/tcp.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 8), with = "Vec<PortText>")]
    pub member_ports: Vec<PortRange>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum Plugin {
    Flannel,
    Canal,
    Calico,
    Cilium,
}

impl fmt::Display for Overlay {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.plugin {
            Some(Plugin::Flannel) => f.write_str("flannel, ")?,
            Some(plugin) => write!(f, "{plugin:?}, ")?,
            None => {}
        }
        f.write_str(if self.encrypted { "encrypted" } else { "unencrypted" })?;
        self.tunnel().map_or(Ok(()), |port| write!(f, " on {port}"))
    }
}

impl Overlay {
    pub fn tunnel(&self) -> Option<PortRange> {
        self.port.map(PortRange::udp)
    }
}

/// How a node of the control plane is reached.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ControlPlaneNode {
    pub name: String,
    #[serde(default)]
    pub addresses: Vec<String>,
    /// Where other nodes send its pods' packets.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub overlay_address: Option<String>,
    /// Where that is not the usual one.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub api_port: Option<u16>,
}

impl ControlPlaneNode {
    pub fn addresses(&self) -> impl Iterator<Item = IpAddr> {
        self.addresses.iter().filter_map(|address| address.parse().ok())
    }
}

/// A firewall in front of the control plane, which Geass opens for each machine and closes again.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ControlPlaneFirewall {
    /// A connection at the cloud where the control plane runs.
    pub connection_ref: String,
    /// The firewall's id there.
    pub target: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub region: Option<String>,
}

/// Ports that a machine's firewall opens.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct OpenPort {
    /// Such as 443, 53/udp or 30000-32767/tcp.
    #[serde(deserialize_with = "number_or_text")]
    #[schemars(schema_with = "int_or_string")]
    pub port: String,
    /// Addresses or networks. By default, every IPv4 address.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 32))]
    pub from: Vec<String>,
}

fn number_or_text<'de, D: Deserializer<'de>>(value: D) -> Result<String, D::Error> {
    Ok(match IntOrString::deserialize(value)? {
        IntOrString::Int(number) => number.to_string(),
        IntOrString::String(text) => text,
    })
}

fn int_or_string(_: &mut SchemaGenerator) -> Schema {
    // A larger number could not be read.
    json_schema!({"x-kubernetes-int-or-string": true, "minimum": 1, "maximum": 65535, "maxLength": 16})
}

impl OpenPort {
    /// Its fields are text, so that one faulty object cannot keep the operator from reading the others.
    pub fn rules(ports: &[Self]) -> Result<BTreeSet<Rule>, String> {
        let mut rules = BTreeSet::new();
        for open in ports {
            let fail = |error: geass_model::Error| format!("ports: {}", error.message);
            let ports = open.port.parse().map_err(fail)?;
            rules.extend(open.from.is_empty().then(|| Rule::new(ports, Cidr::ANYWHERE)));
            for network in &open.from {
                rules.insert(Rule::new(ports, network.parse().map_err(fail)?));
            }
        }
        Ok(rules)
    }
}

/// The API server refuses what [`PortRange`] would not read.
#[derive(JsonSchema)]
#[expect(dead_code, reason = "only its schema is used")]
pub(crate) struct PortText(
    #[schemars(pattern(
        "^([1-9][0-9]{0,3}|[1-5][0-9]{4}|6[0-4][0-9]{3}|65[0-4][0-9]{2}|655[0-2][0-9]|6553[0-5])/(tcp|udp)$"
    ))]
    String,
);
