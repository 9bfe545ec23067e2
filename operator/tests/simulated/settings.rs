//! What the operator reads from the cluster, and what it tells a node.

use geass_operator::store::Kind;
use geass_resources::marks;
use serde_json::{Value, json};

use crate::world::overlay::CONTROL_PLANE;
use crate::world::{CA, World, minutes, text};

async fn without_flags(version: &str) -> World {
    let world = World::hetzner().await;
    world.api.patch(
        Kind::Node,
        CONTROL_PLANE,
        json!({"status": {"nodeInfo": {"kubeletVersion": version}}}),
    );
    world.api.patch(
        Kind::Cluster,
        "default",
        json!({"spec": {"serverURL": null, "tokenSecretRef": null}}),
    );
    world
}

fn cluster(world: &World) -> Value {
    world.api.get(Kind::Cluster, "default").unwrap()["status"].take()
}

fn only_node(world: &World) -> (Value, Value) {
    let name = world.members().pop().unwrap();
    (world.api.get(Kind::Node, &name).unwrap(), world.cluster().settings[&name].clone())
}

#[tokio::test(start_paused = true)]
async fn k3s_and_rke2_need_no_address_and_no_token() {
    for (version, program, port) in
        [("v1.34.3+k3s1", "k3s", 6443), ("v1.34.1+rke2r1", "rke2", 9345)]
    {
        let mut world = without_flags(version).await;
        world.cluster().never_register = true;
        world.pass(minutes(1)).await;
        world.add_machine("db", json!({}));
        world.until_phase("db", "Joining", minutes(5)).await;
        let settings = world.cluster().settings["db"].clone();
        let token = world.cluster().last_token.clone();
        assert_eq!(settings["server"], format!("https://192.0.2.10:{port}"));
        assert_eq!(settings["token-file"], format!("/etc/rancher/{program}/geass-token"));
        let (_, secret) = world.api.all(Kind::BootstrapToken).pop_first().unwrap();
        let [id, password, group] = ["token-id", "token-secret", "auth-extra-groups"]
            .map(|it| text(&secret["stringData"][it]));
        let hash = hex::encode(ring::digest::digest(&ring::digest::SHA256, CA.as_bytes()));
        assert_eq!(token, format!("K10{hash}::{id}.{password}"));
        assert_eq!(group, format!("system:bootstrappers:{program}:default-node-token"));
    }
}

#[tokio::test(start_paused = true)]
async fn another_cluster_is_told_by_its_config_maps_or_by_the_spec() {
    let mut world = without_flags("v1.34.3").await;
    world.api.patch(Kind::Node, CONTROL_PLANE, json!({"metadata": {"annotations": null}}));
    world.pass(minutes(1)).await;
    assert!(text(&cluster(&world)["message"]).contains("spec.joinScriptSecretRef"));

    for (name, data) in [
        (
            "kubeadm-config",
            json!({"ClusterConfiguration": "networking: {podSubnet: 10.244.0.0/16}"}),
        ),
        (
            "cluster-info",
            json!({"kubeconfig": "clusters:\n- cluster: {server: 'https://api.example:443'}"}),
        ),
        ("cilium-config", json!({"enable-wireguard": "true"})),
    ] {
        world.api.create(Kind::ConfigMap, json!({"metadata": {"name": name}, "data": data}));
    }
    world.until("Ready cluster", minutes(1), |it| cluster(it)["phase"] == "Ready").await;
    let status = cluster(&world);
    assert_eq!(
        [&status["distribution"], &status["apiServer"]],
        ["Kubeadm", "https://api.example:443"]
    );
    assert_eq!(
        (&status["overlay"]["port"], &status["podNetworks"]),
        (&json!(51871), &json!(["10.244.0.0/16"]))
    );
    world
        .add_pool("web", json!({"minNodes": 1, "maxNodes": 1, "agent": {"snapshotter": "native"}}));
    world.pass(minutes(5)).await;
    assert!(
        text(&world.pool("web")["message"]).contains("for K3s and RKE2")
            && world.members().is_empty()
    );

    let spec = json!({"joinScriptSecretRef": {"name": "script"}, "network": {"overlay": {"encrypted": true, "port": 41641}}});
    world.api.patch(Kind::Cluster, "default", json!({"spec": spec}));
    world.pass(minutes(1)).await;
    assert!(text(&cluster(&world)["message"]).contains("no Secret \"script\""));
    world.add_secret("script", &json!({"join": "true"}));
    world.until("Ready cluster", minutes(1), |it| cluster(it)["phase"] == "Ready").await;
    assert_eq!(
        (&cluster(&world)["distribution"], &cluster(&world)["overlay"]["port"]),
        (&json!("Script"), &json!(41641))
    );
}

#[tokio::test(start_paused = true)]
async fn a_pools_options_reach_its_machines_and_nodes() {
    let mut world = World::hetzner().await;
    world.add_pool("web", json!({
        "minNodes": 1, "maxNodes": 1,
        "labels": {"team": "a", "node-role.kubernetes.io/worker": ""},
        "taints": [{"key": "gpu", "effect": "NoSchedule"}],
        "startupTaints": [{"key": "driver", "effect": "NoExecute"}],
        "kubelet": {"max-pods": "50", "container-log-max-files": "9"}, "agent": {"snapshotter": "native"},
        "registriesSecretRef": {"name": "files"}, "userDataSecretRef": {"name": "files"},
    }));
    world.pass(minutes(30)).await;
    assert!(world.cloud.billing().is_empty(), "a machine was bought without its files");
    let registries = "mirrors:\n  docker.io: {endpoint: ['https://mirror.example']}\n";
    world.add_secret(
        "files",
        &json!({"registries.yaml": registries, "user-data": "#!/bin/sh\r\necho mine\r\n"}),
    );
    world.until_nodes("web", 1, minutes(5)).await;

    let ((node, settings), name) = (only_node(&world), world.members().pop().unwrap());
    assert!(
        text(&world.cloud.inspect(&name).unwrap()["userData"]).contains("#!/bin/sh\necho mine\n")
    );
    let address = text(&settings["node-external-ip"]).to_owned();
    assert_eq!(world.cluster().inputs[&(address, "write-registries")], registries);
    assert_eq!(
        [&settings["snapshotter"], &settings["private-registry"]],
        ["native", "/etc/rancher/k3s/geass-registries.yaml"]
    );
    let flags = settings["kubelet-arg+"].to_string();
    assert!(
        flags.contains("max-pods=50")
            && flags.contains("max-files=9")
            && !flags.contains("max-files=3")
    );
    assert!(
        !settings["node-label+"].to_string().contains("node-role")
            && !flags.contains("provider-id")
    );
    let labels = &node["metadata"]["labels"];
    assert_eq!([&labels["team"], &labels["node-role.kubernetes.io/worker"]], ["a", ""]);
    let mut taints: Vec<_> =
        node["spec"]["taints"].as_array().unwrap().iter().map(|it| text(&it["key"])).collect();
    taints.sort_unstable();
    assert_eq!(taints, ["driver", marks::EPHEMERAL, "gpu"]);

    let without_driver: Vec<_> = node["spec"]["taints"]
        .as_array()
        .unwrap()
        .iter()
        .filter(|it| it["key"] != "driver")
        .collect();
    let k3s_controller = json!({marks::INSTANCE_TYPE: "k3s", marks::BETA_INSTANCE_TYPE: "k3s"});
    world.api.patch(
        Kind::Node,
        &name,
        json!({"spec": {"taints": without_driver}, "metadata": {"labels": k3s_controller}}),
    );
    world.pass(minutes(1)).await;
    let (node, _) = only_node(&world);
    assert_eq!(node["spec"]["taints"], json!(without_driver));
    assert_eq!(node["metadata"]["labels"], *labels);
}

#[tokio::test(start_paused = true)]
async fn a_node_says_what_and_where_it_is_at_every_cloud() {
    for cloud in geass_sim::ids() {
        let mut world = World::new(cloud, 1).await;
        world.api.patch(Kind::Node, CONTROL_PLANE, json!({"spec": {"providerID": "hcloud://1"}}));
        let (info, spot) = (world.cloud.info.clone(), ["aws", "gcp"].contains(&cloud));
        world.add_pool("web", json!({"minNodes": 1, "maxNodes": 1, "spot": spot}));
        world.until_nodes("web", 1, minutes(10)).await;
        let ((node, settings), foreseen) =
            (only_node(&world), world.pool("web")["machine"]["labels"].take());
        let labels = &node["metadata"]["labels"];
        let [provider, capacity, size, region, zone] = [
            marks::PROVIDER,
            marks::CAPACITY_TYPE,
            marks::INSTANCE_TYPE,
            marks::REGION,
            marks::ZONE,
        ]
        .map(|key| text(&labels[key]));
        assert_eq!([provider, capacity], [cloud, if spot { "spot" } else { "on-demand" }]);
        assert_eq!(size, geass_resources::label_value(text(&info["size"])));
        assert!(
            !region.is_empty() && text(&info["region"]).starts_with(region) && !zone.is_empty(),
            "{cloud}: {labels}"
        );
        assert_eq!(
            zone != region,
            ["aws", "gcp", "oci", "openstack", "scaleway"].contains(&cloud),
            "{cloud}: {labels}"
        );
        assert!(
            foreseen.as_object().unwrap().iter().all(|(key, value)| labels[key] == *value),
            "{cloud}: {foreseen}"
        );
        let flags = settings["kubelet-arg+"].to_string();
        assert_eq!(flags.contains("provider-id="), cloud != "webhook", "{cloud}: {flags}");
        assert_eq!(
            flags.contains("cloud-provider=external"),
            cloud == "hetzner",
            "{cloud}: {flags}"
        );
    }
}

#[tokio::test(start_paused = true)]
async fn a_clouds_controller_has_the_last_word_on_a_zone_that_the_user_did_not_set() {
    let mut world = World::hetzner().await;
    world.add_machine("db", json!({"placement": {"region": "eu"}}));
    world.until_phase("db", "Ready", minutes(5)).await;
    world.api.patch(
        Kind::Node,
        "db",
        json!({"metadata": {"labels": {marks::ZONE: "fsn1-dc14", marks::REGION: "fsn1"}}}),
    );
    world.pass(minutes(1)).await;
    let labels = only_node(&world).0["metadata"]["labels"].take();
    assert_eq!([&labels[marks::REGION], &labels[marks::ZONE]], ["eu", "fsn1-dc14"]);
}
