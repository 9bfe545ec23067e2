//! The suite can fail: each mistake of the broken driver is caught by the check meant for it.

use geass_conformance::{Check, Options, Outcome, Report, run};
use geass_host::DriverFile;

use crate::HOST;

/// The mode, the check that must catch it, and words of the failure.
const MISTAKES: &[(&str, &str, &str)] = &[
    ("first-page-only", "many-pages", "list gives"),
    ("failed-page-ends-list", "faults-list", "list fails or gives"),
    ("reads-each-machine", "idle-allowance", "no request for each machine"),
    ("no-look-up", "first-request-wins", "adopts the machine"),
    ("failed-look-up-is-empty", "faults-random", "one name has one machine"),
    ("resends-blindly", "faults-create", "list gives"),
    ("resends-blindly", "lost-create-reply", "one name has one machine"),
    ("ignores-unsettled", "faults-create", "done long after it timed out"),
    ("any-404-is-gone", "foreign-not-found", "for gone"),
    ("any-code-is-gone", "other-not-found", "it said gone"),
    ("ignores-the-id", "repeat-by-id", "a repeat with the id succeeds"),
    ("small-disk", "disk-size", "its disk has 10 GB"),
    ("never-says-adopted", "one-name-side-by-side", "exactly one is told"),
    ("leaves-the-disk", "disk-outlives-machine", "disk"),
    ("gone-too-soon", "faults-delete", "nothing of it bills"),
    ("deletes-foreign", "other-cluster", "delete of somebody else's machine"),
    ("deletes-foreign", "unlabelled-machine", "delete of somebody else's machine"),
    ("timeout-is-gone", "unreachable-is-not-gone", "Gone"),
    ("any-404-is-gone", "faults-get", "HTML page with status 404"),
    ("unknown-state-is-gone", "not-visible-yet", "not gone"),
    ("busy-is-an-error", "busy-on-delete", "in progress"),
    ("quota-as-credentials", "error-quota", "failed as `credentials`"),
    ("stock-out-as-temporary", "error-capacity", "failed as `unavailable`"),
    ("ignores-pool", "pools", "list gives"),
    ("drops-pool-label", "labels", "has the labels"),
    ("encodes-user-data", "as-the-cloud-holds-it", "cloud-init reads"),
    ("wrong-address", "as-the-cloud-holds-it", "the driver reports"),
    ("firewall-off", "name-reuse", "nothing harmful"),
];

pub fn options(mode: &str, only: &[&str]) -> Options {
    let mut options = Options::default();
    options.credentials.insert("mode".into(), mode.into());
    options.only = only.iter().map(|name| name.to_string()).collect();
    options
}

pub fn run_with(options: &Options) -> Report {
    let driver = DriverFile::parse(geass_test_guests::component("broken").unwrap()).unwrap();
    run(&HOST, &[driver], options, &|_| {}).unwrap()
}

fn check(mode: &str, name: &str) -> Check {
    run_with(&options(mode, &[name])).checks.remove(0)
}

#[test]
fn with_no_mistake_the_driver_passes_those_checks() {
    let names: Vec<&str> = MISTAKES.iter().map(|(_, name, _)| *name).collect();
    let report = run_with(&options("none", &names));
    assert!(
        report.checks.iter().all(|check| check.outcome == Outcome::Passed),
        "{}\n{}",
        report.matrix(),
        report.failures_text()
    );
}

#[test]
fn each_mistake_fails_the_check_meant_for_it() {
    let missed = MISTAKES.iter().filter_map(|(mode, name, words)| {
        let check = check(mode, name);
        let said = format!("{:?} {:?}", check.expected, check.happened);
        (check.outcome != Outcome::Failed || !said.contains(words))
            .then(|| format!("{mode}: {name} {}: {said}", check.outcome))
    });
    let missed: Vec<String> = missed.collect();
    assert!(missed.is_empty(), "{}", missed.join("\n"));
}

#[test]
fn the_seed_of_a_failed_random_run_repeats_it_at_once() {
    let first = check("failed-look-up-is-empty", "faults-random");
    let mut again = options("failed-look-up-is-empty", &["faults-random"]);
    again.seed = first.seed;
    let again = run_with(&again).checks.remove(0);
    assert_eq!(
        (again.cases, &again.happened, &again.steps),
        (Some(1), &first.happened, &first.steps)
    );
}

#[test]
fn a_failure_gives_the_rule_the_expectation_the_outcome_and_the_requests() {
    let text = check("resends-blindly", "faults-create").failure_text();
    for part in [
        "rule      Whichever request",
        "expected  when request 2 is done, and the reply lost",
        "happened  ",
        "POST https://api.upcloud.com/1.3/server -> no reply",
        "[injected: done, and the reply lost]",
    ] {
        assert!(text.contains(part), "no {part:?} in:\n{text}");
    }
}
