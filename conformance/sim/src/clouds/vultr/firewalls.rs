//! Firewall groups. Rules are added and removed one call at a time.

use ipnet::IpNet;
use serde_json::{Value, json};

use super::Vultr;
use super::api::{Error, Reply, date, listing};
use crate::framework::{
    ALL_PORTS, Direction, Identified, Invalid, LONG_AGO, Request, Rule, Rules, World, empty_reply,
    parse_ports, reply,
};

const MAX_RULES: usize = 50;

pub struct Group {
    pub id: String,
    pub rules: Rules<Identified<u64>>,
    description: String,
    created_at: u64,
}

pub fn tcp_rule(port: u16, source: &str) -> Rule {
    let (subnet, size) = source.split_once('/').unwrap_or_default();
    let shown = json!({
        "type": "v4", "ip_type": "v4", "action": "accept", "protocol": "tcp", "port": port.to_string(),
        "subnet": subnet, "subnet_size": size.parse::<u8>().ok(), "source": source, "notes": "",
    });
    Rule::accept_tcp(port, source, shown)
}

fn read_rule(request: &Request) -> Result<Rule, Invalid> {
    let body = request.fields("ip_type protocol subnet subnet_size port source notes")?;
    let ip_type = body.choice("ip_type", "v4 v6", None)?;
    let protocol = body.required::<&str>("protocol")?.to_ascii_lowercase();
    let port: &str = body.or_default("port")?;
    let ports = match (protocol.as_str(), port) {
        ("tcp" | "udp", _) => parse_ports(port, ':'),
        ("icmp" | "gre" | "esp" | "ah", "") => Some(ALL_PORTS),
        _ => None,
    };
    let ports = ports.ok_or_else(|| Invalid::new("port", "does not suit the protocol"))?;
    let (subnet, size): (&str, u64) = (body.required("subnet")?, body.required("subnet_size")?);
    let source = format!("{subnet}/{size}");
    let network =
        source.parse::<IpNet>().ok().filter(|it| it.addr().is_ipv4() == (ip_type == "v4"));
    let network =
        network.ok_or_else(|| Invalid::new("subnet", "is not a network of that ip_type"))?;
    let shown = json!({
        "type": ip_type, "ip_type": ip_type, "action": "accept", "protocol": protocol, "port": port,
        "subnet": subnet, "subnet_size": size, "source": source, "notes": body.or_default::<&str>("notes")?,
    });
    Ok(Rule::accept(Direction::In, &protocol, ports, vec![network], shown))
}

fn show_rule(Identified { id, rule }: &Identified<u64>) -> Value {
    let mut shown = rule.shown.clone();
    shown["id"] = json!(id);
    shown
}

/// A description that is too long is cut without a word.
fn read_description(request: &Request) -> Result<String, Invalid> {
    Ok(request
        .fields("description")?
        .or_default::<&str>("description")?
        .chars()
        .take(255)
        .collect())
}

impl Group {
    /// Somebody else's, which lets SSH in.
    pub fn foreign(world: &mut World, id: String, description: &str) -> Group {
        let rules = Rules::new(vec![Identified { id: 1, rule: tcp_rule(22, "0.0.0.0/0") }]);
        let group = Group { id, rules, description: description.into(), created_at: LONG_AGO };
        world.foreign.add(&group.ledger_id());
        group
    }

    pub fn is_foreign(&self, world: &World) -> bool {
        world.foreign.contains(&self.ledger_id())
    }

    /// Gives the rule the group's next number.
    pub fn number(&self, rule: Rule) -> Identified<u64> {
        Identified { id: self.rules.list().iter().map(|it| it.id).max().unwrap_or(0) + 1, rule }
    }

    pub fn show(&self) -> Value {
        json!({
            "id": self.id, "description": self.description,
            "date_created": date(self.created_at), "date_modified": date(self.created_at),
            "rule_count": self.rules.list().len(), "max_rule_count": MAX_RULES,
        })
    }

    pub fn describe(&mut self, world: &mut World, request: &Request) -> Reply {
        self.description = read_description(request)?;
        world.foreign.touch(&self.ledger_id());
        Ok(empty_reply(204))
    }

    pub fn list_rules(&self, world: &World, request: &Request) -> Reply {
        listing(world, request, ("firewall_rules", ""), self.rules.list(), show_rule)
    }

    pub fn get_rule(&self, number: &str) -> Reply {
        reply(200, "firewall_rule", show_rule(self.rule(number)?))
    }

    pub fn add_rule(&mut self, world: &mut World, request: &Request) -> Reply {
        let new = self.number(read_rule(request)?);
        let same = |old: &Rule| {
            (&old.protocol, &old.ports, &old.peers)
                == (&new.rule.protocol, &new.rule.ports, &new.rule.peers)
        };
        if self.rules.list().iter().any(|old| same(&old.rule)) {
            return Err(Error::new(400, "This rule is already defined "));
        }
        if self.rules.list().len() >= MAX_RULES {
            return Err(Error::new(
                400,
                "You have reached the maximum number of rules for this group.",
            ));
        }
        let shown = show_rule(&new);
        self.rules.edit(world, |rules| rules.push(new));
        world.foreign.touch(&self.ledger_id());
        reply(201, "firewall_rule", shown)
    }

    fn rule(&self, number: &str) -> Result<&Identified<u64>, Error> {
        let rule = self.rules.list().iter().find(|rule| number.parse() == Ok(rule.id));
        rule.ok_or_else(|| Error::new(404, "Firewall rule not found."))
    }

    pub fn ledger_id(&self) -> String {
        format!("firewall/{}", self.id)
    }
}

impl Vultr {
    pub fn group(&self, id: &str) -> Result<&Group, Error> {
        self.groups.iter().find(|it| it.id == id).ok_or_else(no_such_group)
    }

    pub fn group_mut(&mut self, id: &str) -> Result<&mut Group, Error> {
        self.groups.iter_mut().find(|it| it.id == id).ok_or_else(no_such_group)
    }

    pub fn create_group(&mut self, world: &mut World, request: &Request) -> Reply {
        let description = read_description(request)?;
        let group = Group {
            id: world.ids.uuid(),
            rules: Rules::default(),
            description,
            created_at: world.now,
        };
        let shown = group.show();
        self.groups.push(group);
        reply(201, "firewall_group", shown)
    }

    pub fn delete_group(&mut self, world: &mut World, id: &str) -> Reply {
        let group = self.group_mut(id)?;
        group.rules.replace(world, Vec::new());
        world.foreign.remove(&group.ledger_id());
        self.groups.retain(|group| group.id != id);
        for instance in self.instances.iter_mut().filter(|it| it.detail.group == id) {
            instance.detail.group.clear();
            world.hazard("A firewall group in use was deleted, which leaves its instances open.");
        }
        Ok(empty_reply(204))
    }

    pub fn delete_rule(&mut self, world: &mut World, id: &str, number: &str) -> Reply {
        let in_use = self.instances.iter().any(|instance| instance.detail.group == id);
        let group = self.group_mut(id)?;
        let number = group.rule(number)?.id;
        group.rules.edit(world, |rules| rules.retain(|rule| rule.id != number));
        world.foreign.touch(&group.ledger_id());
        world.hazard_if(
            in_use && group.rules.list().is_empty(),
            "The last rule of a firewall group in use was deleted, which leaves its instances open.",
        );
        Ok(empty_reply(204))
    }
}

fn no_such_group() -> Error {
    Error::new(404, "Firewall group not found.")
}
