//! The vendor layer can fail: the Hetzner driver against a made-up vendor directory.

use std::fs;

use geass_conformance::{Check, Layer, Options, Outcome, run};
use serde_json::{Value, json};

use crate::{HOST, built_in};

const NO_TABLE: &str = "format = 1\n";
const QUOTA_CASE: &str = r#"
    [[case]]
    replies = ["errors:1"]
    run = "create"
    expect = { error = "quota", message = "*no more*" }
"#;

/// Runs the named checks with those files in the driver's folder, and otherwise empty tables.
fn checks(only: &[&str], files: &[(&str, String)]) -> Vec<Check> {
    let directory = tempfile::tempdir().unwrap();
    let folder = directory.path().join("hetzner");
    fs::create_dir_all(folder.join("recorded")).unwrap();
    let tables = ["cases.toml", "exceptions.toml"].map(|name| (name, NO_TABLE.to_owned()));
    for (name, text) in tables.iter().chain(files) {
        fs::write(folder.join(name), text).unwrap();
    }
    let mut options = Options::default();
    options.only = only.iter().map(ToString::to_string).collect();
    options.vendor = Some(directory.path().into());
    run(&HOST, &[built_in("hetzner")], &options, &|_| {}).unwrap().checks
}

#[track_caller]
fn assert_fails(check: &Check, with: &[&str], without: &[&str]) {
    let text = check.failure_text();
    assert_eq!(check.outcome, Outcome::Failed, "{}", check.name);
    with.iter().for_each(|part| assert!(text.contains(part), "no {part:?} in {text}"));
    without.iter().for_each(|part| assert!(!text.contains(part), "{part:?} in {text}"));
}

fn recording(method: &str, path: &str, status: u16, body: Value) -> String {
    let url = format!("https://api.hetzner.cloud/v1{path}");
    json!({ "method": method, "url": url, "status": status, "body": body.to_string() }).to_string()
}

fn real_replies(cases: &str) -> Check {
    let quota = json!({ "error": { "code": "resource_limit_exceeded", "message": "no more" } });
    let server = json!({ "server": {
        "id": 7, "status": "running", "labels": {}, "created": "2026-01-01T00:00:00Z",
        "server_type": { "name": "tiny" }, "public_net": { "ipv4": { "ip": "192.0.2.7" } },
    } });
    let lines = [
        recording("POST", "/servers", 403, quota),
        recording("GET", "/servers/7", 200, server),
        recording("GET", "/volumes", 200, json!({})),
    ];
    let files = [
        ("recorded/errors.jsonl", format!("\u{feff}{}\r\n", lines.join("\r\n"))),
        ("cases.toml", format!("{NO_TABLE}{cases}")),
    ];
    checks(&["vendor-real-replies"], &files).remove(0)
}

fn get_case(address: &str) -> String {
    format!(
        r#"[[case]]
        replies = ["errors:2"]
        run = "get"
        patch = ["/server/labels"]
        expect.machine = {{ id = "7", state = "running", publicIPv4 = "{address}" }}
        "#
    )
}

#[test]
fn departures_from_a_description_fail_unless_an_exception_names_them() {
    let body = |schema: Value| json!({ "content": { "application/json": { "schema": schema } } });
    let server = json!({ "properties": { "id": { "type": "string" } } });
    let description = json!({
        "servers": [{ "url": "https://api.hetzner.cloud/v1" }],
        "paths": { "/servers": {
            "get": { "operationId": "list", "parameters": [
                { "in": "query", "name": "per_page", "schema": { "type": "integer", "maximum": 9 } },
                { "in": "query", "name": "page", "schema": { "type": "integer" } },
                { "in": "query", "name": "zone", "required": true, "schema": {} },
            ] },
            "post": {
                "operationId": "create",
                "requestBody": body(json!({ "allOf": [
                    { "$ref": "#/components/schemas/Named" },
                    { "properties": { "user_data": { "maxLength": 1 }, "image": { "enum": ["x"] } } },
                ] })),
                "responses": { "201": body(json!({ "properties": { "server": server } })) },
            },
        } },
        "components": { "schemas": { "Named": {
            "properties": { "name": { "type": "string" } }, "required": ["name", "colour"],
        } } },
    });
    let exceptions = r#"format = 1
        [[exception]]
        in = "request"
        finding = "unknown"
        operations = ["create"]
        places = ["/labels", "/never_sent"]
        reason = "Made up."
        shown_by = ["nowhere:1"]
    "#;
    let files = [("openapi.json", description.to_string()), ("exceptions.toml", exceptions.into())];
    let checks = checks(&["vendor-requests", "vendor-replies"], &files);
    assert_fails(
        &checks[0],
        &[
            "create: `unknown` at /server_type",
            "create: `missing` at /colour",
            "create: `enum` at /image",
            "create: `limit` at /user_data",
            "list: `limit` at ?per_page",
            "list: `unknown` at ?label_selector",
            "list: `missing` at ?zone",
            "GET /pricing",
            "`undescribed`",
            "at /never_sent excuses nothing",
            "at /labels is not shown by nowhere:1",
        ],
        &["at /name", "create: `unknown` at /labels", "at ?page", "cloud-config"],
    );
    assert_fails(
        &checks[1],
        &["create: `type` at /server/id", "`status` at 200", "`undescribed-error` at 403"],
        &["FakeRootPw", "at 502"],
    );
    assert_eq!(checks[0].cases, Some(2));
}

#[test]
fn real_replies_are_counted_as_verbatim_or_patched() {
    let check = real_replies(&format!("{QUOTA_CASE}{}", get_case("192.0.2.7")));
    assert_eq!(check.outcome, Outcome::Passed, "{}", check.failure_text());
    assert_eq!(json!(check.counts), json!({ "verbatim": 1, "patched": 1, "unusable": 0 }));
}

#[test]
fn a_recording_of_a_declared_call_needs_a_case_or_a_reason() {
    assert_fails(&real_replies(QUOTA_CASE), &["errors:2: no case covers"], &["errors:3"]);
    let unusable =
        |place| format!("{QUOTA_CASE}[[unusable]]\nreplies = [{place:?}]\nreason = 'Old.'");
    let check = real_replies(&unusable("errors:2"));
    assert_eq!((check.outcome, check.counts["unusable"]), (Outcome::Passed, 1));
    assert_fails(&real_replies(&unusable("errors:1")), &["unusable and has a case"], &[]);
}

#[test]
fn a_wrong_expectation_fails() {
    let cases = QUOTA_CASE.replace("\"quota\"", "\"capacity\"") + &get_case("192.0.2.8");
    let parts = ["errors:1: expected error = \"capacity\"", "errors:2: expected machine"];
    assert_fails(&real_replies(&cases), &parts, &[]);
}

#[test]
fn a_reply_that_was_never_served_fails() {
    let case = "[[case]]\nreplies = ['errors:1']\nrun = 'list'\nexpect.count = 1";
    assert_fails(&real_replies(case), &["errors:1 was never served"], &["expected count"]);
}

#[test]
fn a_table_of_a_later_format_is_refused() {
    let check = &checks(&["vendor-real-replies"], &[("cases.toml", "format = 2".into())])[0];
    assert_fails(check, &["it has 2; upgrade Geass"], &[]);
}

#[test]
fn without_evidence_the_layer_is_skipped_and_fails_where_it_is_required() {
    assert!(checks(&["vendor"], &[]).iter().all(|check| check.outcome == Outcome::Skipped));
    let empty = tempfile::tempdir().unwrap();
    for (vendor, why) in [
        (None, "no vendor directory"),
        (Some(empty.path().join("missing")), "is not a directory"),
        (Some(empty.path().into()), "has no folder hetzner"),
    ] {
        let mut options = Options::default();
        (options.only, options.require) = (vec!["vendor".into()], vec![Layer::Vendor]);
        options.vendor = vendor;
        let report = run(&HOST, &[built_in("hetzner")], &options, &|_| {}).unwrap();
        assert_eq!(report.with_outcome(Outcome::Skipped).count(), 3);
        assert_fails(report.checks.last().unwrap(), &["require-vendor", why], &[]);
    }
}

#[test]
fn a_driver_with_no_vendor_is_not_required_to_have_evidence() {
    let mut options = Options::default();
    (options.only, options.require) = (vec!["vendor".into()], vec![Layer::Vendor]);
    let report = run(&HOST, &[built_in("webhook")], &options, &|_| {}).unwrap();
    assert!(report.checks.iter().all(|check| check.outcome == Outcome::Skipped));
}
