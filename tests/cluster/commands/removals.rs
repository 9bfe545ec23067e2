//! A command that removes machines shows them, and asks. No operator runs.

use geass_app::{App, Code, Log, Operation, kubernetes::Target, pools};
use geass_test_cluster::{kind, text};
use serde_json::{Value, json};

use super::User;
use crate::support::{assert_has, resource};

const NODES: [&str; 3] = ["data-a", "data-b", "data-c"];

fn add_member(user: &User, name: &str) {
    let cloud = json!({"connectionRef": "hetzner", "size": "cx23"});
    let spec = json!({"role": "Worker", "clusterRef": {"name": "default"}, "cloud": cloud});
    let api = &user.cluster.api;
    api.apply(&resource("GeassNode", name, spec)).unwrap();
    let labels = json!({"geass.dev/pool": "data"});
    let metadata = json!({"labels": labels, "finalizers": ["geass.geass.dev/node"]});
    api.patch(kind::GEASS_NODE, name, json!({"metadata": metadata}));
    let attempt =
        json!({"key": "0123456789abcdef0123456789abcdef", "startedAt": "2026-01-01T00:00:00Z"});
    let machine = json!({"instanceID": format!("id-{name}"), "size": "cx23", "cluster": "a", "attempt": attempt});
    user.set_status(kind::GEASS_NODE, name, json!({"phase": "Ready", "cloud": machine}));
    let node =
        json!({"apiVersion": "v1", "kind": "Node", "metadata": {"name": name, "labels": labels}});
    api.request("POST", kind::NODE.0, Some(node)).unwrap();
}

/// They have no kubelet, so they are declared ready anew for each look.
fn declare_ready(user: &User) {
    for name in NODES {
        let ready =
            json!({"type": "Ready", "status": "True", "lastHeartbeatTime": jiff::Timestamp::now()});
        let room = json!({"cpu": "2", "memory": "4Gi", "pods": "110"});
        user.set_status(kind::NODE, name, json!({"conditions": [ready], "allocatable": room}));
    }
}

fn effect(user: &User, line: &str) -> Value {
    declare_ready(user);
    user.json(&format!("{line} --dry-run"))["effect"].take()
}

fn node<'a>(effect: &'a Value, name: &str) -> &'a Value {
    let mut nodes = effect["nodes"].as_array().unwrap().iter();
    nodes.find(|it| it["name"] == name).unwrap_or_else(|| panic!("no {name} in {effect}"))
}

pub fn an_update_asks_only_if_it_makes_nodes_go(user: &User) {
    user.ok("pools create data -c hetzner --size cx23 --storage allow --min 3 --max 5 --autoscale");
    NODES.iter().for_each(|name| add_member(user, name));
    let owner = json!({"apiVersion": "example.test/v1", "kind": "Owner", "name": "a", "uid": "1", "controller": true});
    let pod = json!({
        "apiVersion": "v1", "kind": "Pod", "metadata": {"name": "db", "ownerReferences": [owner]},
        "spec": {
            "nodeName": "data-a", "containers": [{"name": "a", "image": "a"}],
            "volumes": [{"name": "a", "hostPath": {"path": "/data"}}],
        },
    });
    user.cluster.api.apply(&pod.to_string()).unwrap();

    for flags in ["--max 9", "--max 3", "--min 4", "--no-autoscale", "--min 0 --suspend", "--tag a"]
    {
        assert_eq!(effect(user, &format!("pools update data {flags}")), Value::Null, "{flags}");
    }
    let lower = effect(user, "pools update data --min 2");
    assert_eq!((&lower["count"], lower["nodes"].as_array().unwrap().len()), (&json!(1), 2));
    assert_has(text(node(&lower, "data-b"), "/keptBy"), "under-used");

    let switch_off = "pools update data --no-autoscale --min 0";
    let fixed = effect(user, switch_off);
    assert_eq!(fixed["count"], 3);
    let (busy, idle) = (node(&fixed, "data-a"), node(&fixed, "data-b"));
    assert_eq!(
        (&busy["machine"], &busy["pods"], &idle["pods"]),
        (&json!("id-data-a"), &json!(1), &json!(0))
    );
    assert_eq!(busy["data"], json!(["storage is Allow", "pod default/db uses a host path"]));
    assert_eq!(idle["keptBy"], Value::Null);
    assert_has(text(busy, "/keptBy"), "default/db");

    let on_node = json!({"key": "kubernetes.io/hostname", "operator": "In", "values": ["data-c"]});
    let volume = json!({
        "apiVersion": "v1", "kind": "PersistentVolume", "metadata": {"name": "reports"},
        "spec": {
            "capacity": {"storage": "1Gi"}, "accessModes": ["ReadWriteOnce"], "local": {"path": "/a"},
            "nodeAffinity": {"required": {"nodeSelectorTerms": [{"matchExpressions": [on_node]}]}},
        },
    });
    user.cluster.api.apply(&volume.to_string()).unwrap();
    let (fixed, pinned) =
        (effect(user, switch_off), "the PersistentVolume reports is pinned to it");
    let held = node(&fixed, "data-c");
    assert_eq!((&held["data"][1], &held["keptBy"]), (&json!(pinned), &json!(pinned)));

    let before = user.object(kind::POOL, "data");
    let asked = user.geass.run(switch_off);
    assert_eq!(asked.code, Some(2));
    for words in ["id-data-a", "storage is Allow", "remove 3 of these nodes", "add --yes"] {
        assert_has(&asked.err, words);
    }
    user.add_kubeconfig("editor", "get,list,patch");
    let blind = effect(user, &format!("{switch_off} --kubeconfig editor"));
    assert_eq!((&blind["count"], &node(&blind, "data-a")["pods"]), (&json!(3), &Value::Null));
    assert_eq!(user.object(kind::POOL, "data"), before);

    user.ok(&format!("{switch_off} --suspend"));
    user.fails("pools update data --no-suspend", "usage", "add --yes");
    declare_ready(user);
    user.ok("pools update data --no-suspend --yes");
    assert_eq!(effect(user, "pools update data --max 4"), Value::Null);

    let orphan = json!({"instanceID": "4711", "name": "data-zzzzz", "region": "fsn1"});
    user.set_status(kind::POOL, "data", json!({"orphans": [orphan]}));
    let orphans = effect(user, "pools update data --orphan-policy delete");
    assert_eq!(node(&orphans, "data-zzzzz")["machine"], "4711");
}

pub fn consent_is_to_that_very_set_of_nodes(user: &User) {
    let kubeconfig = Some(user.cluster.api.kubeconfig.clone());
    let app = App::new(Target { kubeconfig, ..Target::default() }, std::sync::Arc::new(Log));
    let propose = |consent: Option<&str>| {
        let request = json!({"name": "data", "consent": consent});
        let request: pools::Delete = serde_json::from_value(request).unwrap();
        match user.cluster.block_on(request.run(&app)).err().unwrap().code {
            Code::ConsentRequired(proposal) => proposal.token,
            other => panic!("{other:?}"),
        }
    };
    let token = propose(None);
    assert_eq!(propose(Some("another")), token);
    add_member(user, "data-d");
    assert_ne!(propose(Some(&token)), token);
}

pub fn a_removal_tells_the_operator_who_asked(user: &User) {
    let annotations = |kind, name| user.object(kind, name)["metadata"]["annotations"].take();
    let asked = user.geass.run("nodes remove data-a");
    assert_has(&asked.err, "pod default/db uses a host path");
    assert_has(
        &user.fails("nodes remove brought", "usage", "is drained"),
        "wipes its local volumes",
    );

    // As a node that the operator holds for its data.
    user.cluster.api.delete(kind::GEASS_NODE, "data-a");
    user.ok("nodes remove data-a --yes");
    let marked = annotations(kind::GEASS_NODE, "data-a");
    assert_eq!(marked["geass.dev/removed-by"], "user");
    assert_eq!(marked["geass.dev/ignore-disruption-budgets"], Value::Null);
    user.ok("nodes remove data-a --yes --ignore-disruption-budgets");
    assert_eq!(
        annotations(kind::GEASS_NODE, "data-a")["geass.dev/ignore-disruption-budgets"],
        "true"
    );

    let finalizers = |list: Value| json!({"metadata": {"finalizers": list}});
    user.cluster.api.patch(kind::POOL, "data", finalizers(json!(["geass.geass.dev/pool"])));
    assert_has(&user.notes("pools delete data --yes --ignore-disruption-budgets"), "id-data-d");
    assert_eq!(annotations(kind::POOL, "data")["geass.dev/ignore-disruption-budgets"], "true");
    user.cluster.api.patch(kind::POOL, "data", finalizers(Value::Null));
    for name in NODES.iter().chain(&["data-d"]) {
        user.cluster.api.delete(kind::GEASS_NODE, name);
        user.cluster.api.patch(kind::GEASS_NODE, name, finalizers(Value::Null));
    }
}
