//! The cluster's network security group in one location. A PUT replaces all of its rules, so others'
//! go back as they came, under the group's etag.

use std::collections::BTreeSet;

use geass_sdk::firewall::Rule;
use geass_sdk::prelude::*;

use crate::api::{FIREWALL, Group, Resource};

const MARK: &str = "geass-";
const NAME_LIMIT: usize = 80;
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

/// Geass's rules, in the last priorities that `others` leave free, so that a person's rule wins.
fn written(wanted: &BTreeSet<Rule>, others: &[Value]) -> Vec<Value> {
    // Azure's own rules let in the whole virtual network.
    let mut rules = vec![rule("deny-the-rest", "Deny", "*", "*", &["*".into()])];
    // The machines have no IPv6, and one rule cannot hold both families.
    for (port, sources) in firewall::by_port(wanted.iter().filter(|rule| !rule.is_ipv6())) {
        let protocol = if port.protocol == firewall::Protocol::Tcp { "Tcp" } else { "Udp" };
        let name = format!("{}-{}", port.protocol, port.number);
        rules.push(rule(&name, "Allow", protocol, &port.number.to_string(), &sources));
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

/// The id of the group, made if it is missing, with the rules that the cluster needs.
pub fn keep_for_cluster(group: &Group, request: &CreateRequest) -> Result<String> {
    let location = request.region()?;
    let room = NAME_LIMIT.saturating_sub(location.len() + 1);
    let name = format!("{}-{location}", firewall::name(&request.cluster, room));
    let _lock = host::lock(&name);
    let converge = || {
        let old = group.get(FIREWALL, &name)?;
        if old.as_ref().is_some_and(|old| !old.tags.belong_to(&request.cluster)) {
            return Err(Error::conflict(format!(
                "the network security group {name} lacks this cluster's tags; delete it, or use it \
                 with the setting nsgId"
            )));
        }
        let (present, others) = split(old.as_ref());
        let wanted = written(&firewall::wanted(request), &others);
        let is_right = present.len() == wanted.len()
            && wanted.iter().all(|rule| present.iter().any(|it| fulfils(it, rule)));
        match old {
            Some(old) if is_right && old.provisioning() != "Failed" => Ok(old),
            old => {
                let new_tags = Labels::of_cluster(&request.cluster);
                let body = json!({
                    "location": location,
                    "tags": old.as_ref().map_or(&new_tags, |old| &old.tags),
                    "properties": { "securityRules": ([others, wanted].concat()) },
                });
                group.put(FIREWALL, &name, old.as_ref(), &body)
            }
        }
    };
    let raced = |error: &Error| error.status == 412;
    let firewall =
        host::retry_while(Duration::from_secs(10), raced, converge).map_err(|error| {
            if raced(&error) { error.with_kind(ErrorKind::Unavailable) } else { error }
        })?;
    group.settled(FIREWALL, firewall).map(|firewall| firewall.id)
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
