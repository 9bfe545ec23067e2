//! A connection's credentials and driver, and what holds it.

use std::fs;
use std::process::Command;

use geass_test_bed::{Bed, Cloud, holds_for, kind, text};
use serde_json::{Value, json};

use crate::support::*;

const SECRET: &str = "cloud-credentials";

#[test]
fn credentials_change_under_a_running_machine() {
    installed(|bed, geass| {
        // Unscaled, so that only a watch can notice a change in time.
        let _operator = geass.operator("");
        let cloud = bed.cloud("Hetzner");
        the_status_says_what_the_cloud_said(bed, &cloud);
        bed.api.apply(&cloud_node("one", "cx23")).unwrap();
        bed.api.wait_for_phase(kind::GEASS_NODE, "one", "Ready");
        another_projects_token_blocks_the_connection(bed, &cloud);
        finalizers_hold_what_a_machine_needs(bed, &cloud);
    });
}

#[test]
fn an_outside_driver_runs_once_a_trusted_key_has_signed_it() {
    installed(|bed, geass| {
        let shell = |script: &str| {
            let ran = Command::new("sh").args(["-ec", script]).current_dir(&bed.folder).output();
            assert!(ran.as_ref().unwrap().status.success(), "{ran:?}");
        };
        shell(
            "mkdir drivers
            openssl genpkey -algorithm EC -pkeyopt ec_paramgen_curve:P-256 -out author.key
            openssl pkey -in author.key -pubout -out author.pub",
        );
        fs::write(bed.folder.join("drivers/acme.wasm"), hetzner_called_acme()).unwrap();
        let operator =
            geass.operator("--time-scale 20 --driver-dir drivers --trusted-key author.pub");
        let cloud = bed.cloud("Hetzner");
        bed.api.apply(&cloud.connection("cloud").replace("\"Hetzner\"", "\"Acme\"")).unwrap();
        wait_for_reason(bed, "DriverMissing");
        assert_has(&operator.log(), "is not signed");

        shell(
            "openssl dgst -sha256 -sign author.key drivers/acme.wasm | base64 -w0 >signature
            mv signature drivers/acme.wasm.sig",
        );
        assert_eq!(wait_for_reason(bed, "Verified")["status"]["driver"]["id"], "acme");
    });
}

fn hetzner_called_acme() -> Vec<u8> {
    let manifest = include_str!("../../../drivers/hetzner/driver.toml");
    let manifest = manifest.replace("\"hetzner\"", "\"acme\"").replace("\"Hetzner\"", "\"Acme\"");
    let mut component = geass_builtin::component("hetzner").unwrap().to_vec();
    let old_manifest = component.windows(14).rposition(|bytes| bytes == b"geass-manifest");
    component[old_manifest.unwrap()] = b'x';
    geass_pack::with_manifest(component, manifest.as_bytes()).unwrap()
}

fn set_token(bed: &Bed, token: &str) {
    bed.api.patch(kind::SECRET, SECRET, json!({"stringData": {"token": token}}));
}

#[track_caller]
fn wait_for_reason(bed: &Bed, reason: &str) -> Value {
    let connection = bed.api.wait(kind::CONNECTION, "cloud", |connection| {
        connection["status"]["conditions"][0]["reason"] == reason
    });
    assert_eq!(connection["status"]["available"], reason == "Verified");
    connection
}

fn the_status_says_what_the_cloud_said(bed: &Bed, cloud: &Cloud) {
    let manifests = cloud.connection("cloud");
    bed.api.apply(manifests.lines().last().unwrap()).unwrap();
    assert_has(message(&wait_for_reason(bed, "CredentialsMissing")), SECRET);
    bed.api.apply(&secret(SECRET, json!({"token": "FakeTokenThatNobodyIssued"}))).unwrap();
    wait_for_reason(bed, "VerificationFailed");

    cloud.issue_token("FakeFirstToken", cloud);
    set_token(bed, "FakeFirstToken\n");
    assert_ne!(text(&wait_for_reason(bed, "Verified"), "/status/verifiedAt"), "");
}

fn another_projects_token_blocks_the_connection(bed: &Bed, cloud: &Cloud) {
    let other_project = bed.cloud("Hetzner");
    cloud.issue_token("FakeOtherProjectsToken", &other_project);
    set_token(bed, "FakeOtherProjectsToken");
    assert_has(message(&wait_for_reason(bed, "MachinesNotVisible")), "another project");

    bed.api.apply(&cloud_node("two", "cx23")).unwrap();
    bed.api.delete(kind::GEASS_NODE, "one");
    for name in ["one", "two"] {
        wait_for_message(bed, kind::GEASS_NODE, name, "see none of the 1 recorded machines");
    }
    holds_for(2, "nothing is made or released", || {
        other_project.billing().is_empty() && bed.api.get(kind::GEASS_NODE, "one").is_some()
    });

    cloud.revoke_token("FakeFirstToken");
    cloud.issue_token("FakeRotatedToken", cloud);
    set_token(bed, "FakeRotatedToken");
    wait_for_reason(bed, "Verified");
    bed.api.wait_until_gone(kind::GEASS_NODE, "one");
    bed.api.wait_for_phase(kind::GEASS_NODE, "two", "Ready");
    assert_eq!(cloud.billing(), ["two"]);
    assert_eq!(other_project.billing(), [""; 0]);
    assert_no_secret_shows(bed);
}

fn finalizers_hold_what_a_machine_needs(bed: &Bed, cloud: &Cloud) {
    let held = [(kind::SECRET, SECRET), (kind::CONNECTION, "cloud")];
    bed.api.wait(kind::CONNECTION, "cloud", |it| it["status"]["usedBy"] == json!(["node/two"]));
    for (kind, name) in held {
        bed.api.delete(kind, name);
    }
    holds_for(2, "both stay", || {
        held.iter().all(|(kind, name)| bed.api.get(*kind, name).is_some())
    });

    delete_and_wait(bed, kind::GEASS_NODE, "two");
    assert_eq!(cloud.billing(), [""; 0]);
    for (kind, name) in held {
        bed.api.wait_until_gone(kind, name);
    }
}
