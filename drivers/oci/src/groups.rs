//! A cluster's firewalls in one network, each a network security group. Names are not unique, so a
//! lost reply can leave a firewall with two groups. Both are then kept right, and both removed.

use geass_sdk::firewall::{Desired, PortRange, Protocol, Removal, Rule};
use geass_sdk::prelude::*;
use serde::Deserialize;

use crate::api::{self, Compartment};

pub const ALLOW_GROUPS: &str = "add the policies `Allow group geass to manage network-security-groups \
    in compartment geass` and `Allow group geass to manage vcns in compartment geass where any \
    {request.operation = 'CreateNetworkSecurityGroup', request.operation = \
    'DeleteNetworkSecurityGroup'}`, or use the setting nsgId or skipFirewall";

const MARK: &str = "geass";
const NAME_LIMIT: usize = 255;
const MAX_RULES: usize = 120;
const RULES_PER_CALL: usize = 25;
const PATIENCE: Duration = Duration::from_secs(30);

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Group {
    id: String,
    lifecycle_state: String,
    time_created: String,
    #[serde(default, deserialize_with = "de::or_default")]
    freeform_tags: Labels,
}

impl Group {
    fn path(&self, rest: &str) -> String {
        path!("/networkSecurityGroups/{}", self.id) + rest
    }
}

/// One of Geass's rules, with its id.
fn read_rule(shown: &Value) -> Option<(Rule, String)> {
    let options = [&shown["tcpOptions"], &shown["udpOptions"]];
    let range = options.into_iter().find_map(|options| options.get("destinationPortRange"))?;
    let ports = format!("{}-{}", range["min"], range["max"]);
    let ports = PortRange::parse(shown["protocol"].as_str()?, &ports)?;
    let rule =
        (Rule::for_range(ports, shown["source"].as_str()?), shown["id"].as_str()?.to_owned());
    (shown["description"] == MARK && shown["direction"] == "INGRESS").then_some(rule)
}

fn written(rule: &Rule) -> Value {
    let (protocol, options) = match rule.port.protocol {
        Protocol::Tcp => ("6", "tcpOptions"),
        Protocol::Udp => ("17", "udpOptions"),
    };
    json!({
        "direction": "INGRESS",
        "protocol": protocol,
        "source": rule.source,
        "sourceType": "CIDR_BLOCK",
        options: { "destinationPortRange": { "min": rule.port.number, "max": rule.last } },
        "description": MARK,
    })
}

fn with_policy(error: Error) -> Error {
    match error.kind {
        ErrorKind::Permission => error.with_advice(ALLOW_GROUPS),
        _ => error,
    }
}

/// One firewall, which no other call changes meanwhile.
pub struct Firewall<'a> {
    compartment: &'a Compartment,
    vcn: &'a str,
    desired: Desired,
    _lock: host::Lock,
}

impl<'a> Firewall<'a> {
    pub fn lock(compartment: &'a Compartment, vcn: &'a str, desired: &Desired) -> Self {
        let mut desired = desired.clone();
        // The machines have no IPv6, and a network without it refuses such a rule.
        desired.rules.retain(|rule| !rule.is_ipv6());
        let _lock = host::lock(desired.cloud_name(NAME_LIMIT));
        Self { compartment, vcn, desired, _lock }
    }

    /// Oldest first, so that a repeated launch names the same one.
    fn groups(&self) -> Result<Vec<Group>> {
        let listing = self.compartment.listing("/networkSecurityGroups").query("vcnId", self.vcn);
        let mut groups: Vec<Group> = api::every(listing).map_err(with_policy)?;
        groups.retain(|group| {
            self.desired.matches(&group.freeform_tags)
                && !group.lifecycle_state.starts_with("TERMINAT")
        });
        groups.sort_by_key(|group| (text::parse_time(&group.time_created), group.id.clone()));
        Ok(groups)
    }

    fn await_available(&self, group: &Group) -> Result<()> {
        let is_available = |group: &Group| group.lifecycle_state == "AVAILABLE";
        let look = || Ok(self.compartment.api.get(group.path("")).optional()?.filter(is_available));
        if !is_available(group) && host::poll(Duration::from_secs(1), PATIENCE, look)?.is_none() {
            return Err(Error::unavailable(format!("Oracle is still provisioning {}", group.id)));
        }
        Ok(())
    }

    /// Geass's rules, and how many others the group has.
    fn rules(&self, group: &Group) -> Result<(Vec<(Rule, String)>, usize)> {
        let all: Vec<Value> = api::every(self.compartment.api.get(group.path("/securityRules")))?;
        let ours: Vec<_> = all.iter().filter_map(read_rule).collect();
        let others = all.len() - ours.len();
        Ok((ours, others))
    }

    fn update(&self, group: &Group) -> Result<()> {
        self.await_available(group)?;
        let (ours, others) = self.rules(group)?;
        let in_batches = |action: &str, member: &str, items: Vec<Value>| {
            items.chunks(RULES_PER_CALL).try_for_each(|batch| {
                let request =
                    self.compartment.api.post(group.path(action), &json!({ member: batch }));
                request.send().map(drop).map_err(with_policy)
            })
        };
        self.desired.converge(
            ours.into_iter().map(|(rule, id)| (rule, Value::from(id))),
            MAX_RULES.saturating_sub(others),
            |rules| {
                let rules = rules.iter().map(written).collect();
                in_batches("/actions/addSecurityRules", "securityRules", rules)
            },
            |ids| in_batches("/actions/removeSecurityRules", "securityRuleIds", ids),
        )
    }

    /// The id of a new machine's group, made if it is missing.
    pub fn ensure(&self) -> Result<String> {
        let make = || {
            let body = json!({
                "compartmentId": self.compartment.id,
                "vcnId": self.vcn,
                "displayName": self.desired.cloud_name(NAME_LIMIT),
                "freeformTags": self.desired.labels(),
            });
            self.compartment.api.post("/networkSecurityGroups", &body).json().map_err(with_policy)
        };
        let group = self.groups()?.into_iter().next().map_or_else(make, Ok)?;
        self.update(&group).map(|()| group.id)
    }

    pub fn apply(&self) -> Result<()> {
        self.groups()?.iter().try_for_each(|group| self.update(group))
    }

    pub fn remove(&self) -> Result<Removal> {
        let api = &self.compartment.api;
        for group in self.groups()? {
            if !api::every::<Value>(api.get(group.path("/vnics")))?.is_empty() {
                return Ok(Removal::InUse);
            }
            if self.rules(&group)?.1 > 0 {
                continue;
            }
            // The group was just read, so a 404 here means "not permitted".
            match api.delete(group.path("")).send() {
                Err(error) if matches!(error.status, 409 | 412) => return Ok(Removal::InUse),
                outcome => outcome.map_err(with_policy)?,
            };
        }
        Ok(Removal::Removed)
    }
}
