//! Reads from the cluster itself how nodes join it.

use std::collections::BTreeMap;
use std::sync::Arc;

use geass_planner::Node;
use geass_resources::{ClusterSpec, ClusterStatus, ControlPlaneNode, Distribution, Plugin, marks};
use serde_json::Value;

use super::overlay;
use crate::Operator;
use crate::join::Release;
use crate::store::{self, Address, Kind, Request, found};

/// The ConfigMaps that the operator may read, in any namespace.
pub const CONFIG_MAPS: [&str; 4] = [ROOT_CA, KUBEADM_CONFIG, CLUSTER_INFO, CILIUM_CONFIG];
const ROOT_CA: &str = "kube-root-ca.crt";
const KUBEADM_CONFIG: &str = "kubeadm-config";
const CLUSTER_INFO: &str = "cluster-info";
const CILIUM_CONFIG: &str = "cilium-config";
/// With the defaults of K3s and RKE2.
const NETWORK_FLAGS: [(&str, &str); 2] =
    [("--cluster-cidr", "10.42.0.0/16"), ("--service-cidr", "10.43.0.0/16")];

/// Fills in what the status says of the cluster. While no control plane node is listed, as when one
/// registers again, what was read before stands.
pub(super) async fn read(
    operator: &Operator,
    spec: &ClusterSpec,
    status: &mut ClusterStatus,
) -> store::Result<()> {
    let all = operator.view().nodes.all();
    let mut servers: Vec<&Node> =
        all.iter().map(Arc::as_ref).filter(|it| is_control_plane(it)).collect();
    // Nodes join at the first.
    servers.sort_by_key(|it| !it.ready);
    // A worker can write its own annotations and version.
    let nodes =
        if servers.is_empty() { all.iter().map(Arc::as_ref).collect() } else { servers.clone() };
    let earlier = if servers.is_empty() { status.clone() } else { ClusterStatus::default() };

    let by_version = nodes.iter().find_map(|node| Release::parse(&node.version)?.distribution);
    let kubeadm = match by_version {
        Some(_) => Value::Null,
        None => yaml(operator, "kube-system", KUBEADM_CONFIG, "ClusterConfiguration").await?,
    };
    status.distribution = (spec.distribution)
        .or(spec.join_script_secret_ref.as_ref().map(|_| Distribution::Script))
        .or(by_version)
        .or(kubeadm.is_object().then_some(Distribution::Kubeadm))
        .or(earlier.distribution)
        .or(spec.version.as_deref().and_then(|it| Release::parse(it)?.distribution))
        .or(spec.token_secret_ref.as_ref().map(|_| Distribution::K3s));

    let annotated = nodes.iter().find_map(|node| overlay::of_node(node));
    // Flannel's annotations stay after a cluster has moved on to Cilium.
    let may_be_stale =
        servers.iter().any(|it| flag(it, "--flannel-backend").contains(&"none".to_owned()));
    let cilium = match spec.network.overlay.is_none() && (annotated.is_none() || may_be_stale) {
        true => config_map(operator, "kube-system", CILIUM_CONFIG).await?,
        false => None,
    };
    status.overlay = (spec.network.overlay.clone())
        .or(cilium.as_ref().map(overlay::of_cilium))
        .or(annotated)
        .or(earlier.overlay)
        .or(spec.network.multi_site.then(overlay::flannel_wireguard));

    let plugin = status.overlay.as_ref().and_then(|overlay| overlay.plugin);
    let described = servers.iter().map(|node| describe(node, plugin));
    status.control_plane = described.chain(earlier.control_plane).collect();
    status.api_server = None;
    status.pod_networks = match servers.first().filter(|_| by_version.is_some()) {
        Some(server) => NETWORK_FLAGS
            .iter()
            .flat_map(|(name, default)| lists(flag(server, name), default))
            .collect(),
        None if kubeadm.is_object() => {
            let info = yaml(operator, "kube-public", CLUSTER_INFO, "kubeconfig").await?;
            status.api_server =
                info["clusters"][0]["cluster"]["server"].as_str().map(str::to_owned);
            let subnets =
                ["podSubnet", "serviceSubnet"].map(|key| kubeadm["networking"][key].as_str());
            lists(subnets.into_iter().flatten().map(str::to_owned).collect(), "")
        }
        None => earlier.pod_networks,
    };
    Ok(())
}

fn is_control_plane(node: &Node) -> bool {
    node.labels.contains_key(marks::CONTROL_PLANE)
}

fn describe(node: &Node, plugin: Option<Plugin>) -> ControlPlaneNode {
    let overlay_address = match plugin {
        Some(Plugin::Cilium) => node.internal_addresses.first().cloned(),
        Some(_) => overlay::endpoint(node).map(|address| address.to_string()),
        None => None,
    };
    ControlPlaneNode {
        name: node.name.clone(),
        addresses: overlay::addresses(node).iter().map(ToString::to_string).collect(),
        overlay_address,
        api_port: flag(node, "--https-listen-port").last().and_then(|port| port.parse().ok()),
    }
}

/// Each value of a flag of a K3s or RKE2 node, which lists them with those of its configuration files.
pub(crate) fn flag(node: &Node, name: &str) -> Vec<String> {
    let listed =
        ["k3s.io/node-args", "rke2.io/node-args"].iter().find_map(|it| node.annotations.get(*it));
    let args: Vec<String> =
        listed.and_then(|json| serde_json::from_str(json).ok()).unwrap_or_default();
    let pairs = args.iter().zip(args.iter().skip(1));
    pairs.filter(|(flag, _)| *flag == name).map(|(_, value)| value.clone()).collect()
}

fn lists(given: Vec<String>, default: &str) -> Vec<String> {
    let joined = if given.is_empty() { default.to_owned() } else { given.join(",") };
    joined.split(',').filter(|it| !it.is_empty()).map(str::to_owned).collect()
}

/// The cluster's CA certificates, byte for byte as its controller manager was given them.
pub(crate) async fn root_ca(operator: &Operator) -> store::Result<Option<String>> {
    let data = config_map(operator, &operator.namespace, ROOT_CA).await?;
    Ok(data.and_then(|mut data| data.remove("ca.crt")))
}

async fn yaml(operator: &Operator, namespace: &str, name: &str, key: &str) -> store::Result<Value> {
    let data = config_map(operator, namespace, name).await?.unwrap_or_default();
    Ok(data.get(key).and_then(|text| serde_saphyr::from_str(text).ok()).unwrap_or_default())
}

async fn config_map(
    operator: &Operator,
    namespace: &str,
    name: &str,
) -> store::Result<Option<BTreeMap<String, String>>> {
    let at = Address { kind: Kind::ConfigMap, namespace, name };
    let map = found(operator.store.send(at, Request::Get).await)?;
    Ok(map.and_then(|mut map| serde_json::from_value(map["data"].take()).ok()))
}
