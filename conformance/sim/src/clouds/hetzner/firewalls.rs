//! Firewalls. `set_rules` replaces the whole list, and has no precondition.

use ipnet::IpNet;
use serde_json::{Value, json};

use super::Hetzner;
use super::api::{Error, Reply, Selector, listing, read_labels};
use crate::framework::{
    ALL_PORTS, Direction, Fields, Invalid, LONG_AGO, Labels, Machine, Request, Rule, Rules, SECOND,
    World, empty_reply, json_reply, parse_ports, reply, rfc3339,
};

const APPLY_TIME: u64 = 4 * SECOND;
const IN_USE_AFTER_LAST_SERVER: u64 = 10 * SECOND;

#[derive(PartialEq)]
pub enum Resource {
    Server(u64),
    Selector(String),
}

pub struct Firewall {
    pub id: u64,
    pub rules: Rules,
    pub applied_to: Vec<Resource>,
    name: String,
    labels: Labels,
    created_at: u64,
    in_use_until: u64,
}

impl Firewall {
    pub fn new(id: u64, name: &str, labels: Labels) -> Firewall {
        let (name, rules) = (name.to_owned(), Rules::default());
        Firewall {
            id,
            name,
            labels,
            rules,
            applied_to: vec![],
            created_at: LONG_AGO,
            in_use_until: 0,
        }
    }

    pub fn foreign(world: &mut World, id: u64, name: &str, labels: Labels) -> Firewall {
        let firewall = Firewall::new(id, name, labels);
        world.foreign.add(&firewall.ledger_id());
        firewall
    }

    pub fn is_foreign(&self, world: &World) -> bool {
        world.foreign.contains(&self.ledger_id())
    }

    pub fn covers<Detail>(&self, server: &Machine<Detail>) -> bool {
        let id = server.number();
        self.applied_to.iter().any(|resource| match resource {
            Resource::Server(applied) => *applied == id,
            Resource::Selector(text) => {
                Selector::parse(text).is_ok_and(|it| it.matches(&server.labels))
            }
        })
    }

    /// Lets go of a server that is gone.
    pub fn release<Detail>(&mut self, world: &World, server: &Machine<Detail>) {
        if self.covers(server) {
            let gone_at = server.gone_at.unwrap_or(world.now);
            self.in_use_until = gone_at + world.delay(IN_USE_AFTER_LAST_SERVER);
            self.applied_to.retain(|resource| *resource != Resource::Server(server.number()));
        }
    }

    pub fn show(&self) -> Value {
        let applied_to = self.applied_to.iter().map(|resource| match resource {
            Resource::Server(id) => json!({"type": "server", "server": {"id": id}}),
            Resource::Selector(text) => {
                json!({"type": "label_selector", "label_selector": {"selector": text}})
            }
        });
        json!({
            "id": self.id, "name": self.name, "labels": self.labels,
            "created": rfc3339(self.created_at),
            "rules": self.rules.list().iter().map(|rule| &rule.shown).collect::<Vec<_>>(),
            "applied_to": applied_to.collect::<Vec<_>>(),
        })
    }

    pub fn ledger_id(&self) -> String {
        format!("firewall/{}", self.id)
    }
}

/// A rule that a person made in the console.
pub fn tcp_rule(port: u16, source: &str) -> Rule {
    let shown = json!({
        "direction": "in", "protocol": "tcp", "port": port.to_string(),
        "source_ips": [source], "destination_ips": [], "description": null,
    });
    Rule::accept_tcp(port, source, shown)
}

fn read_rule(rule: &Fields) -> Result<Rule, Invalid> {
    let way = rule.choice("direction", "in out", None)?;
    let protocol = rule.choice("protocol", "tcp udp icmp esp gre", None)?;
    let port: Option<&str> = rule.optional("port")?;
    let ports = match (protocol, port) {
        ("tcp" | "udp", Some("any")) | ("icmp" | "esp" | "gre", None) => Some(ALL_PORTS),
        ("tcp" | "udp", Some(port)) => parse_ports(port, '-'),
        _ => None,
    };
    let ports = ports
        .ok_or_else(|| Invalid::new("port", "must be a port or range, for tcp and udp only"))?;
    let sources: Vec<&str> = rule.or_default("source_ips")?;
    let destinations: Vec<&str> = rule.or_default("destination_ips")?;
    let (direction, field, peers, unused) = match way {
        "in" => (Direction::In, "source_ips", &sources, &destinations),
        _ => (Direction::Out, "destination_ips", &destinations, &sources),
    };
    let counted = (1..=100).contains(&peers.len()) && unused.is_empty();
    Invalid::unless(counted, field, "must hold 1 to 100 networks, on the rule's own side")?;
    let network = |text: &&str| text.parse::<IpNet>().ok().filter(|net| net.trunc() == *net);
    let peers = peers.iter().map(network).collect::<Option<_>>();
    let peers = peers.ok_or_else(|| Invalid::new(field, "must be CIDRs with no host bits set"))?;
    let description: Option<&str> = rule.optional("description")?;
    Invalid::unless(
        description.is_none_or(|text| text.len() <= 255),
        "description",
        "is too long",
    )?;
    let shown = json!({
        "direction": way, "protocol": protocol, "port": port, "source_ips": sources,
        "destination_ips": destinations, "description": description,
    });
    Ok(Rule::accept(direction, protocol, ports, peers, shown))
}

fn read_rules(body: &Fields) -> Result<Vec<Rule>, Invalid> {
    let rules =
        body.objects("rules", "direction protocol port source_ips destination_ips description")?;
    Invalid::unless(rules.len() <= 50, "rules", "must hold at most 50 rules")?;
    let rules: Vec<Rule> = rules.iter().map(read_rule).collect::<Result<_, _>>()?;
    let effective: usize = rules.iter().map(|rule| rule.peers.len()).sum();
    Invalid::unless(effective <= 500, "rules", "must make at most 500 effective rules")?;
    Ok(rules)
}

impl Hetzner {
    pub fn firewall(&self, id: &str) -> Result<&Firewall, Error> {
        let firewall = self.firewalls.iter().find(|it| id.parse() == Ok(it.id));
        firewall.ok_or_else(|| Error::not_found("firewall"))
    }

    fn firewall_mut(&mut self, id: &str) -> Result<&mut Firewall, Error> {
        let firewall = self.firewalls.iter_mut().find(|it| id.parse() == Ok(it.id));
        firewall.ok_or_else(|| Error::not_found("firewall"))
    }

    fn check_firewall_name(&self, name: &str) -> Result<(), Error> {
        Invalid::unless(
            (1..=128).contains(&name.len()),
            "name",
            "Length must be between 1 and 128.",
        )?;
        if self.firewalls.iter().any(|firewall| firewall.name == name) {
            return Err(Error::not_unique("name", "name is already used"));
        }
        Ok(())
    }

    fn read_resources(&self, body: &Fields, field: &str) -> Result<Vec<Resource>, Error> {
        let read = |item: &Fields| {
            let kind = item.choice("type", "server label_selector", None)?;
            let target: Fields = item.required(kind)?;
            if kind == "server" {
                let id = target.only("id")?.required::<u64>("id")?;
                return self.server(&id.to_string()).map(|_| Resource::Server(id));
            }
            let selector: String = target.only("selector")?.required("selector")?;
            Selector::parse(&selector)?;
            Ok(Resource::Selector(selector))
        };
        body.objects(field, "type server label_selector")?.iter().map(read).collect()
    }

    pub fn list_firewalls(&self, world: &World, request: &Request) -> Reply {
        let selector = Selector::of(request)?;
        let firewalls = self
            .firewalls
            .iter()
            .filter(|it| request.admits("name", &it.name) && selector.matches(&it.labels));
        listing(world, request, ("firewalls", "name label_selector"), firewalls, Firewall::show)
    }

    pub fn create_firewall(&mut self, world: &mut World, request: &Request) -> Reply {
        let body = request.fields("name labels rules apply_to")?;
        let name = body.required("name")?;
        let (labels, rules) = (read_labels(&body)?.unwrap_or_default(), read_rules(&body)?);
        let applied_to = self.read_resources(&body, "apply_to")?;
        self.check_firewall_name(name)?;
        let id = world.ids.number();
        let (rules, created_at) = (Rules::new(rules), world.now);
        let firewall =
            Firewall { rules, applied_to, created_at, ..Firewall::new(id, name, labels) };
        let action = self.actions.start(world, "set_firewall_rules", ("firewall", id), 0, false);
        let reply = json!({"firewall": firewall.show(), "actions": [action]});
        self.firewalls.push(firewall);
        Ok(json_reply(201, &reply))
    }

    pub fn update_firewall(&mut self, world: &mut World, request: &Request, id: &str) -> Reply {
        let body = request.fields("name labels")?;
        let (name, labels) = (body.optional::<String>("name")?, read_labels(&body)?);
        if let Some(name) = &name
            && *name != self.firewall(id)?.name
        {
            self.check_firewall_name(name)?;
        }
        let firewall = self.firewall_mut(id)?;
        firewall.name = name.unwrap_or_else(|| firewall.name.clone());
        firewall.labels = labels.unwrap_or_else(|| firewall.labels.clone());
        world.foreign.touch(&firewall.ledger_id());
        reply(200, "firewall", firewall.show())
    }

    pub fn delete_firewall(&mut self, world: &mut World, id: &str) -> Reply {
        let firewall = self.firewall_mut(id)?;
        if !firewall.applied_to.is_empty() || world.now < firewall.in_use_until {
            let message = format!("firewall with ID {id} is still in use");
            return Err(Error::new(422, "resource_in_use", message));
        }
        firewall.rules.replace(world, Vec::new());
        world.foreign.remove(&firewall.ledger_id());
        self.firewalls.retain(|it| id.parse() != Ok(it.id));
        Ok(empty_reply(204))
    }

    pub fn act_on_firewall(
        &mut self,
        world: &mut World,
        request: &Request,
        id: &str,
        action: &str,
    ) -> Reply {
        let resource = ("firewall", self.firewall(id)?.id);
        let (field, command) = match action {
            "set_rules" => ("rules", "set_firewall_rules"),
            "apply_to_resources" => ("apply_to", "apply_firewall"),
            "remove_from_resources" => ("remove_from", "remove_firewall"),
            _ => return Err(Error::not_found("route")),
        };
        let body = request.fields(field)?;
        body.required::<&Value>(field)?;
        if field == "rules" {
            let firewall = self.firewall_mut(id)?;
            firewall.rules.replace(world, read_rules(&body)?);
            world.foreign.touch(&firewall.ledger_id());
        } else {
            let resources = self.read_resources(&body, field)?;
            let applied_to = &mut self.firewall_mut(id)?.applied_to;
            if field == "remove_from" {
                applied_to.retain(|resource| !resources.contains(resource));
            } else if resources.iter().any(|resource| applied_to.contains(resource)) {
                let message = "firewall has already been applied to the resource";
                return Err(Error::new(422, "firewall_already_applied", message));
            } else {
                applied_to.extend(resources);
            }
        }
        let takes = if field == "rules" { 0 } else { APPLY_TIME };
        let action = self.actions.start(world, command, resource, takes, false);
        Ok(json_reply(201, &json!({"actions": [action]})))
    }
}
