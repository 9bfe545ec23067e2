use geass_operator::store::Kind;
use geass_resources::marks;
use serde_json::{Value, json};

use crate::world::{World, minutes, text};

fn brought(more: Value) -> Value {
    let mut spec = json!({"eip": "one.example", "sshUser": "root", "sshKeySecretRef": {"name": "key"}, "hostKeyFingerprint": crate::world::approved()});
    spec.as_object_mut().unwrap().extend(more.as_object().unwrap().clone());
    spec
}

async fn with_a_key() -> World {
    let world = World::hetzner().await;
    world.add_secret("key", &json!({"id_rsa": "a key"}));
    world
}

#[tokio::test(start_paused = true)]
async fn what_a_brought_server_lacks_is_named_and_a_retry_starts_again() {
    let mut world = with_a_key().await;
    world.add_secret("empty-pins", &json!({"key": "a key", "known_hosts": "\n"}));
    let cases = [
        (json!({"clusterRef": {"name": "other"}}), "cluster not found: "),
        (json!({"sshKeySecretRef": {}}), "ssh key secret ref is required for worker nodes"),
        (json!({"sshKeySecretRef": {"name": "missing"}}), "ssh key: "),
        (json!({"sshKeySecretRef": {"name": "credentials"}}), "ssh key: "),
        (json!({"sshKeySecretRef": {"name": "empty-pins"}}), "ssh key: "),
        (json!({"eip": ""}), "spec.eip is required"),
    ];
    for (number, (spec, start)) in cases.into_iter().enumerate() {
        let name = format!("bad-{number}");
        world.add_node(&name, brought(spec));
        world.until_phase(&name, "Failed", minutes(1)).await;
        world.check(text(&world.node(&name)["message"]).starts_with(start), start);
    }
    world.api.patch(Kind::Member, "bad-5", json!({"spec": {"eip": "one.example"}}));
    world.pass(minutes(30)).await;
    assert_eq!(world.cluster().installs, 0);
    world.api.annotate(Kind::Member, "bad-5", marks::RETRY);
    world.until_phase("bad-5", "Ready", minutes(2)).await;

    world.api.delete(Kind::Secret, "token");
    world.pass(minutes(1)).await;
    world.add_node("tokenless", brought(json!({})));
    world.until_phase("tokenless", "Failed", minutes(1)).await;
    assert!(text(&world.node("tokenless")["message"]).starts_with("join token: "));
}

#[tokio::test(start_paused = true)]
async fn placement_follows_the_spec_and_leaves_the_rest_alone() {
    let mut world = with_a_key().await;
    let tags = json!([{"name": "ssd"}, {"name": "hipaa", "compliance": true}]);
    world.add_node("one", brought(json!({"placement": {"region": "eu", "tags": tags}})));
    world.until_phase("one", "Ready", minutes(2)).await;
    let mine = json!({"key": "mine", "effect": "NoExecute", "timeAdded": "2027-01-01T00:00:00Z"});
    let stray = json!({"key": "tag.geass.dev/stray", "value": "reserved", "effect": "NoSchedule"});
    let labels = json!({"mine": "yes", "tag.geass.dev/stray": "true", marks::REGION: "us"});
    world.api.patch(
        Kind::Node,
        "one",
        json!({"metadata": {"labels": labels}, "spec": {"taints": [mine, stray]}}),
    );
    let tags = json!([{"name": "gpu", "reserved": true}, {"name": "hipaa", "compliance": true}]);
    world.api.patch(Kind::Member, "one", json!({"spec": {"placement": {"tags": tags}}}));
    world.pass(minutes(1)).await;

    let node = world.api.get(Kind::Node, "one").unwrap();
    let labels = json!({
        "kubernetes.io/hostname": "one", "mine": "yes", marks::REGION: "eu",
        "tag.geass.dev/gpu": "true", "tag.geass.dev/hipaa": "true",
    });
    assert_eq!(node["metadata"]["labels"], labels);
    let taint = |tag, value| json!({"key": format!("tag.geass.dev/{tag}"), "value": value, "effect": "NoSchedule"});
    assert_eq!(
        node["spec"]["taints"],
        json!([mine, taint("gpu", "reserved"), taint("hipaa", "compliance")])
    );
}

#[tokio::test(start_paused = true)]
async fn a_brought_server_is_provisioned_again_and_removed() {
    let mut world = with_a_key().await;
    world.add_node("one", brought(json!({})));
    world.until_phase("one", "Ready", minutes(2)).await;
    world.api.erase(Kind::Node, "one");
    world.until("install", minutes(1), |it| it.cluster().installs == 2).await;
    world.until_phase("one", "Ready", minutes(2)).await;

    world.cluster().silent.insert("one".into());
    assert!(world.until("install", minutes(7), |it| it.cluster().installs == 3).await > minutes(5));
    world.cluster().silent.clear();
    world.until_phase("one", "Ready", minutes(2)).await;
    world.delete_leaving_nothing(Kind::Member, "one").await;
    assert_eq!(world.cluster().uninstalls, 1);
}

#[tokio::test(start_paused = true)]
async fn the_control_planes_node_is_labelled_and_never_joined_or_deleted() {
    let mut world = with_a_key().await;
    let status = json!({"conditions": [{"type": "Ready", "status": "True"}]});
    let metadata = json!({"name": "boss", "labels": {marks::CONTROL_PLANE: "true"}});
    world.api.create(Kind::Node, json!({"metadata": metadata, "status": status}));
    let control_plane =
        json!({"role": "ControlPlane", "default": true, "placement": {"zone": "a"}});
    let machine = json!({"cloud": {"connectionRef": "cloud", "size": "cx23"}});
    for (spec, phase) in
        [(brought(json!({})), "Failed"), (machine, "Failed"), (control_plane, "Ready")]
    {
        world.add_node("boss", spec);
        world.until_phase("boss", phase, minutes(1)).await;
        world.api.delete(Kind::Member, "boss");
        world.until("end", minutes(1), |it| it.members().is_empty()).await;
    }
    assert_eq!(world.api.get(Kind::Node, "boss").unwrap()["metadata"]["labels"][marks::ZONE], "a");
    assert_eq!((world.cluster().installs, world.api.count_events("Machine")), (0, 0));
}

#[tokio::test(start_paused = true)]
async fn each_time_limit_fails_the_node_and_deletes_its_machine() {
    type Fault = fn(&World, bool);
    let faults: [(Fault, u64, &str); 3] = [
        (|it, on| drop(it.cloud.control("stock-out", json!({"on": on}))), 10, "Capacity"),
        (|it, on| it.cluster().closed = on, 18, "did not accept SSH"),
        (|it, on| it.cluster().never_register = on, 15, "was not Ready 15 minutes"),
    ];
    for (set, limit, words) in faults {
        let mut world = World::hetzner().await;
        set(&world, true);
        world.add_machine("web-1", json!({}));
        assert!(world.until_phase("web-1", "Failed", minutes(limit + 2)).await >= minutes(limit));
        world.until("deletion", minutes(1), |it| it.node("web-1")["cloud"].is_null()).await;
        let status = world.node("web-1");
        world.check(
            text(&status["message"]).contains(words) && world.cloud.billing().is_empty(),
            words,
        );
        assert_eq!(status["logs"]["k3s"].is_string(), limit == 15);

        set(&world, false);
        world.api.annotate(Kind::Member, "web-1", marks::RETRY);
        world.until_phase("web-1", "Ready", minutes(3)).await;
    }
}

#[tokio::test(start_paused = true)]
async fn a_machine_that_fails_to_start_or_is_taken_back_leaves_nothing_at_any_cloud() {
    for cloud in geass_sim::ids() {
        let mut world = World::new(cloud, 2).await;
        world.add_pool("web", json!({"minNodes": 1, "maxNodes": 1}));
        world.cloud.faults().maximum = Some(1);
        world.cloud.try_control("fail-late", json!({}));
        world.until_nodes("web", 1, minutes(25)).await;
        let (name, id) = world.cloud.machines().remove(0);
        world.cloud.control("reclaim", json!({"name": name}));
        let replaced =
            |it: &World| it.cloud.machines().iter().any(|new| new.0 == name && new.1 != id);
        world.until("new machine", minutes(4), replaced).await;
        world.until_phase(&name, "Ready", minutes(5)).await;
        world.check(world.cloud.billing().len() == 1, "a part of the old machine bills");
        world.delete_leaving_nothing(Kind::Pool, "web").await;
    }
}

#[tokio::test(start_paused = true)]
async fn a_machine_taken_back_during_its_set_up_is_cleared_before_the_next_is_made() {
    for cloud in geass_sim::ids() {
        let mut world = World::new(cloud, 2).await;
        world.add_pool("web", json!({"minNodes": 1, "maxNodes": 1}));
        world.cloud.faults().maximum = Some(1);
        world.until("machine", minutes(2), |it| it.cloud.machines().len() == 1).await;
        let (name, _) = world.cloud.machines().remove(0);
        world.cloud.control("reclaim", json!({"name": name}));
        world.until_nodes("web", 1, minutes(15)).await;
        world.check(world.cloud.billing().len() == 1, "a part of the old machine bills");
        world.delete_leaving_nothing(Kind::Pool, "web").await;
    }
}

#[tokio::test(start_paused = true)]
async fn the_token_is_not_sent_without_the_host_key() {
    let mut world = World::hetzner().await;
    world.add_machine("web-1", json!({}));
    world.until("machine", minutes(1), |it| it.cloud.machines().len() == 1).await;
    world.api.delete(Kind::Secret, "web-1-hostkey");
    world.until_phase("web-1", "Failed", minutes(19)).await;
    assert!(text(&world.node("web-1")["message"]).contains("web-1-hostkey is missing"));
    assert_eq!(world.cluster().installs, 0);
}

#[tokio::test(start_paused = true)]
async fn the_host_key_of_the_user_data_is_refused_after_the_first_login() {
    let mut world = World::hetzner().await;
    world.add_machine("web-1", json!({}));
    world.until_phase("web-1", "Ready", minutes(5)).await;
    world.api.erase(Kind::Node, "web-1");
    world.until("install", minutes(1), |it| it.cluster().installs == 2).await;
    world.until_phase("web-1", "Ready", minutes(2)).await;

    world.cluster().replaced_keys.clear();
    world.api.erase(Kind::Node, "web-1");
    world.pass(minutes(2)).await;
    assert!(text(&world.node("web-1")["message"]).contains("the host key is not the one"));
    assert_eq!(world.cluster().installs, 2);
}

#[tokio::test(start_paused = true)]
async fn a_silent_node_is_replaced_unless_most_are_down_or_it_may_hold_data() {
    let mut world = World::hetzner().await;
    world.add_pool("web", json!({"minNodes": 3, "maxNodes": 3}));
    world.add_machine("data", json!({}));
    world.until_nodes("web", 3, minutes(5)).await;
    world.until_phase("data", "Ready", minutes(5)).await;
    let members = world.members();
    world.cluster().silent = members[..3].iter().cloned().collect();
    let requests = world.cloud.requests();
    world.pass(minutes(120)).await;
    assert_eq!(world.api.count_events("Replacing"), 0);
    assert!(world.cloud.requests() - requests < 200);
    assert!(text(&world.node(&members[1])["message"]).contains("most of its pool is down"));

    world.cluster().silent.remove(&members[2]);
    world.until("replacement", minutes(2), |it| it.api.count_events("Replacing") == 1).await;
    assert!(text(&world.node("data")["message"]).contains("may hold data"));
}

#[tokio::test(start_paused = true)]
async fn a_machine_that_cannot_be_deleted_holds_its_node_until_it_is_abandoned() {
    let mut world = World::hetzner().await;
    world.add_machine("web-1", json!({}));
    world.until_phase("web-1", "Ready", minutes(5)).await;
    world.api.erase(Kind::Connection, "cloud");
    world.pass(minutes(1)).await;
    world.api.delete(Kind::Member, "web-1");
    world.pass(minutes(60)).await;
    assert!(text(&world.node("web-1")["message"]).contains(marks::ABANDON));
    assert!(world.api.get(Kind::Node, "web-1").is_some(), "the Node went while its agent ran");
    world.api.annotate(Kind::Member, "web-1", marks::ABANDON);
    world.until("end", minutes(1), |it| it.members().is_empty()).await;
    assert_eq!((world.cloud.machines().len(), world.api.count_events("Abandoned")), (1, 1));
    assert_eq!(world.api.get(Kind::Node, "web-1"), None);
}

#[tokio::test(start_paused = true)]
async fn a_firewall_that_cannot_be_opened_fails_the_node() {
    for (cloud, words, machines) in
        [("vultr", "cannot change firewalls", 0), ("hetzner", "opening the", 1)]
    {
        let mut world = World::new(cloud, 1).await;
        let network = json!({"controlPlaneFirewall": {"connectionRef": "cloud", "target": "404"}});
        world.api.patch(Kind::Cluster, "default", json!({"spec": {"network": network}}));
        world.add_machine("web-1", json!({}));
        world.until_phase("web-1", "Failed", minutes(3)).await;
        world.check(text(&world.node("web-1")["message"]).contains(words), words);
        assert_eq!(world.api.count_events("Machine"), machines);
        world.delete_leaving_nothing(Kind::Member, "web-1").await;
    }
}

#[tokio::test(start_paused = true)]
async fn longhorn_is_switched_on_again_only_where_geass_switched_it_off() {
    let mut world = with_a_key().await;
    for (name, allowed) in [("one", true), ("two", false)] {
        let theirs = json!({"metadata": {"name": name}, "spec": {"allowScheduling": allowed}});
        world.api.create(Kind::LonghornNode, theirs);
        world.add_node(name, brought(json!({"storage": "None", "eip": format!("{name}.example")})));
        world.until_phase(name, "Ready", minutes(2)).await;
        let allows = |it: &World| {
            it.api.get(Kind::LonghornNode, name).unwrap()["spec"]["allowScheduling"] == true
        };
        assert!(!allows(&world));
        world.api.patch(Kind::Member, name, json!({"spec": {"storage": "Allow"}}));
        world.pass(minutes(1)).await;
        assert_eq!(allows(&world), allowed);
        assert_eq!(world.api.get(Kind::Node, name).unwrap()["spec"]["taints"], json!([]));
    }
}

#[tokio::test(start_paused = true)]
async fn a_server_that_outlasts_its_bootstrap_token_gets_another() {
    let mut world = with_a_key().await;
    world.cluster().never_register = true;
    world.add_node("one", brought(json!({})));
    let tokens = |it: &World| it.api.names(Kind::BootstrapToken);
    world.pass(minutes(55)).await;
    let first = tokens(&world);
    world.pass(minutes(10)).await;
    assert!(first.len() == 1 && tokens(&world).len() == 1 && tokens(&world) != first);
    world.cluster().never_register = false;
    world.until_phase("one", "Ready", minutes(2)).await;
    assert_eq!((tokens(&world).len(), world.cluster().installs), (0, 2));
}
