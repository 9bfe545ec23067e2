//! Firewall rules. Each is a resource of its own with no labels, so its description marks it as Geass's.

use geass_sdk::firewall::Desired;
use geass_sdk::prelude::*;

use crate::api::Project;
use crate::operations::Operation;

/// Of 63 characters, a rule's `-overlay` takes eight.
pub const TAG_LIMIT: usize = 55;
const ALLOW_PRIORITY: u32 = 1000;
/// After any rule of a person's, and before the default network's own, which let in SSH from
/// everywhere and everything from the network itself at 65534.
const DENY_PRIORITY: u32 = 65000;
/// A rule with no source is open to everyone, so one that is switched off has this one.
const NOBODY: &str = "0.0.0.0/32";
const PATIENCE: Duration = Duration::from_secs(30);

/// One firewall's rules in one network. They aim at the network tag of its machines.
pub struct Scope<'a> {
    pub project: &'a Project,
    pub network: &'a str,
    pub tag: String,
    pub description: String,
    _lock: host::Lock,
}

impl<'a> Scope<'a> {
    /// Waits until no other call changes the firewall.
    pub fn lock(project: &'a Project, network: &'a str, desired: &Desired) -> Self {
        let tag = desired.cloud_name(TAG_LIMIT);
        let name = desired.name.as_ref().map(|name| format!(", firewall {name}"));
        let description =
            format!("Managed by Geass for cluster {}{}", desired.cluster, name.unwrap_or_default());
        Self { project, network, description, _lock: host::lock(&tag), tag }
    }

    /// Whether a rule or a network interface is in the network.
    pub fn contains(&self, resource: &Value) -> bool {
        resource["network"].as_str().is_some_and(|link| link.ends_with(self.network))
    }

    pub fn owns(&self, rule: &Value) -> bool {
        rule["description"] == self.description && self.contains(rule)
    }

    /// What Geass keeps right in a rule. `effect` is `allowed` or `denied`.
    pub fn rule(&self, effect: &str, traffic: Value, sources: &[String]) -> Value {
        json!({
            effect: [traffic],
            "priority": if effect == "denied" { DENY_PRIORITY } else { ALLOW_PRIORITY },
            "sourceRanges": if sources.is_empty() { json!([NOBODY]) } else { json!(sources) },
            "disabled": sources.is_empty(),
            "targetTags": [self.tag],
        })
    }

    /// Starts the change that the rule needs, if it needs one.
    pub fn change(
        &self,
        name: &str,
        present: Option<Value>,
        wanted: &Value,
    ) -> Result<Option<Operation>> {
        let Some(mut present) = present else {
            let mut body = wanted.clone();
            body["name"] = name.into();
            body["network"] = self.network.into();
            body["description"] = self.description.as_str().into();
            return self.project.api.post("/global/firewalls", &body).json().map(Some);
        };
        present["disabled"] = (present["disabled"] == true).into();
        // Google does not promise to keep their order.
        if let Some(sources) = present["sourceRanges"].as_array_mut() {
            sources.sort_by(|a, b| a.as_str().cmp(&b.as_str()));
        }
        if wanted.as_object().into_iter().flatten().all(|(key, value)| present[key] == *value) {
            return Ok(None);
        }
        self.project.api.patch(path!("/global/firewalls/{}", name), wanted).json().map(Some)
    }

    /// Starts all of the changes, and then waits for them to end.
    pub fn finish(&self, changes: impl Iterator<Item = Result<Option<Operation>>>) -> Result<()> {
        changes.collect::<Result<Vec<_>>>()?.into_iter().flatten().try_for_each(|operation| {
            let operation = operation.watch(self.project, PATIENCE)?;
            match operation.failure() {
                None if operation.is_done() => Ok(()),
                None => Err(Error::unavailable("Google is still changing a firewall rule")),
                Some(failure) => Err(failure),
            }
        })
    }
}

/// Repeats reads and their changes while somebody else's change comes between them.
pub fn despite_races<T>(step: impl FnMut() -> Result<T>) -> Result<T> {
    let raced = |error: &Error| error.status == 409 || error.code == "resourceNotReady";
    host::retry_while(PATIENCE, raced, step).map_err(|error| match error.kind {
        _ if raced(&error) => error.with_kind(ErrorKind::Unavailable),
        ErrorKind::Permission => error.with_advice(
            "grant roles/compute.securityAdmin, or use the setting firewallTag or skipFirewall",
        ),
        _ => error,
    })
}
