//! Late requests, other credentials, other stores, and a store that cannot be written.

use std::fs;

use serde_json::json;

use crate::cloud::{Cloud, OTHER_PROJECT};
use crate::user::{User, create_line, finish, kill, text, walk};

/// A user whose create was killed while its request to make the machine was on the way.
fn with_a_late_create(provider: &'static str) -> (Cloud, User, crate::cloud::Held) {
    let cloud = Cloud::start(provider);
    let user = User::of(&cloud);
    let held = cloud.delay_create("tardy");
    let mut child = user.start(&create_line("tardy", &cloud));
    assert!(held.is_reached_by(&mut child));
    kill(child);
    (cloud, user, held)
}

#[test]
fn a_delete_waits_for_a_create_that_is_still_on_its_way() {
    let (cloud, user, held) = with_a_late_create("hetzner");
    assert_eq!(user.error("machines delete tardy -c work --yes --timeout 1").0, "timeout");
    assert_eq!(user.json("machines delete tardy -c work --yes --no-wait")["state"], "terminating");
    assert_eq!(user.error("connections remove work").0, "conflict");

    // It ends once the machine shows, long before the request could no longer arrive.
    let delete = user.start("machines delete tardy -c work --yes --timeout 100");
    held.deliver();
    finish(delete).ok();
    assert!(cloud.billing().is_empty());
}

#[test]
fn a_repeat_makes_no_second_machine_while_the_first_request_can_still_arrive() {
    let (cloud, user, held) = with_a_late_create("digitalocean");
    let create = create_line("tardy", &cloud);
    // Past the cloud's visibility lag.
    user.age_journal(25);
    user.run(&format!("{create} --timeout 2")).exits(1).says("Run the same command again");
    assert!(cloud.billing().is_empty());
    held.deliver();
    user.run(&create).ok();
    assert_eq!(cloud.billing().len(), 1);
}

#[test]
fn a_clock_set_back_does_not_hold_a_name_for_longer_than_a_late_request_would() {
    let (cloud, user, _never_delivered) = with_a_late_create("hetzner");
    user.age_journal(-86_400);
    assert_eq!(user.json("machines delete tardy -c work --yes --no-wait")["state"], "terminating");
    user.age_journal(121);
    assert_eq!(user.json("machines delete tardy -c work --yes --no-wait")["state"], "gone");
    assert!(cloud.billing().is_empty());
}

#[test]
fn credentials_of_another_project_call_no_machine_gone() {
    for is_answered in [true, false] {
        let (cloud, user, held) = with_a_late_create("hetzner");
        held.deliver();
        if is_answered {
            user.run(&create_line("tardy", &cloud)).ok();
        }
        user.age_journal(200);
        user.write("other", OTHER_PROJECT);
        user.write("right", cloud.token());
        user.run("connections update work --credential-file token=other").ok().says("see none");
        for line in [
            "machines delete tardy -c work --yes".to_owned(),
            "machines get tardy -c work".to_owned(),
            create_line("tardy", &cloud),
        ] {
            user.run(&line).exits(1).says("geass connections confirm work");
        }
        user.run("connections remove work").exits(1).says("see none");

        user.run("connections update work --credential-file token=right").ok();
        assert_eq!(cloud.billing().len(), 1);
        user.run("machines delete tardy -c work --yes").ok();
        assert!(cloud.billing().is_empty());
    }
}

#[test]
fn a_person_can_confirm_credentials_that_see_no_machine() {
    let cloud = Cloud::start("hetzner");
    let user = User::of(&cloud);
    user.run(&create_line("web", &cloud)).ok();
    // As a store of release 1.0.0, which does not say which credentials made its machines.
    let places = walk(&user.home()).into_iter().find(|path| path.ends_with("places.json")).unwrap();
    fs::remove_file(places).unwrap();
    user.write("other", OTHER_PROJECT);
    user.run("connections update work --credential-file token=other").ok().says("see none");
    user.run("connections confirm work").exits(2).says("--yes");
    user.run("connections confirm work --yes").ok();
    assert_eq!(user.json("machines delete web -c work --yes")["state"], "gone");
}

#[test]
fn another_store_deletes_by_name_and_claims_no_deletion_that_it_did_not_make() {
    let cloud = Cloud::start("hetzner");
    let (first, second) = (User::of(&cloud), User::of(&cloud));
    first.run(&format!("{} --cluster shared", create_line("web", &cloud))).ok();
    let (kind, message) = second.error("machines delete web -c work --yes");
    assert!(kind == "invalid" && message.contains("in the cluster cli-"), "{message}");
    assert_eq!(cloud.billing().len(), 1);

    // A script that deletes what it has deleted already goes on.
    for user in [&second, &second, &first, &first] {
        assert_eq!(
            user.json("machines delete web -c work --cluster shared --yes")["state"],
            "gone"
        );
        assert!(cloud.billing().is_empty());
    }
    assert_eq!(second.json("machines delete 4711 -c work --yes")["state"], "gone");
}

#[test]
fn a_delete_ends_only_when_nothing_bills() {
    for provider in ["upcloud", "scaleway"] {
        let cloud = Cloud::start(provider);
        let user = User::of(&cloud);
        for name in ["a", "b"] {
            user.run(&format!("{} --wait", create_line(name, &cloud))).ok();
        }
        assert_eq!(user.json("machines delete a -c work --yes")["state"], "gone");
        assert!(cloud.billing().iter().all(|bill| bill["name"] == "b"));
        let stepped = user.run("machines delete b -c work --yes --no-wait -o json").ok();
        assert_eq!(stepped.says("geass machines delete").json()["state"], "terminating");
        assert_eq!(user.error(&create_line("b", &cloud)).0, "conflict");
    }
}

#[test]
fn a_finished_create_is_not_repeated_with_other_options() {
    let cloud = Cloud::start("hetzner");
    let (user, create) = (User::of(&cloud), create_line("web", &cloud) + " --cluster shared");
    let first = user.json(&create);
    assert!(!user.run(&create).ok().err.contains("warning"));
    user.write("own.sh", "#!/bin/sh\ntrue\n");
    let larger = create.replace(&cloud.info("size"), &cloud.info("otherSize"));
    for (user, line, words) in [
        (&user, larger.clone(), "(size)"),
        (&user, format!("{create} --user-data own.sh"), "(user data)"),
        (&user, format!("{create} --label a=b --multi-site"), "(labels, network)"),
        (&User::of(&cloud), larger.clone(), "(size)"),
    ] {
        let (kind, message) = user.error(&line);
        assert!(kind == "conflict" && message.contains(words), "{message}");
        assert!(message.contains(&text(&first["size"])), "{message}");
    }

    cloud.control("reclaim", json!({"name": "web"}));
    cloud.control("advance", json!({"ms": 5000}));
    assert_eq!(user.json(&larger)["size"], cloud.info("otherSize"));
    assert_eq!(cloud.billing().len(), 1);
}

#[test]
fn an_unknown_size_or_region_is_named_with_the_nearest() {
    let cloud = Cloud::start("hetzner");
    let (user, create) = (User::of(&cloud), create_line("web", &cloud));
    let mistyped = create.replace(&cloud.info("size"), "cx22");
    user.run(&mistyped).exits(1).says("unknown size \"cx22\"; did you mean").says("cx23");
    user.run(&format!("{create} --region fsn")).exits(1).says("the nearest first: fsn1");
}

#[test]
fn a_store_that_cannot_be_written_keeps_no_machine_billing() {
    let cloud = Cloud::start("hetzner");
    let user = User::of(&cloud);
    let id = text(&user.json(&create_line("a", &cloud))["id"]);
    user.run(&create_line("b", &cloud)).ok();
    // Modes do not stop root. No lock can be taken, and so nothing written, with a file in the way.
    fs::remove_dir_all(user.home().join("locks")).unwrap();
    fs::write(user.home().join("locks"), "").unwrap();

    assert_eq!(user.error(&create_line("c", &cloud)).0, "store");
    assert_eq!(user.json("machines list -c work").as_array().unwrap().len(), 2);
    for word in [id.as_str(), "b"] {
        assert_eq!(user.json(&format!("machines delete {word} -c work --yes"))["state"], "gone");
    }
    assert!(cloud.billing().is_empty());
}
