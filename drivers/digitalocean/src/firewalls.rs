//! Geass's Cloud Firewalls. Each is aimed at a tag of its own. A rule has no description, so Geass
//! marks its rules with a second tag among their sources, which no Droplet carries.

use std::collections::{BTreeMap, BTreeSet};

use geass_sdk::firewall::{Desired, PortRange, Removal, Rule};
use geass_sdk::prelude::*;

use crate::coverage::Firewall;
use crate::{api, droplets};

const NAME_LIMIT: usize = 200;
/// Inbound and outbound together.
const MOST_RULES: usize = 50;
/// With the mark.
const SOURCES_IN_A_RULE: usize = 1000;
/// Each write adds or removes at least one rule.
const MOST_WRITES: usize = 2 * MOST_RULES;

/// The value of the label [`labels::FIREWALL`] on the Droplets behind the firewall.
pub fn label(desired: &Desired) -> String {
    match desired.name {
        Some(_) => desired.cloud_name(NAME_LIMIT),
        None => desired.cluster.clone(),
    }
}

fn aim(desired: &Desired) -> String {
    format!("{}:{}", labels::FIREWALL, label(desired))
}

fn mark(desired: &Desired) -> String {
    format!("geass-rule:{}", label(desired))
}

/// In the shared firewall, the rules for addresses on its three ports are Geass's without a mark.
fn needs_mark(desired: &Desired, ports: PortRange) -> bool {
    desired.name.is_some() || !ports.single().is_some_and(|port| port.is_managed())
}

/// The ports and networks of an inbound rule, if it is Geass's.
fn if_ours(desired: &Desired, rule: &Value) -> Option<(PortRange, Vec<String>)> {
    let ports = rule["ports"].as_str().map(|it| if it == "0" { "1-65535" } else { it })?;
    let ports = PortRange::parse(rule["protocol"].as_str()?, ports)?;
    let (sources, mark) = (&rule["sources"], mark(desired));
    let is_mark = |source: &Value| source.as_str().is_some_and(|it| it.eq_ignore_ascii_case(&mark));
    let others = sources.as_object()?.iter().filter(|(kind, _)| *kind != "addresses");
    let others = Vec::from_iter(others.filter_map(|(_, list)| list.as_array()).flatten());
    let is_ours = match others[..] {
        [] => !needs_mark(desired, ports),
        [source] => is_mark(source),
        _ => false,
    };
    let addresses = sources["addresses"].as_array().into_iter().flatten().filter_map(Value::as_str);
    let networks = BTreeSet::from_iter(addresses.map(|it| Rule::for_range(ports, it).source));
    is_ours.then(|| (ports, networks.into_iter().collect()))
}

/// Inbound rules as the cloud takes them. It makes the mark if they need it.
fn inbound(
    api: &Api,
    desired: &Desired,
    rules: impl IntoIterator<Item = (PortRange, Vec<String>)>,
) -> Result<Vec<Value>> {
    let written = Vec::from_iter(rules.into_iter().map(|(ports, addresses)| {
        let tags = needs_mark(desired, ports).then(|| [mark(desired)]);
        json!({
            "protocol": ports.protocol.to_string(),
            "ports": ports.numbers('-'),
            "sources": { "addresses": addresses, "tags": tags },
        })
    }));
    if written.iter().any(|rule| rule["sources"]["tags"].is_array()) {
        make_tag(api, &mark(desired))?;
    }
    Ok(written)
}

/// A firewall with no outbound rule lets nothing out. "0" for all ports has been refused at times,
/// and a range never has.
fn all_outbound() -> [Value; 3] {
    let anywhere = json!({ "addresses": [firewall::ANYWHERE, "::/0"] });
    [("tcp", "1-65535"), ("udp", "1-65535"), ("icmp", "0")].map(
        |(protocol, ports)| json!({ "protocol": protocol, "ports": ports, "destinations": anywhere }),
    )
}

fn is_our_outbound(rule: &Value) -> bool {
    let addresses = rule["destinations"]["addresses"].as_array();
    addresses.is_some_and(|it| it.contains(&firewall::ANYWHERE.into()))
        && matches!(rule["ports"].as_str(), None | Some("0" | "1-65535"))
}

/// A firewall can name only a tag that exists.
fn make_tag(api: &Api, tag: &str) -> Result<()> {
    match api.post("/tags", &json!({ "name": tag })).send() {
        Err(error) if error.status == 409 || error.mentions("already exists") => Ok(()),
        outcome => outcome.map(drop),
    }
}

/// The next write that brings the inbound rules nearer to the desired ones: its method and rules.
/// A rule cannot be edited, so its successor is added before it goes, wherever there is room.
fn next_write(
    api: &Api,
    firewall: &Firewall,
    desired: &Desired,
) -> Result<Option<(&'static str, Vec<Value>)>> {
    let ours = firewall.inbound_rules.iter().filter_map(|it| Some((if_ours(desired, it)?, it)));
    let ours = Vec::from_iter(ours.map(|((ports, sources), rule)| (ports, sources, rule)));
    let present = BTreeSet::from_iter(ours.iter().flat_map(|(ports, sources, _)| {
        sources.iter().map(|source| Rule::for_range(*ports, source))
    }));
    let count = firewall.inbound_rules.len() + firewall.outbound_rules.len();
    let wanted = firewall::by_range(&desired.resolve(&present, |rules| {
        let ranges = firewall::by_range(rules);
        count - ours.len() + ranges.len() <= MOST_RULES
            && ranges.values().all(|sources| sources.len() < SOURCES_IN_A_RULE)
    })?);
    let is_whole = |ports| ours.iter().any(|it| it.0 == ports && wanted.get(&ports) == Some(&it.1));
    let present = firewall::by_range(&present);
    let mut missing: BTreeMap<_, _> = wanted.clone();
    missing.retain(|ports, sources| present.get(ports) != Some(sources) && !is_whole(*ports));
    if !missing.is_empty() && count < MOST_RULES {
        let added = inbound(api, desired, missing.into_iter().take(MOST_RULES - count))?;
        return Ok(Some(("POST", added)));
    }
    let is_stale = |(ports, sources, _): &&(PortRange, Vec<String>, &Value)| {
        wanted.get(ports).is_none_or(|wanted| wanted != sources && is_whole(*ports))
    };
    let mut stale = Vec::from_iter(ours.iter().filter(is_stale));
    if stale.is_empty() && !missing.is_empty() {
        // The firewall is full, so one port is closed for a moment.
        stale.extend(ours.iter().find(|it| missing.contains_key(&it.0) || !is_whole(it.0)));
    }
    Ok((!stale.is_empty()).then(|| ("DELETE", stale.iter().map(|it| it.2.clone()).collect())))
}

fn update(api: &Api, mut firewall: Firewall, desired: &Desired) -> Result<()> {
    let (name, aim) = (firewall.name.clone(), aim(desired));
    if !firewall.is_aimed_at(&aim) {
        return Err(Error::conflict(format!(
            "the firewall {name} is not aimed at the tag {aim}; rename it, or use it with the \
             setting firewallId"
        )));
    }
    let path = path!("/firewalls/{}", firewall.id);
    let rules = format!("{path}/rules");
    if firewall.outbound_rules.is_empty() {
        firewall.outbound_rules = all_outbound().into();
        api.post(&rules, &json!({ "outbound_rules": firewall.outbound_rules })).send()?;
    }
    for _ in 0..MOST_WRITES {
        let Some((method, changed)) = next_write(api, &firewall, desired)? else { return Ok(()) };
        api.request(method, &rules).json_body(&json!({ "inbound_rules": changed })).send()?;
        let before = std::mem::replace(&mut firewall, api.get(&path).member("firewall")?);
        if before.inbound_rules == firewall.inbound_rules {
            break;
        }
    }
    Err(Error::unavailable(format!("the firewall {name} does not show its new rules yet")))
}

fn lock(desired: &Desired) -> host::Lock {
    host::lock(aim(desired))
}

fn find(api: &Api, desired: &Desired) -> Result<Option<Firewall>> {
    let name = desired.cloud_name(NAME_LIMIT);
    let all = api::every::<Firewall>(api.get("/firewalls"), "firewalls")?;
    Ok(all.into_iter().find(|firewall| firewall.name == name))
}

/// Makes a new machine's firewall if it is missing.
pub fn ensure(api: &Api, desired: &Desired) -> Result<()> {
    let _lock = lock(desired);
    if let Some(found) = find(api, desired)? {
        return update(api, found, desired);
    }
    make_tag(api, &aim(desired))?;
    let body = json!({
        "name": desired.cloud_name(NAME_LIMIT),
        "tags": [aim(desired)],
        "inbound_rules": inbound(api, desired, firewall::by_range(&desired.rules))?,
        "outbound_rules": all_outbound(),
    });
    match api.post("/firewalls", &body).send() {
        Err(taken) if taken.mentions("duplicate name") => {
            let found = find(api, desired)?.ok_or(taken.with_kind(ErrorKind::Unavailable))?;
            update(api, found, desired)
        }
        outcome => outcome.map(drop),
    }
}

pub fn apply(api: &Api, desired: &Desired) -> Result<()> {
    let _lock = lock(desired);
    find(api, desired)?.map_or(Ok(()), |found| update(api, found, desired))
}

pub fn remove(api: &Api, desired: &Desired) -> Result<Removal> {
    let _lock = lock(desired);
    let found = find(api, desired)?;
    if found.as_ref().is_some_and(|it| !it.is_aimed_at(&aim(desired))) {
        return Ok(Removal::Removed);
    }
    // DigitalOcean deletes a firewall that is in use, and a Droplet that awaits its tags may be
    // behind any.
    let label = label(desired);
    let is_behind =
        |it: &Machine| it.labels.get(labels::FIREWALL) == Some(&label) || droplets::awaits_tags(it);
    if droplets::all(api)?.iter().any(is_behind) {
        return Ok(if found.is_some() { Removal::InUse } else { Removal::Removed });
    }
    if let Some(firewall) = found {
        if !firewall.droplet_ids.is_empty() {
            return Ok(Removal::InUse);
        }
        let is_unchanged = firewall.tags.len() == 1
            && firewall.inbound_rules.iter().all(|rule| if_ours(desired, rule).is_some())
            && firewall.outbound_rules.iter().all(is_our_outbound);
        if !is_unchanged {
            return Ok(Removal::Removed);
        }
        let deleted = api.delete(path!("/firewalls/{}", firewall.id)).send_optional();
        deleted.map_err(|error| match error.kind {
            ErrorKind::Permission => error.with_advice("the token needs the scope firewall:delete"),
            _ => error,
        })?;
    }
    for tag in [aim(desired), mark(desired)].map(|tag| path!("/tags/{}", tag)) {
        if api.get(&tag).send_optional()?.is_some() {
            if_permitted(api.delete(&tag).send_optional())?;
        }
    }
    Ok(Removal::Removed)
}
