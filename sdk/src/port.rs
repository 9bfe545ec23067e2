use std::fmt;

/// SSH.
pub const SSH: Port = Port { protocol: Protocol::Tcp, number: 22 };
/// The kubelet.
pub const KUBELET: Port = Port { protocol: Protocol::Tcp, number: 10250 };
/// The WireGuard overlay of a multi-site cluster.
pub const OVERLAY: Port = Port { protocol: Protocol::Udp, number: 51820 };

/// The protocol of a port. It displays in lower case.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Protocol {
    /// TCP.
    Tcp,
    /// UDP.
    Udp,
}

impl fmt::Display for Protocol {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Tcp => "tcp",
            Self::Udp => "udp",
        })
    }
}

/// One port.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Port {
    /// Its protocol.
    pub protocol: Protocol,
    /// Its number.
    pub number: u16,
}

impl Port {
    /// Reads a cloud's spelling: the protocol in any letter case, and `22`, `22-22` or `22:22`.
    /// `None` for another protocol, or a range of several ports.
    pub fn parse(protocol: &str, ports: &str) -> Option<Self> {
        PortRange::parse(protocol, ports)?.single()
    }

    /// Whether a request that names no firewall can open this port. Where a rule can carry no mark,
    /// this tells Geass's rules in the shared firewall from others.
    pub fn is_managed(self) -> bool {
        [SSH, KUBELET, OVERLAY].contains(&self)
    }
}

/// Adjacent ports of one protocol. It displays as `443/tcp` or `30000-32767/udp`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct PortRange {
    /// Their protocol.
    pub protocol: Protocol,
    /// The lowest.
    pub first: u16,
    /// The highest.
    pub last: u16,
}

impl PortRange {
    /// Reads a cloud's spelling: the protocol in any letter case, and `22`, `80-89` or `80:89`.
    /// `None` for another protocol.
    pub fn parse(protocol: &str, ports: &str) -> Option<Self> {
        let protocol = match protocol.to_ascii_lowercase().as_str() {
            "tcp" | "6" => Protocol::Tcp,
            "udp" | "17" => Protocol::Udp,
            _ => return None,
        };
        let (first, last) = ports.split_once(['-', ':']).unwrap_or((ports, ports));
        Some(Self { protocol, first: first.parse().ok()?, last: last.parse().ok()? })
    }

    /// The port, if there is only one.
    pub fn single(self) -> Option<Port> {
        (self.first == self.last).then_some(Port { protocol: self.protocol, number: self.first })
    }

    /// `443`, or the two ends joined by `separator`.
    pub fn numbers(self, separator: char) -> String {
        match self.single() {
            Some(port) => port.number.to_string(),
            None => format!("{}{separator}{}", self.first, self.last),
        }
    }
}

impl From<Port> for PortRange {
    fn from(Port { protocol, number }: Port) -> Self {
        Self { protocol, first: number, last: number }
    }
}

impl fmt::Display for PortRange {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{}", self.numbers('-'), self.protocol)
    }
}
