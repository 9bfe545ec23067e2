//! Who may reach which port of a node.

use std::collections::BTreeSet;
use std::net::IpAddr;

use geass_model::Cidr;
use geass_model::firewall::{PortRange, Rule, Source};
use geass_model::manifest::FirewallLimits;
use geass_resources::{AddressType, CloudSpec, GeassCluster, Overlay};
use kube::ResourceExt;

use super::overlay;
use crate::cache::View;

/// The addresses of the cluster's nodes: first those that last, and then machines, oldest first. Where
/// not all fit in a firewall, the newest are left out.
pub(crate) struct Members(Vec<Member>);

struct Member {
    address: Cidr,
    /// The connection that made it.
    connection: Option<String>,
}

/// The servers behind one firewall.
pub(crate) struct Site {
    pub connection: Option<String>,
    /// Whether any of them is reached on its public address.
    pub public: bool,
    pub private: bool,
    /// The user's own.
    pub ports: BTreeSet<Rule>,
    /// `None` for rules on the server itself.
    pub limits: Option<FirewallLimits>,
}

pub(crate) struct Rules {
    /// The pod network and the operator's login depend on these.
    pub required: Vec<Rule>,
    /// Those, and as many of the rest as there is room for.
    pub fitting: Vec<Rule>,
    pub left_out: usize,
}

impl Site {
    pub fn of_machine(spec: &CloudSpec, ports: BTreeSet<Rule>) -> Self {
        let private = spec.address_type == AddressType::Private;
        Self {
            connection: Some(spec.connection_ref.clone()),
            public: !private,
            private,
            ports,
            limits: None,
        }
    }

    pub fn of_own_server() -> Self {
        Self { connection: None, public: true, private: true, ports: BTreeSet::new(), limits: None }
    }

    /// The rules that name no machine. A create carries these, since it may be repeated when a member's
    /// address has long gone to a stranger.
    pub fn first_rules(&self, cluster: &GeassCluster, overlay: &Overlay) -> Vec<Rule> {
        let control_plane = control_plane_networks(cluster);
        let mut rules = Vec::from_iter(
            control_plane.is_empty().then(|| Rule::new(PortRange::SSH, Cidr::ANYWHERE)),
        );
        for network in &control_plane {
            rules.extend(
                [PortRange::SSH, PortRange::KUBELET].map(|ports| Rule::new(ports, *network)),
            );
        }
        rules.extend(overlay.tunnel().into_iter().flat_map(|tunnel| {
            let anywhere = [Cidr::ANYWHERE];
            let sources = if overlay.encrypted { &anywhere[..] } else { &control_plane };
            let allowed = sources
                .iter()
                .filter(|it| self.may_tunnel(cluster, overlay, Source::Network(**it)));
            allowed.map(|network| Rule::new(tunnel, *network)).collect::<Vec<_>>()
        }));
        rules.extend(&self.ports);
        rules
    }

    /// Unencrypted packets cross the internet to a machine only if the user has said so.
    fn may_tunnel(&self, cluster: &GeassCluster, overlay: &Overlay, source: Source) -> bool {
        let is_public = matches!(source, Source::Network(network) if !network.is_private());
        overlay.encrypted
            || !is_public
            || self.connection.is_none()
            || cluster.spec.network.allow_unencrypted
    }

    fn source(&self, member: &Member) -> Option<Source> {
        if !member.address.is_private() {
            return self.public.then_some(Source::Network(member.address));
        }
        let is_neighbour = member.connection.is_some() && member.connection == self.connection;
        match self.limits {
            _ if !is_neighbour && !self.private => None,
            Some(limits) if !limits.filters_private => None,
            Some(limits) if limits.members_by_reference && is_neighbour => Some(Source::Cluster),
            _ => Some(Source::Network(member.address)),
        }
    }
}

impl Members {
    pub fn of(view: &View) -> Self {
        // The Node of a machine may outlast it, and a cloud gives its address to the next customer.
        let lasting = view.nodes.values().filter(|node| !view.is_machine(&node.name));
        let brought = view.members.values().filter(|it| !it.is_deleted());
        let brought = brought.filter_map(|it| it.spec.eip.as_ref()?.trim().parse::<IpAddr>().ok());
        let lasting = lasting.flat_map(|node| overlay::addresses(node)).chain(brought);
        let mut members: Vec<_> =
            lasting.map(|it| Member { address: it.into(), connection: None }).collect();

        let mut machines: Vec<_> = view.members.values().collect();
        machines.sort_by_key(|node| node.creation_timestamp());
        for node in machines {
            let Some((spec, machine)) = node.spec.cloud.as_ref().zip(node.machine()) else {
                continue;
            };
            let public =
                machine.public_ipv4.iter().filter(|_| spec.address_type == AddressType::Public);
            let addresses = public.chain(&machine.private_ipv4).filter(|_| !machine.releasing);
            members.extend(addresses.filter_map(|address| {
                Some(Member {
                    address: address.parse().ok()?,
                    connection: Some(spec.connection_ref.clone()),
                })
            }));
        }
        Self(members)
    }

    /// `None` while the overlay is not known, since rules without it would cut the pods off.
    pub fn rules(&self, cluster: &GeassCluster, site: &Site) -> Option<Rules> {
        let overlay = cluster.overlay()?;
        let sources: Vec<_> = self.0.iter().filter_map(|member| site.source(member)).collect();
        let from_members =
            |ports: PortRange| sources.iter().map(move |source| Rule { ports, source: *source });
        let tunnels =
            overlay.tunnel().filter(|_| !overlay.encrypted).into_iter().flat_map(from_members);
        let tunnels = tunnels.filter(|rule| site.may_tunnel(cluster, overlay, rule.source));
        let mut seen = BTreeSet::new();
        let mut required = site.first_rules(cluster, overlay);
        required.extend(tunnels);
        required.retain(|rule| seen.insert(*rule));

        let others =
            overlay.member_ports.iter().copied().chain([PortRange::KUBELET]).flat_map(from_members);
        let mut fitting = required.clone();
        fitting.extend(others.filter(|rule| seen.insert(*rule)));
        fitting.truncate(site.limits.map_or(usize::MAX, |limits| limits.max_rules));
        Some(Rules { left_out: seen.len() - fitting.len(), required, fitting })
    }
}

/// Where SSH and the kubelet's callers come from.
pub(crate) fn control_plane_networks(cluster: &GeassCluster) -> Vec<Cidr> {
    let nodes = cluster.status.iter().flat_map(|status| &status.control_plane);
    nodes.flat_map(|node| node.addresses()).map(Cidr::from).collect()
}
