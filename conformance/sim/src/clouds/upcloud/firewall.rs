//! A server's own firewall. It is stateless: a reply needs a rule like any other packet.

use std::net::IpAddr;
use std::ops::RangeInclusive;
use std::str::FromStr;

use serde_json::{Value, json};

use super::UpCloud;
use super::api::{Error, Reply, list, scalar, unwrap, unwrap_list};
use crate::framework::{
    Fields, Invalid, Packet, Request, Traffic, World, empty_reply, parse_cidr, parse_ports, reply,
};

const FIELDS: &str = "action direction family protocol comment icmp_type position \
    source_address_start source_address_end source_port_start source_port_end \
    destination_address_start destination_address_end destination_port_start destination_port_end";

const MAX_RULES: usize = 1000;

/// The ports that Linux gives a connection's client.
const EPHEMERAL_PORTS: RangeInclusive<u16> = 32_768..=60_999;
/// The ports that a masquerade with `--random-fully` gives it, as flannel's and kube-proxy's do.
const MASQUERADE_PORTS: RangeInclusive<u16> = 1024..=u16::MAX;

const CHANGEABLE: &[&str] = &["started", "stopped"];

#[derive(Clone, PartialEq)]
pub struct Rule {
    /// Every field but the position, with `""` for one that is not set.
    shown: Value,
    peers: Option<RangeInclusive<IpAddr>>,
    source_ports: Option<RangeInclusive<u16>>,
    destination_ports: Option<RangeInclusive<u16>>,
}

/// A range given as the members `<stem>_start` and `<stem>_end`.
fn read_range<T: FromStr + PartialOrd>(
    body: &Fields,
    stem: &str,
) -> Result<Option<RangeInclusive<T>>, Invalid> {
    let (start, end) =
        (scalar(body, &format!("{stem}_start"))?, scalar(body, &format!("{stem}_end"))?);
    match (start.parse::<T>(), end.parse()) {
        _ if start.is_empty() && end.is_empty() => Ok(None),
        (Ok(start), Ok(end)) if start <= end => Ok(Some(start..=end)),
        _ => Err(Invalid::new(stem, "needs both a start and an end, in that order")),
    }
}

fn read_rule(body: &Fields) -> Result<Rule, Invalid> {
    body.choice("action", "accept drop", None)?;
    let inbound = body.choice("direction", "in out", None)? == "in";
    // The space at the end makes the empty string a choice.
    let family = body.choice("family", "IPv4 IPv6 ", Some(""))?;
    let protocol = body.choice("protocol", "tcp udp icmp ", Some(""))?;
    let (sources, destinations) =
        (read_range::<IpAddr>(body, "source_address")?, read_range(body, "destination_address")?);
    let (source_ports, destination_ports) =
        (read_range(body, "source_port")?, read_range(body, "destination_port")?);
    let has_ports = source_ports.is_some() || destination_ports.is_some();
    Invalid::unless(
        !has_ports || matches!(protocol, "tcp" | "udp"),
        "protocol",
        "must be tcp or udp in a rule with ports",
    )?;
    Invalid::unless(protocol.is_empty() || !family.is_empty(), "family", "is required")?;
    let ends: Vec<_> = sources
        .iter()
        .chain(&destinations)
        .flat_map(|range| [range.start(), range.end()])
        .map(family_of)
        .collect();
    Invalid::unless(
        ends.iter().all(|end| *end == family),
        "family",
        "must be that of the rule's addresses",
    )?;
    Invalid::unless(
        body.or_default::<&str>("comment")?.len() <= 250,
        "comment",
        "is longer than 250 characters",
    )?;
    let mut shown = json!({});
    for field in FIELDS.split_whitespace().filter(|field| *field != "position") {
        shown[field] = json!(scalar(body, field)?);
    }
    Ok(Rule {
        shown,
        peers: if inbound { sources } else { destinations },
        source_ports,
        destination_ports,
    })
}

fn family_of(address: &IpAddr) -> &'static str {
    if address.is_ipv4() { "IPv4" } else { "IPv6" }
}

pub fn tcp_rule(port: u16, source: &str) -> Result<Rule, Invalid> {
    let network = parse_cidr(source).unwrap_or_default();
    let rule = json!({
        "action": "accept", "direction": "in", "family": "IPv4", "protocol": "tcp", "comment": "office",
        "source_address_start": network.network().to_string(), "source_address_end": network.broadcast().to_string(),
        "destination_port_start": port, "destination_port_end": port,
    });
    read_rule(&Fields::open(&rule)?)
}

/// The ports of the machine's own rule `PROTOCOL masquerade to :FIRST-LAST`, if it has one.
fn masquerade_ports(user_data: &str, protocol: &str) -> Option<RangeInclusive<u16>> {
    let (_, rest) = user_data.split_once(&format!("{protocol} masquerade to :"))?;
    parse_ports(rest.split(|c: char| !c.is_ascii_digit() && c != '-').next()?, '-')
}

/// The client's ports that could fare differently: the ends of its range, and of each rule's.
fn client_ports(rules: &[Rule], user_data: &str, packet: &Packet) -> Vec<u16> {
    if !packet.of_pod {
        return vec![*EPHEMERAL_PORTS.start(), 45_000, *EPHEMERAL_PORTS.end()];
    }
    let range = masquerade_ports(user_data, packet.protocol).unwrap_or(MASQUERADE_PORTS);
    let of_rules = rules.iter().flat_map(|rule| &rule.destination_ports);
    let ends = of_rules.chain([&range]).flat_map(|ports| [*ports.start(), *ports.end()]);
    let near = ends.flat_map(|port| [port.saturating_sub(1), port, port.saturating_add(1)]);
    near.filter(|port| range.contains(port)).collect()
}

/// Whether the packet passes whichever port its client was given. The first rule that matches
/// decides, and a packet that matches none passes.
pub fn passes(rules: &[Rule], user_data: &str, packet: &Packet) -> bool {
    client_ports(rules, user_data, packet).into_iter().all(|client| {
        let (direction, from, to) = match packet.traffic {
            Traffic::Inbound => ("in", client, packet.port),
            Traffic::Outbound => ("out", client, packet.port),
            Traffic::Reply => ("in", packet.port, client),
        };
        let first = rules.iter().find(|rule| {
            let allows = |field, value: &str| rule.shown[field] == "" || rule.shown[field] == value;
            allows("direction", direction)
                && allows("family", family_of(&packet.address))
                && allows("protocol", packet.protocol)
                && rule.peers.as_ref().is_none_or(|peers| peers.contains(&packet.address))
                && rule.source_ports.as_ref().is_none_or(|ports| ports.contains(&from))
                && rule.destination_ports.as_ref().is_none_or(|ports| ports.contains(&to))
        });
        first.is_none_or(|rule| rule.shown["action"] == "accept")
    })
}

fn show((index, rule): (usize, &Rule)) -> Value {
    let mut shown = rule.shown.clone();
    shown["position"] = json!((index + 1).to_string());
    shown
}

fn check_count(count: usize) -> Result<(), Error> {
    if count > MAX_RULES {
        return Err(Error::new(
            409,
            "FIREWALL_RULE_LIMIT_REACHED",
            "The limit of firewall rules has been reached.",
        ));
    }
    Ok(())
}

impl UpCloud {
    fn rule(&self, uuid: &str, position: &str) -> Result<(usize, &Rule), Error> {
        let mut rules = self.server(uuid)?.detail.rules.list().iter().enumerate();
        let rule = rules.find(|(index, _)| position.parse() == Ok(index + 1));
        rule.ok_or_else(|| {
            Error::new(404, "FIREWALL_RULE_NOT_FOUND", "The firewall rule does not exist.")
        })
    }

    pub fn list_rules(&self, uuid: &str) -> Reply {
        list(
            "firewall_rule",
            self.server(uuid)?.detail.rules.list().iter().enumerate().map(show).collect(),
        )
    }

    pub fn get_rule(&self, uuid: &str, position: &str) -> Reply {
        reply(200, "firewall_rule", show(self.rule(uuid, position)?))
    }

    pub fn replace_rules(&mut self, world: &mut World, request: &Request, uuid: &str) -> Reply {
        let body = request.fields("firewall_rules")?;
        body.required::<Fields>("firewall_rules")?;
        let rules = unwrap_list(&body, "firewall_rules", "firewall_rule", FIELDS)?;
        check_count(rules.len())?;
        let rules = rules.iter().map(read_rule).collect::<Result<_, _>>()?;
        self.server_in(world, uuid, CHANGEABLE)?.detail.rules.replace(world, rules);
        Ok(empty_reply(204))
    }

    pub fn add_rule(&mut self, world: &mut World, request: &Request, uuid: &str) -> Reply {
        let body = unwrap(request.json()?, "firewall_rule", FIELDS)?;
        let (rule, position) = (read_rule(&body)?, scalar(&body, "position")?);
        let count = self.server(uuid)?.detail.rules.list().len();
        check_count(count + 1)?;
        let index =
            position.parse().map_or(count, |position: usize| position.saturating_sub(1).min(count));
        let shown = show((index, &rule));
        self.server_in(world, uuid, CHANGEABLE)?
            .detail
            .rules
            .edit(world, |rules| rules.insert(index, rule));
        reply(201, "firewall_rule", shown)
    }

    pub fn delete_rule(&mut self, world: &mut World, uuid: &str, position: &str) -> Reply {
        let (index, _) = self.rule(uuid, position)?;
        self.server_in(world, uuid, CHANGEABLE)?
            .detail
            .rules
            .edit(world, |rules| drop(rules.remove(index)));
        Ok(empty_reply(204))
    }
}
