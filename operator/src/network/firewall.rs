//! One firewall at a cloud.

use geass_machines::Cloud as _;
use geass_resources::GeassNode;

use crate::firewall_state::Group;
use crate::operator::Outcome;
use crate::queue::Key;
use crate::{Operator, locked};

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
