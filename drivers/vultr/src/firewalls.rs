//! Firewall groups. Their rules are added and removed one call at a time.

use geass_sdk::firewall::{Desired, PortRange, Removal, Rule, SSH};
use geass_sdk::prelude::*;
use serde::Deserialize;

use crate::api;

const MARK: &str = "geass";
const DESCRIPTION_LIMIT: usize = 255;
const MOST_RULES: usize = 50;
/// An address for documentation, which no packet comes from.
const NOBODY: &str = "192.0.2.0/32";

#[derive(Deserialize)]
struct Group {
    id: String,
    description: String,
    date_created: String,
}

#[derive(Deserialize)]
struct Listed {
    id: u64,
    protocol: String,
    #[serde(default, deserialize_with = "de::text")]
    port: String,
    #[serde(default, deserialize_with = "de::text")]
    subnet: String,
    #[serde(default, deserialize_with = "de::text")]
    subnet_size: String,
    #[serde(default, deserialize_with = "de::text")]
    notes: String,
}

#[derive(Deserialize)]
struct Member {
    firewall_group_id: String,
}

impl Listed {
    fn rule(&self) -> Option<Rule> {
        let source = format!("{}/{}", self.subnet, self.subnet_size);
        Some(Rule::for_range(PortRange::parse(&self.protocol, &self.port)?, &source))
    }
}

fn written(rule: &Rule) -> Value {
    let (subnet, size) = rule.source.split_once('/').unwrap_or_default();
    json!({
        "ip_type": if rule.is_ipv6() { "v6" } else { "v4" },
        "protocol": rule.port.protocol.to_string(),
        "port": rule.ports().numbers(':'),
        "subnet": subnet,
        "subnet_size": size.parse::<u8>().ok(),
        "notes": MARK,
    })
}

fn lock(desired: &Desired) -> host::Lock {
    host::lock(desired.cloud_name(DESCRIPTION_LIMIT))
}

/// The ids of the groups, oldest first. Descriptions are not unique, so a race can make two.
fn find(api: &Api, desired: &Desired) -> Result<Vec<String>> {
    let description = desired.cloud_name(DESCRIPTION_LIMIT);
    let mut groups: Vec<Group> = api::every(api.get("/firewalls"), "firewall_groups")?;
    groups.retain(|group| group.description == description);
    groups.sort_by_key(|group| (text::parse_time(&group.date_created), group.id.clone()));
    Ok(groups.into_iter().map(|group| group.id).collect())
}

/// Geass's rules and the others, each by number.
fn rules_of(api: &Api, group: &str) -> Result<(Vec<Listed>, Vec<Listed>)> {
    let listing = api.get(path!("/firewalls/{}/rules", group));
    let mut listed: Vec<Listed> = api::every(listing, "firewall_rules")?;
    listed.sort_by_key(|it| it.id);
    Ok(listed.into_iter().partition(|it| it.notes == MARK && it.rule().is_some()))
}

fn update(api: &Api, group: &str, desired: &Desired) -> Result<()> {
    let (ours, others) = rules_of(api, group)?;
    let mut desired = desired.clone();
    // A group with no rule filters nothing.
    if desired.rules.is_empty() {
        desired.rules.insert(Rule::new(SSH, NOBODY));
    }
    let rules = path!("/firewalls/{}/rules", group);
    let add = |rule: &Rule| match api.post(&rules, &written(rule)).send() {
        Err(error) if !error.mentions("already defined") => Err(error),
        _ => Ok(()),
    };
    let remove = |number: &u64| api.delete(format!("{rules}/{number}")).send_optional().map(drop);
    desired.except(others.iter().filter_map(Listed::rule)).converge(
        ours.iter().filter_map(|it| Some((it.rule()?, it.id))),
        MOST_RULES.saturating_sub(others.len()),
        |missing| missing.iter().try_for_each(add),
        // From the last, in case a removal renumbers the rules after it.
        |stale| stale.iter().rev().try_for_each(remove),
    )
}

/// The id of a new machine's group, made if it is missing.
pub fn ensure(api: &Api, desired: &Desired) -> Result<String> {
    let _lock = lock(desired);
    let group = match find(api, desired)?.into_iter().next() {
        Some(oldest) => oldest,
        None => {
            let body = json!({ "description": desired.cloud_name(DESCRIPTION_LIMIT) });
            api.post("/firewalls", &body).member::<Group>("firewall_group")?.id
        }
    };
    update(api, &group, desired).map(|()| group)
}

pub fn apply(api: &Api, desired: &Desired) -> Result<()> {
    let _lock = lock(desired);
    find(api, desired)?.iter().try_for_each(|group| update(api, group, desired))
}

pub fn remove(api: &Api, desired: &Desired) -> Result<Removal> {
    let _lock = lock(desired);
    let mut removal = Removal::Removed;
    for group in find(api, desired)? {
        // Vultr deletes a group that is in use, and leaves its instances open.
        let listing = api.get("/instances").query("firewall_group_id", &group);
        let members: Vec<Member> = api::every(listing, "instances")?;
        if members.iter().any(|it| it.firewall_group_id == group) {
            removal = Removal::InUse;
        } else if rules_of(api, &group)?.1.is_empty() {
            api.delete(path!("/firewalls/{}", group)).send_optional()?;
        }
    }
    Ok(removal)
}
