//! Firewall rules in one form for every vendor, and the packets that `probe` sends at them.

use std::net::IpAddr;
use std::ops::RangeInclusive;

use ipnet::IpNet;
use serde_json::Value;

use super::World;

pub const ALL_PORTS: RangeInclusive<u16> = 0..=u16::MAX;

/// The rule that `plant-rule` adds lets TCP in to this port from this source.
pub const PLANTED_PORT: u16 = 8443;
pub const PLANTED_SOURCE: &str = "198.51.100.0/24";

#[derive(Clone, Copy, PartialEq)]
pub enum Traffic {
    Inbound,
    Outbound,
    Reply,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Direction {
    In,
    Out,
}

#[derive(Clone, Copy)]
pub struct Packet {
    pub traffic: Traffic,
    /// `tcp` or `udp`.
    pub protocol: &'static str,
    /// The port on which the connection's server listens.
    pub port: u16,
    /// The machine's peer.
    pub address: IpAddr,
    /// The connection is a pod's, which the machine masquerades.
    pub of_pod: bool,
    /// The machine's end of the connection is its private address.
    pub private: bool,
}

impl Packet {
    /// The direction whose rules a stateful firewall judges the packet by: a reply passes if the
    /// packet that it answers did.
    pub fn direction(&self) -> Direction {
        if self.traffic == Traffic::Inbound { Direction::In } else { Direction::Out }
    }
}

#[derive(Clone)]
pub struct Rule {
    /// The rule as the vendor's API shows it.
    pub shown: Value,
    pub direction: Direction,
    /// In any letter case. `any` matches every protocol.
    pub protocol: String,
    pub ports: Vec<RangeInclusive<u16>>,
    pub peers: Vec<IpNet>,
    pub accept: bool,
}

/// A rule that is written back as it was read is the same rule. All else is derived from that.
impl PartialEq for Rule {
    fn eq(&self, other: &Self) -> bool {
        self.direction == other.direction && self.shown == other.shown
    }
}

impl Rule {
    /// A rule that lets one range of ports through.
    pub fn accept(
        direction: Direction,
        protocol: &str,
        ports: RangeInclusive<u16>,
        peers: Vec<IpNet>,
        shown: Value,
    ) -> Rule {
        let (protocol, ports) = (protocol.to_owned(), vec![ports]);
        Rule { shown, direction, protocol, ports, peers, accept: true }
    }

    /// A rule that lets TCP in to one port.
    pub fn accept_tcp(port: u16, source: &str, shown: Value) -> Rule {
        let peers = parse_cidr(source).into_iter().collect();
        Rule::accept(Direction::In, "tcp", port..=port, peers, shown)
    }

    /// Whether the rule speaks of the packet, at a stateful firewall.
    pub fn matches(&self, packet: &Packet) -> bool {
        self.covers_port(packet) && self.peers.iter().any(|peer| peer.contains(&packet.address))
    }

    /// Whether it would speak of the packet if that had one of its peers.
    pub fn covers_port(&self, packet: &Packet) -> bool {
        self.direction == packet.direction()
            && ["any", packet.protocol].iter().any(|name| self.protocol.eq_ignore_ascii_case(name))
            && self.ports.iter().any(|ports| ports.contains(&packet.port))
    }
}

/// A rule at a cloud that gives rules ids. The id plays no part in equality.
#[derive(Clone)]
pub struct Identified<Id> {
    pub id: Id,
    pub rule: Rule,
}

impl<Id> PartialEq for Identified<Id> {
    fn eq(&self, other: &Self) -> bool {
        self.rule == other.rule
    }
}

/// One firewall's rules. A foreign rule stays in the ledger while an equal rule is in the list.
pub struct Rules<R = Rule> {
    list: Vec<R>,
    foreign: Vec<(String, R)>,
}

impl<R> Default for Rules<R> {
    fn default() -> Self {
        Rules::new(Vec::new())
    }
}

impl<R> Rules<R> {
    pub fn new(list: Vec<R>) -> Self {
        Rules { list, foreign: Vec::new() }
    }

    pub fn list(&self) -> &[R] {
        &self.list
    }
}

impl<R: Clone + PartialEq> Rules<R> {
    /// Adds somebody else's rule, ahead of the others.
    pub fn plant(&mut self, world: &mut World, rule: R) {
        let id = format!("rule/{}", world.ids.hex(8));
        world.foreign.add(&id);
        self.foreign.push((id, rule.clone()));
        self.list.insert(0, rule);
    }

    pub fn replace(&mut self, world: &mut World, list: Vec<R>) {
        self.edit(world, |old| *old = list);
    }

    pub fn edit(&mut self, world: &mut World, change: impl FnOnce(&mut Vec<R>)) {
        change(&mut self.list);
        for (id, _) in self.foreign.extract_if(.., |(_, rule)| !self.list.contains(rule)) {
            world.foreign.remove(&id);
        }
    }
}

impl Rules {
    /// What the first rule that matches says, if one does.
    pub fn verdict(&self, packet: &Packet) -> Option<bool> {
        self.list.iter().find(|rule| rule.matches(packet)).map(|rule| rule.accept)
    }

    pub fn shown(&self, direction: Direction) -> Vec<&Value> {
        let rules = self.list.iter().filter(|rule| rule.direction == direction);
        rules.map(|rule| &rule.shown).collect()
    }
}

/// Reads one port, or two joined by `separator`.
pub fn parse_ports(text: &str, separator: char) -> Option<RangeInclusive<u16>> {
    let (first, last) = text.split_once(separator).unwrap_or((text, text));
    let (first, last) = (first.parse().ok()?, last.parse().ok()?);
    (1 <= first && first <= last).then_some(first..=last)
}

/// Reads a network, or a bare address as the network of that address alone.
pub fn parse_cidr(text: &str) -> Option<IpNet> {
    text.parse().ok().or_else(|| text.parse::<IpAddr>().ok().map(IpNet::from))
}
