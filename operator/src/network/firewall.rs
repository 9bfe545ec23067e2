//! One firewall at a cloud.

use std::collections::BTreeMap;
use std::sync::Arc;

use geass_machines::Cloud as _;
use geass_model::firewall::{Firewall, FirewallRequest, Rule};
use geass_resources::{AddressType, GeassNode, marks};
use kube::ResourceExt;

use super::rules::{Members, site_of};
use crate::firewall_state::{Group, Wanted};
use crate::operator::Outcome;
use crate::queue::Key;
use crate::{Operator, locked};

/// A cloud may keep one firewall for all of its regions, so each region gets the same rules.
pub(super) fn wanted(
    operator: &Operator,
    members: &Members,
    machines: &[(Group, &Arc<GeassNode>)],
) -> BTreeMap<Group, Wanted<FirewallRequest>> {
    let rules = machines.first().and_then(|(group, node)| {
        let limits = operator.cloud(&group.connection).ok()?.connection.manifest().firewall?;
        let (cluster, mut site) = site_of(&operator.view(), node)?;
        let types =
            || machines.iter().filter_map(|(_, it)| Some(it.spec.cloud.as_ref()?.address_type));
        site.public = types().any(|it| it == AddressType::Public);
        site.private = types().any(|it| it == AddressType::Private);
        site.limits = Some(limits);
        members.rules(&cluster, &site)
    });
    let Some(rules) = rules else { return BTreeMap::new() };
    let mut wanted = BTreeMap::new();
    for (group, node) in machines {
        let made = node.machine().filter(|it| {
            !it.incomplete && it.public_ipv4.as_ref().or(it.private_ipv4.as_ref()).is_some()
        });
        let Some(id) = made.and_then(|machine| machine.instance_id.clone()) else { continue };
        let entry = wanted.entry(group.clone()).or_insert_with(|| Wanted {
            urgent: rules.required.clone(),
            value: group.request(rules.fitting.clone()),
            left_out: rules.left_out,
        });
        entry.value.machines.push(id);
    }
    wanted
}

/// The firewall that a new machine is made behind.
pub(crate) fn firewall_for(node: &GeassNode, rules: Vec<Rule>) -> Firewall {
    let name = marks::firewall(node.pool(), &node.name_any());
    Firewall { name: name.parse().ok(), rules }
}

pub(crate) async fn reconcile(operator: &Operator, group: &Group) -> Outcome {
    let wanted =
        locked(&operator.firewalls).clouds.get(group).map(|entry| entry.wanted.value.clone());
    let (Some(request), Ok(cloud)) = (wanted, operator.cloud(&group.connection)) else {
        operator.queue.wake(Key::Network);
        return Ok(None);
    };
    let applied = cloud.call("apply-firewall", cloud.connection.apply_firewall(&request)).await;
    let timeouts = &operator.timeouts;
    let wait = match &applied {
        Ok(()) => timeouts.firewall_check,
        Err(error) if error.kind.is_temporary() => {
            return Ok(Some(timeouts.blocked_poll.max(error.retry_after.unwrap_or_default())));
        }
        Err(_) => timeouts.failing_connection_check,
    };
    let result = applied.map_err(|error| error.to_string());
    if let Err(why) = &result {
        tracing::warn!(connection = group.connection, "cannot update a firewall: {why}");
    }
    locked(&operator.firewalls).clouds.note(group, &request, result);
    operator.queue.wake(Key::Pools);
    Ok(Some(wait))
}

/// What keeps the firewalls of these nodes from being as they should: an error, and a count of rules
/// without room.
pub(crate) fn trouble<'a>(
    operator: &Operator,
    nodes: impl Iterator<Item = &'a GeassNode>,
) -> (Option<String>, usize) {
    let firewalls = locked(&operator.firewalls);
    let entries: Vec<_> =
        nodes.filter_map(|node| firewalls.clouds.get(&Group::of(node)?)).collect();
    let left_out = entries.iter().map(|entry| entry.wanted.left_out).max().unwrap_or_default();
    (entries.iter().find_map(|entry| entry.failure.clone()), left_out)
}
