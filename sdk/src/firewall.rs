//! The rules that a cluster's machines need, and how a firewall differs from them.

use std::collections::{BTreeMap, BTreeSet};

pub use crate::port::{KUBELET, OVERLAY, Port, Protocol, SSH};
use crate::{CreateRequest, text};

/// Every IPv4 address.
pub const ANYWHERE: &str = "0.0.0.0/0";

/// One network that may reach one port.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
#[non_exhaustive]
pub struct Rule {
    /// The port.
    pub port: Port,
    /// The network, with its prefix length.
    pub source: String,
}

impl Rule {
    /// A rule. A bare address becomes the network of that one address.
    pub fn new(port: Port, source: &str) -> Self {
        let suffix = match source {
            _ if source.contains('/') => "",
            _ if source.contains(':') => "/128",
            _ => "/32",
        };
        Self { port, source: format!("{source}{suffix}") }
    }

    /// Whether the source is an IPv6 network, which many clouds want in a field of its own.
    pub fn is_ipv6(&self) -> bool {
        self.source.contains(':')
    }
}

/// The name of the cluster's firewall, in at most `limit` bytes.
pub fn name(cluster: &str, limit: usize) -> String {
    text::shorten(&format!("geass-{cluster}"), limit)
}

/// What must be let in: SSH and the kubelet from the control plane (SSH alone, from anywhere, when no
/// address of it is known), and the overlay from anywhere in a multi-site cluster.
pub fn wanted(request: &CreateRequest) -> BTreeSet<Rule> {
    let from_control_plane = request
        .control_plane_cidrs
        .iter()
        .flat_map(|source| [SSH, KUBELET].map(|port| Rule::new(port, source)));
    let ssh = request.control_plane_cidrs.is_empty().then(|| Rule::new(SSH, ANYWHERE));
    let overlay = request.multi_site.then(|| Rule::new(OVERLAY, ANYWHERE));
    from_control_plane.chain(ssh).chain(overlay).collect()
}

/// The sources of each port, for clouds whose rules hold several.
pub fn by_port<'a>(rules: impl IntoIterator<Item = &'a Rule>) -> BTreeMap<Port, Vec<String>> {
    let mut ports = BTreeMap::<Port, Vec<String>>::new();
    for rule in rules {
        ports.entry(rule.port).or_default().push(rule.source.clone());
    }
    ports
}

/// What to change. Add before you remove, so that no machine is ever without SSH.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Difference<Handle> {
    /// Wanted, and not there.
    pub add: Vec<Rule>,
    /// There, and not wanted or there twice.
    pub remove: Vec<Handle>,
}

/// Compares the wanted rules with those of Geass's that are `present`, each with whatever the cloud
/// needs to remove it.
pub fn difference<Handle>(
    wanted: &BTreeSet<Rule>,
    present: impl IntoIterator<Item = (Rule, Handle)>,
) -> Difference<Handle> {
    let mut missing = wanted.clone();
    let remove = present
        .into_iter()
        .filter(|(rule, _)| !missing.remove(rule))
        .map(|(_, handle)| handle)
        .collect();
    Difference { add: missing.into_iter().collect(), remove }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_kubelet_is_never_open_to_everyone() {
        let mut request = CreateRequest::default();
        assert_eq!(wanted(&request), [Rule::new(SSH, ANYWHERE)].into());
        request.control_plane_cidrs = vec!["192.0.2.1/32".into()];
        request.multi_site = true;
        let expected = [
            Rule::new(SSH, "192.0.2.1"),
            Rule::new(KUBELET, "192.0.2.1"),
            Rule::new(OVERLAY, ANYWHERE),
        ];
        assert_eq!(wanted(&request), expected.into());
    }

    #[test]
    fn stale_and_doubled_rules_are_removed() {
        let [kept, stale, new] =
            ["10.0.0.1", "10.0.0.2", "10.0.0.3"].map(|source| Rule::new(SSH, source));
        let change = difference(
            &[kept.clone(), new.clone()].into(),
            [(kept.clone(), 1), (stale, 2), (kept, 3)],
        );
        assert_eq!((change.add, change.remove), (vec![new], vec![2, 3]));
    }

    #[test]
    fn a_range_is_not_a_port() {
        assert_eq!(Port::parse("TCP", "22:22"), Some(SSH));
        assert_eq!(Port::parse("tcp", "22-80"), None);
        assert_eq!(Port::parse("icmp", "22"), None);
    }
}
