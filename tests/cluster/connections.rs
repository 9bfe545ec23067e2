//! A connection's credentials and driver, and what holds it.

use std::fs;
use std::process::Command;

use geass_test_cluster::{Cloud, TestCluster, holds_for, kind, text};
use serde_json::{Value, json};

use crate::support::*;

const SECRET: &str = "cloud-credentials";

#[test]
fn credentials_change_under_a_running_machine() {
    installed(|cluster, geass| {
        // Unscaled, so that only a watch can notice a change in time.
        let _operator = geass.operator("");
        let cloud = cluster.cloud("Hetzner");
        the_status_says_what_the_cloud_said(cluster, &cloud);
        cluster.api.apply(&cloud_node("one", "cx23")).unwrap();
        cluster.api.wait_for_phase(kind::GEASS_NODE, "one", "Ready");
        another_projects_token_blocks_the_connection(cluster, &cloud);
        finalizers_hold_what_a_machine_needs(cluster, &cloud);
    });
}

#[test]
fn an_outside_driver_runs_once_a_trusted_key_has_signed_it() {
    installed(|cluster, geass| {
        let shell = |script: &str| {
            let ran =
                Command::new("sh").args(["-ec", script]).current_dir(&cluster.folder).output();
            assert!(ran.as_ref().unwrap().status.success(), "{ran:?}");
        };
        shell(
            "mkdir drivers
            openssl genpkey -algorithm EC -pkeyopt ec_paramgen_curve:P-256 -out author.key
            openssl pkey -in author.key -pubout -out author.pub",
        );
        fs::write(cluster.folder.join("drivers/acme.wasm"), hetzner_called_acme()).unwrap();
        let operator =
            geass.operator("--time-scale 20 --driver-dir drivers --trusted-key author.pub");
        let cloud = cluster.cloud("Hetzner");
        cluster.api.apply(&cloud.connection("cloud").replace("\"Hetzner\"", "\"Acme\"")).unwrap();
        wait_for_reason(cluster, "DriverMissing");
        assert_has(&operator.log(), "is not signed");

        shell(
            "openssl dgst -sha256 -sign author.key drivers/acme.wasm | base64 -w0 >signature
            mv signature drivers/acme.wasm.sig",
        );
        assert_eq!(wait_for_reason(cluster, "Verified")["status"]["driver"]["id"], "acme");
    });
}

#[test]
fn a_token_file_is_read_only_by_the_operator_and_only_under_its_token_dir() {
    installed(|cluster, geass| {
        fs::create_dir(cluster.folder.join("tokens")).unwrap();
        let _operator = geass.operator("--time-scale 20 --token-dir tokens");
        let cloud = cluster.cloud("AWS");
        let name_token_file = |name: &str| {
            let path = cluster.folder.join(name);
            fs::write(&path, "FakeIdentityToken.99999999999.sts.amazonaws.com").unwrap();
            let values =
                json!({"roleArn": cloud.info()["role"]["arn"], "webIdentityTokenFile": path});
            cluster.api.apply(&secret(SECRET, values)).unwrap();
        };
        name_token_file("elsewhere");
        cluster.api.apply(cloud.connection("cloud").lines().last().unwrap()).unwrap();
        assert_has(message(&wait_for_reason(cluster, "VerificationFailed")), "--token-dir");
        name_token_file("tokens/aws");
        wait_for_reason(cluster, "Verified");
        let sizes = geass.command("sizes --kube --connection cloud").output().unwrap();
        assert_has(&String::from_utf8_lossy(&sizes.stderr), "only the operator reads");
    });
}

fn hetzner_called_acme() -> Vec<u8> {
    let manifest = include_str!("../../drivers/hetzner/driver.toml");
    let manifest = manifest.replace("\"hetzner\"", "\"acme\"").replace("\"Hetzner\"", "\"Acme\"");
    let mut component = geass_builtin::component("hetzner").unwrap().to_vec();
    let old_manifest = component.windows(14).rposition(|bytes| bytes == b"geass-manifest");
    component[old_manifest.unwrap()] = b'x';
    geass_pack::with_manifest(component, manifest.as_bytes()).unwrap()
}

fn set_token(cluster: &TestCluster, token: &str) {
    cluster.api.patch(kind::SECRET, SECRET, json!({"stringData": {"token": token}}));
}

#[track_caller]
fn wait_for_reason(cluster: &TestCluster, reason: &str) -> Value {
    let connection = cluster.api.wait(kind::CONNECTION, "cloud", |connection| {
        connection["status"]["conditions"][0]["reason"] == reason
    });
    assert_eq!(connection["status"]["available"], reason == "Verified");
    connection
}

fn the_status_says_what_the_cloud_said(cluster: &TestCluster, cloud: &Cloud) {
    let manifests = cloud.connection("cloud");
    cluster.api.apply(manifests.lines().last().unwrap()).unwrap();
    assert_has(message(&wait_for_reason(cluster, "CredentialsMissing")), SECRET);
    cluster.api.apply(&secret(SECRET, json!({"token": "FakeTokenThatNobodyIssued"}))).unwrap();
    wait_for_reason(cluster, "VerificationFailed");

    cloud.issue_token("FakeFirstToken", cloud);
    set_token(cluster, "FakeFirstToken\n");
    assert_ne!(text(&wait_for_reason(cluster, "Verified"), "/status/verifiedAt"), "");
}

fn another_projects_token_blocks_the_connection(cluster: &TestCluster, cloud: &Cloud) {
    let other_project = cluster.cloud("Hetzner");
    cloud.issue_token("FakeOtherProjectsToken", &other_project);
    set_token(cluster, "FakeOtherProjectsToken");
    assert_has(message(&wait_for_reason(cluster, "MachinesNotVisible")), "another project");

    cluster.api.apply(&cloud_node("two", "cx23")).unwrap();
    cluster.api.delete(kind::GEASS_NODE, "one");
    for name in ["one", "two"] {
        wait_for_message(cluster, kind::GEASS_NODE, name, "see none of the 1 recorded machines");
    }
    holds_for(2, "nothing is made or released", || {
        other_project.billing().is_empty() && cluster.api.get(kind::GEASS_NODE, "one").is_some()
    });

    cloud.revoke_token("FakeFirstToken");
    cloud.issue_token("FakeRotatedToken", cloud);
    set_token(cluster, "FakeRotatedToken");
    wait_for_reason(cluster, "Verified");
    cluster.api.wait_until_gone(kind::GEASS_NODE, "one");
    cluster.api.wait_for_phase(kind::GEASS_NODE, "two", "Ready");
    assert_eq!(cloud.billing(), ["two"]);
    assert_eq!(other_project.billing(), [""; 0]);
    assert_no_secret_shows(cluster);
}

fn finalizers_hold_what_a_machine_needs(cluster: &TestCluster, cloud: &Cloud) {
    let held = [(kind::SECRET, SECRET), (kind::CONNECTION, "cloud")];
    cluster.api.wait(kind::CONNECTION, "cloud", |it| it["status"]["usedBy"] == json!(["node/two"]));
    for (kind, name) in held {
        cluster.api.delete(kind, name);
    }
    holds_for(2, "both stay", || {
        held.iter().all(|(kind, name)| cluster.api.get(*kind, name).is_some())
    });

    delete_and_wait(cluster, kind::GEASS_NODE, "two");
    assert_eq!(cloud.billing(), [""; 0]);
    for (kind, name) in held {
        cluster.api.wait_until_gone(kind, name);
    }
}
