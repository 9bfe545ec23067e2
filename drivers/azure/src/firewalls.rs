//! A cluster's firewalls in one location, each a network security group. A PUT replaces all of a
//! group's rules, so others' go back as they came, under the group's etag.

use std::collections::BTreeSet;
use std::net::Ipv4Addr;

use geass_sdk::firewall::{Desired, PortRange, Removal, Rule};
use geass_sdk::prelude::*;

use crate::api::{FIREWALL, Group, Resource};
use crate::parts;

const MARK: &str = "geass-";
const NAME_LIMIT: usize = 80;
const MAX_RULES: usize = 1000;
/// In all of a group's rules together.
const MAX_SOURCES: usize = 4000;
const PRIORITIES: std::ops::RangeInclusive<u64> = 100..=4096;

fn rule(name: &str, access: &str, protocol: &str, port: &str, sources: &[String]) -> Value {
    let mut properties = json!({
        "access": access,
        "direction": "Inbound",
        "protocol": protocol,
        "sourcePortRange": "*",
        "destinationAddressPrefix": "*",
        "destinationPortRange": port,
    });
    match sources {
        [source] => properties["sourceAddressPrefix"] = json!(source),
        _ => properties["sourceAddressPrefixes"] = json!(sources),
    }
    json!({ "name": format!("{MARK}{name}"), "properties": properties })
}

/// Azure refuses a rule in which one source contains another.
fn outermost(mut sources: Vec<String>) -> Vec<String> {
    let bits = |source: &str| {
        let (address, length) = source.split_once('/')?;
        Some((u64::from(address.parse::<Ipv4Addr>().ok()?.to_bits()), length.parse::<u8>().ok()?))
    };
    let all: BTreeSet<_> = sources.iter().filter_map(|source| bits(source)).collect();
    let is_inside = |(address, length): (u64, u8)| {
        (0..length.min(32))
            .any(|wider| all.contains(&(address >> (32 - wider) << (32 - wider), wider)))
    };
    sources.retain(|source| !bits(source).is_some_and(is_inside));
    sources
}

fn sources_of(rule: &Value) -> impl Iterator<Item = &str> {
    let several = rule["properties"]["sourceAddressPrefixes"].as_array().into_iter().flatten();
    let all = several.chain([&rule["properties"]["sourceAddressPrefix"]]);
    all.filter_map(Value::as_str).filter(|source| !source.is_empty())
}

/// What Geass's rules let in.
fn allowed_by(rules: &[Value]) -> BTreeSet<Rule> {
    let ports = |properties: &Value| {
        let (protocol, ports) = (&properties["protocol"], &properties["destinationPortRange"]);
        PortRange::parse(protocol.as_str()?, ports.as_str()?)
            .filter(|_| properties["access"] == "Allow")
    };
    let allowing = rules.iter().filter_map(|rule| Some((ports(&rule["properties"])?, rule)));
    allowing
        .flat_map(|(ports, rule)| sources_of(rule).map(move |it| Rule::for_range(ports, it)))
        .collect()
}

fn fits(rules: &[Value]) -> bool {
    rules.len() <= MAX_RULES && rules.iter().flat_map(sources_of).count() <= MAX_SOURCES
}

/// Geass's rules, in the last priorities that `others` leave free, so that a person's rule wins.
fn written(wanted: &BTreeSet<Rule>, others: &[Value]) -> Vec<Value> {
    // Azure's own rules let in the whole virtual network.
    let mut rules = vec![rule("deny-the-rest", "Deny", "*", "*", &["*".into()])];
    // The machines have no IPv6, and one rule cannot hold both families.
    for (ports, sources) in firewall::by_range(wanted.iter().filter(|rule| !rule.is_ipv6())) {
        let protocol = if ports.protocol == firewall::Protocol::Tcp { "Tcp" } else { "Udp" };
        let numbers = ports.numbers('-');
        let name = format!("{}-{numbers}", ports.protocol);
        rules.push(rule(&name, "Allow", protocol, &numbers, &outermost(sources)));
    }
    let is_free =
        |priority: &u64| others.iter().all(|it| it["properties"]["priority"] != *priority);
    for (rule, priority) in rules.iter_mut().zip(PRIORITIES.rev().filter(is_free)) {
        rule["properties"]["priority"] = priority.into();
    }
    rules
}

/// Whether `present` has all that `wanted` says. Azure adds properties of its own.
fn fulfils(present: &Value, wanted: &Value) -> bool {
    let mut properties = wanted["properties"].as_object().into_iter().flatten();
    present["name"] == wanted["name"]
        && properties.all(|(key, value)| present["properties"][key] == *value)
}

/// Geass's rules, and the others without what only Azure may write.
fn split(firewall: Option<&Resource>) -> (Vec<Value>, Vec<Value>) {
    let rules = firewall.and_then(|it| it.properties["securityRules"].as_array());
    let writable = rules.into_iter().flatten().map(|rule| {
        let mut properties = rule["properties"].as_object().cloned().unwrap_or_default();
        properties.remove("provisioningState");
        json!({ "name": rule["name"], "properties": properties })
    });
    writable.partition(|rule| rule["name"].as_str().is_some_and(|name| name.starts_with(MARK)))
}

/// One firewall, which no other call changes meanwhile.
pub struct Firewall<'a> {
    group: &'a Group,
    location: &'a str,
    desired: &'a Desired,
    name: String,
    _lock: host::Lock,
}

impl<'a> Firewall<'a> {
    pub fn lock(group: &'a Group, location: &'a str, desired: &'a Desired) -> Self {
        let room = NAME_LIMIT.saturating_sub(location.len() + 1);
        let name = format!("{}-{location}", desired.cloud_name(room));
        Self { group, location, desired, _lock: host::lock(&name), name }
    }

    /// Writes the security group, unless it is right already.
    fn write(&self, old: Option<Resource>) -> Result<Resource> {
        let Self { group, location, desired, name, .. } = self;
        if old.as_ref().is_some_and(|old| !desired.matches(&old.tags)) {
            return Err(Error::conflict(format!(
                "the network security group {name} lacks this cluster's tags; delete it, or use it \
                 with the setting nsgId"
            )));
        }
        let (present, others) = split(old.as_ref());
        let beside_others = |rules: &_| [others.clone(), written(rules, &others)].concat();
        let resolved =
            desired.resolve(&allowed_by(&present), |rules| fits(&beside_others(rules)))?;
        let wanted = written(&resolved, &others);
        let is_right = present.len() == wanted.len()
            && wanted.iter().all(|rule| present.iter().any(|it| fulfils(it, rule)));
        match old {
            Some(old) if is_right && old.provisioning() != "Failed" => Ok(old),
            old => {
                let new_tags = desired.labels();
                let body = json!({
                    "location": location,
                    "tags": old.as_ref().map_or(&new_tags, |old| &old.tags),
                    "properties": { "securityRules": ([others, wanted].concat()) },
                });
                group.put(FIREWALL, name, old.as_ref(), &body)
            }
        }
    }

    /// The id of a new machine's security group, made if it is missing.
    pub fn ensure(&self) -> Result<String> {
        let firewall = despite_races(|| self.write(self.group.get(FIREWALL, &self.name)?))?;
        self.group.settled(FIREWALL, firewall).map(|firewall| firewall.id)
    }

    pub fn apply(&self) -> Result<()> {
        let written = despite_races(|| {
            let old = self.group.get(FIREWALL, &self.name)?;
            let old = old.filter(|old| old.provisioning() != "Deleting");
            old.map(|old| self.write(Some(old))).transpose()
        })?;
        written.map_or(Ok(()), |firewall| self.group.settled(FIREWALL, firewall).map(drop))
    }

    pub fn remove(&self) -> Result<Removal> {
        let step = || {
            let found = self.group.get(FIREWALL, &self.name)?;
            let Some(firewall) = found.filter(|it| self.desired.matches(&it.tags)) else {
                return Ok(Some(Removal::Removed));
            };
            if firewall.text("/networkInterfaces/0/id").is_some() {
                return Ok(Some(Removal::InUse));
            }
            // Only a person puts it in front of a subnet.
            if firewall.text("/subnets/0/id").is_some() || !split(Some(&firewall)).1.is_empty() {
                return Ok(Some(Removal::Removed));
            }
            parts::start_deleting(self.group, FIREWALL, &firewall).map(|()| None)
        };
        let outcome = host::poll(Duration::from_secs(3), Duration::from_secs(15), step)?;
        Ok(outcome.unwrap_or(Removal::InUse))
    }
}

/// Repeats a read and its write while somebody else's write comes between them.
fn despite_races<T>(step: impl FnMut() -> Result<T>) -> Result<T> {
    let raced = |error: &Error| error.status == 412;
    host::retry_while(Duration::from_secs(10), raced, step).map_err(|error| {
        if raced(&error) { error.with_kind(ErrorKind::Unavailable) } else { error }
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_deny_comes_last_and_no_priority_is_taken_twice() {
        let wanted = [Rule::new(firewall::SSH, "192.0.2.1"), Rule::new(firewall::SSH, "::1")];
        let rules = written(&wanted.into(), &[json!({ "properties": { "priority": 4095 } })]);
        let order: Vec<_> = rules
            .iter()
            .map(|rule| json!([rule["properties"]["access"], rule["properties"]["priority"]]))
            .collect();
        assert_eq!(order, [json!(["Deny", 4096]), json!(["Allow", 4094])]);
    }
}
