//! Cloud Firewalls. Linode replaces a firewall's rules as a whole, so others' go back unchanged.

use std::collections::BTreeSet;

use geass_sdk::firewall::{Desired, PortRange, Removal, Rule};
use geass_sdk::prelude::*;
use serde::Deserialize;

use crate::{api, names};

const LABEL_LIMIT: usize = 32;
const MOST_RULES: usize = 25;
const SOURCES_IN_A_RULE: usize = 255;

#[derive(Deserialize)]
struct Firewall {
    id: u64,
    label: String,
    status: String,
    tags: Vec<String>,
    rules: Rules,
}

#[derive(Deserialize)]
struct Rules {
    #[serde(default, deserialize_with = "de::or_default")]
    inbound: Vec<Value>,
    #[serde(default, deserialize_with = "de::or_default")]
    outbound: Vec<Value>,
    inbound_policy: String,
    outbound_policy: String,
}

fn mark(ports: PortRange) -> String {
    format!("geass-{}-{}", ports.protocol, ports.numbers('-'))
}

fn port_if_marked(rule: &Value) -> Option<PortRange> {
    let port = PortRange::parse(rule["protocol"].as_str()?, rule["ports"].as_str()?)?;
    (rule["label"] == mark(port)).then_some(port)
}

fn marked(rules: &[Value]) -> BTreeSet<Rule> {
    let mut marked = BTreeSet::new();
    for rule in rules.iter().filter(|rule| rule["action"] == "ACCEPT") {
        let Some(port) = port_if_marked(rule) else { continue };
        let families = ["ipv4", "ipv6"].map(|family| rule["addresses"][family].as_array());
        let sources = families.into_iter().flatten().flatten().filter_map(Value::as_str);
        marked.extend(sources.map(|source| Rule::for_range(port, source)));
    }
    marked
}

fn written(rules: &BTreeSet<Rule>) -> Vec<Value> {
    let mut written = Vec::new();
    for (ports, sources) in firewall::by_range(rules) {
        written.extend(sources.chunks(SOURCES_IN_A_RULE).map(|sources| {
            let (v6, v4): (Vec<_>, Vec<_>) = sources.iter().partition(|it| it.contains(':'));
            // An empty list is refused.
            let [v4, v6] = [v4, v6].map(|list| Some(list).filter(|list| !list.is_empty()));
            json!({
                "label": mark(ports),
                "action": "ACCEPT",
                "protocol": ports.protocol.to_string().to_ascii_uppercase(),
                "ports": ports.numbers('-'),
                "addresses": { "ipv4": v4, "ipv6": v6 },
            })
        }));
    }
    written
}

fn label(desired: &Desired) -> String {
    names::label(&desired.cloud_name(usize::MAX), LABEL_LIMIT)
}

fn find(api: &Api, label: &str) -> Result<Option<Firewall>> {
    let named = api::filtered::<Firewall>(api.get("/networking/firewalls"), "label", label)?;
    Ok(named.into_iter().find(|it| it.label.eq_ignore_ascii_case(label)))
}

fn update(api: &Api, found: Firewall, desired: &Desired) -> Result<u64> {
    let Firewall { id, label, status, tags, rules } = found;
    if !desired.matches(&names::from_tags(&tags)) {
        return Err(Error::conflict(format!(
            "the firewall {label} lacks this cluster's tags; rename it, or use it with the setting \
             firewallId"
        )));
    }
    if status != "enabled" {
        return Err(Error::conflict(format!("the firewall {label} is {status}; enable it")));
    }
    let Rules { mut inbound, outbound, inbound_policy, outbound_policy } = rules;
    let present = marked(&inbound);
    inbound.retain(|rule| port_if_marked(rule).is_none());
    let room = MOST_RULES.saturating_sub(inbound.len() + outbound.len());
    let resolved = desired.resolve(&present, |rules| written(rules).len() <= room)?;
    if resolved != present || inbound_policy != "DROP" {
        inbound.extend(written(&resolved));
        let body = json!({
            "inbound": inbound,
            "inbound_policy": "DROP",
            "outbound": outbound,
            "outbound_policy": outbound_policy,
        });
        api.put(path!("/networking/firewalls/{}/rules", id), &body).send()?;
    }
    Ok(id)
}

/// The id of a new machine's firewall, made if it is missing.
pub fn ensure(api: &Api, desired: &Desired) -> Result<u64> {
    let label = label(desired);
    let _lock = host::lock(&label);
    if let Some(found) = find(api, &label)? {
        return update(api, found, desired);
    }
    let body = json!({
        "label": label,
        "tags": names::to_tags(&desired.labels()),
        "rules": {
            "inbound": written(&desired.rules),
            "inbound_policy": "DROP",
            "outbound_policy": "ACCEPT",
        },
    });
    match api.post("/networking/firewalls", &body).member("id") {
        Err(taken) if taken.mentions(api::TAKEN) => {
            let found = find(api, &label)?.ok_or(taken.with_kind(ErrorKind::Unavailable))?;
            update(api, found, desired)
        }
        made => made,
    }
}

pub fn apply(api: &Api, desired: &Desired) -> Result<()> {
    let label = label(desired);
    let _lock = host::lock(&label);
    find(api, &label)?.map_or(Ok(()), |found| update(api, found, desired).map(drop))
}

pub fn remove(api: &Api, desired: &Desired) -> Result<Removal> {
    let label = label(desired);
    let _lock = host::lock(&label);
    let ours = find(api, &label)?.filter(|it| desired.matches(&names::from_tags(&it.tags)));
    let Some(Firewall { id, rules, .. }) = ours else { return Ok(Removal::Removed) };
    // Linode deletes a firewall that is in use, and leaves its devices open.
    let devices = api.get(path!("/networking/firewalls/{}/devices", id));
    if !api::every::<Value>(devices)?.is_empty() {
        return Ok(Removal::InUse);
    }
    if rules.outbound.is_empty() && rules.inbound.iter().all(|it| port_if_marked(it).is_some()) {
        api.delete(path!("/networking/firewalls/{}", id)).send_optional()?;
    }
    Ok(Removal::Removed)
}
