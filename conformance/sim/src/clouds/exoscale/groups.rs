//! Security groups. They are the organisation's, and every zone shows them all.

use serde_json::{Value, json};

use super::Exoscale;
use super::api::{Error, Reply, read_text, uuid};
use super::operations::Effect;
use crate::framework::{
    Direction, Identified, Invalid, Packet, Request, Rule, Rules, World, reply,
};

const MAX_RULES: usize = 60;
const WRITE_TIME: u64 = 400;
const SMTP: u16 = 25;

pub struct Group {
    pub id: String,
    pub rules: Rules<Identified<String>>,
    name: String,
    description: String,
}

pub fn tcp_rule(world: &mut World, port: u16, source: &str) -> Identified<String> {
    let shown = json!({
        "flow-direction": "ingress", "protocol": "tcp", "start-port": port, "end-port": port,
        "network": source,
    });
    Identified { id: world.ids.uuid(), rule: Rule::accept_tcp(port, source, shown) }
}

fn read_rule(request: &Request) -> Result<Rule, Invalid> {
    let body = request.fields("flow-direction description network protocol start-port end-port")?;
    let direction = match body.choice("flow-direction", "ingress egress", None)? {
        "ingress" => Direction::In,
        _ => Direction::Out,
    };
    let protocol = body.choice("protocol", "tcp udp", None)?;
    let (first, last): (u16, u16) = (body.required("start-port")?, body.required("end-port")?);
    Invalid::unless(1 <= first && first <= last, "start-port", "should be from 1 to end-port")?;
    let network = body.required::<&str>("network")?.parse();
    let network = network.map_err(|_| Invalid::new("network", "should be a CIDR"))?;
    read_text(&body, "description")?;
    Ok(Rule::accept(direction, protocol, first..=last, vec![network], request.json()?.clone()))
}

/// Whether the groups of one instance pass a packet on its public interface.
pub fn pass<'a>(groups: impl Iterator<Item = &'a Group>, packet: &Packet) -> bool {
    let rules = Vec::from_iter(groups.flat_map(|group| group.rules.list()).map(|it| &it.rule));
    let is_outbound = packet.direction() == Direction::Out;
    let is_open = is_outbound && rules.iter().all(|rule| rule.direction == Direction::In);
    !(is_outbound && packet.port == SMTP)
        && (is_open || rules.iter().any(|rule| rule.matches(packet)))
}

impl Group {
    /// Somebody else's, which lets SSH in.
    pub fn foreign(world: &mut World, id: String, name: &str) -> Group {
        let rules = Rules::new(vec![tcp_rule(world, 22, "0.0.0.0/0")]);
        let group = Group { id, rules, name: name.into(), description: "Made by hand".into() };
        world.foreign.add(&group.ledger_id());
        group
    }

    pub fn ledger_id(&self) -> String {
        format!("firewall/{}", self.id)
    }

    pub fn is_foreign(&self, world: &World) -> bool {
        world.foreign.contains(&self.ledger_id())
    }

    pub fn show(&self) -> Value {
        let mut shown = json!({"id": self.id, "name": self.name, "visibility": "private"});
        if !self.description.is_empty() {
            shown["description"] = json!(self.description);
        }
        let show_rule = |Identified { id, rule }: &Identified<String>| {
            let mut shown = rule.shown.clone();
            shown["id"] = json!(id);
            shown
        };
        if !self.rules.list().is_empty() {
            shown["rules"] = self.rules.list().iter().map(show_rule).collect();
        }
        shown
    }
}

impl Exoscale {
    pub fn group(&self, id: &str) -> Result<&Group, Error> {
        let id = uuid(id)?;
        self.groups.iter().find(|it| it.id == id).ok_or_else(Error::not_found)
    }

    pub fn list_groups(&self, request: &Request) -> Reply {
        request.only_params("")?;
        reply(200, "security-groups", self.groups.iter().map(Group::show).collect())
    }

    fn change_group(&mut self, world: &mut World, id: &str, effect: Effect) -> Reply {
        self.operations.start(world, self.zone, ("security-group", id), WRITE_TIME, effect)
    }

    pub fn create_group(&mut self, world: &mut World, request: &Request) -> Reply {
        let body = request.fields("name description")?;
        let (name, description) = (read_text(&body, "name")?, read_text(&body, "description")?);
        Invalid::unless(!name.is_empty(), "name", "is required")?;
        let is_coming = self
            .operations
            .pending()
            .any(|(_, effect)| matches!(effect, Effect::AddGroup { name: it, .. } if it == name));
        let is_taken = is_coming || self.groups.iter().any(|group| group.name == name);
        if is_taken && !world.has_quirk("duplicates-accepted") {
            return Err(Error::new(409, "Conflict"));
        }
        let (id, name, description) = (world.ids.uuid(), name.into(), description.into());
        self.change_group(world, &id, Effect::AddGroup { name, description })
    }

    pub fn add_group(&mut self, id: String, name: String, description: String) {
        self.groups.push(Group { id, rules: Rules::default(), name, description });
    }

    pub fn delete_group(&mut self, world: &mut World, id: &str) -> Reply {
        self.group(id)?;
        if self.instances.iter().any(|it| it.detail.groups.iter().any(|group| group == id)) {
            return Err(Error::new(
                409,
                "Cannot delete group when it's in use by virtual machines",
            ));
        }
        self.change_group(world, id, Effect::DeleteGroup)
    }

    pub fn add_rule(&mut self, world: &mut World, request: &Request, id: &str) -> Reply {
        let (group, rule) = (self.group(id)?, read_rule(request)?);
        let coming = self.operations.pending().filter_map(|(subject, effect)| match effect {
            Effect::AddRule(rule) if subject == id => Some(rule),
            _ => None,
        });
        let rules = Vec::from_iter(group.rules.list().iter().chain(coming).map(|it| &it.rule));
        let is_same = |old: &&Rule| {
            old.direction == rule.direction
                && (&old.protocol, &old.ports, &old.peers)
                    == (&rule.protocol, &rule.ports, &rule.peers)
        };
        if rules.iter().any(is_same) && !world.has_quirk("duplicates-accepted") {
            return Err(Error::new(409, "Conflict"));
        }
        if rules.len() >= MAX_RULES {
            return Err(Error::new(
                409,
                "Usage of resource 'security-group-rule' has been exceeded",
            ));
        }
        let rule = Identified { id: world.ids.uuid(), rule };
        self.change_group(world, id, Effect::AddRule(rule))
    }

    pub fn delete_rule(&mut self, world: &mut World, id: &str, rule: &str) -> Reply {
        let rule = uuid(rule)?;
        if self.group(id)?.rules.list().iter().all(|it| it.id != rule) {
            return Err(Error::not_found());
        }
        self.change_group(world, id, Effect::DeleteRule(rule.into()))
    }

    pub fn edit_rules(
        &mut self,
        world: &mut World,
        id: &str,
        change: impl FnOnce(&mut Vec<Identified<String>>),
    ) {
        if let Some(group) = self.groups.iter_mut().find(|it| it.id == id) {
            group.rules.edit(world, change);
            world.foreign.touch(&group.ledger_id());
        }
    }

    pub fn drop_group(&mut self, world: &mut World, id: &str) {
        self.edit_rules(world, id, Vec::clear);
        for group in self.groups.extract_if(.., |it| it.id == id) {
            world.foreign.remove(&group.ledger_id());
        }
    }
}
