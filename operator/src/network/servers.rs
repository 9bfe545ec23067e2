//! The rules that Geass keeps on a server itself.

use std::collections::BTreeSet;

use geass_model::Cidr;
use geass_model::firewall::{PortRange, Rule};
use geass_resources::{GeassNode, NodePhase};

use super::rules::{Members, site_of};
use crate::Operator;
use crate::firewall_state::{ServerRules, Wanted};
use crate::join::HostFirewall;

pub(super) fn wanted(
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
