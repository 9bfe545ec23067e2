//! The security groups that Geass makes. A group's description holds its labels.

use std::collections::BTreeSet;

use geass_sdk::firewall::{Desired, Removal, Rule};
use geass_sdk::prelude::*;

use crate::api::{self, Region};
use crate::rules::{Group, Listed};
use crate::servers;

const TEXT_LIMIT: usize = 255;
const MARK: &str = "geass";
/// A server's tag for the id of its group. Neutron knows of a new server only once it has a port.
pub const MEMBER: &str = "geass-group";

fn lock(region: &Region, desired: &Desired) -> host::Lock {
    host::lock(format!("{}/{}", region.name, desired.cloud_name(TEXT_LIMIT)))
}

/// The groups, oldest first. Names are not unique, so a race can make two.
fn find(region: &Region, desired: &Desired) -> Result<Vec<Group>> {
    let listing = region.owned("/security-groups")?.query("name", desired.cloud_name(TEXT_LIMIT));
    let mut groups: Vec<Group> = api::every(listing, "security_groups")?;
    groups.retain(|group| desired.matches(&Labels::unpack(&group.description)));
    groups.sort_by_key(|group| (group.created_at.clone(), group.id.clone()));
    Ok(groups)
}

fn make(region: &Region, desired: &Desired) -> Result<Group> {
    let body = json!({ "security_group": {
        "name": desired.cloud_name(TEXT_LIMIT),
        "description": desired.labels().pack(TEXT_LIMIT)?,
    } });
    let mut group: Group =
        region.neutron.post("/security-groups", &body).member("security_group")?;
    // A cloud can give every new group rules of its own choice.
    for inbound in group.rules.extract_if(.., |rule| !rule.is_outbound()) {
        inbound.delete(region)?;
    }
    Ok(group)
}

/// How many of Geass's rules the group can hold. The quota counts those of all the project's groups.
fn room(region: &Region, desired: &Desired, present: usize) -> Result<usize> {
    let Some(more) = region.allowance("security_group_rule")? else { return Ok(usize::MAX) };
    let room = present.saturating_add(more.try_into().unwrap_or(usize::MAX));
    if desired.rules.len() > room {
        let message = format!(
            "the security group {} needs {} rules, and the project's quota leaves room for {room}; \
             remove rules from other groups, or ask for more",
            desired.cloud_name(TEXT_LIMIT),
            desired.rules.len()
        );
        return Err(Error::new(ErrorKind::Quota, message));
    }
    Ok(room)
}

fn update(region: &Region, group: &Group, desired: &Desired) -> Result<()> {
    let (ours, others): (Vec<&Listed>, Vec<&Listed>) =
        group.rules.iter().partition(|it| it.description == MARK);
    let desired = desired.except(others.into_iter().filter_map(Listed::rule));
    let ours = Vec::from_iter(ours.into_iter().filter_map(|it| Some((it.rule()?, it))));
    let present: BTreeSet<Rule> = ours.iter().map(|(rule, _)| rule.clone()).collect();
    let room = if desired.rules.is_subset(&present) {
        usize::MAX
    } else {
        room(region, &desired, ours.len())?
    };
    desired.converge(
        ours,
        room,
        |missing| group.let_in(region, MARK, &missing),
        |stale| stale.iter().try_for_each(|rule| rule.delete(region)),
    )
}

/// The id of a new machine's group, made if it is missing.
pub fn ensure(region: &Region, desired: &Desired) -> Result<String> {
    let _lock = lock(region, desired);
    let group =
        find(region, desired)?.into_iter().next().map_or_else(|| make(region, desired), Ok)?;
    // Both are only defaults, which a cloud can change.
    if group.stateful == Some(false) {
        let body = json!({ "security_group": { "stateful": true } });
        region.neutron.put(path!("/security-groups/{}", group.id), &body).send()?;
    }
    if !group.rules.iter().any(Listed::is_outbound) {
        group.let_everything_out(region, MARK)?;
    }
    update(region, &group, desired).map(|()| group.id)
}

pub fn apply(region: &Region, desired: &Desired) -> Result<()> {
    let _lock = lock(region, desired);
    find(region, desired)?.iter().try_for_each(|group| update(region, group, desired))
}

pub fn remove(region: &Region, desired: &Desired) -> Result<Removal> {
    let _lock = lock(region, desired);
    let mut removal = Removal::Removed;
    for group in find(region, desired)? {
        if !servers::tagged(region, &Labels::from_iter([(MEMBER, &group.id)]))?.is_empty() {
            removal = Removal::InUse;
        } else if group.rules.iter().all(|rule| rule.description == MARK || rule.is_default()) {
            let deletion = region.neutron.delete(path!("/security-groups/{}", group.id)).send();
            match if_exists(deletion, |error| error.code == "SecurityGroupNotFound") {
                Err(error) if error.code == "SecurityGroupInUse" => removal = Removal::InUse,
                outcome => drop(outcome?),
            }
        }
    }
    Ok(removal)
}
