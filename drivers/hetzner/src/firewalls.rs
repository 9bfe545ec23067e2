//! Hetzner replaces a firewall's rules as a whole and has no precondition, so each change reads,
//! merges and writes under a lock, and then reads again in case another computer wrote too.

use std::collections::BTreeSet;

use geass_sdk::firewall::{Port, Rule};
use geass_sdk::prelude::*;
use serde::Deserialize;

use crate::api;

const CLUSTER_MARK: &str = "geass";
const ACCESS_MARK: &str = "geass-access";
const NAME_LIMIT: usize = 128;
const SOURCES_IN_A_RULE: usize = 100;
const WRITES_BEFORE_GIVING_UP: usize = 3;

#[derive(Deserialize)]
struct Firewall {
    id: u64,
    #[serde(default)]
    labels: Labels,
    /// Kept as they came, so that others' rules go back unchanged.
    rules: Vec<Value>,
}

impl Firewall {
    fn marked(&self, mark: &str) -> BTreeSet<Rule> {
        let ours = self
            .rules
            .iter()
            .filter_map(|rule| Some((port_if_marked(rule, mark)?, rule["source_ips"].as_array()?)));
        ours.flat_map(|(port, sources)| {
            sources.iter().filter_map(move |source| Some(Rule::new(port, source.as_str()?)))
        })
        .collect()
    }
}

fn port_if_marked(rule: &Value, mark: &str) -> Option<Port> {
    let port = Port::parse(rule["protocol"].as_str()?, rule["port"].as_str()?);
    port.filter(|_| rule["description"] == mark && rule["direction"] == "in")
}

fn written(rules: &BTreeSet<Rule>, mark: &str) -> Vec<Value> {
    let mut written = Vec::new();
    for (port, sources) in firewall::by_port(rules) {
        written.extend(sources.chunks(SOURCES_IN_A_RULE).map(|sources| {
            json!({
                "direction": "in",
                "protocol": port.protocol.to_string(),
                "port": port.number.to_string(),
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
    wanted: impl Fn(BTreeSet<Rule>) -> BTreeSet<Rule>,
) -> Result<()> {
    let path = path!("/firewalls/{}", firewall.id);
    let mut writes = 0;
    let mut step = || loop {
        let present = firewall.marked(mark);
        let wanted = wanted(present.clone());
        if wanted == present {
            return Ok(());
        }
        if writes == WRITES_BEFORE_GIVING_UP {
            return Err(Error::unavailable(format!(
                "something else keeps rewriting firewall {}",
                firewall.id
            )));
        }
        let mut rules = firewall.rules.clone();
        rules.retain(|rule| port_if_marked(rule, mark).is_none());
        rules.extend(written(&wanted, mark));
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

/// The id of the cluster's firewall, made if it is missing, with the rules that the cluster needs.
pub fn keep_for_cluster(api: &Api, request: &CreateRequest) -> Result<u64> {
    let name = firewall::name(&request.cluster, NAME_LIMIT);
    let wanted = firewall::wanted(request);
    let find = || {
        api::every::<Firewall>(api.get("/firewalls").query("name", &name), "firewalls")
            .map(|mut named| named.pop())
    };
    let _lock = host::lock("firewalls");
    let firewall = match find()? {
        Some(firewall) => firewall,
        None => {
            let labels = Labels::of_cluster(&request.cluster);
            let body =
                json!({ "name": name, "labels": labels, "rules": written(&wanted, CLUSTER_MARK) });
            match api.post("/firewalls", &body).member::<Firewall>("firewall") {
                Ok(made) => return Ok(made.id),
                Err(taken) if taken.code == "uniqueness_error" => find()?.ok_or(taken)?,
                Err(error) => return Err(error),
            }
        }
    };
    if !firewall.labels.belong_to(&request.cluster) {
        return Err(Error::conflict(format!(
            "the firewall {name} lacks this cluster's labels; rename it, or use it with the setting firewallId"
        )));
    }
    let id = firewall.id;
    converge(api, firewall, CLUSTER_MARK, |_| wanted.clone()).map(|()| id)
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
        firewall => converge(api, firewall?, ACCESS_MARK, |present| {
            if open { &present | &access } else { &present - &access }
        }),
    }
}
