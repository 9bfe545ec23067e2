use std::collections::BTreeMap;
use std::fmt;
use std::net::{IpAddr, Ipv4Addr};
use std::str::FromStr;

use ipnet::{IpNet, Ipv4Net};
use serde::{Deserialize, Serialize};

use crate::firewall::Firewall;
use crate::text::quoted;
use crate::{Attempt, Error, Name, Timestamp, labels};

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

/// The machine that a caller wants.
#[derive(Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct CreateRequest {
    /// One cluster has one machine of this name.
    pub name: Name,
    /// The identity of the cluster that owns it.
    pub cluster: Name,
    /// Its pool, if it has one.
    pub pool: Option<Name>,
    /// `None` takes the connection's default, then the driver's.
    pub region: Option<String>,
    /// The id of a size.
    pub size: String,
    /// `None` takes Ubuntu 24.04 for the size's architecture.
    pub image: Option<String>,
    /// What the machine runs at first boot. It holds the host key, so `Debug` leaves it out.
    pub user_data: String,
    /// OpenSSH public keys, for clouds that take them apart from the user data.
    pub authorized_keys: Vec<String>,
    /// The user's own labels.
    pub labels: BTreeMap<String, String>,
    /// Ignored where the manifest has no such ability.
    pub spot: bool,
    /// Values for the settings that the manifest declares.
    pub settings: BTreeMap<String, String>,
    /// Where SSH and the kubelet's callers come from. With none, SSH is open to anywhere.
    #[serde(rename = "controlPlaneCIDRs")]
    pub control_plane_cidrs: Vec<Cidr>,
    /// Opens the overlay's UDP port.
    pub multi_site: bool,
    /// The machine will be reached on its private address.
    pub private_address: bool,
    /// The firewall to put the machine behind, and the rules that it needs at least. With `None`, that
    /// is the cluster's shared firewall, with the rules that follow from the fields above.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub firewall: Option<Firewall>,
}

impl CreateRequest {
    /// A request with nothing optional set.
    pub fn new(name: Name, cluster: Name, size: impl Into<String>) -> Self {
        Self {
            name,
            cluster,
            pool: None,
            region: None,
            size: size.into(),
            image: None,
            user_data: String::new(),
            authorized_keys: Vec::new(),
            labels: BTreeMap::new(),
            spot: false,
            settings: BTreeMap::new(),
            control_plane_cidrs: Vec::new(),
            multi_site: false,
            private_address: false,
            firewall: None,
        }
    }

    /// Every label that the machine gets: the user's and Geass's.
    pub fn all_labels(&self, attempt: &Attempt) -> BTreeMap<String, String> {
        let ours = [
            (labels::MANAGED, Some("true")),
            (labels::CLUSTER, Some(self.cluster.as_str())),
            (labels::POOL, self.pool.as_ref().map(Name::as_str)),
            (labels::NODE, Some(self.name.as_str())),
            (labels::ATTEMPT, Some(attempt.label())),
        ];
        let ours = ours.into_iter().filter_map(|(key, value)| Some((key.into(), value?.into())));
        self.labels.clone().into_iter().chain(ours).collect()
    }
}

impl fmt::Debug for CreateRequest {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("CreateRequest")
            .field("name", &self.name)
            .field("cluster", &self.cluster)
            .field("pool", &self.pool)
            .field("region", &self.region)
            .field("size", &self.size)
            .finish_non_exhaustive()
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
