//! Firewall rules. Each is a resource of its own, aimed at the network tags of one network.

use ipnet::IpNet;
use serde_json::{Value, json};

use super::Gcp;
use super::api::{Call, check_name, link, path, timestamp};
use super::catalogue::named_network;
use super::error::{Answer, Fault};
use super::instances::Instance;
use super::operations::Change;
use crate::framework::{
    ALL_PORTS, Direction, Fields, Invalid, Packet, Rule, SECOND, World, parse_cidr, parse_ports,
};

const CHANGE: u64 = 4 * SECOND;
/// The project's quota, for all of its networks.
const MAX_RULES: usize = 100;
const MAX_RANGES: usize = 5000;
const MAX_SOURCE_TAGS: usize = 30;
const MEMBERS: &str = "name description network priority direction disabled allowed denied \
    sourceRanges sourceTags destinationRanges targetTags logConfig kind id creationTimestamp selfLink";

pub struct Firewall {
    id: u64,
    name: String,
    network: &'static str,
    priority: u16,
    target_tags: Vec<String>,
    source_tags: Vec<String>,
    /// Empty while it is disabled.
    rules: Vec<Rule>,
    shown: Value,
    /// A new rule is listed at once, and filters only when its insert has ended.
    enforced_at: u64,
    busy_until: u64,
}

fn target(name: &str) -> String {
    format!("global/firewalls/{name}")
}

impl Firewall {
    pub fn ledger_id(&self) -> String {
        target(&self.name)
    }

    fn read(world: &mut World, body: &Value) -> Answer<Firewall> {
        let fields = Fields::of(body, MEMBERS)?;
        let name: String = fields.required("name")?;
        check_name("name", &name)?;
        let network = named_network(
            "network",
            fields.optional("network")?.unwrap_or("global/networks/default"),
        )?;
        let direction = fields.choice("direction", "INGRESS EGRESS", Some("INGRESS"))?;
        let (priority, disabled) =
            (fields.optional("priority")?.unwrap_or(1000), fields.or_default::<bool>("disabled")?);
        let target_tags: Vec<String> = fields.or_default("targetTags")?;
        target_tags.iter().try_for_each(|tag| check_name("targetTags", tag))?;
        let (allowed, denied) = (
            fields.objects("allowed", "IPProtocol ports")?,
            fields.objects("denied", "IPProtocol ports")?,
        );
        Invalid::unless(
            allowed.is_empty() != denied.is_empty(),
            "allowed",
            "or denied must be given, and not both",
        )?;
        let accept = denied.is_empty();

        let is_ingress = direction == "INGRESS";
        let member = if is_ingress { "sourceRanges" } else { "destinationRanges" };
        let mut ranges: Vec<&str> = fields.or_default(member)?;
        let source_tags: Vec<String> = fields.or_default("sourceTags")?;
        Invalid::unless(ranges.len() <= MAX_RANGES, member, "has too many ranges")?;
        Invalid::unless(source_tags.len() <= MAX_SOURCE_TAGS, "sourceTags", "has too many tags")?;
        if ranges.is_empty() && source_tags.is_empty() {
            world.hazard_if(
                is_ingress && accept && !disabled,
                "A firewall rule has no source range, which means everyone.",
            );
            ranges.push("0.0.0.0/0");
        }
        let peers = read_ranges(member, &ranges)?;
        let direction_of_rules = if is_ingress { Direction::In } else { Direction::Out };
        let mut rules = Vec::new();
        for entry in allowed.into_iter().chain(denied) {
            let (protocol, ports) = read_entry(entry)?;
            let peers = peers.clone();
            rules.push(Rule {
                shown: Value::Null,
                direction: direction_of_rules,
                protocol,
                ports,
                peers,
                accept,
            });
        }
        rules.retain(|_| !disabled);

        let id = world.ids.number();
        let mut shown = json!({"description": "", "logConfig": {"enable": false}});
        merge(&mut shown, body);
        merge(
            &mut shown,
            &json!({
                "kind": "compute#firewall", "id": id.to_string(), "creationTimestamp": timestamp(world.now),
                "network": link(&format!("global/networks/{network}")), "selfLink": link(&target(&name)),
                "priority": priority, "direction": direction, "disabled": disabled, member: ranges,
            }),
        );
        Ok(Firewall {
            id,
            name,
            network,
            priority,
            target_tags,
            source_tags,
            rules,
            shown,
            enforced_at: 0,
            busy_until: 0,
        })
    }
}

/// A merge patch: a list is replaced whole, and `null` or an empty list removes the member.
fn merge(into: &mut Value, patch: &Value) {
    let (Some(into), Some(patch)) = (into.as_object_mut(), patch.as_object()) else { return };
    into.extend(patch.clone());
    into.retain(|_, value| !value.is_null() && *value != json!([]));
}

fn read_ranges(member: &str, ranges: &[&str]) -> Answer<Vec<IpNet>> {
    let read = |text: &&str| {
        parse_cidr(text).ok_or_else(|| Fault::field(member, text, "Must be a CIDR address range."))
    };
    let peers = ranges.iter().map(read).collect::<Answer<Vec<_>>>()?;
    let has = |ipv4: bool| peers.iter().any(|peer| peer.addr().is_ipv4() == ipv4);
    Invalid::unless(!(has(true) && has(false)), member, "cannot mix IPv4 and IPv6")?;
    Ok(peers)
}

fn read_entry(entry: Fields) -> Result<(String, Vec<std::ops::RangeInclusive<u16>>), Invalid> {
    let protocol = entry.choice("IPProtocol", "tcp udp icmp esp ah sctp ipip all", None)?;
    let texts: Vec<&str> = entry.or_default("ports")?;
    let takes_ports = matches!(protocol, "tcp" | "udp" | "sctp");
    Invalid::unless(
        takes_ports || texts.is_empty(),
        "ports",
        "may only be given for TCP, UDP or SCTP",
    )?;
    let read =
        |text: &&str| if *text == "0-65535" { Some(ALL_PORTS) } else { parse_ports(text, '-') };
    let ports: Option<Vec<_>> =
        if texts.is_empty() { Some(vec![ALL_PORTS]) } else { texts.iter().map(read).collect() };
    Ok((
        protocol.replace("all", "any"),
        ports.ok_or_else(|| Invalid::new("ports", "is not a port range"))?,
    ))
}

impl Gcp {
    /// Adds somebody else's rule, unless the name is taken.
    pub fn plant_firewall(&mut self, world: &mut World, body: &Value) -> Answer<()> {
        let firewall = Firewall::read(world, body)?;
        if self.firewalls.iter().all(|known| known.name != firewall.name) {
            world.foreign.add(&target(&firewall.name));
            self.firewalls.push(firewall);
        }
        Ok(())
    }

    /// The lowest priority decides, and a denial wins a tie. With no rule, only egress passes.
    pub fn allows(&self, world: &World, instance: &Instance, packet: &Packet) -> bool {
        let aimed = self.firewalls.iter().filter(|firewall| {
            let tags = &firewall.target_tags;
            firewall.network == instance.network
                && firewall.enforced_at <= world.now
                && (tags.is_empty() || tags.iter().any(|tag| instance.tags.contains(tag)))
        });
        let sender = (self.instances.iter())
            .find(|it| it.detail.network == instance.network && it.is_peer_in(packet));
        let senders_tags = sender.map_or(&[][..], |sender| &sender.detail.tags);
        let verdicts = aimed.flat_map(|firewall| {
            let by_tag = firewall.source_tags.iter().any(|tag| senders_tags.contains(tag));
            let matching = (firewall.rules.iter())
                .filter(move |rule| rule.matches(packet) || by_tag && rule.covers_port(packet));
            matching.map(|rule| (firewall.priority, rule.accept))
        });
        verdicts.min().map_or(packet.direction() == Direction::Out, |(_, accept)| accept)
    }

    pub fn firewalls(&mut self, call: &mut Call, route: &[&str]) -> Answer {
        match (call.request.method.as_str(), route) {
            ("GET", []) => {
                call.list("firewall", self.firewalls.iter().map(|it| (it.id, it.shown.clone())))
            }
            ("GET", [name]) => (self.firewalls.iter().find(|it| it.name == *name))
                .map(|firewall| firewall.shown.clone())
                .ok_or_else(|| Fault::not_found(&path(&target(name)))),
            ("POST", []) => self.write(call, None, Gcp::insert_firewall),
            ("PATCH" | "PUT" | "DELETE", [name]) => {
                self.write(call, None, |gcp, call| gcp.change_firewall(call, name))
            }
            _ => Err(Fault::not_found(&call.request.path)),
        }
    }

    fn insert_firewall(&mut self, call: &mut Call) -> Answer<Change> {
        let mut firewall = Firewall::read(call.world, call.request.json()?)?;
        let target = target(&firewall.name);
        call.caller.require("compute.firewalls.create", &path(&target))?;
        // A name is unique in the project, whatever the network.
        if self.firewalls.iter().any(|known| known.name == firewall.name) {
            return Err(Fault::already_exists(&path(&target)));
        }
        if self.firewalls.len() >= MAX_RULES {
            let message = format!("Quota 'FIREWALLS' exceeded.  Limit: {MAX_RULES}.0 globally.");
            return Err(Fault::new(403, "quotaExceeded", message));
        }
        let (target_id, ends_at) = (firewall.id, call.world.after(CHANGE));
        (firewall.enforced_at, firewall.busy_until) = (ends_at, ends_at);
        self.firewalls.push(firewall);
        Ok(Change { kind: "insert", zone: None, target, target_id, ends_at, failure: None })
    }

    fn change_firewall(&mut self, call: &mut Call, name: &str) -> Answer<Change> {
        let (kind, permission) = match call.request.method.as_str() {
            "PATCH" => ("patch", "compute.firewalls.update"),
            "PUT" => ("update", "compute.firewalls.update"),
            _ => ("delete", "compute.firewalls.delete"),
        };
        let target = target(name);
        call.caller.require(permission, &path(&target))?;
        let old = self.firewalls.iter_mut().find(|it| it.name == name);
        let old = old.ok_or_else(|| Fault::not_found(&path(&target)))?;
        if call.world.now < old.busy_until {
            return Err(Fault::not_ready(&path(&target)));
        }
        let (target_id, ends_at) = (old.id, call.world.after(CHANGE));
        if kind == "delete" {
            self.firewalls.retain(|firewall| firewall.name != name);
            call.world.foreign.remove(&target);
        } else {
            let (mut body, given) =
                (if kind == "patch" { old.shown.clone() } else { json!({}) }, call.request.json()?);
            Fields::of(given, MEMBERS)?;
            merge(&mut body, given);
            let mut new = Firewall::read(call.world, &body)?;
            for fixed in ["name", "network", "direction"] {
                Invalid::unless(new.shown[fixed] == old.shown[fixed], fixed, "cannot be changed")?;
            }
            for kept in ["id", "creationTimestamp"] {
                new.shown[kept] = old.shown[kept].take();
            }
            *old = Firewall { id: target_id, busy_until: ends_at, ..new };
            call.world.foreign.touch(&target);
        }
        Ok(Change { kind, zone: None, target, target_id, ends_at, failure: None })
    }
}
