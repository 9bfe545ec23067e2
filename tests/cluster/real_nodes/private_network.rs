//! A K3s server whose VXLAN is on a private network, with strangers on it.

use geass_test_cluster::{
    CONTROL_PLANE_PRIVATE_ADDRESS, Distribution, Packet, RealNodes, is_ready, kind, text, wait_for,
};
use serde_json::json;

use super::checks::*;
use super::set_up::{Pool, with_operator};
use crate::support::*;

const SERVER: Distribution = Distribution::K3s("--node-ip=10.0.0.2 --flannel-iface=eth1");
const STARTING: &str = "geass.dev/starting=:NoSchedule";

#[test]
fn vxlan_is_open_between_members_only() {
    with_operator(SERVER, |nodes| {
        // Hetzner's firewall leaves its private network open, and that of AWS does not.
        for id in ["hetzner", "aws"] {
            let pool =
                Pool::add(nodes, &nodes.home_cloud(id), id, 2, json!({"addressType": "Private"}));
            let members = assert_pods_reach_each_other(&pool);
            for member in &members {
                let node = nodes.cluster.api.get(kind::NODE, &member.name).unwrap();
                let annotations = &node["metadata"]["annotations"];
                assert_eq!(annotations["flannel.alpha.coreos.com/public-ip"], private(member));
                assert_eq!(text(&node, "/status/addresses/0/address"), private(member));
            }
            assert_members_reach_kubelets(&members, private);
            assert_stranger_is_kept_out(nodes, &pool, &members, VXLAN, private);
            drop(members);
            pool.delete_and_assert_nothing_is_left();
        }
    });
}

#[test]
fn a_blocked_overlay_never_yields_a_schedulable_node() {
    with_operator(SERVER, |nodes| {
        let at_node = why_it_fails(nodes, "hetzner", |to| to != CONTROL_PLANE_PRIVATE_ADDRESS);
        assert_has(&at_node, "8472/udp is blocked at this node");
        let at_control_plane = why_it_fails(nodes, "aws", |to| to == CONTROL_PLANE_PRIVATE_ADDRESS);
        assert_has(&at_control_plane, "8472/udp is blocked at control-plane-1");
    });
}

/// The message of a new node, when VXLAN does not reach the addresses that `is_blocked` picks.
fn why_it_fails(nodes: &RealNodes, id: &str, is_blocked: fn(&str) -> bool) -> String {
    let api = &nodes.cluster.api;
    nodes.set_firewall(move |packet: &Packet| packet.port != VXLAN || !is_blocked(packet.to));
    let pool = Pool::add(nodes, &nodes.home_cloud(id), id, 1, json!({"addressType": "Private"}));
    let name = wait_for("a node", || names(&pool.geass_nodes()).pop());
    let look = || {
        assert_eq!(names(&pool.pods()), [""; 0]);
        let node = api.get(kind::NODE, &name);
        assert!(node.iter().all(|node| taints(node).iter().any(|it| it == STARTING)), "{node:?}");
        let member = api.get(kind::GEASS_NODE, &name).unwrap();
        assert_ne!(member["status"]["phase"], "Ready");
        (node.is_some_and(|node| is_ready(&node)), member)
    };
    wait_for("the check to fail on a Ready Node", || {
        Some(look()).filter(|(is_ready, member)| {
            *is_ready && message(member).contains("no answer from the pod network")
        })
    });
    api.backdate(kind::NODE, &name, 5);
    api.backdate(kind::GEASS_NODE, &name, 5);
    let (_, member) = wait_for("the node to fail", || {
        Some(look()).filter(|(_, member)| member["status"]["phase"] == "Failed")
    });
    pool.delete();
    assert_eq!(pool.cloud.billing(), [""; 0]);
    message(&member).to_owned()
}
