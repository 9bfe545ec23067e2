//! Who may reach which port of a node.

use std::collections::BTreeSet;
use std::net::IpAddr;
use std::sync::Arc;

use geass_model::Cidr;
use geass_model::firewall::{PortRange, Rule, Source};
use geass_model::manifest::FirewallLimits;
use geass_planner::Node;
use geass_resources::{AddressType, CloudSpec, GeassCluster, GeassNode, OpenPort, Overlay, marks};
use kube::ResourceExt;

use crate::cache::View;
use crate::cluster::overlay;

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
    /// The firewall is the one that all pools had in common, before each had its own.
    pub is_shared: bool,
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
            is_shared: false,
            public: !private,
            private,
            ports,
            limits: None,
        }
    }

    pub fn of_own_server() -> Self {
        Self {
            connection: None,
            is_shared: false,
            public: true,
            private: true,
            ports: BTreeSet::new(),
            limits: None,
        }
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
        rules.extend(self.ports.iter().filter(|rule| exposed_port(overlay, rule).is_none()));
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
        let is_lost_machine =
            |node: &Node| node.labels.contains_key(marks::PROVIDER) && !node.ready;
        let lasting = view
            .nodes
            .values()
            .filter(|node| !view.is_machine(&node.name) && !is_lost_machine(node));
        let brought = view.members.values().filter(|it| !it.is_deleted());
        let brought = brought.filter_map(|it| it.spec.eip.as_ref()?.trim().parse::<IpAddr>().ok());
        let lasting = lasting.flat_map(|node| overlay::addresses(node)).chain(brought);
        let mut members: Vec<_> =
            lasting.map(|it| Member { address: it.into(), connection: None }).collect();

        let mut machines: Vec<_> = view.members.values().collect();
        machines.sort_by_key(|node| node.creation_timestamp());
        for node in machines {
            let Some(spec) = &node.spec.cloud else { continue };
            let addresses = addresses_of(view, node, spec.address_type).into_iter();
            members.extend(
                addresses.map(|address| Member {
                    address,
                    connection: Some(spec.connection_ref.clone()),
                }),
            );
        }
        Self(members)
    }

    /// `None` where the rules would cut the pods off: the overlay is not known, or no rule can name it.
    pub fn rules(&self, cluster: &GeassCluster, site: &Site) -> Option<Rules> {
        let is_filtered = site.limits.is_some_and(|it| it.filters_private);
        let overlay = cluster.overlay().filter(|it| it.port.is_some() || !is_filtered)?;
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
        // Some clouds had left its private network open, and it takes no `ports`.
        let neighbours =
            self.0.iter().filter(|it| site.is_shared && is_filtered && it.address.is_private());
        let neighbours = neighbours.flat_map(|member| {
            let source = site.source(member).unwrap_or(Source::Network(member.address));
            [PortRange::tcp(1), PortRange::udp(1)]
                .map(|it| Rule { ports: PortRange { last: u16::MAX, ..it }, source })
        });
        fitting.extend(others.chain(neighbours).filter(|rule| seen.insert(*rule)));
        fitting.truncate(site.limits.map_or(usize::MAX, |limits| limits.max_rules));
        Some(Rules { left_out: seen.len() - fitting.len(), required, fitting })
    }
}

fn addresses_of(view: &View, node: &GeassNode, address_type: AddressType) -> Vec<Cidr> {
    let machine = node.machine();
    let recorded = machine.iter().flat_map(|it| it.public_ipv4.iter().chain(&it.private_ipv4));
    let mut addresses: Vec<Cidr> = recorded.filter_map(|address| address.parse().ok()).collect();
    if addresses.is_empty() {
        // Its status was lost, as in a restore, and its pods must not be cut off meanwhile.
        let working = view.nodes.get(&node.name_any()).filter(|node| node.ready);
        addresses.extend(working.into_iter().flat_map(|it| overlay::addresses(it)).map(Cidr::from));
    }
    addresses.retain(|it| {
        !machine.is_some_and(|it| it.releasing)
            && (address_type == AddressType::Public || it.is_private())
    });
    addresses
}

/// Where SSH and the kubelet's callers come from.
pub(crate) fn control_plane_networks(cluster: &GeassCluster) -> Vec<Cidr> {
    let nodes = cluster.status.iter().flat_map(|status| &status.control_plane);
    nodes.flat_map(|node| node.addresses()).map(Cidr::from).collect()
}

/// The port of the kubelet or of an unencrypted overlay, if a user's rule opens it without naming both it
/// and a source. A range such as 8000-9000/udp would let anyone into the pod network.
pub(super) fn exposed_port(overlay: &Overlay, rule: &Rule) -> Option<PortRange> {
    let mut guarded =
        overlay.tunnel().filter(|_| !overlay.encrypted).into_iter().chain([PortRange::KUBELET]);
    let is_deliberate =
        |port: &PortRange| rule.ports == *port && rule.source != Source::Network(Cidr::ANYWHERE);
    guarded.find(|port| rule.ports.overlaps(*port) && !is_deliberate(port))
}

/// With no limits. `None` while its cluster is missing, or its ports cannot be read.
pub(super) fn site_of(view: &View, node: &GeassNode) -> Option<(Arc<GeassCluster>, Site)> {
    let cluster = Arc::clone(view.clusters.get(&node.spec.cluster_ref.name)?);
    let Some(spec) = &node.spec.cloud else { return Some((cluster, Site::of_own_server())) };

    let is_shared = node.machine().is_some_and(|it| it.written && it.firewall.is_none());
    let ports = OpenPort::rules(if is_shared { &[] } else { ports_of(view, node) }).ok()?;
    Some((cluster, Site { is_shared, ..Site::of_machine(spec, ports) }))
}

/// A pool's ports apply to the machines that it has.
pub(super) fn ports_of<'a>(view: &'a View, node: &'a GeassNode) -> &'a [OpenPort] {
    let of_pool = node.pool().and_then(|name| view.pools.get(name)).map(|pool| &pool.spec.ports);
    of_pool.or(node.spec.cloud.as_ref().map(|spec| &spec.ports)).map_or(&[], Vec::as_slice)
}
