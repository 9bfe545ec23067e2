//! The pod network, and the firewalls that must let it through.
//!
//! One pass works out the rules of every firewall and server from the cluster's members, and wakes
//! those that have changed.

mod admission;
pub(crate) mod firewall;

mod rules;
mod service_lb;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use geass_model::Cidr;
use geass_model::firewall::{Firewall, FirewallRequest, PortRange, Rule};
use geass_resources::{AddressType, GeassCluster, GeassNode, NodePhase, OpenPort};
use kube::ResourceExt;

pub(crate) use self::admission::most_members;
pub use self::admission::{Refusal, check_network};

pub(crate) use self::rules::{Members, Site, control_plane_networks};

use crate::cache::View;
use crate::firewall_state::{Firewalls, Group, ServerRules, Wanted};
use crate::join::HostFirewall;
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
        by_firewall.values().flat_map(|machines| of_firewall(operator, &members, machines));
    let clouds: BTreeMap<_, _> = clouds.collect();
    let servers =
        nodes.iter().filter_map(|it| Some((it.name_any(), of_server(operator, &members, it)?)));
    let servers: BTreeMap<_, _> = servers.collect();

    let is_changing =
        |node: &Arc<GeassNode>| !matches!(node.phase(), NodePhase::Ready | NodePhase::Failed);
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

/// A cloud may keep one firewall for all of its regions, so each region gets the same rules.
fn of_firewall(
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

fn of_server(
    operator: &Operator,
    members: &Members,
    node: &GeassNode,
) -> Option<Wanted<ServerRules>> {
    let status = node.status.as_ref().filter(|it| it.installed_at.is_some())?;
    let machine = status.cloud.as_ref();
    if status.phase == NodePhase::Failed || machine.is_some_and(|it| it.releasing) {
        return None;
    }
    // A machine of the shared firewall was made without a filter, and may serve on any port.
    let filtered = node.spec.cloud.as_ref().zip(machine.filter(|it| it.firewall.is_some()));
    let filter = filtered.and_then(|(spec, machine)| {
        let cloud = operator.cloud(&spec.connection_ref).ok()?;
        let filter =
            cloud.connection.manifest().node_filter(&spec.settings, machine.private_ipv4.is_some());
        Some((filter?, cloud))
    });
    if filter.is_none() && !status.has_host_firewall {
        return None;
    }
    let (cluster, site) = site_of(&operator.view(), node)?;
    let rules = members.rules(&cluster, &site)?;
    let nftables = filter.map(|(filter, cloud)| {
        cloud.connection.manifest().ruleset(Some(filter), &rules.fitting, site.private)
    });
    let host_firewall = status.has_host_firewall.then(|| host_firewall(operator, members, node));
    Some(Wanted {
        urgent: rules.required,
        value: ServerRules { nftables, host_firewall },
        left_out: 0,
    })
}

/// Where Geass filters in front of ufw, that need not know the members.
pub(crate) fn host_firewall(
    operator: &Operator,
    members: &Members,
    node: &GeassNode,
) -> HostFirewall {
    let is_shielded = node.spec.cloud.as_ref().is_some_and(|spec| {
        operator.cloud(&spec.connection_ref).is_ok_and(|cloud| {
            let manifest = cloud.connection.manifest();
            let is_kept =
                manifest.firewall.is_some() || manifest.node_filter(&spec.settings, true).is_some();
            let is_named = node.machine().is_some_and(|machine| machine.firewall.is_some());
            is_kept && is_named && !manifest.leaves_firewall_to_user(&spec.settings)
        })
    });
    let Some((cluster, site)) = site_of(&operator.view(), node) else {
        return HostFirewall::default();
    };
    let networks = cluster.status.iter().flat_map(|status| &status.pod_networks);
    let mut rules = members.rules(&cluster, &site).map(|rules| rules.fitting).unwrap_or_default();
    rules.retain(|rule| rule.ports != PortRange::SSH);
    if is_shielded {
        let overlay = cluster.overlay().into_iter();
        let of_overlay =
            overlay.flat_map(|it| it.tunnel().into_iter().chain(it.member_ports.clone()));
        let ports: BTreeSet<_> = rules.iter().map(|rule| rule.ports).chain(of_overlay).collect();
        rules = ports.into_iter().map(|ports| Rule::new(ports, Cidr::ANYWHERE)).collect();
    }
    HostFirewall { trusted: networks.filter_map(|it| it.parse().ok()).collect(), rules }
}

/// With no limits. `None` while its cluster is missing, or its ports cannot be read.
pub(crate) fn site_of(view: &View, node: &GeassNode) -> Option<(Arc<GeassCluster>, Site)> {
    let cluster = Arc::clone(view.clusters.get(&node.spec.cluster_ref.name)?);
    let Some(spec) = &node.spec.cloud else { return Some((cluster, Site::of_own_server())) };

    let is_shared = node.machine().is_some_and(|it| it.written && it.firewall.is_none());
    let ports = OpenPort::rules(if is_shared { &[] } else { ports_of(view, node) }).ok()?;
    Some((cluster, Site { is_shared, ..Site::of_machine(spec, ports) }))
}

/// A pool's ports apply to the machines that it has.
fn ports_of<'a>(view: &'a View, node: &'a GeassNode) -> &'a [OpenPort] {
    let of_pool = node.pool().and_then(|name| view.pools.get(name)).map(|pool| &pool.spec.ports);
    of_pool.or(node.spec.cloud.as_ref().map(|spec| &spec.ports)).map_or(&[], Vec::as_slice)
}

/// The firewall that a new machine is made behind.
pub(crate) fn firewall_for(node: &GeassNode, rules: Vec<Rule>) -> Firewall {
    let name =
        node.pool().map_or_else(|| format!("node-{}", node.name_any()), |it| format!("pool-{it}"));
    Firewall { name: name.parse().ok(), rules }
}
