//! Where a cluster's own traffic comes from.

use geass_model::Cidr;

use crate::Operator;
use crate::cache::View;
use crate::ssh::Networks;
use crate::store::{self, Kind, Request};

/// A K3s node lists its flags here as a JSON array, with those of its configuration files.
const NODE_ARGS: &str = "k3s.io/node-args";
/// With K3s's defaults.
const FLAGS: [(&str, &str); 2] =
    [("--cluster-cidr", "10.42.0.0/16"), ("--service-cidr", "10.43.0.0/16")];

pub(super) async fn read(operator: &Operator) -> store::Result<Networks> {
    let name = operator.view().control_plane().next().map(|node| node.name.clone());
    let server = match name {
        Some(name) => store::found(operator.send(Kind::Node, &name, Request::Get).await)?,
        None => None,
    };
    let args = server.as_ref().and_then(|it| it["metadata"]["annotations"][NODE_ARGS].as_str());
    Ok(Networks {
        pods_and_services: pods_and_services(args.unwrap_or_default()),
        nodes: lasting_nodes(&operator.view()),
    })
}

fn pods_and_services(node_args: &str) -> Vec<Cidr> {
    let args: Vec<String> = serde_json::from_str(node_args).unwrap_or_default();
    let lists = FLAGS.into_iter().flat_map(|(flag, default)| {
        let pairs = args.iter().zip(args.iter().skip(1));
        let given: Vec<_> =
            pairs.filter(|(name, _)| *name == flag).map(|(_, it)| it.as_str()).collect();
        if given.is_empty() { vec![default] } else { given }
    });
    lists.flat_map(|list| list.split(',')).filter_map(|network| network.parse().ok()).collect()
}

/// Without Geass's machines, whose addresses the cloud gives to strangers once they are deleted.
fn lasting_nodes(view: &View) -> Vec<Cidr> {
    let is_machine = |name: &str| view.members.get(name).is_some_and(|it| it.spec.cloud.is_some());
    let nodes = view.nodes.values().filter(|node| !is_machine(&node.name));
    let addresses = nodes.flat_map(|it| it.external_addresses.iter().chain(&it.internal_addresses));
    addresses.filter_map(|address| address.parse().ok()).collect()
}
