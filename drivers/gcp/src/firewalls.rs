//! A cluster's firewalls: a rule for each range of ports, and one that denies the rest.

use std::collections::{BTreeMap, BTreeSet};

use geass_sdk::firewall::{
    ANYWHERE, Desired, KUBELET, OVERLAY, Port, PortRange, Removal, Rule, SSH,
};
use geass_sdk::prelude::*;

use crate::api::{self, Project};
use crate::instances;
use crate::rules::{Scope, TAG_LIMIT, despite_races};

/// Of 63 characters, `-udp-30000-32767` and a hash take the rest.
const PREFIX_LIMIT: usize = 38;
const MAX_SOURCES: usize = 5000;
/// A rule is listed before it lets anything in. An insert takes about four seconds.
const INSERT_MS: u64 = 15_000;

/// Rules by their names.
type Listed = BTreeMap<String, Value>;

/// The machines have no IPv6, and one rule cannot hold both families.
fn ipv4_sources(rules: &BTreeSet<Rule>) -> BTreeMap<PortRange, Vec<String>> {
    firewall::by_range(rules.iter().filter(|rule| !rule.is_ipv6()))
}

fn listed(scope: &Scope) -> Result<Listed> {
    let filter = format!("description = \"{}\"", scope.description);
    let rules =
        api::every::<Value>(scope.project.api.get("/global/firewalls").query("filter", filter))?;
    let ours = rules.into_iter().filter(|rule| scope.owns(rule));
    Ok(ours.filter_map(|rule| Some((rule["name"].as_str()?.to_owned(), rule))).collect())
}

/// What the rules let in.
fn allowed_by(listed: &Listed) -> BTreeSet<Rule> {
    fn texts(list: &Value) -> impl Iterator<Item = &str> {
        list.as_array().into_iter().flatten().filter_map(Value::as_str)
    }

    let mut allowed = BTreeSet::new();
    for rule in listed.values().filter(|rule| rule["disabled"] != true) {
        for traffic in rule["allowed"].as_array().into_iter().flatten() {
            let protocol = traffic["IPProtocol"].as_str().unwrap_or_default();
            for ports in texts(&traffic["ports"]).filter_map(|it| PortRange::parse(protocol, it)) {
                allowed.extend(texts(&rule["sourceRanges"]).map(|it| Rule::for_range(ports, it)));
            }
        }
    }
    allowed
}

/// A rule belongs to one network, and its name is unique in the project.
fn rule_name(scope: &Scope, purpose: &str) -> String {
    let hash = text::hash(&format!("{}/{}/{purpose}", scope.description, scope.network), 8);
    format!("{}-{purpose}-{hash}", text::shorten(&scope.tag, PREFIX_LIMIT))
}

fn delete(scope: &Scope, rules: &Listed) -> Result<()> {
    let delete = |name| scope.project.api.delete(path!("/global/firewalls/{}", name)).optional();
    scope.finish(rules.keys().map(delete))
}

/// Whatever opens a port has taken effect before anything that could close one begins.
fn update(scope: &Scope, desired: &Desired, mut present: Listed) -> Result<()> {
    let fits = |rules: &_| ipv4_sources(rules).values().all(|it| it.len() <= MAX_SOURCES);
    let resolved = desired.resolve(&allowed_by(&present), fits)?;
    let created = |rule: &Value| text::parse_time(rule["creationTimestamp"].as_str()?);
    let in_effect_at = present.values().filter_map(created).max().map_or(0, |at| at + INSERT_MS);

    scope.finish(ipv4_sources(&resolved).into_iter().map(|(ports, sources)| {
        let (protocol, numbers) = (ports.protocol.to_string(), ports.numbers('-'));
        let name = rule_name(scope, &format!("{protocol}-{numbers}"));
        let traffic = json!({ "IPProtocol": protocol, "ports": [numbers] });
        scope.change(&name, present.remove(&name), &scope.rule("allowed", traffic, &sources))
    }))?;

    let name = rule_name(scope, "deny");
    let old_deny = present.remove(&name);
    let stale = if desired.additive { Listed::new() } else { present };
    if old_deny.is_none() || !stale.is_empty() {
        // An earlier call may have ended without waiting for its inserts.
        host::sleep(Duration::from_millis(in_effect_at.saturating_sub(host::now()).min(INSERT_MS)));
    }
    let deny = scope.rule("denied", json!({ "IPProtocol": "all" }), &[ANYWHERE.into()]);
    scope.finish([scope.change(&name, old_deny, &deny)].into_iter())?;
    delete(scope, &stale)
}

/// The three rules of a create that names no firewall. They close only SSH and the kubelet.
fn keep_fixed_rules(scope: &Scope, desired: &Desired) -> Result<()> {
    let ranges = ipv4_sources(&desired.rules);
    let sources = |port: Port| ranges.get(&port.into()).map_or(&[][..], Vec::as_slice);
    let rule = |effect, ports: &[Port], sources| {
        let numbers: Vec<String> = ports.iter().map(|port| port.number.to_string()).collect();
        let protocol = ports.first().map(|port| port.protocol.to_string());
        scope.rule(effect, json!({ "IPProtocol": protocol, "ports": numbers }), sources)
    };
    let control: &[Port] = if sources(KUBELET).is_empty() { &[SSH] } else { &[SSH, KUBELET] };
    let everyone = [ANYWHERE.to_owned()];
    let rules = [
        ("-deny", rule("denied", &[SSH, KUBELET], &everyone)),
        ("", rule("allowed", control, sources(SSH))),
        ("-overlay", rule("allowed", &[OVERLAY], sources(OVERLAY))),
    ];
    let base = match text::last_segment(scope.network) {
        "default" => scope.tag.clone(),
        other => text::shorten(&format!("{}-{}", scope.tag, text::hash(other, 6)), TAG_LIMIT),
    };
    scope.finish(rules.into_iter().map(|(suffix, wanted)| {
        let name = format!("{base}{suffix}");
        match scope.project.api.get(path!("/global/firewalls/{}", name)).optional()? {
            Some(present) if !scope.owns(&present) => Err(Error::conflict(format!(
                "the firewall rule {name} is not this cluster's; delete it, or use the setting \
                 firewallTag"
            ))),
            present => scope.change(&name, present, &wanted),
        }
    }))
}

/// The network tag that puts a new machine behind its firewall, whose rules are made first.
pub fn ensure(project: &Project, network: &str, request: &CreateRequest) -> Result<String> {
    if !project.holds(network) {
        return Err(Error::invalid(format!(
            "Geass makes no firewall rules in another project's network, {network}; use the \
             setting firewallTag or skipFirewall"
        )));
    }
    let desired = firewall::desired(request);
    let scope = Scope::lock(project, network, &desired);
    despite_races(|| match request.firewall {
        Some(_) => update(&scope, &desired, listed(&scope)?),
        None => keep_fixed_rules(&scope, &desired),
    })?;
    Ok(scope.tag.clone())
}

pub fn apply(scope: &Scope, desired: &Desired) -> Result<()> {
    despite_races(|| match listed(scope)? {
        present if present.is_empty() => Ok(()),
        present => update(scope, desired, present),
    })
}

/// Google deletes a rule whatever it guards, so every instance of the project is checked first.
pub fn remove(scope: &Scope) -> Result<Removal> {
    despite_races(|| {
        let present = listed(scope)?;
        if !present.is_empty()
            && instances::all(scope.project)?.iter().any(|it| it.is_behind(scope))
        {
            return Ok(Removal::InUse);
        }
        delete(scope, &present).map(|()| Removal::Removed)
    })
}
