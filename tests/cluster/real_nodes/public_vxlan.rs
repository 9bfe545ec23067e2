//! A K3s server with no flags, whose VXLAN would cross the internet.

use geass_test_cluster::{Distribution, IMAGE, RealNodes, holds_for, kind, text, wait_until};
use serde_json::{Value, json};

use super::checks::*;
use super::set_up::{Member, Pool, with_operator};
use crate::support::*;

const CUSTOMER: &str = "192.0.2.80";

#[test]
fn a_default_server_buys_nothing_until_it_is_allowed() {
    with_operator(Distribution::K3s(""), |nodes| {
        let spec = json!({
            "ports": [{"port": "80/tcp", "from": [format!("{CUSTOMER}/32")]}],
            "labels": {"example.test/team": "shop"},
            "taints": [{"key": "example.test/spare", "effect": "PreferNoSchedule"}],
            "kubelet": {"max-pods": "42"},
        });
        let pool = Pool::add(nodes, &nodes.cloud("hetzner"), "hetzner", 2, spec);
        it_buys_nothing_and_gives_the_flags(&pool);

        let allowed = json!({"spec": {"network": {"allowUnencrypted": true}}});
        nodes.cluster.api.patch(kind::CLUSTER, "default", allowed);
        let members = assert_pods_reach_each_other(&pool);
        the_kubelet_has_the_pools_settings(&pool, &members[0]);
        assert_members_reach_kubelets(&members, public);
        assert_stranger_is_kept_out(nodes, &pool, &members, VXLAN, public);
        the_pools_port_is_open_to_its_source(nodes, &members[0]);
        a_machine_whose_address_is_translated_joins_from_another_cloud(nodes, &members[0]);
        a_second_control_plane_node_comes_to_reach_the_workers(nodes, &members);
        drop(members);
        pool.delete_and_assert_nothing_is_left();
    });
}

fn it_buys_nothing_and_gives_the_flags(pool: &Pool) {
    let condition = |pool: &Value| {
        let mut conditions = pool["status"]["conditions"].as_array()?.iter();
        conditions.find(|it| it["type"] == "NetworkReady" && it["status"] == "False").cloned()
    };
    let object = pool.cluster.api.wait(kind::POOL, &pool.name, |it| condition(it).is_some());
    for flag in
        ["--flannel-backend=wireguard-native", "--flannel-external-ip", "--node-external-ip"]
    {
        assert_has(text(&condition(&object).unwrap(), "/message"), flag);
    }
    holds_for(3, "nothing is bought", || {
        pool.geass_nodes().is_empty() && pool.cloud.ever_made().is_empty()
    });
}

fn the_kubelet_has_the_pools_settings(pool: &Pool, member: &Member) {
    let (node, info) = (pool.cluster.api.get(kind::NODE, &member.name).unwrap(), pool.cloud.info());
    let labels = &node["metadata"]["labels"];
    assert_eq!(labels["example.test/team"], "shop");
    assert_eq!(labels["node.kubernetes.io/instance-type"], info["size"]);
    assert_eq!(labels["topology.kubernetes.io/region"], info["region"]);
    assert_eq!(
        taints(&node),
        ["example.test/spare=:PreferNoSchedule", "geass.dev/ephemeral=true:NoSchedule"]
    );
    assert_eq!(node["status"]["capacity"]["pods"], "42");
    assert_ne!(node["status"]["allocatable"]["cpu"], node["status"]["capacity"]["cpu"]);
}

fn the_pools_port_is_open_to_its_source(nodes: &RealNodes, member: &Member) {
    let serve = "mkdir /www; echo hello >/www/index.html; httpd -p 443 -h /www; exec httpd -f -p 80 -h /www";
    let pod = json!({
        "apiVersion": "v1", "kind": "Pod", "metadata": {"name": "ingress"},
        "spec": {
            "nodeName": member.name, "hostNetwork": true, "terminationGracePeriodSeconds": 0,
            "containers": [{"name": "web", "image": IMAGE, "command": ["sh", "-c", serve]}],
        },
    });
    nodes.cluster.api.apply(&pod.to_string()).unwrap();
    let (customer, other) = (nodes.home_host(CUSTOMER), nodes.home_host("192.0.2.81"));
    wait_until("a page from the pool's port", || {
        let page =
            customer.shell.try_run(&format!("curl -fsS --max-time 2 http://{}/", member.public));
        page.is_ok_and(|page| page == "hello\n")
    });
    assert!(!connects(&other.shell, &member.public, 80));
    assert!(connects(&member.machine.shell, &member.public, 443));
    assert!(!connects(&customer.shell, &member.public, 443));
    delete_and_wait(&nodes.cluster, kind::POD, "ingress");
}

fn a_machine_whose_address_is_translated_joins_from_another_cloud(
    nodes: &RealNodes,
    peer: &Member,
) {
    let pool = Pool::add(nodes, &nodes.cloud("aws"), "aws", 1, json!({}));
    let member = pool.members().remove(0);
    assert_pod_reaches(&nodes.cluster, &member, peer);
    assert_pod_reaches(&nodes.cluster, peer, &member);
    pool.delete_and_assert_nothing_is_left();
}

fn a_second_control_plane_node_comes_to_reach_the_workers(nodes: &RealNodes, members: &[Member]) {
    let host = nodes.home_host("192.0.2.3");
    assert!(!connects(&host.shell, &members[0].public, KUBELET));
    nodes.add_control_plane("control-plane-2", &host);
    for member in members {
        for port in [22, KUBELET] {
            wait_until_it_connects(&host.shell, &member.public, port);
        }
        let ping = format!("ping -c 1 -W 1 {}", member.pod_address);
        wait_until("a pod to answer the new node", || host.shell.try_run(&ping).is_ok());
    }
}
