//! The pod network decides what is bought, firewalls follow the cluster, and only a working node counts.

use geass_operator::store::Kind;
use geass_resources::marks;
use serde_json::{Value, json};

use crate::world::overlay::{
    BACKEND, CONTROL_PLANE, CONTROL_PLANE_PRIVATE, CONTROL_PLANE_PUBLIC, ENDPOINT,
    control_plane_node,
};
use crate::world::{World, minutes, text};

const STRANGER: &str = "198.51.100.77";

fn set_overlay(world: &World, backend: Value, endpoint: &str) {
    let annotations = json!({BACKEND: backend, ENDPOINT: endpoint});
    world.api.patch(Kind::Node, CONTROL_PLANE, json!({"metadata": {"annotations": annotations}}));
}

fn set_network(world: &World, network: Value) {
    world.api.patch(Kind::Cluster, "default", json!({"spec": {"network": network}}));
}

async fn over_public_vxlan(cloud: &'static str) -> World {
    let mut world = World::new(cloud, 1).await;
    set_overlay(&world, json!("vxlan"), CONTROL_PLANE_PUBLIC);
    set_network(&world, json!({"allowUnencrypted": true}));
    world.pass(minutes(1)).await;
    world
}

fn address(world: &World, node: &str, kind: &str) -> String {
    text(&world.node(node)["cloud"][kind]).to_owned()
}

fn admits(world: &World, node: &str, port: &str, from: &str) -> bool {
    world.cloud.admits(node, port, from, false).unwrap()
}

fn fixed(nodes: u32) -> Value {
    json!({"minNodes": nodes, "maxNodes": nodes})
}

#[tokio::test(start_paused = true)]
async fn nothing_is_bought_for_a_pod_network_that_cannot_work() {
    let flags =
        "--flannel-backend=wireguard-native --flannel-external-ip --node-external-ip=192.0.2.10";
    let (public, private) = (CONTROL_PLANE_PUBLIC, CONTROL_PLANE_PRIVATE);
    let allowed = json!({"allowUnencrypted": true});
    for (cloud, backend, endpoint, network, pool, reason, cure) in [
        ("hetzner", json!("vxlan"), public, json!({}), json!({}), "UnencryptedOverlay", flags),
        (
            "hetzner",
            json!("vxlan"),
            public,
            json!({"multiSite": true}),
            json!({}),
            "UnencryptedOverlay",
            flags,
        ),
        (
            "hetzner",
            json!("wireguard"),
            private,
            json!({}),
            json!({}),
            "ControlPlaneIsPrivate",
            "--flannel-external-ip",
        ),
        (
            "hetzner",
            json!("vxlan"),
            public,
            json!({}),
            json!({"addressType": "Private"}),
            "ControlPlaneIsPublic",
            "--flannel-iface",
        ),
        (
            "hetzner",
            json!("host-gw"),
            public,
            allowed.clone(),
            json!({}),
            "OverlayHasNoPort",
            "VXLAN or WireGuard",
        ),
        (
            "hetzner",
            Value::Null,
            public,
            json!({}),
            json!({}),
            "UnknownOverlay",
            "spec.network.overlay",
        ),
        (
            "linode",
            json!("vxlan"),
            private,
            json!({}),
            json!({"addressType": "Private"}),
            "SharedInterface",
            flags,
        ),
        (
            "vultr",
            json!("vxlan"),
            public,
            allowed,
            json!({"maxNodes": 100}),
            "TooManyRules",
            "lower maxNodes",
        ),
    ] {
        let mut world = World::new(cloud, 1).await;
        set_overlay(&world, backend, endpoint);
        set_network(&world, network);
        world.pass(minutes(1)).await;
        world.add_pool("web", fixed(1));
        world.api.patch(Kind::Pool, "web", json!({"spec": pool}));
        world.pass(minutes(30)).await;
        assert_eq!(world.condition(Kind::Pool, "web", "NetworkReady"), format!("False {reason}"));
        world.check(text(&world.pool("web")["message"]).contains(cure), cure);
        assert_eq!((world.members().len(), world.cloud.billing().len()), (0, 0));
    }
}

#[tokio::test(start_paused = true)]
async fn calico_buys_no_machine_whose_public_address_is_translated() {
    for (cloud, expected) in [("aws", "False AddressIsTranslated"), ("hetzner", "True Allowed")] {
        let mut world = World::new(cloud, 1).await;
        set_network(
            &world,
            json!({"overlay": {"plugin": "Calico", "encrypted": true, "port": 51820}}),
        );
        world.add_pool("web", fixed(0));
        world.pass(minutes(1)).await;
        assert_eq!(world.condition(Kind::Pool, "web", "NetworkReady"), expected);
    }
}

#[tokio::test(start_paused = true)]
async fn a_single_node_waits_too_and_is_bought_once_the_server_is_put_right() {
    let mut world = World::hetzner().await;
    set_overlay(&world, json!("vxlan"), CONTROL_PLANE_PUBLIC);
    world.pass(minutes(1)).await;
    world.add_machine("db", json!({}));
    world.pass(minutes(60)).await;
    assert!(text(&world.node("db")["message"]).contains("wireguard-native"));
    assert!(world.cloud.billing().is_empty());
    set_overlay(&world, json!("wireguard"), CONTROL_PLANE_PUBLIC);
    world.until_phase("db", "Ready", minutes(3)).await;
}

#[tokio::test(start_paused = true)]
async fn every_clouds_firewall_follows_the_members_and_goes_with_the_last() {
    for cloud in geass_sim::ids() {
        let mut world = over_public_vxlan(cloud).await;
        if world.connect().manifest().firewall.is_none() {
            continue;
        }
        world.add_pool("web", fixed(2));
        world.add_machine("db", json!({}));
        world.until_nodes("web", 2, minutes(10)).await;
        world.until_phase("db", "Ready", minutes(5)).await;
        world.pass(minutes(1)).await;
        let (web, db) = (world.members()[1].clone(), address(&world, "db", "publicIPv4"));
        for port in ["8472/udp", "10250/tcp"] {
            world.check(admits(&world, &web, port, &db), "a member is kept out");
            world.check(
                admits(&world, "db", port, &address(&world, &web, "publicIPv4")),
                "a member is kept out",
            );
            world.check(!admits(&world, &web, port, STRANGER), "a stranger is let in");
        }
        // Oracle's subnet opens SSH to all, and there the machine closes it.
        let filters_itself = world.connect().manifest().user_data.firewall;
        world.check(filters_itself || !admits(&world, &web, "22/tcp", &db), "a member reaches SSH");

        world.api.create(Kind::Node, control_plane_node("second", "192.0.2.11"));
        world.until("rule", minutes(1), |it| admits(it, &web, "22/tcp", "192.0.2.11")).await;
        world.api.erase(Kind::Node, "second");
        world.api.delete(Kind::Member, "db");
        let is_closed = |it: &World| {
            !admits(it, &web, "10250/tcp", "192.0.2.11") && !admits(it, &web, "8472/udp", &db)
        };
        world.until("closing", minutes(1), is_closed).await;

        world.until("end", minutes(10), |it| it.members().len() == 2).await;
        let removals = world.calls("remove-firewall");
        world.delete_leaving_nothing(Kind::Pool, "web").await;
        world.check(
            removals > 0 && world.calls("remove-firewall") > removals,
            "a firewall is not removed",
        );
        world.check(world.api.count_events("FirewallLeft") == 0, "a firewall is left");
    }
}

#[tokio::test(start_paused = true)]
async fn an_unencrypted_overlay_is_closed_again_when_it_is_no_longer_allowed() {
    let mut world = over_public_vxlan("hetzner").await;
    world.add_machine("db", json!({}));
    world.until_phase("db", "Ready", minutes(5)).await;
    set_network(&world, json!({"allowUnencrypted": null}));
    world
        .until("closing", minutes(1), |it| !admits(it, "db", "8472/udp", CONTROL_PLANE_PUBLIC))
        .await;
}

#[tokio::test(start_paused = true)]
async fn a_private_network_admits_members_alone() {
    for cloud in ["aws", "gcp", "azure", "digitalocean"] {
        let mut world = World::new(cloud, 1).await;
        set_overlay(&world, json!("vxlan"), CONTROL_PLANE_PRIVATE);
        world.pass(minutes(1)).await;
        world.add_pool("web", json!({"minNodes": 2, "maxNodes": 200, "addressType": "Private"}));
        world.until_nodes("web", 2, minutes(10)).await;
        let [one, other] = &world.members()[..] else { panic!() };
        let admits = |from: &str| world.cloud.admits(one, "8472/udp", from, true).unwrap();
        world.check(
            admits(&address(&world, other, "privateIPv4")) && !admits("10.250.0.99"),
            "wrong rules",
        );
        assert_eq!(world.cluster().settings[one]["node-ip"], address(&world, one, "privateIPv4"));
    }
}

#[tokio::test(start_paused = true)]
async fn a_machine_that_filters_itself_is_told_of_each_member() {
    let mut world = over_public_vxlan("ovhcloud").await;
    world.add_machine("a", json!({}));
    world.add_machine("b", json!({}));
    world.until_phase("a", "Ready", minutes(10)).await;
    world.until_phase("b", "Ready", minutes(10)).await;
    let [a, b] = ["a", "b"].map(|node| address(&world, node, "publicIPv4"));
    let names_b = |it: &World| {
        it.cluster().inputs[&(a.clone(), "update-packet-rules")].contains(&format!("{b}/32"))
    };
    assert!(names_b(&world));
    world.api.delete(Kind::Member, "b");
    world.until("new rules", minutes(1), |it| !names_b(it)).await;
}

#[tokio::test(start_paused = true)]
async fn a_pools_ports_open_and_close_on_the_machines_that_it_has() {
    let mut world = World::hetzner().await;
    world.add_pool("web", fixed(1));
    world.add_machine("db", json!({}));
    world.until_nodes("web", 1, minutes(5)).await;
    let web = world.members()[1].clone();
    let ports = json!([{"port": 443}, {"port": "8000-8010/UDP", "from": ["203.0.113.0/24"]}]);
    world.api.patch(Kind::Pool, "web", json!({"spec": {"ports": ports}}));
    world.until("opening", minutes(1), |it| admits(it, &web, "443/tcp", STRANGER)).await;
    assert!(
        admits(&world, &web, "8005/udp", "203.0.113.9")
            && !admits(&world, &web, "8005/udp", STRANGER)
    );
    assert!(!admits(&world, "db", "443/tcp", STRANGER));
    world.api.patch(Kind::Pool, "web", json!({"spec": {"ports": null}}));
    world.until("closing", minutes(1), |it| !admits(it, &web, "443/tcp", STRANGER)).await;
}

#[tokio::test(start_paused = true)]
async fn a_range_of_ports_never_opens_the_overlay_or_the_kubelet() {
    let mut world = over_public_vxlan("hetzner").await;
    world.add_pool("web", fixed(1));
    world.until_nodes("web", 1, minutes(5)).await;
    for (port, guarded) in [("8000-9000/udp", "8472/udp"), ("10250", "10250/tcp")] {
        world.api.patch(Kind::Pool, "web", json!({"spec": {"ports": [{"port": port}]}}));
        world.pass(minutes(1)).await;
        assert_eq!(world.condition(Kind::Pool, "web", "NetworkReady"), "False InvalidPorts");
        assert!(!admits(&world, &world.members()[0], guarded, STRANGER));
    }
}

#[tokio::test(start_paused = true)]
async fn members_without_room_in_a_firewall_cost_only_the_kubelets_port() {
    let mut world = World::new("vultr", 1).await;
    world.add_pool("web", fixed(55));
    world.until_nodes("web", 55, minutes(20)).await;
    let warns = |it: &World| it.pool("web")["warnings"].to_string().contains("has no room for");
    world.until("warning", minutes(5), warns).await;
    let web = &world.members()[0];
    assert!(
        admits(&world, web, "22/tcp", CONTROL_PLANE_PUBLIC)
            && admits(&world, web, "51820/udp", STRANGER)
    );
}

#[tokio::test(start_paused = true)]
async fn a_blocked_overlay_takes_no_pod_names_its_side_and_pauses_the_pool() {
    for (at_node, side) in
        [(true, "8472/udp is blocked at this node"), (false, "8472/udp is blocked at control")]
    {
        let mut world = over_public_vxlan("hetzner").await;
        world.cluster().nodes_block_overlay = at_node;
        world.cluster().control_plane_blocks_overlay = !at_node;
        world.add_pool("web", json!({"maxNodes": 3, "autoscaling": {"enabled": true}}));
        world.set_load([(1000, 1000)]);
        let is_paused = |it: &World| {
            it.check(
                it.waiting_pods() == 1 && it.pool("web")["readyNodes"].as_u64().unwrap_or(0) == 0,
                "a node counts",
            );
            it.check(
                it.members().iter().filter(|name| it.node(name)["phase"] != "Failed").count() <= 1,
                "two are bought for one pod",
            );
            it.pool("web")["phase"] == "Paused"
        };
        world.until("pause", minutes(30), is_paused).await;
        world.check(text(&world.pool("web")["lastFailure"]).contains(side), side);
        world.until("deletion", minutes(2), |it| it.cloud.billing().is_empty()).await;
    }
}

#[tokio::test(start_paused = true)]
async fn a_node_that_registers_again_is_checked_again_and_keeps_its_data() {
    let mut world = over_public_vxlan("hetzner").await;
    world.add_machine("db", json!({}));
    world.until_phase("db", "Ready", minutes(5)).await;
    world.cluster().nodes_block_overlay = true;
    world.api.erase(Kind::Node, "db");
    world.pass(minutes(60)).await;
    let is_tainted = |it: &World| {
        it.api.get(Kind::Node, "db").unwrap()["spec"].to_string().contains(marks::STARTING)
    };
    assert!(is_tainted(&world) && world.cloud.machines().len() == 1);
    assert_eq!(world.api.count_events("Machine"), 1);
    world.cluster().nodes_block_overlay = false;
    world
        .until("check", minutes(3), |it| !is_tainted(it) && it.node("db")["phase"] == "Ready")
        .await;
}

#[tokio::test(start_paused = true)]
async fn service_lb_is_kept_to_nodes_whose_ports_are_open() {
    const LABEL: &str = "svccontroller.k3s.cattle.io/enablelb";
    let labelled = |it: &World| {
        let nodes = it
            .api
            .all(Kind::Node)
            .into_iter()
            .filter(|(_, node)| node["metadata"]["labels"][LABEL] == "true");
        nodes.map(|(name, _)| name.split('-').next().unwrap().to_owned()).collect::<Vec<_>>()
    };
    let mut world = World::hetzner().await;
    world.add_pool("tainted", fixed(1));
    world.add_pool(
        "open",
        json!({"minNodes": 1, "maxNodes": 1, "storage": "Allow", "ports": [{"port": "80"}]}),
    );
    world.until_nodes("open", 1, minutes(5)).await;
    assert_eq!(labelled(&world), [""; 0]);
    world.add_pool("closed", json!({"minNodes": 1, "maxNodes": 1, "storage": "Allow"}));
    world.until_nodes("closed", 1, minutes(5)).await;
    assert_eq!(labelled(&world), ["control", "open"]);
    world.api.delete(Kind::Pool, "closed");
    world.until("end of the labels", minutes(5), |it| labelled(it).is_empty()).await;

    world.api.patch(Kind::Node, CONTROL_PLANE, json!({"metadata": {"labels": {LABEL: "true"}}}));
    world.add_machine("db", json!({}));
    world.until_phase("db", "Ready", minutes(5)).await;
    assert_eq!(labelled(&world), ["control"]);
}

#[tokio::test(start_paused = true)]
async fn a_restore_that_loses_every_status_closes_no_members_port() {
    let mut world = over_public_vxlan("hetzner").await;
    world.add_pool("web", fixed(2));
    world.until_nodes("web", 2, minutes(5)).await;
    let [one, other] = &world.members()[..] else { panic!() };
    let theirs = address(&world, other, "publicIPv4");
    let addresses = json!([{"type": "ExternalIP", "address": theirs}]);
    world.api.patch(Kind::Node, other, json!({"status": {"addresses": addresses}}));
    world.kill();
    world.api.patch(Kind::Member, other, json!({"status": null}));
    world.start();
    for _ in 0..600 {
        tokio::time::sleep(minutes(1) / 600).await;
        world.check(admits(&world, one, "8472/udp", &theirs), "a member was cut off");
    }
}

#[tokio::test(start_paused = true)]
async fn a_node_joins_at_a_server_that_is_ready() {
    let mut world = World::hetzner().await;
    world.api.patch(Kind::Cluster, "default", json!({"spec": {"serverURL": null}}));
    world.api.create(Kind::Node, control_plane_node("second", "192.0.2.11"));
    tokio::time::sleep(minutes(1)).await;
    let down = json!({"status": {"conditions": [{"type": "Ready", "status": "Unknown"}]}});
    world.api.patch(Kind::Node, CONTROL_PLANE, down);
    world.add_machine("db", json!({}));
    world.until("install", minutes(5), |it| it.cluster().settings.contains_key("db")).await;
    assert_eq!(world.cluster().settings["db"]["server"], "https://192.0.2.11:6443");
}

#[tokio::test(start_paused = true)]
async fn a_new_operator_follows_what_changed_while_none_ran() {
    let mut world = World::hetzner().await;
    world.add_machine("db", json!({}));
    world.until_phase("db", "Ready", minutes(5)).await;
    world.kill();
    world.api.create(Kind::Node, control_plane_node("second", "192.0.2.11"));
    world.start();
    world.until("rule", minutes(1), |it| admits(it, "db", "22/tcp", "192.0.2.11")).await;
}

#[tokio::test(start_paused = true)]
async fn other_plugins_are_checked_by_their_own_address_or_the_clusters_dns() {
    // The simulated overlay knows the control plane by this address.
    const INNER: &str = "10.42.0.0";
    let cilium = json!({"metadata": {"name": CONTROL_PLANE}, "spec": {"addresses": [
        {"type": "InternalIP", "ip": CONTROL_PLANE_PRIVATE}, {"type": "CiliumInternalIP", "ip": INNER},
    ]}});
    let dns = json!({
        "metadata": {"name": "dns.1", "labels": {"k8s-app": "kube-dns"}},
        "spec": {"nodeName": CONTROL_PLANE, "containers": []},
        "status": {"phase": "Running", "podIP": INNER},
    });
    for (plugin, object) in [
        (Some("Cilium"), Some((Kind::CiliumNode, cilium))),
        (None, Some((Kind::Pod, dns))),
        (None, None),
    ] {
        let mut world = World::hetzner().await;
        let addresses = json!([{"type": "InternalIP", "address": CONTROL_PLANE_PUBLIC}]);
        let node = json!({"metadata": {"annotations": null}, "status": {"addresses": addresses}});
        world.api.patch(Kind::Node, CONTROL_PLANE, node);
        set_network(
            &world,
            json!({"overlay": {"plugin": plugin, "encrypted": true, "port": 51820}}),
        );
        world.cluster().nodes_block_overlay = true;
        world.cluster().control_plane_blocks_overlay = true;
        let has_peer = object.map(|(kind, object)| world.api.create(kind, object)).is_some();
        world.add_machine("db", json!({}));
        world.until_phase("db", if has_peer { "Failed" } else { "Ready" }, minutes(10)).await;
        assert_eq!(world.api.count_events("CheckSkipped"), usize::from(!has_peer));
    }
}

#[tokio::test(start_paused = true)]
async fn a_node_that_was_installed_twice_serves_as_a_peer() {
    let mut world = World::hetzner().await;
    world.add_machine("a", json!({}));
    world.until("install", minutes(5), |it| it.cluster().installs == 1).await;
    world.kill();
    world.pass(minutes(1)).await;
    // As if the operator had died before it could note the install's end.
    let unfinished = json!({"status": {"phase": "Creating", "installedAt": null}});
    world.api.patch(Kind::Member, "a", unfinished);
    world.start();
    world.until_phase("a", "Ready", minutes(5)).await;
    assert_eq!(world.cluster().installs, 2);
    world.add_machine("b", json!({}));
    world.pass(minutes(10)).await;
    world.check(world.node("b")["phase"] == "Ready", "the second node is not Ready");
}
