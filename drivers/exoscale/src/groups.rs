//! Security groups. All zones share them, and their rules change one call at a time.

use geass_sdk::firewall::{Desired, PortRange, Removal, Rule};
use geass_sdk::prelude::*;
use serde::Deserialize;

use crate::api::{self, Zone};
use crate::operations::perform;

const MARK: &str = "geass";
const TEXT_LIMIT: usize = 255;
const MOST_RULES: usize = 60;

/// It has no labels, so its description holds them.
#[derive(Default, Deserialize)]
struct Group {
    id: String,
    name: String,
    #[serde(default)]
    description: String,
    #[serde(default)]
    rules: Vec<Listed>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "kebab-case")]
struct Listed {
    id: String,
    description: String,
    flow_direction: String,
    protocol: String,
    start_port: u16,
    end_port: u16,
    network: Option<String>,
}

impl Listed {
    fn rule(&self) -> Option<Rule> {
        let ports = format!("{}-{}", self.start_port, self.end_port);
        let source = self.network.as_ref().filter(|_| self.flow_direction == "ingress")?;
        Some(Rule::for_range(PortRange::parse(&self.protocol, &ports)?, source))
    }

    fn is_ours(&self) -> bool {
        self.description == MARK && self.rule().is_some()
    }
}

impl Group {
    fn is(&self, desired: &Desired) -> bool {
        desired.matches(&Labels::unpack(&self.description))
    }

    /// No egress rule is ever written: the first would close all other outbound traffic.
    fn update(&self, zone: &Zone, desired: &Desired) -> Result<()> {
        let (ours, others): (Vec<_>, Vec<_>) = self.rules.iter().partition(|it| it.is_ours());
        let rules = path!("/security-group/{}/rules", self.id);
        let add = |rule: &Rule| {
            let body = json!({
                "flow-direction": "ingress",
                "protocol": rule.port.protocol.to_string(),
                "start-port": rule.port.number,
                "end-port": rule.last,
                "network": rule.source,
                "description": MARK,
            });
            let added = if_exists(perform(zone, zone.api.post(&rules, &body)), |_| false);
            added.map(drop).map_err(api::raced)
        };
        let remove = |id: &&String| {
            let removed = perform(zone, zone.api.delete(format!("{rules}{}", path!("/{}", id))));
            // A 404 does not say what is missing, so the repeat reads the group again.
            if_exists(removed, |_| false).map(drop).map_err(api::raced)
        };
        desired.except(others.iter().filter_map(|it| it.rule())).converge(
            ours.iter().filter_map(|it| Some((it.rule()?, &it.id))),
            MOST_RULES.saturating_sub(others.len()),
            |missing| missing.iter().try_for_each(add),
            |stale| stale.iter().try_for_each(remove),
        )
    }
}

fn lock(desired: &Desired) -> host::Lock {
    host::lock(desired.cloud_name(TEXT_LIMIT))
}

/// The groups of that name, whoever's they are. Nothing says that a race cannot make two.
fn named(zone: &Zone, desired: &Desired) -> Result<Vec<Group>> {
    let name = desired.cloud_name(TEXT_LIMIT);
    let mut groups: Vec<Group> = api::list(zone.api.get("/security-group"), "security-groups")?;
    groups.retain(|group| group.name == name);
    groups.sort_by(|a, b| a.id.cmp(&b.id));
    Ok(groups)
}

fn make(zone: &Zone, desired: &Desired) -> Result<Group> {
    let (name, description) = (desired.cloud_name(TEXT_LIMIT), desired.labels().pack(TEXT_LIMIT)?);
    let body = json!({ "name": name, "description": description });
    let made = perform(zone, zone.api.post("/security-group", &body)).map_err(api::raced)?;
    Ok(Group { id: made.subject()?.to_owned(), ..Group::default() })
}

/// The id of a new machine's group, made if it is missing.
pub fn ensure(zone: &Zone, desired: &Desired) -> Result<String> {
    let _lock = lock(desired);
    let (ours, theirs): (Vec<_>, Vec<_>) =
        named(zone, desired)?.into_iter().partition(|group| group.is(desired));
    let group = match (ours.into_iter().next(), theirs.first()) {
        (Some(group), _) => group,
        (None, None) => make(zone, desired)?,
        (None, Some(Group { name, .. })) => {
            return Err(Error::conflict(format!(
                "the security group {name} is not this cluster's; delete it, or give its id as securityGroupId"
            )));
        }
    };
    group.update(zone, desired).map(|()| group.id)
}

pub fn apply(zone: &Zone, desired: &Desired) -> Result<()> {
    let _lock = lock(desired);
    let groups = named(zone, desired)?;
    groups.iter().filter(|it| it.is(desired)).try_for_each(|it| it.update(zone, desired))
}

pub fn remove(zone: &Zone, desired: &Desired) -> Result<Removal> {
    let _lock = lock(desired);
    let mut removal = Removal::Removed;
    for group in named(zone, desired)? {
        if !group.is(desired) || !group.rules.iter().all(Listed::is_ours) {
            continue;
        }
        // Exoscale refuses while an instance in any zone is in the group.
        let deleted = perform(zone, zone.api.delete(path!("/security-group/{}", group.id)));
        match if_exists(deleted, |_| false) {
            Err(error) if error.kind == ErrorKind::Conflict => removal = Removal::InUse,
            outcome => drop(outcome?),
        }
    }
    Ok(removal)
}
