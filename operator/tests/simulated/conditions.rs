use geass_operator::store::Kind;
use serde_json::json;

use crate::world::{World, minutes};

fn of_node(world: &World, name: &str) -> [String; 3] {
    ["Launched", "Joined", "Ready"].map(|condition| world.condition(Kind::Member, name, condition))
}

#[tokio::test(start_paused = true)]
async fn conditions_follow_a_node_and_its_pool() {
    let mut world = World::hetzner().await;
    assert_eq!(world.condition(Kind::Cluster, "default", "Ready"), "True Ready");
    world.cloud.control("stock-out", json!({}));
    world.add_pool("web", json!({"minNodes": 1, "maxNodes": 1}));
    world.pass(minutes(1)).await;
    let name = world.members().remove(0);
    assert_eq!(of_node(&world, &name), ["False Capacity", "False Creating", "False Creating"]);
    assert_eq!(world.condition(Kind::Pool, "web", "Ready"), "False Scaling");

    world.cloud.control("stock-out", json!({"on": false}));
    world.until_phase(&name, "Joining", minutes(3)).await;
    assert_eq!(of_node(&world, &name), ["True MachineRunning", "False Joining", "False Joining"]);
    world.until_nodes("web", 1, minutes(3)).await;
    assert_eq!(of_node(&world, &name), ["True MachineRunning", "True Joined", "True Ready"]);
    let ready = world.pool("web")["conditions"][0].clone();
    assert_eq!((&ready["status"], &ready["observedGeneration"]), (&json!("True"), &json!(1)));

    world.api.patch(Kind::Pool, "web", json!({"spec": {"maxNodes": 2}}));
    world.pass(minutes(1)).await;
    let later = &world.pool("web")["conditions"][0];
    assert_eq!(later["lastTransitionTime"], ready["lastTransitionTime"]);
    assert_eq!(later["observedGeneration"], 2);

    world.cluster().silent.insert(name.clone());
    world.pass(minutes(2)).await;
    assert_eq!(
        of_node(&world, &name),
        ["True MachineRunning", "True Joined", "False NodeNotReady"]
    );
}
