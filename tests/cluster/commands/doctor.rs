use geass_test_cluster::{kind, wait_until};
use serde_json::{Value, json};

use super::User;
use crate::support::assert_has;

/// The exit code, and each problem as `check: message fix`.
fn problems(user: &User) -> (Option<i32>, Vec<String>) {
    let ran = user.geass.run("doctor -o json");
    let findings: Vec<Value> = serde_json::from_str(&ran.out).unwrap();
    assert!(findings.iter().all(|it| it["level"] != "skipped"), "{findings:?}");
    let problems = findings.iter().filter(|it| it["level"] == "problem");
    (
        ran.code,
        problems.map(|it| format!("{}: {} {}", it["check"], it["message"], it["fix"])).collect(),
    )
}

/// With a running operator and the pool `fixed`.
pub fn it_finds_what_is_broken_and_nothing_else(user: &User) {
    assert_eq!(problems(user), (Some(0), vec![]));
    assert_has(&user.ok("doctor"), "its machines' prices are known");

    let api = &user.cluster.api;
    let remove = |object: &str, path: &str| {
        let patch = json!([{"op": "remove", "path": path}]).to_string();
        api.kubectl(&["patch", object, "--type=json", "--patch", &patch], "").unwrap();
    };
    let rules =
        api.kubectl(&["get", "clusterrole/geass-operator", "-o=jsonpath={.rules}"], "").unwrap();
    let rules: Vec<Value> = serde_json::from_str(&rules).unwrap();
    let jobs = rules.iter().position(|rule| rule["resources"][0] == "jobs").unwrap();
    remove("clusterrole/geass-operator", &format!("/rules/{jobs}"));
    remove(
        "crd/geassnodepools.geass.geass.dev",
        "/spec/versions/0/schema/openAPIV3Schema/properties/spec/properties/timeZone",
    );
    api.patch(kind::POOL, "fixed", json!({"spec": {"settings": {"nonsense": "1"}}}));
    wait_until("three problems", || problems(user).1.len() == 3);
    let (code, found) = problems(user);
    assert_eq!(code, Some(1));
    for (finding, parts) in found.iter().zip([
        ["no field spec.timeZone", "operator manifests"],
        ["may not list jobs", "operator manifests"],
        ["nonsense", "pools show fixed"],
    ]) {
        parts.iter().for_each(|part| assert_has(finding, part));
    }
    api.patch(kind::POOL, "fixed", json!({"spec": {"settings": null}}));
    let again = ["apply", "--server-side", "--force-conflicts", "--filename=-"];
    api.kubectl(&again, &user.ok("operator manifests")).unwrap();
    wait_until("no problem", || problems(user).0 == Some(0));
}
