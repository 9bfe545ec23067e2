//! Whether a machine could become a node whose pods reach the others. It is known before one is bought.

use std::net::IpAddr;

use geass_model::firewall::Firewall;
use geass_model::manifest::Ability;
use geass_model::{Cidr, Manifest};
use geass_resources::{
    CloudSpec, ControlPlaneNode, Distribution, GeassCluster, OpenPort, Overlay, Plugin,
};

use super::Site;
use super::rules::exposed_port;
use crate::cache::View;
use crate::cluster::overlay::WIREGUARD_PORT;
use crate::cluster::{address_of, server_url};

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Refusal {
    pub reason: &'static str,
    /// With the cure.
    pub message: String,
}

fn refuse(reason: &'static str, message: impl Into<String>) -> Result<(), Refusal> {
    Err(Refusal { reason, message: message.into() })
}

/// How many nodes the cluster has when every pool is full.
pub(crate) fn most_members(view: &View) -> usize {
    let in_pools: usize = view.pools.values().map(|pool| pool.spec.max_nodes as usize).sum();
    let single = view.members.values().filter(|member| member.pool().is_none()).count();
    in_pools + single + view.nodes.keys().filter(|name| !view.members.contains_key(*name)).count()
}

/// It goes by the cluster's status.
pub fn check_network(
    cluster: &GeassCluster,
    manifest: &Manifest,
    spec: &CloudSpec,
    members: usize,
) -> Result<(), Refusal> {
    let Some(overlay) = cluster.overlay() else {
        return refuse(
            "UnknownOverlay",
            "the cluster shows no pod network that Geass knows (flannel, Canal, Calico or Cilium): \
             describe it in spec.network.overlay of the GeassCluster",
        );
    };
    let ports = OpenPort::rules(&spec.ports)
        .map_err(|message| Refusal { reason: "InvalidPorts", message })?;
    let site = Site::of_machine(spec, ports);
    let check = Check { cluster, overlay, manifest, spec, site };
    if check.site.private { check.private_addresses() } else { check.public_addresses() }?;
    check.firewall(members)
}

struct Check<'a> {
    cluster: &'a GeassCluster,
    overlay: &'a Overlay,
    manifest: &'a Manifest,
    spec: &'a CloudSpec,
    site: Site,
}

fn is_private(address: IpAddr) -> bool {
    Cidr::from(address).is_private()
}

impl Check<'_> {
    fn servers(&self) -> impl Iterator<Item = &ControlPlaneNode> {
        self.cluster.status.iter().flat_map(|status| &status.control_plane)
    }

    /// The first server whose end of the overlay is on the other kind of network.
    fn stray_endpoint(&self) -> Option<(&ControlPlaneNode, IpAddr)> {
        let mut ends =
            self.servers().filter_map(|it| Some((it, it.overlay_address.as_ref()?.parse().ok()?)));
        ends.find(|(_, address)| is_private(*address) != self.site.private)
    }

    fn is_k3s_flannel(&self) -> bool {
        self.cluster.distribution() == Some(Distribution::K3s)
            && self.overlay.plugin == Some(Plugin::Flannel)
    }

    fn needs_consent(&self) -> bool {
        !self.overlay.encrypted && !self.cluster.spec.network.allow_unencrypted
    }

    fn external_flags(&self) -> String {
        let mut public =
            self.servers().flat_map(ControlPlaneNode::addresses).filter(|it| !is_private(*it));
        let address = public.next().filter(|_| self.servers().count() == 1);
        let address = address.map_or("ITS_PUBLIC_ADDRESS".to_owned(), |it| it.to_string());
        format!("--flannel-external-ip --node-external-ip={address}")
    }

    fn how_to_encrypt(&self) -> String {
        match self.overlay.plugin {
            _ if self.is_k3s_flannel() => format!(
                "start every K3s server with --flannel-backend=wireguard-native {}",
                self.external_flags()
            ),
            Some(Plugin::Canal) if self.cluster.distribution() == Some(Distribution::Rke2) => {
                "set flannel.backend: wireguard in the HelmChartConfig rke2-canal".to_owned()
            }
            Some(Plugin::Flannel | Plugin::Canal) => {
                "set the Backend's Type to wireguard in flannel's net-conf.json".to_owned()
            }
            Some(Plugin::Cilium) => {
                "give Cilium encryption.enabled=true and encryption.type=wireguard".to_owned()
            }
            Some(Plugin::Calico) => {
                "set wireguardEnabled: true in Calico's FelixConfiguration".to_owned()
            }
            None => "use an encrypted overlay".to_owned(),
        }
    }

    fn public_addresses(&self) -> Result<(), Refusal> {
        if self.needs_consent() {
            return refuse(
                "UnencryptedOverlay",
                format!(
                    "the pod network ({}) would cross the internet for anyone to read: {}. Or use \
                 addressType: Private, or accept that with spec.network.allowUnencrypted of the GeassCluster",
                    self.overlay,
                    self.how_to_encrypt()
                ),
            );
        }
        // SSH is let in only from the addresses that are listed.
        let unlisted = self.servers().filter(|server| server.addresses().all(is_private));
        let mut unlisted = unlisted.filter_map(|server| Some((server, server.addresses().next()?)));
        if let Some((server, address)) = self.stray_endpoint().or_else(|| unlisted.next()) {
            let cure = match self.is_k3s_flannel() {
                true => format!("start every K3s server with {}", self.external_flags()),
                false => "give its kubelet and its pod network its public address".to_owned(),
            };
            return refuse(
                "ControlPlaneIsPrivate",
                format!(
                    "{} is in the cluster as {address}, which a machine on the internet cannot reach: {cure}, \
                 or use addressType: Private",
                    server.name
                ),
            );
        }
        if self.advertises_private_address() {
            return refuse(
                "AddressIsTranslated",
                format!(
                    "a machine at {} does not know its public address, so the pod network would advertise \
                 the private one: use addressType: Private",
                    self.manifest.name
                ),
            );
        }
        match server_url(self.cluster, false)
            .ok()
            .as_ref()
            .and_then(address_of)
            .filter(|it| is_private(*it))
        {
            Some(address) => refuse(
                "ControlPlaneIsPrivate",
                format!(
                    "nodes join at {address}, which a machine on the internet cannot reach: set \
                 spec.serverURL of the GeassCluster to a public address, or use addressType: Private"
                ),
            ),
            None => Ok(()),
        }
    }

    /// A plugin advertises the address of an interface, unless it can be told another. Geass tells flannel by
    /// an annotation, and under kubeadm Cilium follows the kubelet.
    fn advertises_private_address(&self) -> bool {
        let has_agent = self.cluster.distribution().is_some_and(Distribution::has_agent);
        let plugin = self.overlay.plugin;
        self.manifest.public_address_is_translated
            && (plugin == Some(Plugin::Calico) || (plugin == Some(Plugin::Cilium) && has_agent))
    }

    fn private_addresses(&self) -> Result<(), Refusal> {
        let (manifest, cloud) = (self.manifest, &self.manifest.name);
        if !manifest.can(Ability::PrivateAddress) {
            return refuse(
                "NoPrivateAddress",
                format!("machines at {cloud} have no private address: use addressType: Public"),
            );
        }
        let is_flannel = matches!(self.overlay.plugin, Some(Plugin::Flannel | Plugin::Canal));
        if manifest.private_address_is_alias && is_flannel {
            return refuse(
                "SharedInterface",
                format!(
                    "at {cloud} one interface has both addresses, and flannel would use the public one: use \
                 addressType: Public, and {}",
                    if self.overlay.encrypted {
                        "keep the encrypted overlay".to_owned()
                    } else {
                        self.how_to_encrypt()
                    }
                ),
            );
        }
        let unlisted = self.servers().find(|server| !server.addresses().any(is_private));
        let exposed =
            self.stray_endpoint().filter(|_| !self.overlay.encrypted).map(|(server, _)| server);
        // A firewall that filters the private network must know where SSH comes from.
        let Some(server) = exposed.or(unlisted.filter(|_| self.filters_private())) else {
            return Ok(());
        };
        let cure = match self.is_k3s_flannel() {
            true => {
                "start every K3s server with --node-ip=ITS_PRIVATE_ADDRESS --flannel-iface=THAT_INTERFACE, and without --flannel-external-ip"
            }
            false => "give its kubelet and its pod network its private address",
        };
        refuse(
            "ControlPlaneIsPublic",
            format!(
                "{} is in the cluster by its public address, and not on the private network: {cure}",
                server.name
            ),
        )
    }

    fn keeps_firewall(&self) -> bool {
        self.manifest.can(Ability::Firewall)
            && !self.manifest.leaves_firewall_to_user(&self.spec.settings)
    }

    fn filters_private(&self) -> bool {
        self.keeps_firewall() && self.manifest.firewall.is_some_and(|limits| limits.filters_private)
    }

    fn firewall(&self, members: usize) -> Result<(), Refusal> {
        let (manifest, overlay, cloud) = (self.manifest, self.overlay, &self.manifest.name);
        let or_own = format!(
            "or use a firewall of your own: `geass providers {}` lists the setting",
            manifest.id
        );
        if manifest.leaves_firewall_to_user(&self.spec.settings) {
            return match self.site.ports.is_empty() {
                true => Ok(()),
                false => refuse(
                    "InvalidPorts",
                    "with a firewall of your own, open the ports there, and remove ports",
                ),
            };
        }
        if let Some((rule, port)) =
            self.site.ports.iter().find_map(|it| Some((it, exposed_port(overlay, it)?)))
        {
            return refuse(
                "InvalidPorts",
                format!(
                    "{} would open {port}, which is for the cluster's own nodes: leave that port out, or \
                     name it alone, with the addresses that it is for",
                    rule.ports
                ),
            );
        }
        let is_filtered = self.site.public || self.filters_private();
        if overlay.port.is_none() && is_filtered {
            return refuse(
                "OverlayHasNoPort",
                format!(
                    "the pod network ({overlay}) does not travel in UDP, so Geass's firewall at {cloud} \
                 cannot let it through: switch it to VXLAN or WireGuard, {or_own}"
                ),
            );
        }
        let Some(limits) = manifest.firewall else {
            let is_usual = overlay.encrypted && overlay.port == Some(WIREGUARD_PORT);
            if !self.keeps_firewall() || ((is_usual || !is_filtered) && self.site.ports.is_empty())
            {
                return Ok(());
            }
            return refuse(
                "DriverCannotOpenPorts",
                format!(
                    "the driver of {cloud} opens no port but {WIREGUARD_PORT}/udp: upgrade it, {or_own}"
                ),
            );
        };
        let first = Firewall { name: None, rules: self.site.first_rules(self.cluster, overlay) };
        manifest
            .check_firewall(&first)
            .map_err(|error| Refusal { reason: "TooManyRules", message: error.message })?;
        let by_address = is_filtered
            && !overlay.encrypted
            && !(self.site.private && limits.members_by_reference);
        // A machine with both addresses takes two rules where both are filtered.
        let each = 1 + usize::from(
            self.site.public && limits.filters_private && !limits.members_by_reference,
        );
        let room = limits.max_rules.saturating_sub(first.rules.len()) / each;
        if by_address && members > room {
            return refuse(
                "TooManyRules",
                format!(
                    "an unencrypted pod network needs a rule for each node, and a firewall at {cloud} has room \
                 for {room}, where the cluster can grow to {members}: lower maxNodes, or {}",
                    self.how_to_encrypt()
                ),
            );
        }
        Ok(())
    }
}
