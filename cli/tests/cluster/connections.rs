//! A connection's credentials, and what holds it.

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
