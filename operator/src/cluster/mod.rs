//! `GeassCluster`: its identity, whether nodes can join it, and what they need to.

mod detect;
pub(crate) mod overlay;
mod release;
mod server;

use geass_model::clean_text;
use geass_resources::{ClusterPhase, Distribution, GeassCluster, NodeOptions, READY, marks};
use kube::ResourceExt;
use secrecy::SecretString;
use serde_json::json;

pub(crate) use self::detect::{CONFIG_MAPS, flag, root_ca};

pub(crate) use self::release::version_for_nodes;
pub(crate) use self::server::{address_of, server_ports, server_url};
use crate::cache::View;
use crate::join::Script;
use crate::operator::Outcome;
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
    let mut status = cluster.status.clone().unwrap_or_default();
    let read = match detect::read(operator, &cluster.spec, &mut status).await {
        Err(error) if error.code == 403 => {
            Err(format!("apply what `geass operator manifests` prints: {error}"))
        }
        read => Ok(read?),
    };
    let checked = match read {
        _ if identity != cluster.spec.identity => Err(format!(
            "spec.identity cannot change: the cluster's machines are labelled {}",
            identity.as_deref().unwrap_or_default()
        )),
        _ if deleted => Err("it is being deleted, and waits for its pools and nodes".to_owned()),
        Ok(()) => {
            check(operator, &GeassCluster { status: Some(status.clone()), ..cluster.clone() })
                .await?
        }
        Err(why) => Err(why),
    };
    let (phase, again) = match checked {
        // Cilium's settings are not watched, and it may be installed after the operator.
        Ok(()) if status.overlay.is_none() => (ClusterPhase::Ready, operator.timeouts.resync),
        Ok(()) => (ClusterPhase::Ready, operator.timeouts.cluster_check),
        Err(_) => (ClusterPhase::Pending, operator.timeouts.blocked_poll),
    };

    let (message, seen) = (checked.err().unwrap_or_default(), operator.observation(&cluster));
    status.conditions.set(
        READY,
        phase == ClusterPhase::Ready,
        &format!("{phase:?}"),
        &message,
        seen,
    );
    (status.phase, status.message, status.identity) = (Some(phase), message, identity);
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
    if cluster.is_ready() && cluster.spec.identity.is_some() && cluster.distribution().is_some() {
        return Ok(());
    }
    let why = cluster.status.as_ref().map(|status| format!(": {}", status.message));
    Err(format!(
        "waiting for cluster {} to be Ready{}",
        cluster.name_any(),
        why.unwrap_or_default()
    ))
}

/// The inner errors here and below are the user's to fix.
async fn check(operator: &Operator, cluster: &GeassCluster) -> store::Result<Result<(), String>> {
    if cluster.distribution().is_none() {
        let why = "the cluster is neither K3s, RKE2 nor kubeadm's: set spec.distribution, or give a \
                   script in spec.joinScriptSecretRef";
        return Ok(Err(why.to_owned()));
    }
    let (token, script) =
        (join_token(operator, cluster).await?, join_script(operator, cluster).await?);
    Ok(server_url(cluster, false).and(token).and(script).map(drop))
}

pub(crate) fn check_options(cluster: &GeassCluster, options: &NodeOptions) -> Result<(), String> {
    let has_agent = cluster.distribution().is_none_or(Distribution::has_agent);
    if !has_agent && (!options.agent.is_empty() || options.registries_secret_ref.is_some()) {
        return Err(
            "agent and registriesSecretRef are for K3s and RKE2: use kubelet and user data"
                .to_owned(),
        );
    }
    Ok(())
}

pub(crate) async fn join_token(
    operator: &Operator,
    cluster: &GeassCluster,
) -> store::Result<Result<Option<SecretString>, String>> {
    let Some(reference) = &cluster.spec.token_secret_ref else { return Ok(Ok(None)) };
    let secret = operator.users_secret(reference).await?;
    let token = secret.and_then(|secret| secret.text(&["token", "value", "k3s-token"]));
    Ok(token
        .map(|token| Some(clean_text(&token).into()))
        .map_err(|why| format!("join token: {why}")))
}

/// Empty for any other distribution.
pub(crate) async fn join_script(
    operator: &Operator,
    cluster: &GeassCluster,
) -> store::Result<Result<Script, String>> {
    let reference = match &cluster.spec.join_script_secret_ref {
        _ if cluster.distribution() != Some(Distribution::Script) => {
            return Ok(Ok(Script::default()));
        }
        Some(reference) => reference,
        None => {
            return Ok(Err("the distribution Script needs spec.joinScriptSecretRef".to_owned()));
        }
    };
    let script = operator.users_secret(reference).await?.and_then(|secret| {
        let leave =
            secret.values.contains_key("leave").then(|| secret.text(&["leave"])).transpose()?;
        Ok(Script { join: secret.text(&["join"])?.into(), leave: leave.map(SecretString::from) })
    });
    Ok(script.map_err(|why| format!("join script: {why}")))
}
