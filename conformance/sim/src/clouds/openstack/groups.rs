//! Security groups. Their names repeat, and one quota counts the rules of them all.

use serde_json::{Value, json};

use super::api::{Call, Error, Reply, resource, with};
use super::{OpenStack, PROJECT};
use crate::framework::{
    ALL_PORTS, Direction, Fields, Identified, Invalid, Packet, Rule, Rules, Traffic, World,
    empty_reply, parse_cidr, reply, rfc3339,
};

/// Three times the default, so that several full firewalls fit.
pub const RULE_QUOTA: u16 = 300;
const RULE_FIELDS: &str = "security_group_id direction ethertype protocol port_range_min port_range_max remote_ip_prefix description";

pub struct Group {
    pub id: String,
    pub region: &'static str,
    pub name: String,
    pub description: String,
    stateful: bool,
    pub rules: Rules<Identified<String>>,
    created_at: u64,
}

/// Reads a rule as a request writes it.
fn read_rule(world: &mut World, body: Fields) -> Result<Identified<String>, Error> {
    let direction = body.choice("direction", "ingress egress", None)?;
    let family = body.choice("ethertype", "IPv4 IPv6", Some("IPv4"))?;
    let protocol =
        body.has("protocol").then(|| body.choice("protocol", "tcp udp", None)).transpose()?;
    let ports =
        match (body.optional::<u16>("port_range_min")?, body.optional("port_range_max")?, protocol)
        {
            // Neutron stores the whole range as none.
            (None, None, _) | (Some(1), Some(u16::MAX), Some(_)) => None,
            (Some(first), Some(last), Some(_)) if 1 <= first && first <= last => {
                Some((first, last))
            }
            _ => {
                return Err(Error::new(
                    400,
                    "SecurityGroupInvalidPortRange",
                    "For TCP/UDP protocols, port_range_min must be <= port_range_max",
                ));
            }
        };
    let prefix = body.optional::<&str>("remote_ip_prefix")?;
    let anywhere = if family == "IPv6" { "::/0" } else { "0.0.0.0/0" };
    let peer = parse_cidr(prefix.unwrap_or(anywhere))
        .ok_or_else(|| Invalid::new("remote_ip_prefix", "is not a CIDR"))?;
    if peer.addr().is_ipv6() != (family == "IPv6") {
        let message = format!("Conflicting value ethertype {family} for CIDR {peer}");
        return Err(Error::new(400, "SecurityGroupRuleParameterConflict", message));
    }
    let (prefix, time) = (prefix.map(|_| peer.to_string()), rfc3339(world.now));
    let shown = json!({
        "direction": direction, "ethertype": family, "protocol": protocol,
        "port_range_min": ports.map(|it| it.0), "port_range_max": ports.map(|it| it.1),
        "remote_ip_prefix": prefix, "normalized_cidr": prefix, "remote_group_id": null, "remote_address_group_id": null,
        "description": body.optional::<&str>("description")?, "project_id": PROJECT, "tenant_id": PROJECT,
        "created_at": time, "updated_at": time, "revision_number": 0,
    });
    let direction = if direction == "ingress" { Direction::In } else { Direction::Out };
    let ports = ports.map_or(ALL_PORTS, |(first, last)| first..=last);
    let rule = Rule::accept(direction, protocol.unwrap_or("any"), ports, vec![peer], shown);
    Ok(Identified { id: world.ids.uuid(), rule })
}

fn rules_of(world: &mut World, written: &[Value]) -> Vec<Identified<String>> {
    written.iter().filter_map(|rule| read_rule(world, Fields::open(rule).ok()?).ok()).collect()
}

fn tcp_rule(port: u16, source: &str) -> Value {
    json!({"direction": "ingress", "protocol": "tcp", "port_range_min": port, "port_range_max": port, "remote_ip_prefix": source})
}

/// A description makes no difference.
fn is_same(a: &Rule, b: &Rule) -> bool {
    (a.direction, &a.protocol, &a.ports, &a.peers) == (b.direction, &b.protocol, &b.ports, &b.peers)
}

impl Group {
    pub fn new(world: &mut World, region: &'static str, id: String, name: &str) -> Group {
        let is_odd = world.has_quirk("odd-group-defaults");
        let defaults = match is_odd {
            true => vec![tcp_rule(22, "0.0.0.0/0")],
            false => {
                ["IPv4", "IPv6"].map(|it| json!({"direction": "egress", "ethertype": it})).into()
            }
        };
        let rules = Rules::new(rules_of(world, &defaults));
        Group {
            id,
            region,
            name: name.into(),
            description: String::new(),
            stateful: !is_odd,
            rules,
            created_at: world.now,
        }
    }

    pub fn into_foreign(self, world: &mut World) -> Group {
        world.foreign.add(&self.ledger_id());
        self
    }

    pub fn plant(&mut self, world: &mut World, port: u16, source: &str) {
        for rule in rules_of(world, &[tcp_rule(port, source)]) {
            self.rules.plant(world, rule);
        }
    }

    pub fn ledger_id(&self) -> String {
        format!("firewall/{}", self.id)
    }

    pub fn passes(&self, packet: &Packet) -> bool {
        (self.stateful || packet.traffic != Traffic::Reply)
            && self.rules.list().iter().any(|it| it.rule.matches(packet))
    }

    fn show_rule(&self, rule: &Identified<String>) -> Value {
        with(rule.rule.shown.clone(), json!({"id": rule.id, "security_group_id": self.id}))
    }

    pub fn show(&self) -> Value {
        let rules = Vec::from_iter(self.rules.list().iter().map(|rule| self.show_rule(rule)));
        resource(
            &self.id,
            PROJECT,
            self.created_at,
            json!({
                "name": self.name, "description": self.description, "stateful": self.stateful, "shared": false,
                "security_group_rules": rules,
            }),
        )
    }
}

impl OpenStack {
    fn group_index(&self, region: &str, id: &str) -> Result<usize, Error> {
        let index = self.groups.iter().position(|it| it.region == region && it.id == id);
        index.ok_or_else(|| {
            Error::new(404, "SecurityGroupNotFound", format!("Security group {id} does not exist"))
        })
    }

    pub fn group(&self, region: &str, id: &str) -> Result<&Group, Error> {
        Ok(&self.groups[self.group_index(region, id)?])
    }

    pub fn rules_in(&self, region: &str) -> usize {
        self.groups.iter().filter(|it| it.region == region).map(|it| it.rules.list().len()).sum()
    }

    /// Neutron knows of a server only once it has a port.
    fn check_unused(&self, world: &World, id: &str) -> Result<(), Error> {
        if self
            .servers
            .iter()
            .any(|it| it.has_port(world) && it.detail.groups.iter().any(|own| own == id))
        {
            return Err(Error::new(
                409,
                "SecurityGroupInUse",
                format!("Security Group {id} in use."),
            ));
        }
        Ok(())
    }

    pub fn list_groups(&self, world: &World, call: &Call) -> Reply {
        let wanted = self
            .groups
            .iter()
            .filter(|it| it.region == call.region && call.request.admits("name", &it.name));
        call.filtered(
            world,
            ("security_groups", "name project_id"),
            wanted.map(Group::show).collect(),
        )
    }

    pub fn create_group(&mut self, world: &mut World, call: &Call) -> Reply {
        let body = call
            .request
            .fields("security_group")?
            .required::<Fields>("security_group")?
            .only("name description")?;
        let (name, description): (&str, String) =
            (body.required("name")?, body.or_default("description")?);
        Invalid::unless(
            name.len().max(description.len()) <= 255,
            "name or description",
            "exceeds maximum length of 255",
        )?;
        let id = world.ids.uuid();
        let group = Group { description, ..Group::new(world, call.region, id, name) };
        if self.rules_in(call.region) + group.rules.list().len() > RULE_QUOTA.into() {
            return Err(Error::over_quota("security_group_rule"));
        }
        let shown = group.show();
        self.groups.push(group);
        reply(201, "security_group", shown)
    }

    pub fn update_group(&mut self, world: &mut World, call: &Call, id: &str) -> Reply {
        let index = self.group_index(call.region, id)?;
        let body = call
            .request
            .fields("security_group")?
            .required::<Fields>("security_group")?
            .only("stateful")?;
        self.check_unused(world, id)?;
        let group = &mut self.groups[index];
        group.stateful = body.required("stateful")?;
        world.foreign.touch(&group.ledger_id());
        reply(200, "security_group", group.show())
    }

    pub fn delete_group(&mut self, world: &mut World, call: &Call, id: &str) -> Reply {
        let index = self.group_index(call.region, id)?;
        self.check_unused(world, id)?;
        world.hazard_if(
            self.servers
                .iter()
                .any(|it| world.now < it.ready_at && it.detail.groups.iter().any(|own| own == id)),
            "A security group was deleted while a server was being built behind it.",
        );
        let mut group = self.groups.remove(index);
        group.rules.replace(world, Vec::new());
        world.foreign.remove(&group.ledger_id());
        Ok(empty_reply(204))
    }

    pub fn create_rules(&mut self, world: &mut World, call: &Call) -> Reply {
        let bodies = call
            .request
            .fields("security_group_rules")?
            .objects("security_group_rules", RULE_FIELDS)?;
        let ids = bodies
            .iter()
            .map(|it| it.required("security_group_id"))
            .collect::<Result<Vec<&str>, _>>()?;
        let id = ids.first().filter(|first| ids.iter().all(|id| id == *first));
        let index = self.group_index(
            call.region,
            id.ok_or_else(|| {
                Error::bad("Only allowed to update rules for one security profile at a time")
            })?,
        )?;
        if self.rules_in(call.region) + bodies.len() > RULE_QUOTA.into() {
            return Err(Error::over_quota("security_group_rule"));
        }
        let group = &mut self.groups[index];
        let mut added: Vec<Identified<String>> = Vec::new();
        for body in bodies {
            let rule = read_rule(world, body)?;
            if let Some(same) =
                group.rules.list().iter().chain(&added).find(|it| is_same(&it.rule, &rule.rule))
            {
                let message =
                    format!("Security group rule already exists. Rule id is {}.", same.id);
                return Err(Error::new(409, "SecurityGroupRuleExists", message));
            }
            added.push(rule);
        }
        let shown = added.iter().map(|rule| group.show_rule(rule)).collect();
        group.rules.edit(world, |rules| rules.extend(added));
        world.foreign.touch(&group.ledger_id());
        reply(201, "security_group_rules", shown)
    }

    pub fn delete_rule(&mut self, world: &mut World, call: &Call, id: &str) -> Reply {
        let group = self
            .groups
            .iter_mut()
            .find(|it| it.region == call.region && it.rules.list().iter().any(|it| it.id == id));
        let group = group.ok_or_else(|| {
            Error::new(
                404,
                "SecurityGroupRuleNotFound",
                format!("Security group rule {id} does not exist"),
            )
        })?;
        group.rules.edit(world, |rules| rules.retain(|rule| rule.id != id));
        world.foreign.touch(&group.ledger_id());
        Ok(empty_reply(204))
    }
}
