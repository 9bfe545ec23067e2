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
        let protocol = match protocol.to_ascii_lowercase().as_str() {
            "tcp" | "6" => Protocol::Tcp,
            "udp" | "17" => Protocol::Udp,
            _ => return None,
        };
        let (first, last) = ports.split_once(['-', ':']).unwrap_or((ports, ports));
        Some(Self { protocol, number: first.parse().ok().filter(|_| first == last)? })
    }

    /// Whether Geass keeps this port's rules. Where a rule can carry no mark, this tells ours from others.
    pub fn is_managed(self) -> bool {
        [SSH, KUBELET, OVERLAY].contains(&self)
    }
}
