//! Cloud Firewalls. Rules have no id or description, and `PUT` resets whatever it leaves out.

use serde_json::{Value, json};

use super::DigitalOcean;
use super::api::{Error, Reply};
use super::droplets::{Droplet, is_name};
use crate::framework::{
    ALL_PORTS, Direction, Fields, Invalid, LONG_AGO, Machine, Request, Rule, Rules, World,
    empty_reply, json_reply, parse_cidr, parse_ports, reply, rfc3339,
};

const RULE_FIELDS: &str = "inbound_rules outbound_rules";
/// By id. A tag covers any number.
pub const MOST_DROPLETS: usize = 10;
/// Inbound and outbound together.
const MOST_RULES: usize = 50;
const MOST_SOURCES: usize = 1000;

pub struct Firewall {
    pub id: String,
    pub rules: Rules,
    pub droplet_ids: Vec<u64>,
    name: String,
    tags: Vec<String>,
    created_at: u64,
}

impl Firewall {
    /// Somebody else's, which lets SSH in and everything out.
    pub fn foreign(world: &mut World, id: String, name: &str) -> Firewall {
        let everywhere = json!({"addresses": ["0.0.0.0/0"]});
        let body = json!({
            "inbound_rules": [{"protocol": "tcp", "ports": "22", "sources": everywhere}],
            "outbound_rules": [
                {"protocol": "tcp", "ports": "0", "destinations": everywhere},
                {"protocol": "udp", "ports": "0", "destinations": everywhere},
            ],
        });
        let rules =
            Rules::new(Fields::open(&body).and_then(|body| read_rules(&body)).unwrap_or_default());
        let firewall = Firewall {
            id,
            rules,
            droplet_ids: vec![],
            name: name.into(),
            tags: vec![],
            created_at: LONG_AGO,
        };
        world.foreign.add(&firewall.ledger_id());
        firewall
    }

    pub fn is_foreign(&self, world: &World) -> bool {
        world.foreign.contains(&self.ledger_id())
    }

    pub fn covers(&self, droplet: &Machine<Droplet>) -> bool {
        self.droplet_ids.contains(&droplet.number())
            || self.tags.iter().any(|tag| droplet.detail.tags.contains(tag))
    }

    pub fn ledger_id(&self) -> String {
        format!("firewall/{}", self.id)
    }
}

pub fn tcp_rule(port: u16, source: &str) -> Rule {
    let shown =
        json!({"protocol": "tcp", "ports": port.to_string(), "sources": {"addresses": [source]}});
    Rule::accept_tcp(port, source, shown)
}

fn read_rule(rule: &Fields, direction: Direction, side: &str) -> Result<Rule, Invalid> {
    let protocol = rule.choice("protocol", "tcp udp icmp", None)?;
    // Every way of saying "all ports" reads back as "0".
    let (text, ports) = match (protocol, rule.optional("ports")?) {
        ("icmp", _) | (_, Some("0" | "all" | "1-65535")) => ("0", Some(ALL_PORTS)),
        (_, text) => (text.unwrap_or_default(), text.and_then(|text| parse_ports(text, '-'))),
    };
    let ports = ports.ok_or_else(|| Invalid::new("ports", "must be a port, a range or 0"))?;
    let known = "addresses droplet_ids load_balancer_uids kubernetes_ids tags";
    let ends = rule.required::<Fields>(side)?.only(known)?;
    let (addresses, tags): (Vec<&str>, Vec<&str>) =
        (ends.or_default("addresses")?, ends.or_default("tags")?);
    Invalid::unless(addresses.len() + tags.len() <= MOST_SOURCES, side, "are too many")?;
    let peers = addresses.into_iter().map(parse_cidr).collect::<Option<_>>();
    let peers = peers.ok_or_else(|| Invalid::new("addresses", "must be addresses or CIDRs"))?;
    let shown = json!({"protocol": protocol, "ports": text, side: rule.required::<&Value>(side)?});
    Ok(Rule::accept(direction, protocol, ports, peers, shown))
}

fn read_rules(body: &Fields) -> Result<Vec<Rule>, Invalid> {
    let mut rules = Vec::new();
    for (field, direction, side) in [
        ("inbound_rules", Direction::In, "sources"),
        ("outbound_rules", Direction::Out, "destinations"),
    ] {
        for rule in body.objects(field, &format!("protocol ports {side}"))? {
            rules.push(read_rule(&rule, direction, side)?);
        }
    }
    check_count(&rules).map(|()| rules)
}

fn check_count(rules: &[Rule]) -> Result<(), Invalid> {
    Invalid::unless(!rules.is_empty(), "rules", "must have at least one rule")?;
    Invalid::unless(rules.len() <= MOST_RULES, "rules", "are too many")
}

/// The tags whose Droplets a rule admits.
pub fn source_tags(rule: &Rule) -> impl Iterator<Item = &str> {
    rule.shown["sources"]["tags"].as_array().into_iter().flatten().filter_map(Value::as_str)
}

/// Adds the items that are missing, or removes those that are there.
fn amend<T: PartialEq>(list: &mut Vec<T>, items: Vec<T>, adding: bool) {
    list.retain(|item| !items.contains(item));
    if adding {
        list.extend(items);
    }
}

impl DigitalOcean {
    pub fn firewall(&self, id: &str) -> Result<&Firewall, Error> {
        self.firewalls.iter().find(|it| it.id == id).ok_or_else(Error::not_found)
    }

    fn firewall_mut(&mut self, id: &str) -> Result<&mut Firewall, Error> {
        self.firewalls.iter_mut().find(|it| it.id == id).ok_or_else(Error::not_found)
    }

    pub fn show_firewall(&self, world: &World, firewall: &Firewall) -> Value {
        let pending =
            self.droplets.iter().filter(|it| world.now < it.ready_at && firewall.covers(it));
        let pending: Vec<_> = pending
            .map(|it| json!({"droplet_id": it.number(), "removing": false, "status": "waiting"}))
            .collect();
        json!({
            "id": firewall.id, "name": firewall.name, "created_at": rfc3339(firewall.created_at),
            "status": if pending.is_empty() { "succeeded" } else { "waiting" }, "pending_changes": pending,
            "droplet_ids": firewall.droplet_ids, "tags": firewall.tags,
            "inbound_rules": firewall.rules.shown(Direction::In),
            "outbound_rules": firewall.rules.shown(Direction::Out),
        })
    }

    fn read_tags(&self, body: &Fields) -> Result<Vec<String>, Error> {
        body.or_default::<Vec<&str>>("tags")?
            .into_iter()
            .map(|tag| self.existing_tag(tag))
            .collect()
    }

    fn existing_tag(&self, tag: &str) -> Result<String, Error> {
        let found = self.tags.find(tag).cloned();
        found.ok_or_else(|| Error::unprocessable(format!("tag {tag} does not exist")))
    }

    fn check_source_tags(&self, rules: &[Rule]) -> Result<(), Error> {
        rules.iter().flat_map(source_tags).try_for_each(|tag| self.existing_tag(tag).map(drop))
    }

    fn read_droplet_ids(&self, body: &Fields) -> Result<Vec<u64>, Error> {
        let ids: Vec<u64> = body.or_default("droplet_ids")?;
        match ids.iter().find(|id| self.droplets.get(&id.to_string()).is_none()) {
            Some(id) => Err(Error::unprocessable(format!("invalid droplet id {id}"))),
            None => Ok(ids),
        }
    }

    fn read_firewall(
        &self,
        world: &World,
        request: &Request,
        id: String,
    ) -> Result<Firewall, Error> {
        let body = request.fields(&format!("name droplet_ids tags {RULE_FIELDS}"))?;
        let name: String = body.required("name")?;
        Invalid::unless(is_name(&name) && !name.starts_with(['.', '-']), "name", "is invalid")?;
        let rules = Rules::new(read_rules(&body)?);
        self.check_source_tags(rules.list())?;
        let mut outbound = body.or_default::<Vec<&Value>>("outbound_rules")?.into_iter();
        let has_port_zero = outbound.any(|it| it["protocol"] != "icmp" && it["ports"] == "0");
        Invalid::unless(
            !(has_port_zero && world.has_quirk("no-port-zero")),
            "ports",
            "is invalid",
        )?;
        let (tags, droplet_ids) = (self.read_tags(&body)?, self.read_droplet_ids(&body)?);
        if self.firewalls.iter().any(|other| other.name == name && other.id != id) {
            return Err(Error::new(409, "conflict", "duplicate name"));
        }
        Ok(Firewall { id, rules, droplet_ids, name, tags, created_at: world.now })
    }

    pub fn create_firewall(&mut self, world: &mut World, request: &Request) -> Reply {
        let id = world.ids.uuid();
        let firewall = self.read_firewall(world, request, id)?;
        let reply = json!({"firewall": self.show_firewall(world, &firewall)});
        self.firewalls.push(firewall);
        Ok(json_reply(202, &reply))
    }

    pub fn replace_firewall(&mut self, world: &mut World, request: &Request, id: &str) -> Reply {
        self.firewall(id)?;
        let new = self.read_firewall(world, request, id.into())?;
        let firewall = self.firewall_mut(id)?;
        firewall.rules.replace(world, new.rules.list().to_vec());
        (firewall.name, firewall.tags, firewall.droplet_ids) =
            (new.name, new.tags, new.droplet_ids);
        world.foreign.touch(&firewall.ledger_id());
        reply(200, "firewall", self.show_firewall(world, self.firewall(id)?))
    }

    /// The description names no refusal for a firewall that is in use.
    pub fn delete_firewall(&mut self, world: &mut World, id: &str) -> Reply {
        let firewall = self.firewall(id)?;
        world.hazard_if(
            self.droplets.iter().any(|droplet| firewall.covers(droplet)),
            "A firewall in use was deleted, which leaves its Droplets open.",
        );
        world.foreign.remove(&firewall.ledger_id());
        self.firewall_mut(id)?.rules.replace(world, Vec::new());
        self.firewalls.retain(|it| it.id != id);
        Ok(empty_reply(204))
    }

    /// Deleting a tag takes it off all that carries it.
    pub fn delete_tag(&mut self, world: &mut World, name: &str) -> Reply {
        let tag = self.tags.remove(name).ok_or_else(Error::not_found)?;
        for droplet in self.droplets.iter_mut().filter(|it| it.detail.tags.contains(&tag)) {
            droplet.detail.tags.retain(|it| *it != tag);
            world.hazard("A tag was deleted while a Droplet carried it.");
        }
        for firewall in &mut self.firewalls {
            firewall.tags.retain(|it| *it != tag);
        }
        Ok(empty_reply(204))
    }

    pub fn amend_firewall(
        &mut self,
        world: &mut World,
        request: &Request,
        id: &str,
        part: &str,
    ) -> Reply {
        let ledger_id = self.firewall(id)?.ledger_id();
        let (body, adding) = (request.json()?, request.method == "POST");
        match part {
            "droplets" => {
                let ids = self.read_droplet_ids(&Fields::of(body, "droplet_ids")?)?;
                Invalid::unless(!ids.is_empty(), "droplet_ids", "is required")?;
                let mut members = self.firewall(id)?.droplet_ids.clone();
                amend(&mut members, ids, adding);
                Invalid::unless(members.len() <= MOST_DROPLETS, "droplet_ids", "are too many")?;
                self.firewall_mut(id)?.droplet_ids = members;
                // Attaching a Droplet uses the firewall, and is no change to it.
                return Ok(empty_reply(204));
            }
            "tags" => {
                let tags = self.read_tags(&Fields::of(body, "tags")?)?;
                amend(&mut self.firewall_mut(id)?.tags, tags, adding);
            }
            "rules" => {
                let sent = read_rules(&Fields::of(body, RULE_FIELDS)?)?;
                self.check_source_tags(&sent)?;
                let rules = &mut self.firewall_mut(id)?.rules;
                let mut list = rules.list().to_vec();
                amend(&mut list, sent, adding);
                check_count(&list)?;
                rules.replace(world, list);
            }
            _ => return Err(Error::not_found()),
        }
        world.foreign.touch(&ledger_id);
        Ok(empty_reply(204))
    }
}
