//! What a firewall lets in to a group of machines. All else is dropped.

use std::collections::BTreeMap;
use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize};

use crate::text::quoted;
use crate::{Cidr, Error, Name, Protocol};

/// Adjacent ports of one protocol, written as `443/tcp` or `30000-32767/udp`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema), schemars(with = "String"))]
#[serde(into = "String", try_from = "String")]
pub struct PortRange {
    /// Their protocol.
    pub protocol: Protocol,
    /// The lowest.
    pub first: u16,
    /// The highest.
    pub last: u16,
}

impl PortRange {
    /// SSH.
    pub const SSH: Self = Self::tcp(22);
    /// The kubelet.
    pub const KUBELET: Self = Self::tcp(10250);

    /// One TCP port.
    pub const fn tcp(port: u16) -> Self {
        Self { protocol: Protocol::Tcp, first: port, last: port }
    }

    /// One UDP port.
    pub const fn udp(port: u16) -> Self {
        Self { protocol: Protocol::Udp, first: port, last: port }
    }

    /// Whether the two have a port in common.
    pub fn overlaps(self, other: Self) -> bool {
        self.protocol == other.protocol && self.first <= other.last && other.first <= self.last
    }

    /// `443`, or the two ends joined by `separator`.
    pub fn numbers(self, separator: char) -> String {
        match self.first == self.last {
            true => self.first.to_string(),
            false => format!("{}{separator}{}", self.first, self.last),
        }
    }
}

impl FromStr for PortRange {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        let parse = || {
            let (numbers, protocol) = text.trim().split_once('/').unwrap_or((text.trim(), "tcp"));
            let protocol = match protocol.to_ascii_lowercase().as_str() {
                "tcp" => Protocol::Tcp,
                "udp" => Protocol::Udp,
                _ => return None,
            };
            let (first, last) = numbers.split_once('-').unwrap_or((numbers, numbers));
            let (first, last) = (first.parse().ok()?, last.parse().ok()?);
            (1 <= first && first <= last).then_some(Self { protocol, first, last })
        };
        parse().ok_or_else(|| {
            Error::invalid(format!(
                "{} is not a port from 1 to 65535 or a range; write it as 443, 53/udp or 30000-32767/tcp",
                quoted(text)
            ))
        })
    }
}

impl fmt::Display for PortRange {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{}", self.numbers('-'), self.protocol)
    }
}

impl From<PortRange> for String {
    fn from(ports: PortRange) -> Self {
        ports.to_string()
    }
}

impl TryFrom<String> for PortRange {
    type Error = Error;

    fn try_from(text: String) -> Result<Self, Error> {
        text.parse()
    }
}

/// Where a rule's packets come from.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Source {
    /// These addresses.
    Network(Cidr),
    /// The private address of any machine that the connection made for this cluster in the same
    /// network. Only for a driver whose manifest has `members_by_reference`.
    Cluster,
}

/// One source that may reach some ports.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Rule {
    /// The ports.
    pub ports: PortRange,
    /// The source.
    pub source: Source,
}

impl Rule {
    /// A rule for one network.
    pub fn new(ports: PortRange, network: Cidr) -> Self {
        Self { ports, source: Source::Network(network) }
    }
}

/// One of a cluster's firewalls.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Firewall {
    /// `None` is the firewall that a cluster's machines share when their request names none.
    pub name: Option<Name>,
    /// All that it lets in.
    pub rules: Vec<Rule>,
}

/// A firewall as it should be, and where it is.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct FirewallRequest {
    /// The cluster that owns it.
    pub cluster: Name,
    /// Its name and rules. A removal ignores the rules.
    pub firewall: Firewall,
    /// The region of its machines. `None` takes the connection's default, then the driver's.
    pub region: Option<String>,
    /// The settings of its machines, which may name their network.
    pub settings: BTreeMap<String, String>,
    /// The ids of its machines, for a cloud that keeps rules on each machine.
    pub machines: Vec<String>,
}

impl FirewallRequest {
    /// A firewall in the default region.
    pub fn new(cluster: Name, firewall: Firewall) -> Self {
        Self { cluster, firewall, region: None, settings: BTreeMap::new(), machines: Vec::new() }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn ports_are_read_as_people_write_them() {
        for (text, shown) in
            [("443", "443/tcp"), (" 53/UDP ", "53/udp"), ("30000-32767", "30000-32767/tcp")]
        {
            assert_eq!(text.parse::<PortRange>().unwrap().to_string(), shown);
        }
        for text in ["", "0", "65536", "9-1", "80/icmp", "http", "1-2-3"] {
            assert!(text.parse::<PortRange>().is_err(), "{text}");
        }
    }
}
