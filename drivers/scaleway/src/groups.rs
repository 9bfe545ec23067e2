//! Security groups, each in one zone. A rule can carry no mark, so a group's tags hold a hash of
//! each of Geass's rules, written before the rule is.

use geass_sdk::firewall::{Desired, PortRange, Removal, Rule};
use geass_sdk::prelude::*;
use serde::Deserialize;
use std::collections::BTreeSet;

use crate::api::{self, Zone};

const NAME_LIMIT: usize = 128;
/// Scaleway publishes no limit.
const MOST_RULES: usize = 100;
const MARKS_TAG: &str = "geass-rules=";
const MARK_DIGITS: usize = 8;
const MARKS_IN_A_TAG: usize = 12;

#[derive(Deserialize)]
struct Group {
    id: String,
    name: String,
    creation_date: Option<String>,
    tags: Vec<String>,
    stateful: bool,
    inbound_default_policy: String,
    #[serde(default, deserialize_with = "de::or_default")]
    servers: Vec<Value>,
}

#[derive(Deserialize)]
struct Listed {
    id: String,
    protocol: String,
    direction: String,
    action: String,
    ip_range: String,
    dest_port_from: Option<u16>,
    dest_port_to: Option<u16>,
    editable: bool,
}

impl Listed {
    /// `None` for any that does not let TCP or UDP in.
    fn rule(&self) -> Option<Rule> {
        let first = self.dest_port_from?;
        let ports = format!("{first}-{}", self.dest_port_to.unwrap_or(first));
        let ports = PortRange::parse(&self.protocol, &ports)?;
        let lets_in = self.direction == "inbound" && self.action == "accept";
        lets_in.then(|| Rule::for_range(ports, &self.ip_range))
    }
}

/// `None` for a rule that is Geass's without one: in the shared group, those on its three ports.
fn mark(desired: &Desired, rule: &Rule) -> Option<String> {
    let is_implied =
        desired.name.is_none() && rule.ports().single().is_some_and(|it| it.is_managed());
    (!is_implied).then(|| text::hash(&format!("{}={}", rule.ports(), rule.source), MARK_DIGITS))
}

fn marks<'a>(desired: &Desired, rules: impl IntoIterator<Item = &'a Rule>) -> BTreeSet<String> {
    rules.into_iter().filter_map(|rule| mark(desired, rule)).collect()
}

fn with_marks(mut tags: Vec<String>, marks: &BTreeSet<String>) -> Vec<String> {
    tags.retain(|tag| !tag.starts_with(MARKS_TAG));
    let marks = Vec::from_iter(marks.iter().map(String::as_str));
    tags.extend(
        marks.chunks(MARKS_IN_A_TAG).map(|marks| format!("{MARKS_TAG}{}", marks.join("-"))),
    );
    tags
}

impl Group {
    fn marks(&self) -> BTreeSet<String> {
        let tags = self.tags.iter().filter_map(|tag| tag.strip_prefix(MARKS_TAG));
        tags.flat_map(|marks| marks.split('-')).map(Into::into).collect()
    }

    fn set_marks(&mut self, zone: &Zone, marks: &BTreeSet<String>) -> Result<()> {
        if self.marks() != *marks {
            self.tags = with_marks(self.tags.clone(), marks);
            let body = json!({ "tags": self.tags });
            zone.instance.patch(path!("/security_groups/{}", self.id), &body).send()?;
        }
        Ok(())
    }

    /// Geass's rules and a person's, without the cloud's own.
    fn rules(&self, zone: &Zone, desired: &Desired) -> Result<(Vec<Listed>, Vec<Listed>)> {
        let listing = zone.instance.get(path!("/security_groups/{}/rules", self.id));
        let (listed, marks) = (api::every::<Vec<Listed>>(listing, "rules")?, self.marks());
        let is_ours = |rule: Rule| mark(desired, &rule).is_none_or(|it| marks.contains(&it));
        Ok(listed
            .into_iter()
            .filter(|it| it.editable)
            .partition(|it| it.rule().is_some_and(is_ours)))
    }

    fn update(mut self, zone: &Zone, desired: &Desired) -> Result<String> {
        if !self.stateful || self.inbound_default_policy != "drop" {
            return Err(Error::conflict(format!(
                "the security group {} has been changed; make it stateful, with the inbound policy drop",
                self.name
            )));
        }
        let (ours, others) = self.rules(zone, desired)?;
        let desired = &desired.except(others.iter().filter_map(Listed::rule));
        let present: BTreeSet<Rule> = ours.iter().filter_map(Listed::rule).collect();
        let id = self.id.clone();
        let add = |missing: Vec<Rule>| {
            self.set_marks(zone, &marks(desired, missing.iter().chain(&present)))?;
            let path = path!("/security_groups/{}/rules", id);
            missing
                .iter()
                .try_for_each(|it| zone.instance.post(&path, &written(it)).send().map(drop))
        };
        let remove = |rule: &&String| {
            let path = path!("/security_groups/{}/rules/{}", id, rule);
            zone.instance.delete(path).send_optional().map(drop)
        };
        desired.converge(
            ours.iter().filter_map(|it| Some((it.rule()?, &it.id))),
            MOST_RULES.saturating_sub(others.len()),
            add,
            |stale| stale.iter().try_for_each(remove),
        )?;
        self.set_marks(zone, &marks(desired, &desired.resolve(&present, |_| true)?))?;
        Ok(id)
    }
}

fn written(rule: &Rule) -> Value {
    json!({
        "direction": "inbound",
        "action": "accept",
        "protocol": rule.port.protocol.to_string().to_ascii_uppercase(),
        "dest_port_from": rule.port.number,
        "dest_port_to": rule.ports().single().is_none().then_some(rule.last),
        "ip_range": rule.source,
    })
}

fn lock(zone: &Zone, desired: &Desired) -> host::Lock {
    host::lock(format!("{}/{}", zone.name, desired.cloud_name(NAME_LIMIT)))
}

/// The groups, oldest first. Names are not unique, so a race can make two.
fn find(zone: &Zone, desired: &Desired) -> Result<Vec<Group>> {
    let mut groups: Vec<Group> = zone.labelled("security_groups", &desired.labels())?;
    groups.retain(|group| desired.matches(&Labels::from_tags(&group.tags, '=')));
    groups.sort_by_key(|group| (group.creation_date.clone(), group.id.clone()));
    Ok(groups)
}

/// The id of a new machine's group, made if it is missing.
pub fn ensure(zone: &Zone, desired: &Desired) -> Result<String> {
    let _lock = lock(zone, desired);
    let body = json!({
        "name": desired.cloud_name(NAME_LIMIT),
        "project": zone.project,
        "tags": with_marks(desired.labels().to_tags('='), &marks(desired, &desired.rules)),
        "stateful": true,
        "inbound_default_policy": "drop",
        "outbound_default_policy": "accept",
    });
    let make = || zone.instance.post("/security_groups", &body).member("security_group");
    find(zone, desired)?.into_iter().next().map_or_else(make, Ok)?.update(zone, desired)
}

pub fn apply(zone: &Zone, desired: &Desired) -> Result<()> {
    let _lock = lock(zone, desired);
    find(zone, desired)?.into_iter().try_for_each(|group| group.update(zone, desired).map(drop))
}

pub fn remove(zone: &Zone, desired: &Desired) -> Result<Removal> {
    let _lock = lock(zone, desired);
    let mut removal = Removal::Removed;
    for group in find(zone, desired)? {
        if !group.servers.is_empty() {
            removal = Removal::InUse;
        } else if group.rules(zone, desired)?.1.is_empty() {
            match zone.instance.delete(path!("/security_groups/{}", group.id)).send_optional() {
                Err(error) if error.mentions("in use") => removal = Removal::InUse,
                outcome => drop(outcome?),
            }
        }
    }
    Ok(removal)
}
