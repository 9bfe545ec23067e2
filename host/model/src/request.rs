use std::fmt;
use std::net::{IpAddr, Ipv4Addr};
use std::str::FromStr;

use ipnet::{IpNet, Ipv4Net};
use serde::{Deserialize, Serialize};

use crate::text::quoted;
use crate::{Error, Name, Timestamp};

/// A network. It is read from a bare address too, and written without host bits.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(into = "String", try_from = "String")]
pub struct Cidr(#[cfg_attr(feature = "schema", schemars(with = "String"))] IpNet);

impl Cidr {
    /// Every IPv4 address.
    pub const ANYWHERE: Self = Self(IpNet::V4(Ipv4Net::new_assert(Ipv4Addr::UNSPECIFIED, 0)));

    /// Its first address.
    pub fn address(self) -> IpAddr {
        self.0.addr()
    }

    /// Whether it starts in a range that the internet does not route.
    pub fn is_private(self) -> bool {
        match self.address() {
            IpAddr::V4(address) => {
                let is_shared =
                    address & Ipv4Addr::new(255, 192, 0, 0) == Ipv4Addr::new(100, 64, 0, 0);
                address.is_private()
                    || is_shared
                    || address.is_loopback()
                    || address.is_link_local()
            }
            IpAddr::V6(address) => {
                address.is_unique_local()
                    || address.is_loopback()
                    || address.is_unicast_link_local()
            }
        }
    }

    /// Whether the address is in it.
    pub fn contains(self, address: IpAddr) -> bool {
        self.0.contains(&address)
    }
}

impl FromStr for Cidr {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        let text = text.trim();
        let network = text.parse().or_else(|_| text.parse::<IpAddr>().map(IpNet::from));
        network.map(|network: IpNet| Self(network.trunc())).map_err(|_| {
            Error::invalid(format!(
                "{} is not an address or a network; write it as 203.0.113.7 or 203.0.113.0/24",
                quoted(text)
            ))
        })
    }
}

impl From<IpAddr> for Cidr {
    fn from(address: IpAddr) -> Self {
        Self(address.into())
    }
}

impl fmt::Display for Cidr {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

impl From<Cidr> for String {
    fn from(cidr: Cidr) -> Self {
        cidr.to_string()
    }
}

impl TryFrom<String> for Cidr {
    type Error = Error;

    fn try_from(text: String) -> Result<Self, Error> {
        text.parse()
    }
}

/// One machine of one cluster.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct MachineRef {
    /// The id that the driver gave.
    pub id: String,
    /// A machine of any other cluster is refused.
    pub cluster: Name,
    /// When it was made. Until the cloud's visibility lag has passed since then, "not found" is not
    /// read as "gone".
    pub created_at: Option<Timestamp>,
}

impl MachineRef {
    /// A machine whose age is not known.
    pub fn new(id: impl Into<String>, cluster: Name) -> Self {
        Self { id: id.into(), cluster, created_at: None }
    }

    /// The same machine, made at that time.
    #[must_use]
    pub fn created_at(mut self, time: Timestamp) -> Self {
        self.created_at = Some(time);
        self
    }
}

/// Which machines to list.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct ListRequest {
    /// Only this cluster's.
    pub cluster: Name,
    /// Only this pool's.
    pub pool: Option<Name>,
    /// Every region that the caller ever created in. Empty means the default region.
    pub regions: Vec<String>,
    /// False leaves out what costs a request for each machine, such as Azure's addresses.
    pub details: bool,
    /// Also what Geass made for other clusters, as far as the driver can list it.
    pub every_cluster: bool,
}

impl ListRequest {
    /// All of a cluster's machines in the default region, with details.
    pub fn new(cluster: Name) -> Self {
        Self { cluster, pool: None, regions: Vec::new(), details: true, every_cluster: false }
    }
}

/// The protocol of a port.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[non_exhaustive]
pub enum Protocol {
    /// TCP.
    Tcp,
    /// UDP.
    Udp,
}

impl fmt::Display for Protocol {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Tcp => "tcp",
            Self::Udp => "udp",
        })
    }
}

/// A port of the control plane.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Port {
    /// Its protocol.
    pub protocol: Protocol,
    /// Its number.
    pub number: u16,
}

/// Access for one machine through the firewall in front of the control plane.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct AccessRequest {
    /// The firewall's id at the cloud.
    pub target: String,
    /// Where it is, at a cloud that answers by region.
    pub region: Option<String>,
    /// The machine's address.
    pub source: Cidr,
    /// The ports to open or close.
    pub ports: Vec<Port>,
}

impl AccessRequest {
    /// Access to a firewall in the default region.
    pub fn new(target: impl Into<String>, source: Cidr, ports: Vec<Port>) -> Self {
        Self { target: target.into(), region: None, source, ports }
    }
}
