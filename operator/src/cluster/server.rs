//! Where a node reaches the control plane.

use std::net::IpAddr;

use geass_model::Cidr;
use geass_resources::{Distribution, GeassCluster};
use url::{Host, Url};

use crate::join::is_loopback;

const API_PORT: u16 = 6443;
/// RKE2's agents register here, and then use the API's port too.
const RKE2_SUPERVISOR_PORT: u16 = 9345;

/// What the spec gives, if it gives one.
fn given_url(cluster: &GeassCluster) -> Result<Option<Url>, String> {
    let parse = |text| Url::parse(text).ok().filter(|url| url.scheme() == "https");
    let url = cluster.spec.server_url.as_deref().map(|text| {
        parse(text).ok_or("spec.serverURL must be an address such as https://203.0.113.10:6443")
    });
    Ok(url.transpose()?)
}

/// For a node on the control plane's private network, or else outside it. A loopback address, as in
/// K3s's own kubeconfig, stands for a control plane node's.
pub(crate) fn server_url(cluster: &GeassCluster, is_private: bool) -> Result<Url, String> {
    let status = cluster.status.clone().unwrap_or_default();
    let known = given_url(cluster)?.or_else(|| Url::parse(status.api_server.as_ref()?).ok());
    let nodes = status.control_plane.iter();
    let addresses = nodes.flat_map(|node| node.addresses().map(|address| (address, node.api_port)));
    let best = addresses.min_by_key(|(address, _)| {
        (Cidr::from(*address).is_private() != is_private, address.is_ipv6())
    });
    match (known, best) {
        (Some(mut url), Some((address, _))) if is_loopback(&url) => {
            url.set_ip_host(address).map_err(|()| "spec.serverURL has no host")?;
            Ok(url)
        }
        (Some(url), _) => Ok(url),
        (None, Some((address, api_port))) => {
            let is_rke2 = status.distribution == Some(Distribution::Rke2);
            let port = if is_rke2 { RKE2_SUPERVISOR_PORT } else { api_port.unwrap_or(API_PORT) };
            let socket = std::net::SocketAddr::new(address, port);
            Url::parse(&format!("https://{socket}")).map_err(|error| error.to_string())
        }
        (None, None) => {
            Err("no control plane node shows an address: set spec.serverURL".to_owned())
        }
    }
}

/// The TCP ports that a node connects to, starting with that of its URL.
pub(crate) fn server_ports(cluster: &GeassCluster, url: &Url) -> (u16, Option<u16>) {
    let first = url.port_or_known_default().unwrap_or(443);
    let is_rke2 = cluster.distribution() == Some(Distribution::Rke2);
    (first, Some(API_PORT).filter(|port| is_rke2 && *port != first))
}

pub(crate) fn address_of(url: &Url) -> Option<IpAddr> {
    match url.host()? {
        Host::Ipv4(address) => Some(address.into()),
        Host::Ipv6(address) => Some(address.into()),
        Host::Domain(_) => None,
    }
}
