use std::collections::{BTreeMap, BTreeSet};

use crate::port::{Port, PortRange};

/// Every IPv4 address.
pub const ANYWHERE: &str = "0.0.0.0/0";
/// The source that stands for the private addresses of the cluster's machines. Only a driver whose
/// manifest has `members_by_reference` gets it.
pub const CLUSTER: &str = "cluster";

/// One source that may reach a range of ports.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
#[non_exhaustive]
pub struct Rule {
    /// The first of its [ports](Self::ports).
    pub port: Port,
    /// The number of the last.
    pub last: u16,
    /// A network with its prefix length, or [`CLUSTER`].
    pub source: String,
}

impl Rule {
    /// A rule for one port. A bare address becomes the network of that one address.
    pub fn new(port: Port, source: &str) -> Self {
        Self::for_range(port.into(), source)
    }

    /// The same for a range of ports.
    pub fn for_range(ports: PortRange, source: &str) -> Self {
        let suffix = match source {
            _ if source.contains('/') || source == CLUSTER => "",
            _ if source.contains(':') => "/128",
            _ => "/32",
        };
        let port = Port { protocol: ports.protocol, number: ports.first };
        Self { port, last: ports.last, source: format!("{source}{suffix}") }
    }

    /// Its ports.
    pub fn ports(&self) -> PortRange {
        PortRange { last: self.last, ..self.port.into() }
    }

    /// Whether the source is an IPv6 network, which many clouds want in a field of its own.
    pub fn is_ipv6(&self) -> bool {
        self.source.contains(':')
    }
}

/// The sources of each range of ports, for clouds whose rules hold several.
pub fn by_range<'a>(rules: impl IntoIterator<Item = &'a Rule>) -> BTreeMap<PortRange, Vec<String>> {
    sources_by(rules, Rule::ports)
}

/// The same for rules of one port each.
pub fn by_port<'a>(rules: impl IntoIterator<Item = &'a Rule>) -> BTreeMap<Port, Vec<String>> {
    sources_by(rules, |rule| rule.port)
}

fn sources_by<'a, Key: Ord>(
    rules: impl IntoIterator<Item = &'a Rule>,
    key: fn(&Rule) -> Key,
) -> BTreeMap<Key, Vec<String>> {
    let mut sources = BTreeMap::<Key, Vec<String>>::new();
    for rule in rules {
        sources.entry(key(rule)).or_default().push(rule.source.clone());
    }
    sources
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
    use crate::port::SSH;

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
