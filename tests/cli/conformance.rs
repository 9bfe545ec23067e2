//! `geass conformance` against what an author has: a file, a simulation, a service or an account.

use std::process::Command;

use serde_json::{Value, json};

use crate::cloud::{Cloud, Moment};
use crate::user::{User, finish, text};

fn results(checks: &Value) -> Vec<String> {
    checks
        .as_array()
        .unwrap()
        .iter()
        .map(|check| format!("{} {}", text(&check["scenario"]), text(&check["result"])))
        .collect()
}

#[test]
fn an_outside_component_runs_against_an_outside_simulation() {
    let (user, cloud) = (User::new(), Cloud::start("hetzner"));
    user.write("mine.wasm", geass_builtin::component("hetzner").unwrap());
    let only = "life-cycle,firewall-kept-equal,error-throttled,faults-get";
    let checks =
        user.json(&format!("conformance --driver mine.wasm --sim {} --only {only}", cloud.url));
    let expected = [
        "life-cycle passed",
        "firewall-kept-equal passed",
        "error-throttled passed",
        "faults-get passed",
    ];
    assert_eq!(results(&checks), expected);
    assert!(cloud.requests() > 0 && cloud.billing().is_empty());
}

#[test]
fn a_failure_exits_1_with_reports_and_the_command_that_repeats_it() {
    let user = User::new();
    let line = "conformance --driver hetzner --only life-cycle --size nonesuch --junit out/j.xml --html out/r.html -o json";
    let checks = user.run(line).exits(1).says("0 passed, 1 failed").json();
    let repeat = text(&checks[0]["repeat"]);
    assert_eq!(
        repeat,
        "geass conformance --driver hetzner --size nonesuch --only life-cycle --seed 0"
    );
    assert!(
        user.run(repeat.strip_prefix("geass ").unwrap())
            .exits(1)
            .out
            .contains("FAILED hetzner life-cycle")
    );
    for report in ["j.xml", "r.html"] {
        assert!(
            std::fs::read_to_string(user.home().with_file_name("out").join(report))
                .unwrap()
                .contains(&repeat)
        );
    }
}

#[test]
fn nothing_passes_by_being_skipped_or_mistyped() {
    let user = User::new();
    user.run("conformance --driver webhook --only firewall-rules").exits(1).says("nothing ran");
    user.run("conformance --driver hetzner --only verify,vendor --require vendor").exits(1);
    user.run("conformance --driver hetzner --replay .").exits(1).says("nothing ran");
    user.run("conformance --only life-cylce").exits(1).says("did you mean \"life-cycle\"");
    user.run("conformance --vendor nowhere").exits(1).says("no such folder");
}

#[test]
fn a_webhook_service_with_no_control_routes_is_checked_against_the_contract() {
    let (user, cloud) = (User::new(), Cloud::start("webhook"));
    cloud.hide_controls();
    let url = cloud.pairs("credentials").into_iter().find(|(key, _)| key == "url").unwrap().1;
    let line = format!(
        "conformance --driver webhook --sim {url} --only life-cycle,other-cluster,twenty-side-by-side,faults-create -o json"
    );
    let ran =
        finish(user.command(&line).env("GEASS_CREDENTIAL_TOKEN", cloud.token()).spawn().unwrap());
    let expected = [
        "life-cycle passed",
        "twenty-side-by-side skipped",
        "other-cluster passed",
        "faults-create skipped",
    ];
    assert_eq!(results(&ran.ok().json()), expected);
    assert!(cloud.billing().is_empty());
    assert!(user.run(&line).exits(1).out.contains("failed as `credentials`"));
}

#[test]
fn an_account_is_used_only_with_consent_and_its_recordings_replay_without_it() {
    let cloud = Cloud::start("hetzner");
    let user = User::of(&cloud);
    let line = "conformance --connection work --max-machines 1 --only life-cycle,name-reuse,pools,error-quota --record kept";
    let before = cloud.requests();
    user.run(line).exits(2).says("--yes");
    assert_eq!(cloud.requests(), before);

    let expected =
        ["life-cycle passed", "name-reuse passed", "pools skipped", "error-quota skipped"];
    assert_eq!(results(&user.json(&format!("{line} --yes"))), expected);
    assert!(cloud.billing().is_empty());

    let before = cloud.requests();
    let replayed = user.json("conformance --driver hetzner --replay kept");
    assert_eq!(results(&replayed), ["replay-life-cycle passed", "replay-name-reuse passed"]);
    assert_eq!(cloud.requests(), before);
}

#[test]
fn a_piped_run_against_an_account_reports_every_check_as_it_ends() {
    let cloud = Cloud::start("hetzner");
    let line = "conformance --connection work --max-machines 1 --yes --only verify,sizes,faults,vendor,pools,error-quota,error-capacity";
    let mut ran = User::of(&cloud).run(line).ok().says("the account of the connection work");
    ran = ran.says("hetzner verify passed in ").says(" s; next: sizes").says("pools skipped (");
    for done in 1..=14 {
        ran = ran.says(&format!("[{done}/14] hetzner "));
    }
}

#[test]
fn an_account_is_cleaned_up_after_a_failure_and_after_ctrl_c() {
    let cloud = Cloud::start("hetzner");
    let user = User::of(&cloud);
    let line = format!(
        "conformance --connection work --max-machines 1 --yes --size {} --only life-cycle",
        cloud.info("size")
    );

    // The fourth request of a cluster's first create makes the machine.
    let held = cloud.hold(3, Moment::After);
    let run = user.start(&line);
    held.wait();
    assert_eq!(cloud.billing().len(), 1);
    assert!(
        Command::new("sh")
            .args(["-c", &format!("kill -INT {}", run.id())])
            .status()
            .unwrap()
            .success()
    );
    finish(run).exits(1).says("interrupted");
    assert!(cloud.billing().is_empty());

    cloud.control("fail-late", json!({}));
    user.run(&line).exits(1).says("1 failed");
    assert!(cloud.billing().is_empty());
}

#[test]
fn faults_are_injected_at_an_account_only_if_it_is_disposable() {
    let cloud = Cloud::start("hetzner");
    let user = User::of(&cloud);
    let line = "conformance --connection work --max-machines 8 --yes --sample 4 --seed 1 \
                --only faults-create,faults-get,faults-delete";
    user.run(line).exits(1).says("nothing ran");
    for check in user.json(&format!("{line} --disposable")).as_array().unwrap() {
        assert_eq!((&check["result"], &check["cases"]), (&json!("passed"), &json!(4)), "{check}");
    }
    assert_eq!((cloud.billing().len(), cloud.firewalls()), (0, 0));
}

#[test]
fn at_a_disposable_account_the_listing_shows_a_second_machine() {
    let (cloud, user) = (Cloud::start("upcloud"), User::new());
    user.write("broken.wasm", geass_test_guests::component("broken").unwrap());
    user.run("drivers install broken.wasm --yes --replace-built-in").ok();
    user.run(&format!("{} --credential mode=resends-blindly", user.add_line("work", &cloud))).ok();
    let line = "conformance --connection work --max-machines 24 --yes --disposable --sample 12 \
                --seed 1 --only faults-create -o json";
    let failure = &user.run(&format!("{line} --size {}", cloud.info("size"))).exits(1).json()[0];
    let expected = text(&failure["expected"]);
    assert!(expected.contains("is done, and") || expected.contains("is done long"), "{failure}");
    assert!(text(&failure["repeat"]).ends_with("--disposable"));
    assert!(cloud.billing().is_empty());
}

#[test]
fn a_simulation_is_compared_with_the_recordings_of_an_account() {
    let cloud = Cloud::start("hetzner");
    let user = User::of(&cloud);
    user.run(
        "conformance --connection work --max-machines 1 --yes --only life-cycle --record real",
    )
    .ok();
    let line = "conformance --driver hetzner --compare real --only compare -o json";
    let agreed = user.run(line).ok().json();
    assert_eq!(results(&agreed), ["compare-life-cycle passed"]);
    assert!(agreed[0]["counts"]["calls compared"].as_u64().unwrap() >= 5, "{agreed}");

    let path = user.home().with_file_name("real").join("hetzner/life-cycle.har");
    let recorded = std::fs::read_to_string(&path).unwrap();
    let changed = recorded.replace("\"status\":201", "\"status\":202");
    std::fs::write(&path, changed.replace(r#"\"public_net\":"#, r#"\"public\":"#)).unwrap();
    let happened = text(&user.run(line).exits(1).json()[0]["happened"]);
    for words in [
        "POST /servers: the cloud answered 202, and the simulation only [201]",
        "GET /servers/{id}, status 200: /server/public_net is always in the simulation's reply",
    ] {
        assert!(happened.contains(words), "{happened}");
    }
}
