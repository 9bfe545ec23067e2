//! Network security groups. Their names are not unique, and their rules only ever add.

use serde_json::{Value, json};

use super::api::{Call, check_compartment, read_tags, timestamp};
use super::error::{Answer, Fault};
use super::instances::{Instance, part_id};
use super::network::vcn;
use super::regions::Region;
use super::{COMPARTMENT, Oci};
use crate::clouds::cursor::numbered;
use crate::framework::{
    ALL_PORTS, Direction, Fields, Identified, Invalid, LONG_AGO, Labels, Machine, Packet, Rule,
    Rules, SECOND, World, empty_reply, ok, parse_cidr,
};

const PROVISIONING: u64 = 2 * SECOND;
/// In both directions together.
const MAX_RULES: usize = 120;
const MAX_RULES_PER_CALL: usize = 25;
const RULE_MEMBERS: &str = "direction protocol source sourceType destination destinationType \
    isStateless tcpOptions udpOptions icmpOptions description";

pub struct Group {
    pub id: String,
    pub rules: Rules<Identified<String>>,
    position: u64,
    region: &'static str,
    vcn: String,
    name: String,
    tags: Labels,
    created_at: u64,
}

impl Group {
    /// One that was there before the caller came. Its id follows from its name.
    pub fn established(world: &mut World, region: &Region, name: &str, tags: Labels) -> Group {
        Group {
            id: region.ocid("networksecuritygroup", name),
            rules: Rules::default(),
            position: world.ids.number(),
            region: region.name,
            vcn: vcn(region),
            name: name.to_owned(),
            tags,
            created_at: LONG_AGO,
        }
    }

    /// Adds somebody else's rule.
    pub fn plant_rule(&mut self, world: &mut World, port: u16, source: &str) {
        let shown = json!({
            "direction": "INGRESS", "protocol": "6", "source": source, "sourceType": "CIDR_BLOCK",
            "isStateless": false, "tcpOptions": {"destinationPortRange": {"min": port, "max": port}},
        });
        let rule = identified(world, Rule::accept_tcp(port, source, shown));
        self.rules.plant(world, rule);
    }

    fn state(&self, world: &World) -> &'static str {
        if world.has_passed(self.created_at, PROVISIONING) { "AVAILABLE" } else { "PROVISIONING" }
    }

    pub fn check_available(&self, world: &World) -> Answer<()> {
        match self.state(world) {
            "AVAILABLE" => Ok(()),
            state => Err(Fault::new(409, "IncorrectState", format!("{} is {state}.", self.id))),
        }
    }

    fn show(&self, world: &World) -> Value {
        json!({
            "id": self.id, "compartmentId": COMPARTMENT, "vcnId": self.vcn, "displayName": self.name,
            "lifecycleState": self.state(world), "timeCreated": timestamp(self.created_at),
            "freeformTags": self.tags, "definedTags": {},
        })
    }
}

fn identified(world: &mut World, rule: Rule) -> Identified<String> {
    Identified { id: world.ids.hex(6).to_uppercase(), rule }
}

fn show_rule(Identified { id, rule }: &Identified<String>) -> Value {
    let mut shown = rule.shown.clone();
    shown["id"] = json!(id);
    shown["isValid"] = json!(true);
    shown
}

/// Managing groups takes more than `use virtual-network-family`.
fn check_policy(world: &World) -> Answer<()> {
    if world.has_quirk("no-group-policy") { Err(Fault::unknown()) } else { Ok(()) }
}

impl Oci {
    pub fn group(&self, region: &Region, id: &str) -> Option<&Group> {
        self.groups.iter().find(|group| group.id == id && group.region == region.name)
    }

    fn members<'a>(&'a self, id: &'a str) -> impl Iterator<Item = &'a Machine<Instance>> {
        let holds =
            move |it: &&Machine<Instance>| it.detail.security_groups.iter().any(|it| it == id);
        self.instances.iter().filter(holds)
    }

    /// Whether a rule of one of the instance's groups lets the packet through.
    pub fn groups_admit(&self, instance: &Instance, packet: &Packet) -> bool {
        let groups = self.groups.iter().filter(|it| instance.security_groups.contains(&it.id));
        groups.flat_map(|group| group.rules.list()).any(|Identified { rule, .. }| {
            let group = rule.shown["source"].as_str().unwrap_or_default();
            rule.matches(packet)
                || rule.covers_port(packet) && self.members(group).any(|it| it.is_peer_in(packet))
        })
    }

    pub fn security_groups(&mut self, call: &mut Call, route: &[&str]) -> Answer {
        let method = call.request.method.as_str();
        let [id, rest @ ..] = route else {
            return match method {
                "GET" => self.list_groups(call),
                "POST" => self.create_group(call),
                _ => Err(Fault::unknown()),
            };
        };
        let group = self.group(call.region, id).ok_or_else(Fault::unknown)?;
        if call.request.is_write() {
            check_policy(call.world)?;
            group.check_available(call.world)?;
        }
        match (method, rest) {
            ("GET", []) => ok(group.show(call.world)),
            ("GET", ["securityRules"]) => {
                call.request.only_params("direction limit page sortBy sortOrder")?;
                let rules = numbered(group.rules.list()).filter(|(_, it)| {
                    let direction = it.rule.shown["direction"].as_str().unwrap_or_default();
                    call.request.admits("direction", direction)
                });
                call.page(rules, 50, show_rule)
            }
            ("GET", ["vnics"]) => {
                call.request.only_params("limit page sortBy sortOrder")?;
                call.page(self.members(id).map(|it| (it.detail.position, it)), 4, |machine| {
                    json!({
                        "vnicId": part_id("vnic", machine), "resourceId": machine.id,
                        "timeAssociated": timestamp(machine.created_at),
                    })
                })
            }
            ("POST", ["actions", "addSecurityRules"]) => self.add_rules(call, id),
            ("POST", ["actions", "removeSecurityRules"]) => self.remove_rules(call, id),
            ("DELETE", []) => self.delete_group(call.world, id),
            _ => Err(Fault::unknown()),
        }
    }

    fn list_groups(&self, call: &Call) -> Answer {
        call.check_listing("vcnId displayName lifecycleState sortBy sortOrder")?;
        let listed = self.groups.iter().filter(|group| {
            group.region == call.region.name
                && call.request.admits("vcnId", &group.vcn)
                && call.request.admits("displayName", &group.name)
                && call.request.admits("lifecycleState", group.state(call.world))
        });
        call.page(listed.map(|group| (group.position, group)), 4, |group| group.show(call.world))
    }

    fn create_group(&mut self, call: &mut Call) -> Answer {
        let body =
            call.request.fields("compartmentId vcnId displayName freeformTags definedTags")?;
        check_compartment(body.required("compartmentId")?)?;
        check_policy(call.world)?;
        if body.required::<&str>("vcnId")? != vcn(call.region) {
            return Err(Fault::unknown());
        }
        let name = body.optional("displayName")?.unwrap_or("networksecuritygroup");
        let fits = (1..=255).contains(&name.len());
        Invalid::unless(fits, "displayName", "must have 1 to 255 characters")?;
        let group = Group {
            id: call.region.ocid("networksecuritygroup", &call.world.ids.hex(16)),
            created_at: call.world.now,
            ..Group::established(call.world, call.region, name, read_tags(body)?)
        };
        let shown = group.show(call.world);
        self.groups.push(group);
        ok(shown)
    }

    fn delete_group(&mut self, world: &mut World, id: &str) -> Answer {
        if self.members(id).next().is_some() {
            let message = format!("NSG {id} cannot be deleted since it still has vnics attached.");
            return Err(Fault::new(412, "PreconditionFailed", message));
        }
        for mut group in self.groups.extract_if(.., |group| group.id == id) {
            group.rules.replace(world, Vec::new());
        }
        world.foreign.remove(id);
        Ok(empty_reply(204))
    }

    fn rules_mut(&mut self, id: &str) -> Answer<&mut Rules<Identified<String>>> {
        let group = self.groups.iter_mut().find(|group| group.id == id);
        Ok(&mut group.ok_or_else(Fault::unknown)?.rules)
    }

    /// A rule that the group has already is added again.
    fn add_rules(&mut self, call: &mut Call, id: &str) -> Answer {
        let asked = call.request.fields("securityRules")?.objects("securityRules", RULE_MEMBERS)?;
        check_batch("securityRules", asked.len())?;
        let mut added = Vec::new();
        for fields in asked {
            added.push(identified(call.world, self.read_rule(call.region, fields)?));
        }
        let rules = self.rules_mut(id)?;
        if rules.list().len() + added.len() > MAX_RULES {
            let message = format!("A network security group holds at most {MAX_RULES} rules.");
            return Err(Fault::new(400, "LimitExceeded", message));
        }
        let shown: Vec<Value> = added.iter().map(show_rule).collect();
        rules.edit(call.world, |rules| rules.extend(added));
        call.world.foreign.touch(id);
        ok(json!({"securityRules": shown}))
    }

    fn remove_rules(&mut self, call: &mut Call, id: &str) -> Answer {
        let ids: Vec<String> =
            call.request.fields("securityRuleIds")?.required("securityRuleIds")?;
        check_batch("securityRuleIds", ids.len())?;
        let rules = self.rules_mut(id)?;
        let exist = ids.iter().all(|id| rules.list().iter().any(|rule| rule.id == *id));
        Invalid::unless(exist, "securityRuleIds", "names a rule that the group does not have")?;
        rules.edit(call.world, |rules| rules.retain(|rule| !ids.contains(&rule.id)));
        call.world.foreign.touch(id);
        Ok(empty_reply(204))
    }

    fn read_rule(&self, region: &Region, fields: Fields) -> Answer<Rule> {
        let direction = fields.choice("direction", "INGRESS EGRESS", None)?;
        let (way, side) = match direction {
            "INGRESS" => (Direction::In, "source"),
            _ => (Direction::Out, "destination"),
        };
        let (peer, type_member): (&str, _) = (fields.required(side)?, format!("{side}Type"));
        let peer_type = fields.choice(&type_member, "CIDR_BLOCK NETWORK_SECURITY_GROUP", None)?;
        let mut peers = Vec::new();
        if peer_type == "CIDR_BLOCK" {
            // The network has no IPv6.
            let network = parse_cidr(peer).filter(|it| it.trunc().to_string() == peer);
            let network = network.filter(|network| network.addr().is_ipv4());
            peers.push(network.ok_or_else(|| Invalid::new(side, "is not an IPv4 CIDR block"))?);
        } else {
            self.group(region, peer).ok_or_else(|| Fault::related(peer))?;
        }
        let stateless = fields.or_default::<bool>("isStateless")?;
        Invalid::unless(!stateless, "isStateless", "is not simulated")?;
        let number = fields.choice("protocol", "all 1 6 17", None)?;
        let protocol = match number {
            "1" => "icmp",
            "6" => "tcp",
            "17" => "udp",
            _ => "any",
        };
        let mut shown = json!({
            "direction": direction, "protocol": number, side: peer, type_member: peer_type,
            "isStateless": false, "description": fields.optional::<&str>("description")?,
        });
        let mut ports = ALL_PORTS;
        for member in ["tcpOptions", "udpOptions", "icmpOptions"] {
            let Some(options) = fields.optional::<&Value>(member)? else { continue };
            Invalid::unless(member.starts_with(protocol), member, "is for another protocol")?;
            let known = if protocol == "icmp" { "type code" } else { "destinationPortRange" };
            if let Some(range) =
                Fields::of(options, known)?.object("destinationPortRange", "min max")?
            {
                ports = range.required("min")?..=range.required("max")?;
                Invalid::unless(*ports.start() > 0 && !ports.is_empty(), member, "has no port")?;
            }
            shown[member] = options.clone();
        }
        Ok(Rule::accept(way, protocol, ports, peers, shown))
    }
}

fn check_batch(member: &str, count: usize) -> Result<(), Invalid> {
    Invalid::unless((1..=MAX_RULES_PER_CALL).contains(&count), member, "must have 1 to 25 items")
}
