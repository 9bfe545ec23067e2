//! Network security groups and their rules.

use ipnet::IpNet;
use serde_json::{Value, json};

use super::api::{Call, check_name, no_route};
use super::error::{Answer, Fault};
use super::network::ENVELOPE;
use super::resources::{Kind, Resource, UPDATE};
use super::{Azure, VIRTUAL_NETWORK};
use crate::clouds::cursor::numbered;
use crate::framework::{
    ALL_PORTS, Direction, Fields, Invalid, PLANTED_PORT, PLANTED_SOURCE, Packet, Rule, World,
    empty_reply, json_reply, ok, parse_cidr, parse_ports,
};

const MAX_RULES: usize = 1000;
/// In all of a group's rules together.
const MAX_PREFIXES: usize = 4000;
const RULE_PROPERTIES: &str = "description protocol access priority direction provisioningState \
    sourcePortRange sourcePortRanges destinationPortRange destinationPortRanges \
    sourceAddressPrefix sourceAddressPrefixes destinationAddressPrefix destinationAddressPrefixes";

fn name_of(rule: &Rule) -> &str {
    rule.shown["name"].as_str().unwrap_or_default()
}

fn priority(rule: &Rule) -> u64 {
    rule.shown["properties"]["priority"].as_u64().unwrap_or_default()
}

/// The lowest priority decides. Azure's own rules, which come last, let the virtual network in.
pub fn allows(firewall: Option<&Resource>, packet: &Packet) -> bool {
    let rules = firewall.iter().flat_map(|firewall| firewall.rules.list());
    match rules.filter(|rule| rule.matches(packet)).min_by_key(|rule| priority(rule)) {
        Some(rule) => rule.accept,
        None => {
            packet.direction() == Direction::Out
                || parse_cidr(VIRTUAL_NETWORK).is_some_and(|it| it.contains(&packet.address))
        }
    }
}

pub fn plant_rule(world: &mut World, firewall: &mut Resource) -> Answer<()> {
    let is_free = |number: &u64| firewall.rules.list().iter().all(|rule| priority(rule) != *number);
    let number = (100..).find(is_free).unwrap_or_default();
    let properties = json!({
        "protocol": "Tcp", "access": "Allow", "priority": number, "direction": "Inbound",
        "sourcePortRange": "*", "destinationPortRange": PLANTED_PORT.to_string(),
        "sourceAddressPrefix": PLANTED_SOURCE, "destinationAddressPrefix": "*",
    });
    let rule = read_rule(&format!("office-{number}"), Fields::open(&properties)?)?;
    firewall.rules.plant(world, rule);
    firewall.revision += 1;
    Ok(())
}

fn show_rule(world: &World, firewall: &Resource, rule: &Rule) -> Value {
    let mut shown = rule.shown.clone();
    shown["id"] = json!(format!("{}/securityRules/{}", firewall.id, name_of(rule)));
    shown["etag"] = json!(firewall.etag());
    shown["type"] = json!("Microsoft.Network/networkSecurityGroups/securityRules");
    shown["properties"]["provisioningState"] = json!(firewall.state(world));
    shown
}

impl Resource {
    pub fn firewall_properties(&self, world: &World) -> Value {
        let defaults = [
            ("AllowVnetInBound", 65_000, "Allow", "VirtualNetwork"),
            ("AllowAzureLoadBalancerInBound", 65_001, "Allow", "AzureLoadBalancer"),
            ("DenyAllInBound", 65_500, "Deny", "*"),
        ];
        let defaults = defaults.map(|(name, priority, access, source)| {
            json!({"name": name, "properties": {
                "protocol": "*", "access": access, "priority": priority, "direction": "Inbound",
                "sourcePortRange": "*", "destinationPortRange": "*",
                "sourceAddressPrefix": source, "destinationAddressPrefix": "*",
            }})
        });
        let rules = self.rules.list().iter().map(|rule| show_rule(world, self, rule));
        json!({"securityRules": rules.collect::<Vec<_>>(), "defaultSecurityRules": defaults})
    }
}

fn read_rule(name: &str, properties: Fields) -> Answer<Rule> {
    check_name(name, 80)?;
    properties.only(RULE_PROPERTIES)?;
    let number: u64 = properties.required("priority")?;
    if !(100..=4096).contains(&number) {
        let message = format!(
            "Security rule has invalid Priority. Value provided: {number} Allowed range 100-4096."
        );
        return Err(Fault::bad("SecurityRuleInvalidPriority", message));
    }
    let protocol = properties.choice("protocol", "Tcp Udp Icmp Esp Ah *", None)?;
    let access = properties.choice("access", "Allow Deny", None)?;
    let direction = properties.choice("direction", "Inbound Outbound", None)?;
    let mut shown =
        json!({"protocol": protocol, "access": access, "priority": number, "direction": direction});
    if let Some(text) = properties.optional::<&str>("description")? {
        Invalid::unless(text.chars().count() <= 140, "description", "is over 140 characters")?;
        shown["description"] = json!(text);
    }
    // Each of these comes as one value or as a list, never both. A list takes no tag and no `*`.
    let mut values = |one: &str, many: &str| -> Answer<Vec<&str>> {
        let list: Vec<&str> = properties.or_default(many)?;
        shown[many] = json!(list);
        match properties.optional::<&str>(one)?.filter(|value| !value.is_empty()) {
            Some(value) if list.is_empty() => {
                shown[one] = json!(value);
                Ok(vec![value])
            }
            None if !list.is_empty()
                && list.iter().all(|it| it.contains(|c: char| c.is_ascii_digit())) =>
            {
                Ok(list)
            }
            _ => {
                let message = format!("Rule {name} needs either {one} or {many}, without tags.");
                Err(Fault::bad("SecurityRuleParametersMissing", message))
            }
        }
    };
    ports(&values("sourcePortRange", "sourcePortRanges")?)?;
    let ports = ports(&values("destinationPortRange", "destinationPortRanges")?)?;
    let sources = networks(&values("sourceAddressPrefix", "sourceAddressPrefixes")?)?;
    let destinations =
        networks(&values("destinationAddressPrefix", "destinationAddressPrefixes")?)?;
    let is_inbound = direction == "Inbound";
    Ok(Rule {
        shown: json!({"name": name, "properties": shown}),
        direction: if is_inbound { Direction::In } else { Direction::Out },
        protocol: protocol.replace('*', "any"),
        ports,
        peers: if is_inbound { sources } else { destinations },
        accept: access == "Allow",
    })
}

fn ports(texts: &[&str]) -> Answer<Vec<std::ops::RangeInclusive<u16>>> {
    let read = |text: &&str| match *text {
        "*" | "0-65535" => Ok(ALL_PORTS),
        text => parse_ports(text, '-').ok_or_else(|| {
            let message = format!("Security rule has invalid Port range. Value provided: {text}.");
            Fault::bad("SecurityRuleInvalidPortRange", message)
        }),
    };
    texts.iter().map(read).collect()
}

fn networks(texts: &[&str]) -> Answer<Vec<IpNet>> {
    let texts = match texts {
        ["*" | "Internet"] => {
            return Ok(["0.0.0.0/0", "::/0"].into_iter().filter_map(parse_cidr).collect());
        }
        ["VirtualNetwork"] => &[VIRTUAL_NETWORK],
        ["AzureLoadBalancer"] => &["168.63.129.16"],
        texts => texts,
    };
    let read = |text: &&str| {
        parse_cidr(text).filter(|network| *network == network.trunc()).ok_or_else(|| {
            let message =
                format!("Security rule has invalid Address prefix. Value provided: {text}.");
            Fault::bad("SecurityRuleInvalidAddressPrefix", message)
        })
    };
    let networks = texts.iter().map(read).collect::<Answer<Vec<_>>>()?;
    let has = |ipv4: bool| networks.iter().any(|network| network.addr().is_ipv4() == ipv4);
    if has(true) && has(false) {
        let code = "ResourceCannotContainAddressPrefixesFromDifferentAddressFamilies";
        return Err(Fault::bad(code, "A rule cannot have both IPv4 and IPv6 prefixes."));
    }
    let mut sorted = networks.clone();
    sorted.sort();
    if let Some([wide, narrow]) = sorted.array_windows().find(|[a, b]| a.contains(b)) {
        let message = format!("The address prefixes {wide} and {narrow} of one rule overlap.");
        return Err(Fault::bad("OverlappingSubnetsNotPermittedInSecurityRule", message));
    }
    Ok(networks)
}

fn check_together(rules: &[Rule]) -> Answer<()> {
    let prefixes: usize = rules.iter().map(|rule| rule.peers.len()).sum();
    if rules.len() > MAX_RULES || prefixes > MAX_PREFIXES {
        let message = "The network security group has too many rules or address prefixes.";
        return Err(Fault::bad("SecurityRulesPerNsgLimitReached", message));
    }
    for (index, rule) in rules.iter().enumerate() {
        let clashes = |other: &&Rule| {
            other.direction == rule.direction && priority(other) == priority(rule)
                || name_of(other).eq_ignore_ascii_case(name_of(rule))
        };
        if let Some(other) = rules.iter().take(index).find(clashes) {
            let message = format!(
                "Security rule {} conflicts with rule {}. Rules cannot have the same Priority and Direction.",
                name_of(rule),
                name_of(other),
            );
            return Err(Fault::bad("SecurityRuleConflict", message));
        }
    }
    Ok(())
}

impl Azure {
    /// Replaces every rule, also when the body lists none.
    pub fn put_firewall(&mut self, call: &mut Call, name: &str) -> Answer {
        let body = call.request.fields(ENVELOPE)?;
        let common = self.read_put(call, Kind::Firewall, name, &body)?;
        let mut rules = Vec::new();
        let known = "securityRules defaultSecurityRules provisioningState flushConnection \
            networkInterfaces";
        if let Some(properties) = body.object("properties", known)? {
            for rule in properties.objects("securityRules", ENVELOPE)? {
                rules.push(read_rule(rule.required("name")?, rule.required("properties")?)?);
            }
        }
        check_together(&rules)?;
        self.upsert(call, (Kind::Firewall, name), common, |world, it| {
            it.rules.replace(world, rules)
        })
    }

    pub fn security_rules(&mut self, call: &mut Call, id: &str, name: Option<&str>) -> Answer {
        let missing = || {
            Fault::not_found(
                Kind::Firewall.resource_type(),
                id.rsplit('/').next().unwrap_or_default(),
            )
        };
        let firewall = self.resources.get_mut(id).ok_or_else(missing)?;
        let mut rules = firewall.rules.list().to_vec();
        let index = rules
            .iter()
            .position(|it| name.is_some_and(|name| name_of(it).eq_ignore_ascii_case(name)));
        let existing = index.map(|index| rules.remove(index));
        let written = match (call.request.method.as_str(), name, &existing) {
            ("GET", None, _) => {
                return call
                    .page(numbered(&rules), 5, |rule| show_rule(call.world, firewall, rule));
            }
            ("GET", _, Some(rule)) => return ok(show_rule(call.world, firewall, rule)),
            ("GET", _, None) => {
                return Err(Fault::new(
                    404,
                    "NotFound",
                    format!("Resource {} not found.", call.request.path),
                ));
            }
            ("DELETE", Some(_), None) => return Ok(empty_reply(204)),
            ("DELETE", _, Some(_)) => None,
            ("PUT", Some(name), _) => {
                Some(read_rule(name, call.request.fields(ENVELOPE)?.required("properties")?)?)
            }
            _ => return Err(no_route()),
        };
        call.check_preconditions(existing.as_ref().map(|_| firewall.etag()))?;
        firewall.check_idle(call.world)?;
        rules.extend(written.clone());
        check_together(&rules)?;
        firewall.rules.replace(call.world, rules);
        firewall.touch(call.world);
        firewall.updating_until = call.world.after(UPDATE);
        let status = if existing.is_some() { 200 } else { 201 };
        let shown = written.map(|rule| show_rule(call.world, firewall, &rule));
        let reply = shown.map_or_else(|| empty_reply(202), |shown| json_reply(status, &shown));
        let (location, ends_at) = (firewall.location, firewall.updating_until);
        self.accepted(call, reply, location, ends_at, None)
    }
}
