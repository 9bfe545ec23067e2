//! The cluster's Cloud Firewall. Linode replaces its rules as a whole, so others' go back unchanged.

use std::collections::BTreeSet;

use geass_sdk::firewall::{Port, Rule};
use geass_sdk::prelude::*;
use serde::Deserialize;

use crate::{api, names};

const LABEL_LIMIT: usize = 32;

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

fn mark(port: Port) -> String {
    format!("geass-{}-{}", port.protocol, port.number)
}

fn port_if_marked(rule: &Value) -> Option<Port> {
    let port = Port::parse(rule["protocol"].as_str()?, rule["ports"].as_str()?)?;
    (rule["label"] == mark(port)).then_some(port)
}

fn marked(rules: &[Value]) -> BTreeSet<Rule> {
    let mut marked = BTreeSet::new();
    for rule in rules.iter().filter(|rule| rule["action"] == "ACCEPT") {
        let Some(port) = port_if_marked(rule) else { continue };
        let families = ["ipv4", "ipv6"].map(|family| rule["addresses"][family].as_array());
        let sources = families.into_iter().flatten().flatten().filter_map(Value::as_str);
        marked.extend(sources.map(|source| Rule::new(port, source)));
    }
    marked
}

fn written(rules: &BTreeSet<Rule>) -> Vec<Value> {
    let written = firewall::by_port(rules).into_iter().map(|(port, sources)| {
        let (v6, v4): (Vec<_>, Vec<_>) = sources.into_iter().partition(|it| it.contains(':'));
        // An empty list is refused.
        let [v4, v6] = [v4, v6].map(|list| Some(list).filter(|list| !list.is_empty()));
        json!({
            "label": mark(port),
            "action": "ACCEPT",
            "protocol": port.protocol.to_string().to_ascii_uppercase(),
            "ports": port.number.to_string(),
            "addresses": { "ipv4": v4, "ipv6": v6 },
        })
    });
    written.collect()
}

/// The id of the cluster's firewall, made if it is missing, with the rules that the cluster needs.
pub fn keep_for_cluster(api: &Api, request: &CreateRequest) -> Result<u64> {
    let label = names::label(&format!("geass-{}", request.cluster), LABEL_LIMIT);
    let wanted = firewall::wanted(request);
    let find = || {
        let named = api::filtered::<Firewall>(api.get("/networking/firewalls"), "label", &label);
        named.map(|named| named.into_iter().find(|it| it.label.eq_ignore_ascii_case(&label)))
    };
    let _lock = host::lock("firewalls");
    let found = match find()? {
        Some(found) => found,
        None => {
            let body = json!({
                "label": label,
                "tags": names::to_tags(&Labels::of_cluster(&request.cluster)),
                "rules": {
                    "inbound": written(&wanted),
                    "inbound_policy": "DROP",
                    "outbound_policy": "ACCEPT",
                },
            });
            match api.post("/networking/firewalls", &body).member("id") {
                Err(taken) if taken.mentions(api::TAKEN) => {
                    find()?.ok_or(taken.with_kind(ErrorKind::Unavailable))?
                }
                made => return made,
            }
        }
    };
    if !names::from_tags(&found.tags).belong_to(&request.cluster) {
        return Err(Error::conflict(format!(
            "the firewall {label} lacks this cluster's tags; rename it, or use it with the setting \
             firewallId"
        )));
    }
    if found.status != "enabled" {
        let status = found.status;
        return Err(Error::conflict(format!("the firewall {label} is {status}; enable it")));
    }
    let Rules { mut inbound, outbound, inbound_policy, outbound_policy } = found.rules;
    if marked(&inbound) != wanted || inbound_policy != "DROP" {
        inbound.retain(|rule| port_if_marked(rule).is_none());
        inbound.extend(written(&wanted));
        let body = json!({
            "inbound": inbound,
            "inbound_policy": "DROP",
            "outbound": outbound,
            "outbound_policy": outbound_policy,
        });
        api.put(path!("/networking/firewalls/{}/rules", found.id), &body).send()?;
    }
    Ok(found.id)
}
