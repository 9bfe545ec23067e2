//! The cluster's rules in one network. A rule has no labels, so its description marks it as Geass's.

use geass_sdk::firewall::{ANYWHERE, KUBELET, OVERLAY, Port, SSH};
use geass_sdk::prelude::*;

use crate::api::Project;
use crate::operations::Operation;

const MARK: &str = "Managed by Geass";
/// Of 63 characters, `-overlay` takes eight.
const NAME_LIMIT: usize = 55;
const ALLOW_PRIORITY: u32 = 1000;
/// After any rule of a person's, and before the default network's own, which let SSH in from
/// everywhere at 65534.
const DENY_PRIORITY: u32 = 65000;
/// A rule with no source is open to everyone, so one that is switched off has this one.
const NOBODY: &str = "0.0.0.0/32";
const PATIENCE: Duration = Duration::from_secs(30);

/// What Geass keeps right in a rule. `effect` is `allowed` or `denied`.
fn rule(tag: &str, effect: &str, ports: &[Port], sources: &[String]) -> Value {
    let numbers: Vec<String> = ports.iter().map(|port| port.number.to_string()).collect();
    let protocol = ports.first().map(|port| port.protocol.to_string());
    json!({
        effect: [{ "IPProtocol": protocol, "ports": numbers }],
        "priority": if effect == "denied" { DENY_PRIORITY } else { ALLOW_PRIORITY },
        "sourceRanges": if sources.is_empty() { json!([NOBODY]) } else { json!(sources) },
        "disabled": sources.is_empty(),
        "targetTags": [tag],
    })
}

/// Each rule, with the end of its name. The one that closes comes first.
fn wanted(tag: &str, request: &CreateRequest) -> [(&'static str, Value); 3] {
    // The machines have no IPv6, and one rule cannot hold both families.
    let rules = firewall::wanted(request);
    let ports = firewall::by_port(rules.iter().filter(|rule| !rule.is_ipv6()));
    let sources = |port| ports.get(&port).map_or(&[][..], Vec::as_slice);
    let control: &[Port] = if ports.contains_key(&KUBELET) { &[SSH, KUBELET] } else { &[SSH] };
    [
        ("-deny", rule(tag, "denied", &[SSH, KUBELET], &[ANYWHERE.into()])),
        ("", rule(tag, "allowed", control, sources(SSH))),
        ("-overlay", rule(tag, "allowed", &[OVERLAY], sources(OVERLAY))),
    ]
}

/// Starts the change that the rule needs, if it needs one.
fn change(
    project: &Project,
    name: &str,
    network: &str,
    cluster: &str,
    wanted: &Value,
) -> Result<Option<Operation>> {
    let path = path!("/global/firewalls/{}", name);
    let description = format!("{MARK} for cluster {cluster}");
    let Some(mut present) = project.api.get(&path).optional::<Value>()? else {
        let mut body = wanted.clone();
        body["name"] = name.into();
        body["network"] = network.into();
        body["description"] = description.into();
        return project.api.post("/global/firewalls", &body).json().map(Some);
    };
    let in_network = present["network"].as_str().is_some_and(|link| link.ends_with(network));
    if present["description"] != description || !in_network {
        return Err(Error::conflict(format!(
            "the firewall rule {name} is not this cluster's; delete it, or use the setting firewallTag"
        )));
    }
    present["disabled"] = (present["disabled"] == true).into();
    if wanted.as_object().into_iter().flatten().all(|(key, value)| present[key] == *value) {
        return Ok(None);
    }
    project.api.patch(&path, wanted).json().map(Some)
}

/// The network tag that puts a machine behind the cluster's rules, which are made right first.
pub fn keep_for_cluster(
    project: &Project,
    request: &CreateRequest,
    network: &str,
) -> Result<String> {
    if !project.holds(network) {
        return Err(Error::invalid(format!(
            "Geass makes no firewall rules in another project's network, {network}; use the \
             setting firewallTag or skipFirewall"
        )));
    }
    let tag = firewall::name(&request.cluster, NAME_LIMIT);
    // A rule belongs to one network, and its name is unique in the project.
    let base = match text::last_segment(network) {
        "default" => tag.clone(),
        other => text::shorten(&format!("{tag}-{}", text::hash(other, 6)), NAME_LIMIT),
    };
    let _lock = host::lock(&base);
    let converge = || {
        let mut started = Vec::new();
        for (suffix, rule) in wanted(&tag, request) {
            let name = format!("{base}{suffix}");
            started.extend(change(project, &name, network, &request.cluster, &rule)?);
        }
        started.into_iter().try_for_each(|operation| {
            let operation = operation.watch(project, PATIENCE)?;
            match operation.failure() {
                None if operation.is_done() => Ok(()),
                None => Err(Error::unavailable("Google is still changing a firewall rule")),
                Some(failure) => Err(failure),
            }
        })
    };
    let raced = |error: &Error| error.status == 409 || error.code == "resourceNotReady";
    host::retry_while(PATIENCE, raced, converge).map(|()| tag.clone()).map_err(|error| match error
        .kind
    {
        _ if raced(&error) => error.with_kind(ErrorKind::Unavailable),
        ErrorKind::Permission => error.with_advice(
            "grant roles/compute.securityAdmin, or use the setting firewallTag or skipFirewall",
        ),
        _ => error,
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_rule_with_no_ipv4_source_is_off_and_not_open() {
        let mut request = CreateRequest::default();
        request.control_plane_cidrs = vec!["2001:db8::/64".into()];
        let [_, (_, control), (_, overlay)] = wanted("tag", &request);
        for rule in [control, overlay] {
            assert_eq!(
                (&rule["disabled"], &rule["sourceRanges"]),
                (&json!(true), &json!([NOBODY]))
            );
        }
    }
}
