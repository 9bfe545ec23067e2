//! Security groups. They are zonal, their names are not unique, and their rules carry no mark.

use serde_json::{Value, json};

use super::api::{Error, Reply, check_project, date, is_asked_for, listing};
use super::catalogue::default_group_id;
use super::servers::Server;
use super::{PROJECT, REGION, Scaleway};
use crate::framework::{
    ALL_PORTS, Direction, Fields, Identified, Invalid, LONG_AGO, Machine, Packet, Request, Rule,
    Rules, Traffic, World, empty_reply, parse_cidr, reply,
};

const GROUP_FIELDS: &str = "name description tags stateful inbound_default_policy outbound_default_policy enable_default_security";
const RULE_FIELDS: &str =
    "protocol direction action ip_range dest_port_from dest_port_to position editable";

/// The cloud's own rules block these, and come in every list of rules.
const SMTP_PORTS: [u16; 3] = [25, 465, 587];

/// The port on which a machine awaits a reply.
const EPHEMERAL_PORT: u16 = 45_000;

pub struct Group {
    pub id: String,
    pub name: String,
    pub rules: Rules<Identified<String>>,
    zone: &'static str,
    options: Options,
    created_at: u64,
}

#[derive(Clone)]
struct Options {
    description: Option<String>,
    tags: Vec<String>,
    stateful: bool,
    inbound_policy: &'static str,
    outbound_policy: &'static str,
    blocks_smtp: bool,
}

impl Options {
    const DEFAULT: Options = Options {
        description: None,
        tags: Vec::new(),
        stateful: false,
        inbound_policy: "accept",
        outbound_policy: "accept",
        blocks_smtp: true,
    };

    fn amended(self, body: &Fields) -> Result<Options, Invalid> {
        Ok(Options {
            description: body.optional("description")?.or(self.description),
            tags: body.optional("tags")?.unwrap_or(self.tags),
            stateful: body.optional("stateful")?.unwrap_or(self.stateful),
            inbound_policy: body.choice(
                "inbound_default_policy",
                "accept drop",
                Some(self.inbound_policy),
            )?,
            outbound_policy: body.choice(
                "outbound_default_policy",
                "accept drop",
                Some(self.outbound_policy),
            )?,
            blocks_smtp: body.optional("enable_default_security")?.unwrap_or(self.blocks_smtp),
        })
    }
}

pub fn tcp_rule(world: &mut World, port: u16, source: &str) -> Identified<String> {
    let shown = json!({
        "protocol": "TCP", "direction": "inbound", "action": "accept", "ip_range": source,
        "dest_port_from": port, "dest_port_to": null,
    });
    Identified { id: world.ids.uuid(), rule: Rule::accept_tcp(port, source, shown) }
}

fn read_rule(world: &mut World, body: &Fields) -> Result<Identified<String>, Invalid> {
    let protocol = body.choice("protocol", "TCP UDP ICMP ANY", None)?;
    let (way, action) = (
        body.choice("direction", "inbound outbound", None)?,
        body.choice("action", "accept drop", None)?,
    );
    let network = parse_cidr(body.required("ip_range")?)
        .ok_or_else(|| Invalid::new("ip_range", "must be a CIDR"))?;
    let has_ports = matches!(protocol, "TCP" | "UDP");
    let from = body.optional::<u16>("dest_port_from")?.filter(|_| has_ports);
    // A range of one port reads back with no end.
    let to =
        body.optional::<u16>("dest_port_to")?.filter(|to| from.is_some_and(|from| from != *to));
    Invalid::unless(to.is_none() || from < to, "dest_port_to", "must not be below dest_port_from")?;
    let shown = json!({
        "protocol": protocol, "direction": way, "action": action, "ip_range": network.to_string(),
        "dest_port_from": from, "dest_port_to": to,
    });
    let rule = Rule {
        shown,
        direction: if way == "inbound" { Direction::In } else { Direction::Out },
        protocol: protocol.into(),
        ports: vec![from.map_or(ALL_PORTS, |from| from..=to.unwrap_or(from))],
        peers: vec![network],
        accept: action == "accept",
    };
    Ok(Identified { id: body.optional("id")?.unwrap_or_else(|| world.ids.uuid()), rule })
}

impl Group {
    /// The group that a server gets when its create names none. It lets everything in.
    pub fn project_default(world: &mut World, zone: &'static str) -> Group {
        let (id, name) = (default_group_id(zone), "Default security group".into());
        let options = Options { stateful: true, ..Options::DEFAULT };
        let group =
            Group { id, name, rules: Rules::default(), zone, options, created_at: LONG_AGO };
        world.foreign.add(&group.ledger_id());
        group
    }

    /// Somebody else's, which lets SSH in and everything out.
    pub fn foreign(world: &mut World, id: String, name: &str, tags: Vec<String>) -> Group {
        let rules = Rules::new(vec![tcp_rule(world, 22, "0.0.0.0/0")]);
        let options = Options { tags, stateful: true, inbound_policy: "drop", ..Options::DEFAULT };
        let group =
            Group { id, name: name.into(), rules, zone: REGION, options, created_at: LONG_AGO };
        world.foreign.add(&group.ledger_id());
        group
    }

    pub fn is_foreign(&self, world: &World) -> bool {
        world.foreign.contains(&self.ledger_id())
    }

    pub fn passes(&self, packet: &Packet) -> bool {
        let Options { stateful, inbound_policy, outbound_policy, blocks_smtp, .. } = self.options;
        if packet.traffic == Traffic::Reply && !stateful {
            return self.passes(&Packet {
                traffic: Traffic::Inbound,
                port: EPHEMERAL_PORT,
                ..*packet
            });
        }
        let inbound = packet.direction() == Direction::In;
        let is_mail = !inbound && packet.protocol == "tcp" && SMTP_PORTS.contains(&packet.port);
        let policy = if inbound { inbound_policy } else { outbound_policy };
        let first = self.rules.list().iter().find(|it| it.rule.matches(packet));
        !(is_mail && blocks_smtp) && first.map_or(policy == "accept", |it| it.rule.accept)
    }

    pub fn show_rules(&self) -> Vec<Value> {
        let ports = SMTP_PORTS.iter().filter(|_| self.options.blocks_smtp);
        let blocks = ports.flat_map(|port| ["0.0.0.0/0", "::/0"].map(|range| (port, range))).zip(1..).map(|((port, range), position)| {
            json!({
                "id": format!("11111111-2222-4333-8444-{position:012}"), "protocol": "TCP", "direction": "outbound",
                "action": "drop", "ip_range": range, "dest_port_from": port, "dest_port_to": null,
                "position": position, "editable": false, "zone": self.zone,
            })
        });
        blocks
            .chain(
                self.rules
                    .list()
                    .iter()
                    .zip(1..)
                    .map(|(rule, position)| self.show_rule(rule, position)),
            )
            .collect()
    }

    fn show_rule(&self, Identified { id, rule }: &Identified<String>, position: usize) -> Value {
        let mut shown = rule.shown.clone();
        shown["id"] = json!(id);
        shown["position"] = json!(position);
        shown["editable"] = json!(true);
        shown["zone"] = json!(self.zone);
        shown
    }

    pub fn add_rule(&mut self, world: &mut World, request: &Request) -> Reply {
        let body = request.fields(RULE_FIELDS)?;
        let last = self.rules.list().len() + 1;
        let position =
            body.optional("position")?.filter(|at| (1..last).contains(at)).unwrap_or(last);
        let rule = read_rule(world, &body)?;
        let shown = self.show_rule(&rule, position);
        self.rules.edit(world, |rules| rules.insert(position - 1, rule));
        world.foreign.touch(&self.ledger_id());
        reply(201, "rule", shown)
    }

    pub fn replace_rules(&mut self, world: &mut World, request: &Request) -> Reply {
        let mut rules = Vec::new();
        for rule in request.fields("rules")?.objects("rules", &format!("id zone {RULE_FIELDS}"))? {
            if rule.optional("editable")? != Some(false) {
                rules.push(read_rule(world, &rule)?);
            }
        }
        self.rules.replace(world, rules);
        world.foreign.touch(&self.ledger_id());
        reply(200, "rules", self.show_rules().into())
    }

    pub fn delete_rule(&mut self, world: &mut World, id: &str) -> Reply {
        if !self.rules.list().iter().any(|rule| rule.id == id) {
            let is_the_clouds = self.show_rules().iter().any(|rule| rule["id"] == id);
            Invalid::unless(!is_the_clouds, "security_group_rule_id", "the rule is not editable")?;
            return Err(Error::not_found("instance_security_group_rule", id));
        }
        self.rules.edit(world, |rules| rules.retain(|rule| rule.id != id));
        world.foreign.touch(&self.ledger_id());
        Ok(empty_reply(204))
    }

    pub fn ledger_id(&self) -> String {
        format!("firewall/{}", self.id)
    }
}

impl Scaleway {
    pub fn group(&self, zone: &str, id: &str) -> Result<&Group, Error> {
        let group = self.groups.iter().find(|it| it.zone == zone && it.id == id);
        group.ok_or_else(|| Error::not_found("instance_security_group", id))
    }

    pub fn group_mut(&mut self, zone: &str, id: &str) -> Result<&mut Group, Error> {
        let group = self.groups.iter_mut().find(|it| it.zone == zone && it.id == id);
        group.ok_or_else(|| Error::not_found("instance_security_group", id))
    }

    pub fn group_of(&self, server: &Machine<Server>) -> Option<&Group> {
        self.groups.iter().find(|group| group.id == server.detail.group)
    }

    pub fn show_group(&self, group: &Group) -> Value {
        let servers = self.servers.iter().filter(|server| server.detail.group == group.id);
        let (options, is_default) = (&group.options, group.id == default_group_id(group.zone));
        json!({
            "id": group.id, "name": group.name, "description": options.description, "tags": options.tags,
            "stateful": options.stateful, "enable_default_security": options.blocks_smtp,
            "inbound_default_policy": options.inbound_policy, "outbound_default_policy": options.outbound_policy,
            "organization": PROJECT, "project": PROJECT, "project_default": is_default, "organization_default": is_default,
            "servers": servers.map(|it| json!({"id": it.id, "name": it.name})).collect::<Vec<_>>(),
            "creation_date": date(group.created_at), "modification_date": date(group.created_at),
            "state": "available", "zone": group.zone,
        })
    }

    pub fn list_groups(&self, world: &World, request: &Request, zone: &str) -> Reply {
        let groups = self
            .groups
            .iter()
            .filter(|it| it.zone == zone && is_asked_for(request, &it.name, &it.options.tags));
        listing(world, request, ("security_groups", "project name tags"), groups, |it| {
            self.show_group(it)
        })
    }

    pub fn create_group(
        &mut self,
        world: &mut World,
        request: &Request,
        zone: &'static str,
    ) -> Reply {
        let body = request.fields(&format!("project project_default {GROUP_FIELDS}"))?;
        check_project(&body)?;
        let (name, options) = (body.required("name")?, Options::DEFAULT.amended(&body)?);
        world.hazard_if(
            body.or_default("project_default")?,
            "A security group was made the project's default.",
        );
        let group = Group {
            id: world.ids.uuid(),
            name,
            rules: Rules::default(),
            zone,
            options,
            created_at: world.now,
        };
        let shown = self.show_group(&group);
        self.groups.push(group);
        reply(201, "security_group", shown)
    }

    pub fn update_group(
        &mut self,
        world: &mut World,
        request: &Request,
        zone: &str,
        id: &str,
    ) -> Reply {
        let group = self.group_mut(zone, id)?;
        let body = request.fields(GROUP_FIELDS)?;
        let name = body.optional("name")?.unwrap_or_else(|| group.name.clone());
        (group.name, group.options) = (name, group.options.clone().amended(&body)?);
        world.foreign.touch(&group.ledger_id());
        reply(200, "security_group", self.show_group(self.group(zone, id)?))
    }

    pub fn delete_group(&mut self, world: &mut World, zone: &str, id: &str) -> Reply {
        let in_use = id == default_group_id(zone)
            || self.servers.iter().any(|server| server.detail.group == id);
        let group = self.group_mut(zone, id)?;
        if in_use {
            return Err(Error(
                409,
                json!({"type": "conflict", "message": "Group is in use. You cannot delete it."}),
            ));
        }
        group.rules.replace(world, Vec::new());
        world.foreign.remove(&group.ledger_id());
        self.groups.retain(|group| group.id != id);
        Ok(empty_reply(204))
    }
}
