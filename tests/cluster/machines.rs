//! A single node at a cloud.

use std::sync::Arc;

use geass_test_cluster::{
    CONTROL_PLANE, CONTROL_PLANE_ADDRESS, Cloud, Geass, TestCluster, holds_for, join_token, kind,
    text, validate_cloud_config, wait_until,
};
use serde_json::{Value, json};

use crate::support::*;

#[test]
fn the_life_of_a_machine() {
    installed(|cluster, geass| {
        let _operator = geass.operator("");
        let cloud = cluster.cloud("Hetzner");
        cluster.api.apply(&cloud.connection("cloud")).unwrap();
        guard_the_control_plane(cluster, &cloud);
        let foreign = cloud.ledger()["foreign"].take();

        let first = a_machine_joins_through_the_firewall(cluster, &cloud);
        its_user_data_is_valid_and_holds_no_token(&cloud);
        its_host_key_is_no_longer_in_the_user_data(&cloud, &first);
        let second = a_reclaimed_machine_is_replaced(cluster, &cloud, &first);
        a_budget_holds_the_drain_and_then_nothing_is_left(cluster, &cloud, &second);
        assert_eq!(cloud.ledger()["foreign"], foreign);
        assert_eq!(cloud.ledger()["hazards"].as_array().map_or(0, Vec::len), 0);
    });
}

#[test]
fn machines_that_fail() {
    installed(|cluster, geass| {
        let cloud = cluster.cloud("Hetzner");
        cluster.api.apply(&cloud.connection("cloud")).unwrap();
        let _operator = geass.operator("");
        a_machine_that_never_registers_leaves_its_logs(cluster, geass, &cloud);
        a_machine_with_another_host_key_never_gets_the_token(cluster, &cloud);
    });
}

/// As on Google's images, it runs after cloud-init has written files and host keys.
const GUEST_AGENT: &str = "key=/etc/ssh/ssh_host_ed25519_key
sed -n '/^.InstanceSetup.$/,$p' /etc/default/instance_configs.cfg | grep -x 'set_host_keys = false' ||
    { rm $key*; ssh-keygen -q -t ed25519 -N '' -f $key; }";

#[test]
fn googles_guest_agent_leaves_the_host_key_alone() {
    installed(|cluster, geass| {
        let _operator = geass.operator("");
        let cloud = cluster.cloud("GCP");
        cloud.boot_with(GUEST_AGENT);
        cluster.api.apply(&cloud.connection("cloud")).unwrap();
        cluster.api.apply(&cloud_node("web-1", "e2-standard-2")).unwrap();
        cluster.api.wait_for_phase(kind::GEASS_NODE, "web-1", "Ready");
        let held = cloud.control("inspect", json!({"name": "web-1"}));
        assert_eq!(validate_cloud_config(text(&held, "/userData")), Ok(()));
    });
}

/// Has the K3s server obey the simulated firewall in front of it, and Geass manage that firewall.
pub fn guard_the_control_plane(cluster: &TestCluster, cloud: &Arc<Cloud>) {
    let mut firewall = cloud.info()["controlPlaneFirewall"].take();
    firewall["connectionRef"] = json!("firewall");
    cluster.api.apply(&cloud.connection("firewall")).unwrap();
    let network = json!({"multiSite": true, "controlPlaneFirewall": firewall});
    cluster.api.patch(kind::CLUSTER, "default", json!({"spec": {"network": network}}));
    let cloud = cloud.clone();
    cluster.k3s.set_firewall(move |address| reaches_control_plane(&cloud, address, "tcp", 6443));
}

pub fn reaches_control_plane(cloud: &Cloud, address: &str, protocol: &str, port: u16) -> bool {
    let target = &cloud.info()["controlPlaneFirewall"]["target"];
    let packet = json!({
        "target": target, "traffic": "inbound", "protocol": protocol, "port": port,
        "address": address,
    });
    cloud.control("probe", packet)["allowed"] == true
}

pub fn address(member: &Value) -> &str {
    text(member, "/status/cloud/publicIPv4")
}

fn machine_id(member: &Value) -> &str {
    text(member, "/status/cloud/instanceID")
}

fn a_machine_joins_through_the_firewall(cluster: &TestCluster, cloud: &Cloud) -> Value {
    cluster.api.apply(&cloud_node("web-1", "cx23")).unwrap();
    let member = cluster.api.wait_for_phase(kind::GEASS_NODE, "web-1", "Ready");
    assert_eq!(cloud.ledger()["billing"][0]["id"], machine_id(&member));
    assert!(reaches_control_plane(cloud, address(&member), "udp", 51820));
    assert!(!reaches_control_plane(cloud, "203.0.113.250", "tcp", 6443));
    for (from, allowed) in [(CONTROL_PLANE_ADDRESS, true), ("203.0.113.250", false)] {
        let packet = json!({
            "name": "web-1", "traffic": "inbound", "protocol": "tcp", "port": 22, "address": from,
        });
        assert_eq!(cloud.control("probe", packet)["allowed"], allowed, "{from}");
    }
    let node = cluster.api.get(kind::NODE, "web-1").unwrap();
    let advertised = json!({"type": "ExternalIP", "address": address(&member)});
    assert_eq!(node["status"]["addresses"][1], advertised);

    let machine = cloud.machine("web-1");
    assert_eq!(machine.run("hostname"), "web-1\n");
    assert_holds_only_a_revoked_token(cluster, &machine);
    for name in ["geass-nodepool-ssh", "web-1-hostkey"] {
        assert!(cluster.api.get(kind::SECRET, name).is_some(), "{name}");
    }
    assert_no_secret_shows(cluster);
    member
}

fn its_user_data_is_valid_and_holds_no_token(cloud: &Cloud) {
    let held = cloud.control("inspect", json!({"name": "web-1"}));
    let user_data = text(&held, "/userData");
    assert_eq!(validate_cloud_config(user_data), Ok(()));
    let spoilt = user_data.replace("lock_passwd", "lock_password");
    assert_has(&validate_cloud_config(&spoilt).unwrap_err(), "users");
    assert!(!user_data.contains(token_prefix()));
    assert_eq!(user_data.matches("BEGIN OPENSSH PRIVATE KEY").count(), 1);
}

fn its_host_key_is_no_longer_in_the_user_data(cloud: &Cloud, member: &Value) {
    let (machine, pinned) = (cloud.machine("web-1"), text(member, "/status/hostKey"));
    assert_has(&machine.known_hosts("ed25519"), &format!("{} {pinned}\n", machine.address));
    assert!(
        !text(&cloud.control("inspect", json!({"name": "web-1"})), "/userData").contains(pinned)
    );
    assert_has(&machine.file("/var/log/calls.log").unwrap(), "systemctl restart ssh\n");
    let files = "ssh_host_ed25519_key 600\nssh_host_ed25519_key.pub 644\n";
    assert_eq!(machine.run("cd /etc/ssh; stat -c '%n %a' *"), files);
}

fn a_reclaimed_machine_is_replaced(cluster: &TestCluster, cloud: &Cloud, first: &Value) -> Value {
    let host_key = || cloud.machine("web-1").file("/etc/ssh/ssh_host_ed25519_key.pub");
    let first_key = host_key();
    cloud.control("reclaim", json!({"name": "web-1"}));
    let second = cluster.api.wait(kind::GEASS_NODE, "web-1", |member| {
        member["status"]["phase"] == "Ready" && machine_id(member) != machine_id(first)
    });
    assert_eq!(cluster.k3s.refusals(), [""; 0]);
    assert_ne!(host_key(), first_key);
    assert_eq!(cloud.ever_made(), ["web-1", "web-1"]);
    assert!(!reaches_control_plane(cloud, address(first), "tcp", 6443));
    second
}

fn a_budget_holds_the_drain_and_then_nothing_is_left(
    cluster: &TestCluster,
    cloud: &Cloud,
    member: &Value,
) {
    cluster
        .api
        .apply(&format!("{}---\n{}", deployment("web", 1, "1", "1Gi"), strict_budget("web")))
        .unwrap();
    assert_eq!(wait_for_pods(cluster, "web", 1), ["web-1"]);
    let pods = names(&cluster.api.list(kind::POD));
    cluster.api.delete(kind::GEASS_NODE, "web-1");
    wait_for_message(cluster, kind::GEASS_NODE, "web-1", "disruption budget");
    assert_eq!(cluster.api.get(kind::NODE, "web-1").unwrap()["spec"]["unschedulable"], true);
    holds_for(2, "the pod stays", || names(&cluster.api.list(kind::POD)) == pods);

    cluster.api.delete(kind::BUDGET, "web");
    cluster.api.wait_until_gone(kind::GEASS_NODE, "web-1");
    assert_eq!(cluster.api.get(kind::POD, &pods[0]), None);
    assert_eq!(cloud.billing(), [""; 0]);
    assert_eq!(names(&cluster.api.list(kind::NODE)), [CONTROL_PLANE]);
    assert_eq!(cluster.api.get(kind::SECRET, "web-1-hostkey"), None);
    assert!(!reaches_control_plane(cloud, address(member), "tcp", 6443));
    assert!(!reaches_control_plane(cloud, address(member), "udp", 51820));
}

fn a_machine_that_never_registers_leaves_its_logs(
    cluster: &TestCluster,
    geass: &Geass,
    cloud: &Cloud,
) {
    let set_token = |token: &str| {
        cluster.api.patch(kind::SECRET, "join-token", json!({"stringData": {"token": token}}))
    };
    set_token(&format!("{}node:FakeTokenThatTheServerRefuses", token_prefix()));
    cloud.boot_with("cat /etc/ssh/ssh_host_ed25519_key");
    cluster.api.apply(&cloud_node("late", "cx23")).unwrap();
    cluster.api.wait(kind::GEASS_NODE, "late", |node| node["status"]["installedAt"].is_string());
    let machine = cloud.machine("late");
    wait_until("the agent to be refused", || {
        machine.file("/var/log/k3s-agent.log").is_some_and(|log| log.contains("not authorized"))
    });
    drop(machine);
    cluster.api.backdate(kind::GEASS_NODE, "late", 15);
    let member = cluster.api.wait_for_phase(kind::GEASS_NODE, "late", "Failed");
    assert_has(message(&member), "not Ready 15 minutes after");
    assert_has(text(&member, "/status/logs/cloudInit"), "[redacted]\nCloud-init finished on late");
    assert_has(text(&member, "/status/logs/k3s"), "not authorized with the token [redacted]");
    cluster.api.wait(kind::GEASS_NODE, "late", |member| member["status"]["cloud"].is_null());
    assert_eq!(cloud.billing(), [""; 0]);
    assert_has(&geass.run("nodes show late").ok(), "not authorized with the token [redacted]");
    assert_no_secret_shows(cluster);

    set_token(join_token());
    cluster.api.annotate(kind::GEASS_NODE, "late", "geass.dev/retry");
    cluster.api.wait_for_phase(kind::GEASS_NODE, "late", "Ready");
    delete_and_wait(cluster, kind::GEASS_NODE, "late");
}

fn a_machine_with_another_host_key_never_gets_the_token(cluster: &TestCluster, cloud: &Cloud) {
    let key = "/etc/ssh/ssh_host_ed25519_key";
    cloud.boot_with(&format!("rm {key}*; ssh-keygen -q -t ed25519 -N '' -f {key}"));
    cluster.api.apply(&cloud_node("other", "cx23")).unwrap();
    wait_for_message(cluster, kind::GEASS_NODE, "other", "is not the key that Geass put on");
    let machine = cloud.machine("other");
    cluster.api.backdate(kind::GEASS_NODE, "other", 18);
    let member = cluster.api.wait_for_phase(kind::GEASS_NODE, "other", "Failed");
    assert_has(message(&member), "did not accept SSH within 18 minutes");
    wait_until("the machine to be deleted", || cloud.billing().is_empty());
    assert_eq!(machine.logins(), 0);
    assert_eq!(machine.files_holding(token_prefix()), [""; 0]);
}
