//! The pod network, and the firewalls that must let it through.
//!
//! One pass works out the rules of every firewall and server from the cluster's members, and wakes
//! those that have changed.

mod admission;
pub(crate) mod firewall;
mod rules;
mod servers;
mod service_lb;

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use geass_resources::{GeassNode, NodePhase};
use kube::ResourceExt;

pub(crate) use self::admission::most_members;
pub use self::admission::{Refusal, check_network};
pub(crate) use self::firewall::firewall_for;
pub(crate) use self::rules::{Members, Site, control_plane_networks};
pub(crate) use self::servers::host_firewall;
use crate::firewall_state::{Firewalls, Group};
use crate::operator::Outcome;
use crate::queue::Key;
use crate::{Operator, locked};

pub(crate) async fn reconcile(operator: &Operator) -> Outcome {
    let (members, nodes) = {
        let view = operator.view();
        (Members::of(&view), view.members.all())
    };
    let mut by_firewall = BTreeMap::<_, Vec<_>>::new();
    for node in nodes.iter().filter(|node| node.machine().is_some_and(|it| !it.releasing)) {
        if let Some(group) = Group::of(node) {
            by_firewall.entry(group.everywhere()).or_default().push((group, node));
        }
    }
    let clouds =
        by_firewall.values().flat_map(|machines| firewall::wanted(operator, &members, machines));
    let clouds: BTreeMap<_, _> = clouds.collect();
    let servers = nodes
        .iter()
        .filter_map(|it| Some((it.name_any(), servers::wanted(operator, &members, it)?)));
    let servers: BTreeMap<_, _> = servers.collect();

    let is_changing = |node: &Arc<GeassNode>| {
        node.is_deleted() || !matches!(node.phase(), NodePhase::Ready | NodePhase::Failed)
    };
    let delay = if nodes.iter().any(is_changing) {
        operator.timeouts.firewall_delay
    } else {
        Duration::ZERO
    };
    let (due, is_behind) = {
        let (Firewalls { clouds: at_clouds, servers: on_servers, .. }, now) =
            (&mut *locked(&operator.firewalls), operator.now());
        let mut due: Vec<_> =
            at_clouds.want(clouds, delay, now).into_iter().map(Key::Firewall).collect();
        due.extend(on_servers.want(servers, delay, now).into_iter().map(Key::ServerRules));
        (due, at_clouds.is_behind() || on_servers.is_behind())
    };
    due.into_iter().for_each(|key| operator.queue.wake(key));
    service_lb::apply(operator).await?;
    Ok(Some(if is_behind { operator.timeouts.resync } else { operator.timeouts.firewall_check }))
}
