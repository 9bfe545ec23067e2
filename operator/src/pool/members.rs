//! The `GeassNode`s that a pool makes. They have no owner reference: after a restore it would name a
//! UID that is gone, and Kubernetes would collect them.

use geass_resources::{CloudSpec, GeassNode, GeassNodePool, InventoryHost, NodeSpec, marks};

fn member(pool: &GeassNodePool, name: &str, spec: NodeSpec) -> GeassNode {
    let (placement, storage) = (pool.spec.placement.clone(), pool.spec.storage);
    let options = pool.spec.options.clone();
    let mut member = GeassNode::new(name, NodeSpec { placement, storage, options, ..spec });
    member.metadata.labels = Some(pool.member_labels());
    member.metadata.finalizers = Some(vec![marks::NODE_FINALIZER.to_owned()]);
    member
}

pub(super) fn for_host(pool: &GeassNodePool, host: &InventoryHost) -> GeassNode {
    let spec = NodeSpec {
        eip: Some(host.address.clone()),
        ssh_port: host.ssh_port,
        ssh_user: Some(host.ssh_user.clone()),
        ssh_key_secret_ref: Some(host.ssh_key_secret_ref.clone()),
        ..NodeSpec::worker(&pool.spec.cluster)
    };
    member(pool, &host.name, spec)
}

/// `choice` gives the connection, the region and the size; and, in a pool with sources, `spot`.
pub(super) fn for_machine(pool: &GeassNodePool, name: &str, choice: CloudSpec) -> GeassNode {
    let spec = &pool.spec;
    let cloud = spec.machine_for(choice);
    member(pool, name, NodeSpec { cloud: Some(cloud), ..NodeSpec::worker(&spec.cluster) })
}
