//! The real `kubeadm join`, into a cluster with flannel's VXLAN.

use geass_operator::join::{Distribution as _, Kubeadm};
use geass_test_cluster::{
    CONTROL_PLANE_ADDRESS, CONTROL_PLANE_PRIVATE_ADDRESS, Distribution, is_ready, kind,
};
use serde_json::json;

use super::checks::*;
use super::set_up::{Member, Pool, with_operator};
use crate::support::taints;

#[test]
fn nodes_join_on_a_private_network() {
    with_operator(Distribution::Kubeadm(CONTROL_PLANE_PRIVATE_ADDRESS), |nodes| {
        let spec = json!({"addressType": "Private", "kubelet": {"max-pods": "42"}});
        let pool = Pool::add(nodes, &nodes.home_cloud("hetzner"), "hetzner", 2, spec);
        let members = assert_pods_reach_each_other(&pool);
        for Member { name, machine, .. } in &members {
            let node = nodes.cluster.api.get(kind::NODE, name).unwrap();
            assert_eq!(node["status"]["capacity"]["pods"], "42");
            assert!(!machine.has_k3s());
        }
        assert_members_reach_kubelets(&members, private);
        assert_stranger_is_kept_out(nodes, &pool, &members, VXLAN, private);
        a_node_that_is_deleted_or_reset_joins_again(&pool, &members);
        drop(members);
        pool.delete_and_assert_nothing_is_left();
    });
}

#[test]
fn nodes_join_over_public_addresses_that_are_translated() {
    with_operator(Distribution::Kubeadm(CONTROL_PLANE_ADDRESS), |nodes| {
        let allowed = json!({"spec": {"network": {"allowUnencrypted": true}}});
        nodes.cluster.api.patch(kind::CLUSTER, "default", allowed);
        let pool = Pool::add(nodes, &nodes.cloud("aws"), "aws", 2, json!({}));
        let members = assert_pods_reach_each_other(&pool);
        assert_stranger_is_kept_out(nodes, &pool, &members, VXLAN, public);
    });
}

fn a_node_that_is_deleted_or_reset_joins_again(pool: &Pool, members: &[Member]) {
    let (api, reset) = (&pool.cluster.api, &members[0].machine);
    reset.run(&format!("set -e\n{}", Kubeadm.uninstall().script));
    assert_eq!(
        reset.run("ls /etc/kubernetes/kubelet.conf /etc/kubernetes/geass 2>/dev/null || true"),
        ""
    );
    for Member { name, .. } in members {
        let old = api.get(kind::NODE, name).unwrap()["metadata"]["uid"].take();
        api.delete(kind::NODE, name);
        api.wait(kind::NODE, name, |node| {
            node["metadata"]["uid"] != old
                && is_ready(node)
                && taints(node) == ["geass.dev/ephemeral=true:NoSchedule"]
        });
    }
    // The old pods' addresses are of the old ranges.
    api.kubectl(&["delete", "pods", "--all"], "").unwrap();
    assert_pods_reach_each_other(pool);
}
