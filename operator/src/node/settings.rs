//! What a server is told when it joins.

use std::collections::BTreeMap;

use geass_model::Cidr;
use geass_resources::{Distribution, GeassCluster, Reference, Taint};
use secrecy::SecretString;

use super::context::{Context, Result};
use crate::cache::View;
use crate::join::{self, Join};
use crate::network::{self, Members};
use crate::{Operator, cluster, store};

/// The distribution of the node's cluster. Before one has been read, nothing but K3s can have been installed.
pub(super) async fn distribution(
    cx: &Context<'_>,
    cluster: Option<&GeassCluster>,
) -> Result<Box<dyn join::Distribution>> {
    let script = match cluster {
        Some(cluster) => {
            cluster::join_script(cx.operator, cluster).await?.map_err(|why| cx.hold(why))?
        }
        None => join::Script::default(),
    };
    Ok(join::distribution(
        cluster.and_then(GeassCluster::distribution).unwrap_or(Distribution::K3s),
        script,
    ))
}

/// All but the token, for a server that is reached at `host`.
pub(super) async fn for_join(cx: &Context<'_>, cluster: &GeassCluster, host: &str) -> Result<Join> {
    let (operator, options) = (cx.operator, &cx.node.spec.options);
    let node = cx.current();
    let is_encrypted = cluster.overlay().is_some_and(|overlay| overlay.encrypted);
    let is_machine = node.spec.cloud.is_some();
    let private_address = cx.private_address();
    let server_url =
        cluster::server_url(cluster, is_private(cx, cluster, host)).map_err(|why| cx.hold(why))?;
    let (version, members, mut kubelet) = {
        let view = operator.view();
        let provider_id =
            cx.status.cloud.as_ref().and_then(|machine| machine.provider_id.as_deref());
        (
            cluster::version_for_nodes(&view, cluster),
            Members::of(&view),
            controller_flags(&view, provider_id),
        )
    };
    kubelet.extend(options.kubelet.clone());
    // An agent sets its labels again at every start, over those of a cloud's controller.
    let mut marking = if kubelet.contains_key("cloud-provider") {
        cx.node.users_marking()
    } else {
        node.marking()
    };
    marking.taints.extend(options.startup_taints.iter().cloned().chain([Taint::starting()]));
    let registries = registries(operator, options.registries_secret_ref.as_ref()).await?;
    Ok(Join {
        node_name: cx.name.clone(),
        server_url: server_url.as_str().trim_end_matches('/').to_owned(),
        token: SecretString::default(),
        ca: String::new(),
        version,
        marking,
        external_address: (private_address.is_none() && (is_machine || is_encrypted))
            .then(|| host.to_owned()),
        private_address,
        needs_wireguard: is_encrypted
            && cluster.overlay().is_some_and(|it| it.plugin.is_some() && it.port.is_some()),
        kubelet,
        agent: options.agent.clone(),
        registries: registries.map_err(|why| cx.hold(why))?,
        host_firewall: network::host_firewall(operator, &members, &node),
        has_node: cx.kubernetes_node().is_some(),
        first_boot: is_machine && cx.status.ready_at.is_none(),
    })
}

/// Whether the node reaches the control plane on a private network.
pub(super) fn is_private(cx: &Context<'_>, cluster: &GeassCluster, host: &str) -> bool {
    match (&cx.node.spec.cloud, host.parse::<Cidr>()) {
        (Some(_), _) => cx.private_address().is_some(),
        (None, Ok(address)) => address.is_private(),
        (None, Err(_)) => !cluster.overlay().is_some_and(|overlay| overlay.encrypted),
    }
}

/// The inner error is the user's to fix.
pub(super) async fn registries(
    operator: &Operator,
    reference: Option<&Reference>,
) -> store::Result<Result<Option<SecretString>, String>> {
    let text = operator.users_file(reference, "registries.yaml").await?;
    Ok(text.and_then(|text| {
        text.map(|text| join::check_registries(&text).map(|()| text.into())).transpose()
    }))
}

/// Where a cloud's controller runs, a node needs its machine's id: the controller deletes a NotReady node
/// that it cannot find by name. Only that cloud's own machines wait for it to set them up.
fn controller_flags(view: &View, provider_id: Option<&str>) -> BTreeMap<String, String> {
    // Oracle's ids have no scheme.
    let cloud = |id: &str| id.split([':', '.']).next().map(|it| it.replace("ocid1", "oci"));
    let others = view.nodes.values().filter(|node| !view.is_machine(&node.name));
    let mut controllers: Vec<_> =
        others.filter_map(|node| cloud(node.provider_id.as_ref()?)).collect();
    controllers.retain(|it| !["", "k3s", "rke2"].contains(&it.as_str()));
    let Some(id) = provider_id.filter(|_| !controllers.is_empty()) else { return BTreeMap::new() };
    let is_its_own = cloud(id).is_some_and(|it| controllers.contains(&it));
    let flags = [("provider-id", id)]
        .into_iter()
        .chain(is_its_own.then_some(("cloud-provider", "external")));
    flags.map(|(name, value)| (name.to_owned(), value.to_owned())).collect()
}
