//! Cloud Firewalls. The first rule that matches decides, and a `PUT` replaces them all.

use ipnet::IpNet;
use serde_json::{Value, json};

use super::api::{Error, Reply, date};
use super::instances::Instance;
use super::{Linode, names};
use crate::framework::{
    ALL_PORTS, Direction, Fields, Invalid, LONG_AGO, Machine, Packet, Request, Rule, Rules, World,
    ok, parse_ports,
};

const RULES_FIELDS: &str = "inbound inbound_policy outbound outbound_policy version fingerprint";

pub struct Firewall {
    pub id: u64,
    pub enabled: bool,
    pub rules: Rules,
    /// For inbound and outbound traffic that no rule matches.
    policies: [&'static str; 2],
    version: u64,
    label: String,
    tags: Vec<String>,
    created_at: u64,
}

impl Firewall {
    /// Somebody else's, which lets SSH in and everything out.
    pub fn foreign(world: &mut World, id: u64, label: &str, tags: Vec<String>) -> Firewall {
        let (rules, policies) = (Rules::new(vec![tcp_rule(22, "0.0.0.0/0")]), ["DROP", "ACCEPT"]);
        let firewall = Firewall {
            id,
            enabled: true,
            rules,
            policies,
            version: 1,
            label: label.into(),
            tags,
            created_at: LONG_AGO,
        };
        world.foreign.add(&firewall.ledger_id());
        firewall
    }

    pub fn is_foreign(&self, world: &World) -> bool {
        world.foreign.contains(&self.ledger_id())
    }

    pub fn passes(&self, packet: &Packet) -> bool {
        let [inbound, outbound] = self.policies;
        let policy = if packet.direction() == Direction::In { inbound } else { outbound };
        self.rules.verdict(packet).unwrap_or(policy == "ACCEPT")
    }

    pub fn show_rules(&self) -> Value {
        let outbound = Some(self.rules.shown(Direction::Out)).filter(|rules| !rules.is_empty());
        json!({
            "inbound": self.rules.shown(Direction::In), "inbound_policy": self.policies[0],
            "outbound": outbound, "outbound_policy": self.policies[1],
            "version": self.version, "fingerprint": format!("{:08x}", self.id + self.version),
        })
    }

    pub fn ledger_id(&self) -> String {
        format!("firewall/{}", self.id)
    }
}

pub fn tcp_rule(port: u16, source: &str) -> Rule {
    let shown = json!({
        "action": "ACCEPT", "protocol": "TCP", "ports": port.to_string(),
        "addresses": {"ipv4": [source]}, "label": format!("office-{port}"),
    });
    Rule::accept_tcp(port, source, shown)
}

fn read_addresses(rule: &Fields) -> Result<Vec<IpNet>, Invalid> {
    let addresses = rule.required::<Fields>("addresses")?.only("ipv4 ipv6")?;
    let mut peers = Vec::new();
    for family in ["ipv4", "ipv6"] {
        let Some(list) = addresses.optional::<Vec<&str>>(family)? else { continue };
        Invalid::unless(!list.is_empty(), family, "Must not be an empty list")?;
        for text in list {
            let network =
                text.parse::<IpNet>().ok().filter(|it| it.addr().is_ipv4() == (family == "ipv4"));
            peers.push(
                network.ok_or_else(|| Invalid::new(family, "Must be a network with a mask"))?,
            );
        }
    }
    Invalid::unless((1..=255).contains(&peers.len()), "addresses", "Must hold 1-255 addresses")?;
    Ok(peers)
}

fn read_rule(shown: &Value, direction: Direction) -> Result<Rule, Invalid> {
    let rule = Fields::of(shown, "action protocol ports addresses label description")?;
    let accept = rule.choice("action", "ACCEPT DROP", None)? == "ACCEPT";
    let protocol = rule.choice("protocol", "TCP UDP ICMP IPENCAP", None)?;
    let ports = match (protocol, rule.optional::<&str>("ports")?) {
        (_, None) => Some(vec![ALL_PORTS]),
        ("TCP" | "UDP", Some(text)) => {
            text.split(',').map(|piece| parse_ports(piece.trim(), '-')).collect()
        }
        _ => None,
    };
    let ports = ports.filter(|pieces| pieces.len() <= 15);
    let ports = ports
        .ok_or_else(|| Invalid::new("ports", "Must be at most 15 TCP or UDP ports or ranges"))?;
    for (field, shortest, longest) in [("label", 3, 32), ("description", 1, 100)] {
        let fits = rule
            .optional::<&str>(field)?
            .is_none_or(|text| (shortest..=longest).contains(&text.len()));
        Invalid::unless(fits, field, &format!("Length must be {shortest}-{longest} characters"))?;
    }
    let peers = read_addresses(&rule)?;
    let mut shown = shown.clone();
    shown
        .as_object_mut()
        .into_iter()
        .for_each(|members| members.retain(|_, value| !value.is_null()));
    Ok(Rule { shown, direction, protocol: protocol.into(), ports, peers, accept })
}

fn read_rules(body: Fields) -> Result<(Vec<Rule>, [&'static str; 2]), Invalid> {
    let body = body.only(RULES_FIELDS)?;
    let mut rules = Vec::new();
    for (field, direction) in [("inbound", Direction::In), ("outbound", Direction::Out)] {
        for rule in body.or_default::<Vec<&Value>>(field)? {
            rules.push(read_rule(rule, direction)?);
        }
    }
    Invalid::unless(rules.len() <= 25, "rules", "A firewall can have at most 25 rules")?;
    let policy = |field| body.choice(field, "ACCEPT DROP", None);
    Ok((rules, [policy("inbound_policy")?, policy("outbound_policy")?]))
}

fn entity(instance: &Machine<Instance>) -> Value {
    let (id, url) = (instance.number(), format!("/v4/linode/instances/{}", instance.id));
    let linode = json!({"id": id, "type": "linode", "label": instance.name, "url": url, "parent_entity": null});
    if instance.detail.legacy {
        return linode;
    }
    json!({"id": id + 1, "type": "linode_interface", "label": null, "url": format!("{url}/interfaces/{}", id + 1), "parent_entity": linode})
}

fn device_id(firewall: u64, instance: &Machine<Instance>) -> u64 {
    firewall + instance.number()
}

fn show_device(firewall: u64, instance: &Machine<Instance>) -> Value {
    let created = date(instance.created_at);
    json!({"id": device_id(firewall, instance), "created": created, "updated": created, "entity": entity(instance)})
}

impl Linode {
    pub fn firewall(&self, id: &str) -> Result<&Firewall, Error> {
        self.firewalls.iter().find(|it| id.parse() == Ok(it.id)).ok_or_else(Error::not_found)
    }

    fn firewall_mut(&mut self, id: &str) -> Result<&mut Firewall, Error> {
        self.firewalls.iter_mut().find(|it| id.parse() == Ok(it.id)).ok_or_else(Error::not_found)
    }

    fn guarded_by(&self, firewall: u64) -> impl Iterator<Item = &Machine<Instance>> {
        self.instances.iter().filter(move |instance| instance.detail.firewalls.contains(&firewall))
    }

    pub fn devices(&self, firewall: &Firewall) -> impl Iterator<Item = Value> {
        self.guarded_by(firewall.id).map(|instance| show_device(firewall.id, instance))
    }

    pub fn show_firewall(&self, firewall: &Firewall) -> Value {
        json!({
            "id": firewall.id, "label": firewall.label, "tags": firewall.tags, "rules": firewall.show_rules(),
            "status": if firewall.enabled { "enabled" } else { "disabled" },
            "created": date(firewall.created_at), "updated": date(firewall.created_at),
            "entities": self.guarded_by(firewall.id).map(entity).collect::<Vec<_>>(),
        })
    }

    fn check_firewall_label(&self, label: &str) -> Result<(), Invalid> {
        names::check_label(label, 32)?;
        let taken = self.firewalls.iter().any(|it| it.label.eq_ignore_ascii_case(label));
        Invalid::unless(!taken, "label", "Label must be unique among your Cloud Firewalls")
    }

    fn check_attachable(&self, id: u64) -> Result<(), Invalid> {
        let instance = self
            .instances
            .get(&id.to_string())
            .ok_or_else(|| Invalid::new("id", "Linode not found"))?;
        Invalid::unless(
            instance.detail.legacy,
            "id",
            "A Linode with Linode interfaces cannot be a device",
        )?;
        Invalid::unless(
            self.firewall_of(instance).is_none(),
            "id",
            "Too many active firewalls for this Linode",
        )
    }

    pub fn create_firewall(&mut self, world: &mut World, request: &Request) -> Reply {
        let body = request.fields("label rules tags devices")?;
        let (label, tags): (String, _) =
            (body.required("label")?, names::read_tags(&body)?.unwrap_or_default());
        let (rules, policies) = read_rules(body.required("rules")?)?;
        let devices = body.object("devices", "linodes nodebalancers")?;
        let linodes: Vec<u64> =
            devices.map(|it| it.or_default("linodes")).transpose()?.unwrap_or_default();
        linodes.iter().try_for_each(|id| self.check_attachable(*id))?;
        self.check_firewall_label(&label)?;
        let (id, rules) = (world.ids.number(), Rules::new(rules));
        for instance in self.instances.iter_mut().filter(|it| linodes.contains(&it.number())) {
            instance.detail.firewalls.push(id);
        }
        let firewall = Firewall {
            id,
            enabled: true,
            rules,
            policies,
            version: 1,
            label,
            tags,
            created_at: world.now,
        };
        let shown = self.show_firewall(&firewall);
        self.firewalls.push(firewall);
        ok(shown)
    }

    pub fn update_firewall(&mut self, world: &mut World, request: &Request, id: &str) -> Reply {
        let body = request.fields("label status tags")?;
        let (label, tags) = (body.optional::<String>("label")?, names::read_tags(&body)?);
        let status = body.choice("status", "enabled disabled", Some(""))?;
        if let Some(label) = &label
            && *label != self.firewall(id)?.label
        {
            self.check_firewall_label(label)?;
        }
        let firewall = self.firewall_mut(id)?;
        firewall.label = label.unwrap_or_else(|| firewall.label.clone());
        firewall.tags = tags.unwrap_or_else(|| firewall.tags.clone());
        firewall.enabled = if status.is_empty() { firewall.enabled } else { status == "enabled" };
        world.foreign.touch(&firewall.ledger_id());
        ok(self.show_firewall(self.firewall(id)?))
    }

    pub fn delete_firewall(&mut self, world: &mut World, id: &str) -> Reply {
        world.hazard_if(
            self.guarded_by(self.firewall(id)?.id).next().is_some(),
            "A firewall in use was deleted, which leaves its Linodes open.",
        );
        let firewall = self.firewall_mut(id)?;
        firewall.rules.replace(world, Vec::new());
        world.foreign.remove(&firewall.ledger_id());
        self.firewalls.retain(|it| id.parse() != Ok(it.id));
        ok(json!({}))
    }

    pub fn replace_rules(&mut self, world: &mut World, request: &Request, id: &str) -> Reply {
        let firewall = self.firewall_mut(id)?;
        let (rules, policies) = read_rules(Fields::open(request.json()?)?)?;
        firewall.rules.replace(world, rules);
        firewall.policies = policies;
        firewall.version += 1;
        world.foreign.touch(&firewall.ledger_id());
        ok(firewall.show_rules())
    }

    pub fn add_device(&mut self, request: &Request, id: &str) -> Reply {
        let firewall = self.firewall(id)?.id;
        let body = request.fields("id type")?;
        body.choice("type", "linode", None)?;
        let linode: u64 = body.required("id")?;
        self.check_attachable(linode)?;
        let instance = self.instances.get_mut(&linode.to_string()).ok_or_else(Error::not_found)?;
        instance.detail.firewalls.push(firewall);
        ok(show_device(firewall, instance))
    }

    pub fn remove_device(&mut self, id: &str, device: &str) -> Reply {
        let firewall = self.firewall(id)?.id;
        let instance = self.instances.iter_mut().find(|it| {
            it.detail.firewalls.contains(&firewall) && device.parse() == Ok(device_id(firewall, it))
        });
        instance.ok_or_else(Error::not_found)?.detail.firewalls.retain(|id| *id != firewall);
        ok(json!({}))
    }
}
