//! The last machine behind a firewall takes it along.

use geass_machines::Cloud as _;
use geass_model::Deletion;
use geass_resources::{GeassNode, NodePhase};
use kube::ResourceExt;

use super::context::{Context, Halt, Result};
use crate::firewall_state::Group;
use crate::locked;
use crate::network::firewall_for;

/// For a node whose machine is gone. A firewall costs nothing, so none holds a node for long.
pub(super) async fn remove_if_unused(cx: &Context<'_>) -> Result {
    let (operator, node) = (cx.operator, cx.current());
    let (Some(group), Some(machine)) = (Group::of(&node), node.machine()) else { return Ok(()) };
    let cloud = operator
        .cloud(&group.connection)
        .ok()
        .filter(|it| it.connection.manifest().firewall.is_some());
    let Some(cloud) = cloud else { return Ok(()) };
    let members = operator.view().members.all();
    let (since, others) = {
        let (released, now) = (&mut locked(&operator.firewalls).released, operator.now());
        released.retain(|_, at| now.since(*at) < operator.timeouts.firewall_removal * 2);
        let since = now.min(*released.entry(machine.attempt.key.clone()).or_insert(now));
        let has_machine = |it: &&GeassNode| {
            it.machine().is_some_and(|it| !released.contains_key(&it.attempt.key))
        };
        let others = members.iter().map(AsRef::as_ref).filter(has_machine).filter_map(Group::of);
        (since, others.filter(|other| other.everywhere() == group.everywhere()).collect::<Vec<_>>())
    };
    let is_coming = |other: &GeassNode| {
        let is_waiting = matches!(other.phase(), NodePhase::Pending | NodePhase::Creating)
            && !other.is_deleted();
        is_waiting
            && other.name_any() != cx.name
            && other.machine().is_none()
            && firewall_for(other, Vec::new()).name == group.name
    };
    if others.contains(&group) || members.iter().any(|other| is_coming(other)) {
        return Ok(());
    }
    let request = group.request(Vec::new());
    let why = match cloud.call("remove-firewall", cloud.connection.remove_firewall(&request)).await
    {
        Ok(Deletion::Gone) => return Ok(()),
        // The cloud has one firewall for all of its regions.
        Ok(Deletion::InProgress) if !others.is_empty() => return Ok(()),
        Ok(Deletion::InProgress) => Ok("the cloud says that it is in use".to_owned()),
        Err(error) if error.kind.is_temporary() => Ok(error.to_string()),
        Err(error) => Err(error.to_string()),
    };
    match why {
        // Its next machine is about to use it.
        _ if !cx.node.is_deleted() && cx.status.phase != NodePhase::Failed => Ok(()),
        Ok(why) if !operator.has_passed(since, operator.timeouts.firewall_removal) => {
            let wait = (operator.now().since(since) / 2).max(operator.timeouts.quickest_poll);
            Err(Halt::Hold(format!("removing the firewall: {why}"), wait))
        }
        Ok(why) | Err(why) => {
            let message = format!("its firewall is left at the cloud: {why}");
            operator.warn(&cx.node, "FirewallLeft", &message).await;
            Ok(())
        }
    }
}
