//! `GeassCluster`: its identity, whether nodes can join it, and what they need to.

use std::net::IpAddr;

use geass_model::{Cidr, clean_text};
use geass_resources::{ClusterPhase, ClusterStatus, GeassCluster, READY, marks};
use kube::ResourceExt;
use secrecy::SecretString;
use serde_json::json;
use url::Url;

use crate::cache::View;
use crate::operator::Outcome;
use crate::ssh::is_loopback;
use crate::{Operator, store};

pub(crate) async fn reconcile(operator: &Operator, name: &str) -> Outcome {
    let Some(mut cluster) = operator.get::<GeassCluster>(name).await? else { return Ok(None) };
    let deleted = cluster.metadata.deletion_timestamp.is_some();
    let free = deleted && !is_used(&operator.view(), name);
    operator.set_finalizer(&mut cluster, marks::CLUSTER_FINALIZER, !free).await?;
    if free {
        return Ok(None);
    }
    let in_use = cluster.status.as_ref().and_then(|status| status.identity.clone());
    if cluster.spec.identity.is_none() {
        let identity = match in_use.clone().or_else(|| recorded_identity(&operator.view(), name)) {
            Some(identity) => identity,
            None => {
                let system = operator
                    .send(store::Kind::Namespace, "kube-system", store::Request::Get)
                    .await?;
                default_identity(
                    system["metadata"]["uid"].as_str().unwrap_or_default(),
                    &operator.namespace,
                    name,
                )
            }
        };
        let metadata = json!({"resourceVersion": cluster.resource_version()});
        let patch = json!({"metadata": metadata, "spec": {"identity": identity}});
        operator.merge(&mut cluster, patch).await?;
    }
    let identity = in_use.or(cluster.spec.identity.clone());
    let checked = match server_url(&cluster) {
        _ if identity != cluster.spec.identity => Err(format!(
            "spec.identity cannot change: the cluster's machines are labelled {}",
            identity.as_deref().unwrap_or_default()
        )),
        _ if deleted => Err("it is being deleted, and waits for its pools and nodes".to_owned()),
        Ok(_) => join_token(operator, &cluster).await?.map(drop),
        Err(why) => Err(why),
    };
    let (phase, again) = match checked {
        Ok(()) => (ClusterPhase::Ready, operator.timeouts.cluster_check),
        Err(_) => (ClusterPhase::Pending, operator.timeouts.blocked_poll),
    };
    let mut conditions = cluster.status.clone().unwrap_or_default().conditions;
    let (message, seen) = (checked.err().unwrap_or_default(), operator.observation(&cluster));
    conditions.set(READY, phase == ClusterPhase::Ready, &format!("{phase:?}"), &message, seen);
    let status = ClusterStatus { phase: Some(phase), message, identity, conditions };
    operator.set_status(&mut cluster, &status).await?;
    Ok(Some(again))
}

/// The same whenever the same manifest is applied to the same Kubernetes cluster, which the UID of its
/// `kube-system` namespace stands for, and different in any other.
pub fn default_identity(system_uid: &str, namespace: &str, name: &str) -> String {
    let hash = ring::digest::digest(
        &ring::digest::SHA256,
        format!("{system_uid}/{namespace}/{name}").as_bytes(),
    );
    format!("k3s-{}", hex::encode(&hash.as_ref()[..6]))
}

fn is_used(view: &View, name: &str) -> bool {
    view.pools.values().any(|pool| pool.spec.cluster == name)
        || view.members.values().any(|member| member.spec.cluster_ref.name == name)
}

/// A cluster that is made again takes the identity that its machines already carry.
fn recorded_identity(view: &View, name: &str) -> Option<String> {
    let members = view.members.values().filter(|member| member.spec.cluster_ref.name == name);
    let pools = view.pools.values().filter(|pool| pool.spec.cluster == name);
    let of_pools = pools.filter_map(|pool| Some(&pool.status.as_ref()?.places.first()?.cluster));
    let of_members = members.filter_map(|member| Some(&member.machine()?.cluster));
    of_members.chain(of_pools).next().map(ToString::to_string)
}

/// Whether nodes may be made for it, or else why not.
pub(crate) fn check_ready(cluster: &GeassCluster) -> Result<(), String> {
    if cluster.is_ready() && cluster.spec.identity.is_some() {
        return Ok(());
    }
    let why = cluster.status.as_ref().map(|status| format!(": {}", status.message));
    Err(format!(
        "waiting for cluster {} to be Ready{}",
        cluster.name_any(),
        why.unwrap_or_default()
    ))
}

pub(crate) async fn join_token(
    operator: &Operator,
    cluster: &GeassCluster,
) -> store::Result<Result<SecretString, String>> {
    let secret = operator.users_secret(&cluster.spec.token_secret_ref).await?;
    let token = secret.and_then(|secret| secret.text(&["token", "value", "k3s-token"]));
    Ok(token.map(|token| clean_text(&token).into()).map_err(|why| format!("join token: {why}")))
}

pub(crate) fn server_url(cluster: &GeassCluster) -> Result<Url, String> {
    let url = Url::parse(&cluster.spec.server_url).ok().filter(|url| url.scheme() == "https");
    url.ok_or_else(|| "spec.serverURL must be an address such as https://203.0.113.10:6443".into())
}

/// The server's address as another machine reaches it. K3s's own kubeconfig gives a loopback one.
pub(crate) fn server_url_for_nodes(view: &View, cluster: &GeassCluster) -> Result<String, String> {
    let mut url = server_url(cluster)?;
    let registered = view.control_plane().find_map(|node| {
        let (internal, external) = (&node.internal_addresses, &node.external_addresses);
        let (first, second) = if cluster.spec.network.multi_site {
            (external, internal)
        } else {
            (internal, external)
        };
        first.iter().chain(second).find_map(|address| address.parse::<IpAddr>().ok())
    });
    if let Some(address) = registered.filter(|_| is_loopback(&url)) {
        url.set_ip_host(address).map_err(|()| "spec.serverURL has no host".to_owned())?;
    }
    Ok(url.as_str().trim_end_matches('/').to_owned())
}

/// Where SSH and the kubelet's callers come from.
pub(crate) fn control_plane_networks(view: &View) -> Vec<Cidr> {
    let nodes = view.control_plane();
    let addresses = nodes.flat_map(|it| it.external_addresses.iter().chain(&it.internal_addresses));
    addresses.filter_map(|address| address.parse().ok()).collect()
}

/// The oldest release on the control plane, since an agent must not be newer than its server.
pub(crate) fn k3s_version(view: &View, cluster: &GeassCluster) -> Option<String> {
    let running = view.control_plane().map(|node| node.version.as_str());
    oldest_release(running).or_else(|| oldest_release(cluster.spec.version.as_deref()))
}

fn oldest_release<'a>(versions: impl IntoIterator<Item = &'a str>) -> Option<String> {
    let numbered = versions.into_iter().filter_map(|version| {
        let (kubernetes, k3s) = version.strip_prefix('v')?.split_once("+k3s")?;
        let kubernetes = kubernetes.split_once("-rc").map_or(kubernetes, |(release, _)| release);
        let parts = kubernetes.split('.').chain([k3s]).map(|part| part.parse::<u32>().ok());
        let numbers: [u32; 4] = parts.collect::<Option<Vec<_>>>()?.try_into().ok()?;
        Some((numbers, version))
    });
    numbered.min().map(|(_, version)| version.to_owned())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn releases_are_ordered_by_number_and_other_versions_are_passed_over() {
        let versions = ["v1.34.10+k3s1", "v1.34.9+k3s2", "v1.30.0", "latest", "v1.2+k3s1"];
        assert_eq!(oldest_release(versions).as_deref(), Some("v1.34.9+k3s2"));
        assert_eq!(oldest_release(["v1.34.3", "v1.34.3+k3s1; reboot"]), None);
    }
}
