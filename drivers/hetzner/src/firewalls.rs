//! Hetzner replaces a firewall's rules as a whole and has no precondition, so each change reads,
//! merges and writes under a lock, and then reads again in case another computer wrote too.

use std::collections::BTreeSet;

use geass_sdk::firewall::{Desired, PortRange, Removal, Rule};
use geass_sdk::prelude::*;
use serde::Deserialize;

use crate::api;

const CLUSTER_MARK: &str = "geass";
const ACCESS_MARK: &str = "geass-access";
const NAME_LIMIT: usize = 128;
const MOST_RULES: usize = 50;
/// Hetzner counts each source of each rule.
const MOST_EFFECTIVE_RULES: usize = 500;
const SOURCES_IN_A_RULE: usize = 100;
const WRITES_BEFORE_GIVING_UP: usize = 3;

#[derive(Deserialize)]
struct Firewall {
    id: u64,
    #[serde(default)]
    labels: Labels,
    /// Kept as they came, so that others' rules go back unchanged.
    rules: Vec<Value>,
    #[serde(default)]
    applied_to: Vec<Value>,
}

impl Firewall {
    fn marked(&self, mark: &str) -> BTreeSet<Rule> {
        let ours = self
            .rules
            .iter()
            .filter_map(|rule| Some((port_if_marked(rule, mark)?, rule["source_ips"].as_array()?)));
        ours.flat_map(|(port, sources)| {
            sources.iter().filter_map(move |source| Some(Rule::for_range(port, source.as_str()?)))
        })
        .collect()
    }

    /// All of its rules, with these in place of those that carry `mark`.
    fn with_marked(&self, rules: &BTreeSet<Rule>, mark: &str) -> Vec<Value> {
        let others = self.rules.iter().filter(|rule| port_if_marked(rule, mark).is_none());
        others.cloned().chain(written(rules, mark)).collect()
    }
}

fn fits(rules: &[Value]) -> bool {
    let peers = rules.iter().flat_map(|rule| [&rule["source_ips"], &rule["destination_ips"]]);
    let effective: usize = peers.filter_map(Value::as_array).map(Vec::len).sum();
    rules.len() <= MOST_RULES && effective <= MOST_EFFECTIVE_RULES
}

fn port_if_marked(rule: &Value, mark: &str) -> Option<PortRange> {
    let port = PortRange::parse(rule["protocol"].as_str()?, rule["port"].as_str()?);
    port.filter(|_| rule["description"] == mark && rule["direction"] == "in")
}

fn written(rules: &BTreeSet<Rule>, mark: &str) -> Vec<Value> {
    let mut written = Vec::new();
    for (port, sources) in firewall::by_range(rules) {
        written.extend(sources.chunks(SOURCES_IN_A_RULE).map(|sources| {
            json!({
                "direction": "in",
                "protocol": port.protocol.to_string(),
                "port": port.numbers('-'),
                "source_ips": sources,
                "description": mark,
            })
        }));
    }
    written
}

/// Makes the rules that carry `mark` what `wanted` makes of them.
fn converge(
    api: &Api,
    mut firewall: Firewall,
    mark: &str,
    wanted: impl Fn(&Firewall, &BTreeSet<Rule>) -> Result<BTreeSet<Rule>>,
) -> Result<()> {
    let path = path!("/firewalls/{}", firewall.id);
    let mut writes = 0;
    let mut step = || loop {
        let present = firewall.marked(mark);
        let wanted = wanted(&firewall, &present)?;
        if wanted == present {
            return Ok(());
        }
        if writes == WRITES_BEFORE_GIVING_UP {
            return Err(Error::unavailable(format!(
                "something else keeps rewriting firewall {}",
                firewall.id
            )));
        }
        let rules = firewall.with_marked(&wanted, mark);
        let outcome =
            api.post(format!("{path}/actions/set_rules"), &json!({ "rules": rules })).send();
        // A locked firewall is being changed, so the next try must start from what it then holds.
        if outcome.as_ref().map_or_else(api::is_locked, |_| true) {
            firewall = api.get(&path).member("firewall")?;
        }
        outcome?;
        writes += 1;
    };
    api::when_unlocked(&mut step)
}

fn find(api: &Api, desired: &Desired) -> Result<Option<Firewall>> {
    let named = api.get("/firewalls").query("name", desired.cloud_name(NAME_LIMIT));
    Ok(api::every(named, "firewalls")?.pop())
}

fn lock(desired: &Desired) -> host::Lock {
    host::lock(desired.cloud_name(NAME_LIMIT))
}

fn update(api: &Api, firewall: Firewall, desired: &Desired) -> Result<()> {
    if !desired.matches(&firewall.labels) {
        return Err(Error::conflict(format!(
            "the firewall {} lacks this cluster's labels; rename it, or use it with the setting firewallId",
            desired.cloud_name(NAME_LIMIT)
        )));
    }
    converge(api, firewall, CLUSTER_MARK, |firewall, present| {
        desired.resolve(present, |rules| fits(&firewall.with_marked(rules, CLUSTER_MARK)))
    })
}

/// The id of a new machine's firewall, made if it is missing.
pub fn ensure(api: &Api, desired: &Desired) -> Result<u64> {
    let _lock = lock(desired);
    let firewall = match find(api, desired)? {
        Some(firewall) => firewall,
        None => {
            let body = json!({
                "name": desired.cloud_name(NAME_LIMIT),
                "labels": desired.labels(),
                "rules": written(&desired.rules, CLUSTER_MARK),
            });
            match api.post("/firewalls", &body).member::<Firewall>("firewall") {
                Ok(made) => return Ok(made.id),
                Err(taken) if taken.code == "uniqueness_error" => {
                    find(api, desired)?.ok_or(taken)?
                }
                Err(error) => return Err(error),
            }
        }
    };
    let id = firewall.id;
    update(api, firewall, desired).map(|()| id)
}

pub fn apply(api: &Api, desired: &Desired) -> Result<()> {
    let _lock = lock(desired);
    find(api, desired)?.map_or(Ok(()), |firewall| update(api, firewall, desired))
}

pub fn remove(api: &Api, desired: &Desired) -> Result<Removal> {
    let _lock = lock(desired);
    let ours = find(api, desired)?.filter(|firewall| desired.matches(&firewall.labels));
    let Some(firewall) = ours else { return Ok(Removal::Removed) };
    if !firewall.applied_to.is_empty() {
        return Ok(Removal::InUse);
    }
    if firewall.rules.iter().any(|rule| port_if_marked(rule, CLUSTER_MARK).is_none()) {
        return Ok(Removal::Removed);
    }
    match api.delete(path!("/firewalls/{}", firewall.id)).send_optional() {
        // It stays in use for some seconds after its last server has gone.
        Err(error) if error.code == "resource_in_use" || api::is_locked(&error) => {
            Ok(Removal::InUse)
        }
        outcome => outcome.map(|_| Removal::Removed),
    }
}

pub fn set_access(api: &Api, request: &AccessRequest, open: bool) -> Result<()> {
    let not_an_id =
        |_| Error::invalid("the control plane's firewall at Hetzner is named by its number");
    let id: u64 = request.target.parse().map_err(not_an_id)?;
    let access: BTreeSet<Rule> =
        request.ports.iter().map(|port| Rule::new(*port, &request.source)).collect();
    let _lock = host::lock("firewalls");
    match api.get(path!("/firewalls/{}", id)).member("firewall") {
        Err(error) if error.not_found && !open => Ok(()),
        firewall => converge(api, firewall?, ACCESS_MARK, |_, present| {
            Ok(if open { present | &access } else { present - &access })
        }),
    }
}
