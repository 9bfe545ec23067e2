use geass_test_cluster::{CONTROL_PLANE, kind};
use serde_json::json;

use super::User;
use super::pools::write_known_hosts;
use crate::support::assert_has;

pub fn add_checks_before_it_writes(user: &User) {
    let server = "--address 198.51.100.20 --ssh-key-file id_ed25519";
    write_known_hosts(user, "198.51.100.21");
    for (line, kind, words) in [
        ("a".to_owned(), "usage", "--address"),
        ("a --address root@b".into(), "usage", "with no user"),
        ("a --address b".into(), "usage", "give --ssh-key-file"),
        ("a --address b --ssh-key-secret none".into(), "invalid", "has no Secret"),
        (format!("a {server} --size cx23"), "usage", "do not go together"),
        (format!("a {server} --known-hosts-file known_hosts"), "invalid", "is not listed"),
        (format!("a {server} --cluster other"), "invalid", "geass operator init"),
        (format!("{CONTROL_PLANE} {server}"), "conflict", "Kubernetes has a node"),
        ("a -c mine --size cx23".into(), "invalid", "geass connections copy mine"),
    ] {
        user.fails(&format!("nodes add {line}"), kind, words);
    }
    let other = json!({"apiVersion": "v1", "kind": "Node", "metadata": {"name": "other"}});
    user.cluster.api.request("POST", kind::NODE.0, Some(other)).unwrap();
    let addresses = json!([{"type": "InternalIP", "address": "198.51.100.9"}]);
    user.set_status(kind::NODE, "other", json!({"addresses": addresses}));
    user.fails(&format!("nodes add other {server}"), "conflict", "at another address");
    user.ok(&format!("nodes add other {} --dry-run", server.replace(".20", ".9")));
    user.cluster.api.delete(kind::NODE, "other");
    assert!(user.cluster.api.list(kind::GEASS_NODE).is_empty());
    assert!(user.cluster.api.get(kind::SECRET, "node-a-ssh").is_none());

    user.ok(&format!("nodes add brought {server} --ssh-user ubuntu --reserved-tag disk"));
    user.fails(&format!("nodes add again {server}"), "conflict", "already the node brought");
    user.ok("nodes add single -c hetzner --size cx23 --storage none");
    let listed = user.ok("nodes list");
    let words: Vec<_> = listed.split_whitespace().collect();
    let expected = "NAME ROLE PHASE KUBERNETES POOL EPHEMERAL ADDRESS REGION TAGS VERSION IMAGE \
        brought Worker Pending - - no 198.51.100.20 - disk (reserved) - - \
        control-plane-1 ControlPlane - Ready - no 192.0.2.1 - - v1.34.3+k3s1 - \
        single Worker Pending - - yes - - - - default";
    assert_eq!(words.join(" "), expected);
    user.fails("nodes retry single", "conflict", "is Pending");
    user.fails(&format!("nodes remove {CONTROL_PLANE} --yes"), "invalid", "Geass did not add");
    user.fails("nodes remove brought --yes --abandon-instance", "usage", "no machine at a cloud");
    user.fails("nodes show ../secrets", "invalid", "unknown node");
}

pub fn tag_changes_only_what_is_given(user: &User) {
    user.ok("nodes tag brought --placement-region eu --compliance-tag hipaa");
    let tags = json!([
        {"name": "disk", "reserved": true}, {"name": "hipaa", "reserved": true, "compliance": true},
    ]);
    let placement = &user.object(kind::GEASS_NODE, "brought")["spec"]["placement"];
    assert_eq!(*placement, json!({"region": "eu", "tags": tags}));

    let marks = || {
        let node = user.object(kind::NODE, CONTROL_PLANE);
        (node["metadata"]["labels"].clone(), node["spec"]["taints"].clone())
    };
    let foreign = json!({"key": "mine", "effect": "PreferNoSchedule"});
    user.cluster.api.patch(kind::NODE, CONTROL_PLANE, json!({"spec": {"taints": [foreign]}}));
    let before = marks();
    user.ok(&format!("nodes tag {CONTROL_PLANE} --placement-zone z --reserved-tag a"));
    user.ok(&format!("nodes tag {CONTROL_PLANE} --compliance-tag a"));
    let mut labels = before.0.clone();
    labels["topology.kubernetes.io/zone"] = json!("z");
    labels["tag.geass.dev/a"] = json!("true");
    let taint = json!({"key": "tag.geass.dev/a", "value": "compliance", "effect": "NoSchedule"});
    assert_eq!(marks(), (labels, json!([foreign, taint])));
    user.ok(&format!("nodes tag {CONTROL_PLANE} --placement-zone= --remove-tag a"));
    assert_eq!(marks(), before);
}

pub fn logs_cannot_act_on_the_terminal(user: &User) {
    let logs = json!({"cloudInit": "one\r\n\u{1b}[2Jtwo\rthree", "k3s": "\u{9b}31m\u{202e}"});
    let status = json!({"phase": "Failed", "message": "step failed\nstderr: \u{7}", "logs": logs});
    user.set_status(kind::GEASS_NODE, "single", status);
    let shown = user.ok("nodes show single");
    assert_has(&shown, "cloud-init log:\n  one\n  \\u{1b}[2Jtwo\\rthree\n");
    assert!(shown.chars().all(|c| c == '\n' || (c.is_ascii() && !c.is_control())), "{shown:?}");
    assert_eq!(user.json("nodes show single")["status"]["logs"], logs);
}
