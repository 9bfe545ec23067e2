//! `--dry-run` in Kubernetes. No operator runs, so a command that waited for it would time out.

use std::process::Command;

use geass_test_cluster::{CONTROL_PLANE, Cloud, SERVER_URL, join_token, kind, text};
use serde_json::{Value, json};

use super::User;
use crate::support::assert_has;

/// Every object that a command could write, and every file of the store.
fn state(user: &User, cloud: &Cloud) -> Value {
    let api = &user.cluster.api;
    let kinds = [kind::CLUSTER, kind::CONNECTION, kind::POOL, kind::GEASS_NODE, kind::SECRET];
    let node = user.object(kind::NODE, CONTROL_PLANE);
    let mut find = Command::new("find");
    let files = find.arg(user.cluster.folder.join("home")).args(["-printf", "%p %T@\n"]).output();
    let files = String::from_utf8(files.unwrap().stdout).unwrap();
    assert_has(&files, "home");
    let objects = kinds.map(|kind| api.list(kind));
    json!([objects, node["metadata"]["labels"], node["spec"], files, cloud.ever_made()])
}

#[track_caller]
fn would(user: &User, cloud: &Cloud, line: &str, expected: &[&str]) -> Value {
    let before = state(user, cloud);
    let ran = user.geass.run(&format!("{line} --dry-run -o json"));
    assert_eq!(state(user, cloud), before, "{line}");
    let all = format!("{}{}", ran.out, ran.err);
    let preview: Value = serde_json::from_str(&ran.ok()).unwrap();
    let token = text(&cloud.info(), "/credentials/token").to_owned();
    for secret in [join_token(), &token, &user.cluster.ssh_key] {
        use base64::Engine;
        let encoded = base64::engine::general_purpose::STANDARD.encode(secret);
        assert!(!all.contains(&secret[..20]) && !all.contains(&encoded[..20]), "{all}");
    }
    let change = |it| ["/action", "/kind", "/name"].map(|field| text(it, field)).join(" ");
    let changes: Vec<_> = preview["changes"].as_array().unwrap().iter().map(change).collect();
    assert_eq!(changes, expected, "{line}");
    assert_eq!(preview["dryRun"], true);
    preview
}

pub fn nothing_is_written(user: &User, cloud: &Cloud) {
    let would = |line: &str, expected: &[&str]| would(user, cloud, line, expected);
    let flags = user.connection_flags(cloud);
    user.cluster.write("new-token", &"n".repeat(64));
    let init = format!("operator init --name new --server-url {SERVER_URL} --token-file token");
    would(&init, &["create Secret new-join-token", "create cluster new"]);
    would(
        "operator init --multi-site --token-file new-token",
        &["update Secret default-join-token", "update cluster default"],
    );

    let added = ["create connection new", "create Secret new-credentials"];
    let preview = would(&format!("connections add new --kube {flags}"), &added);
    assert_eq!(preview["changes"][1]["fields"], json!({"keys": ["token"]}));
    would("connections copy mine --as new", &added);
    would(
        "connections update by-hand --kube --region hel1 --credential-file token=hetzner-token",
        &["update connection by-hand", "update Secret by-hand-credentials"],
    );
    would("connections verify hetzner --kube", &["update connection hetzner"]);
    let undo = json!({
        "metadata": {"annotations": {"geass.dev/confirm-credentials": null}},
        "spec": {"approvedDigest": null},
    });
    user.cluster.api.patch(kind::CONNECTION, "copied", undo);
    would("connections approve copied --kube", &["update connection copied"; 2]);
    would("connections confirm copied", &["update connection copied"]);
    would(
        "connections remove copied --kube",
        &["delete Secret copied-credentials", "delete connection copied"],
    );

    let preview = would("pools create new -c hetzner --size cx23 --max 0", &["create pool new"]);
    assert_eq!(preview["changes"][0]["fields"]["spec"]["size"], "cx23");
    would(
        "pools create new --inventory-file servers.json --inventory-key-file id_ed25519 --max 0",
        &["create Secret pool-new-ssh", "create pool new"],
    );
    let preview = would("pools update burst --max 7", &["update pool burst"]);
    assert_eq!(preview["changes"][0]["fields"], json!({"spec": {"maxNodes": 7}}));
    would("pools resume burst", &["update pool burst"]);
    would(
        "pools delete burst --wait --abandon-instance",
        &["update pool burst", "delete pool burst"],
    );

    would(
        "nodes add new --address 198.51.100.30 --ssh-key-file id_ed25519 --wait",
        &["create Secret node-new-ssh", "create node new"],
    );
    would("nodes tag brought --tag new", &["update node brought"]);
    would(&format!("nodes tag {CONTROL_PLANE} --tag new"), &["update node control-plane-1"]);
    would("nodes retry single --wait", &["update node single"]);
    would("nodes remove brought --wait", &["update node brought", "delete node brought"]);
}

/// The API server's own refusal shows that it is asked.
pub fn the_server_checks_it_too(user: &User) {
    user.add_kubeconfig("viewer", "get,list");
    let line = "pools update burst --max 7 --dry-run --kubeconfig viewer";
    assert_has(&user.fails(line, "permission", "cannot patch"), "nothing was changed");
}
