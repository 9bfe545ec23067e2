//! Reports, recordings and replays.

use std::fs;
use std::path::Path;

use geass_conformance::{Layer, Options, Outcome, Report, Target, run};

use crate::broken::{options, run_with};
use crate::{HOST, built_in};

/// One check of each outcome, with markup in the failure's message.
fn mixed() -> Report {
    let mut report =
        run_with(&options("quota-as-credentials", &["verify", "error-quota", "arm64"]));
    report.checks.iter_mut().for_each(|check| {
        check.happened = check.happened.take().map(|it| it + "<script>\"&\u{1b}]\0\u{ffff}kept")
    });
    report
}

#[test]
fn every_form_keeps_the_three_outcomes_apart_and_text_as_text() {
    let report = mixed();
    assert_eq!(
        (report.passed(), report.summary().as_str()),
        (false, "1 passed, 1 failed, 1 skipped")
    );
    let row = |name: &str| {
        report
            .matrix()
            .lines()
            .find(|line| line.contains(name))
            .unwrap()
            .split_whitespace()
            .nth(1)
            .unwrap()
            .to_owned()
    };
    assert_eq!([row("verify"), row("error-quota"), row("arm64")], ["passed", "FAILED", "skipped"]);

    let junit = report.junit();
    let junit = roxmltree::Document::parse(&junit).unwrap();
    let totals =
        ["tests", "failures", "skipped"].map(|name| junit.root_element().attribute(name).unwrap());
    assert_eq!(totals, ["3", "1", "1"]);
    let skipped = junit.descendants().find(|node| node.has_tag_name("skipped")).unwrap();
    let (case, reason) = (skipped.parent().unwrap(), skipped.attribute("message"));
    assert_eq!(case.attribute("classname"), Some("upcloud.scenarios"));
    assert_eq!(reason, report.with_outcome(Outcome::Skipped).next().unwrap().reason.as_deref());
    assert!(
        junit
            .descendants()
            .find(|node| node.has_tag_name("failure"))
            .unwrap()
            .text()
            .unwrap()
            .contains("<script>\"& ]  kept")
    );

    let html = report.html();
    assert!(html.contains("&#60;script&#62;&#34;&#38; ]  kept"));
    assert!(!html.contains("<script") && !html.contains("src="));
    assert_eq!(html.matches(r#"scope="rowgroup""#).count(), 1);
    assert!(html.contains(r##"<a class="skipped" href="#upcloud.arm64">skipped</a>"##));
    assert!(html.contains("SERVER_CORE_LIMIT_REACHED"));
}

#[test]
fn a_run_of_nothing_but_skips_does_not_pass() {
    let report = run_with(&options("none", &["arm64"]));
    assert!(!report.passed() && report.summary().ends_with("nothing ran"));

    let mut requiring = options("none", &["verify", "recordings"]);
    requiring.require = vec![Layer::Recordings];
    assert!(run_with(&requiring).failures_text().contains("no recordings were given"));
}

fn record(directory: &Path, seed: u64) -> String {
    let mut options = Options::default();
    (options.only, options.record, options.seed) =
        (vec!["life-cycle".into()], Some(directory.into()), seed);
    assert!(run(&HOST, &[built_in("hetzner")], &options, &|_| {}).unwrap().passed());
    fs::read_to_string(directory.join("hetzner/life-cycle.har")).unwrap()
}

fn replay(text: impl AsRef<[u8]>) -> Report {
    let directory = tempfile::tempdir().unwrap();
    fs::write(directory.path().join("life-cycle.HAR"), text).unwrap();
    let mut options = Options::default();
    options.target = Target::Replay(directory.path().into());
    run(&HOST, &[built_in("hetzner")], &options, &|_| {}).unwrap()
}

#[test]
fn a_recording_has_the_same_bytes_for_a_seed_and_nothing_private() {
    let directory = tempfile::tempdir().unwrap();
    let [first, same, other] = [5, 5, 6].map(|seed| record(directory.path(), seed));
    assert!(first == same && first != other);

    let info = geass_sim::Simulation::new("hetzner", 5, geass_sim::Pace::Vendor).unwrap().info();
    for private in [info["credentials"]["token"].as_str().unwrap(), "authorization", "cloud-config"]
    {
        assert!(!first.contains(private), "{private}");
    }
    assert!(
        first.contains(r#"\"root_password\":\"[redacted]\""#)
            && first.contains(r#"\"user_data\":\"[redacted]\""#)
    );
    assert!(replay(format!("\u{feff}{}", first.replace('\n', "\r\n"))).passed());
}

#[test]
fn a_replay_shows_the_first_request_that_departs() {
    let recorded = record(tempfile::tempdir().unwrap().path(), 0);
    let text = replay(recorded.replace(r#"\"enable_ipv6\":false"#, r#"\"enable_ipv6\":true"#))
        .failures_text();
    for part in
        ["request 4 (create) departs", "-    \"enable_ipv6\": true", "+    \"enable_ipv6\": false"]
    {
        assert!(text.contains(part), "no {part:?} in:\n{text}");
    }

    let mut har: serde_json::Value = serde_json::from_str(&recorded).unwrap();
    let entries = har["log"]["entries"].as_array_mut().unwrap();
    entries.push(entries[0].clone());
    assert!(replay(har.to_string()).failures_text().contains("was never sent"));
}

#[test]
fn a_file_that_is_no_recording_fails_with_the_cure() {
    let recorded = record(tempfile::tempdir().unwrap().path(), 0);
    for (text, cure) in [
        (&recorded[..500], "not JSON"),
        (r#"{"log":{"entries":[]}}"#, "not made by `geass conformance --record`"),
        (&recorded.replace("\"format\":1", "\"format\":2"), "upgrade Geass"),
    ] {
        let report = replay(text);
        assert!(
            report.checks[0].outcome == Outcome::Failed && report.failures_text().contains(cure),
            "{}",
            report.failures_text()
        );
    }
}
