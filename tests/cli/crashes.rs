//! Commands that are killed, interrupted or run side by side.

use std::fs;
use std::process::Command;

use serde_json::json;

use crate::cloud::{Cloud, Moment};
use crate::user::{User, create_line, finish, kill, text};

/// For each request of a create, and each side of it: a user whose create was killed there.
fn killed_creates(provider: &'static str) -> impl Iterator<Item = (Cloud, User)> {
    let cloud = Cloud::start(provider);
    let user = User::of(&cloud);
    let before = cloud.requests();
    user.run(&create_line("web", &cloud)).ok();
    let requests = cloud.requests() - before;
    assert!(requests > 0);
    // One more, for the first look of --wait.
    let points = (0..=requests).flat_map(|n| [(n, Moment::Before), (n, Moment::After)]);
    points.filter_map(move |(requests_to_pass, moment)| {
        println!("{provider}: killed {moment:?} request {requests_to_pass}");
        let cloud = Cloud::start(provider);
        let user = User::of(&cloud);
        let held = cloud.hold(requests_to_pass, moment);
        let mut child = user.start(&format!("{} --wait", create_line("web", &cloud)));
        if !held.is_reached_by(&mut child) {
            finish(child).ok();
            return None;
        }
        kill(child);
        Some((cloud, user))
    })
}

#[test]
fn a_create_killed_at_any_request_ends_with_one_machine_and_its_host_key() {
    for (cloud, user) in ["hetzner", "webhook"].into_iter().flat_map(killed_creates) {
        let ran = user.run(&format!("{} --wait -o json", create_line("web", &cloud))).ok();
        assert_eq!(cloud.billing().len(), 1);
        let key = ran.pinned_key(&text(&ran.json()["publicIPv4"])).expect("a key is pinned");
        assert!(cloud.user_data("web").contains(&key));
    }
}

#[test]
fn a_machine_taken_away_during_its_set_up_is_reported_and_its_disk_is_listed() {
    let cloud = Cloud::start("upcloud");
    let user = User::of(&cloud);
    cloud.reclaim_once_made("web");
    assert!(user.error(&create_line("web", &cloud)).1.contains("is gone"));
    assert_eq!(cloud.billing().iter().map(|it| text(&it["kind"])).collect::<Vec<_>>(), ["disk"]);
    assert_eq!(user.json("machines list -c work")[0]["state"], "terminating");
    user.run("machines delete web -c work --wait --yes").ok();
    assert!(cloud.billing().is_empty());
}

#[test]
fn what_a_killed_create_made_is_deleted_by_its_name() {
    for (cloud, user) in killed_creates("hetzner") {
        if !cloud.billing().is_empty() {
            assert_eq!(user.error("connections remove work").0, "conflict");
        }
        // A write that never arrived could otherwise still do so.
        if cloud.billing().is_empty() {
            user.age_journal(121);
        }
        assert_eq!(user.json("machines delete web -c work --yes --timeout 100")["state"], "gone");
        assert!(cloud.billing().is_empty());
        user.run("connections remove work").ok();
    }
}

#[test]
fn a_killed_create_is_neither_resumed_nor_replaced_by_another_request() {
    let cloud = Cloud::start("webhook");
    let (user, create) = (User::of(&cloud), create_line("web", &cloud));
    let held = cloud.hold(0, Moment::Before);
    let child = user.start(&create);
    held.wait();
    user.run("connections remove work").exits(1).says("being created");
    kill(child);
    let other = create.replace(&cloud.info("size"), &cloud.info("otherSize"));
    user.run(&other)
        .exits(1)
        .says("may exist with other options (size)")
        .says("machines delete web");
    assert!(cloud.billing().is_empty());
    // By now the first request can no longer arrive.
    user.age_journal(600);
    user.run(&other).ok();
    assert_eq!(cloud.inspect("web")["size"], cloud.info("otherSize"));
}

#[test]
fn ctrl_c_and_the_timeout_say_how_to_go_on() {
    let cloud = Cloud::start("webhook");
    let (user, create) = (User::of(&cloud), create_line("web", &cloud));
    let held = cloud.hold(0, Moment::After);
    let child = user.start(&create);
    held.wait();
    let signal = format!("kill -INT {}", child.id());
    assert!(Command::new("sh").args(["-c", &signal]).status().unwrap().success());
    finish(child).exits(1).says("interrupted").says("Run the same command again");

    let held = cloud.hold(0, Moment::After);
    let (kind, message) = user.error(&format!("{create} --timeout 1"));
    assert!(kind == "timeout" && message.contains("Run the same command again"), "{message}");
    // The timeout may have come before the first request.
    drop(held);
    user.run(&create).ok();
    assert_eq!(cloud.billing().len(), 1);
}

#[test]
fn a_killed_add_leaves_a_whole_connection_or_none() {
    let cloud = Cloud::start("hetzner");
    let user = User::of(&cloud);
    let held = cloud.hold(0, Moment::Before);
    let child = user.start(&user.add_line("asking", &cloud));
    held.wait();
    kill(child);
    assert_eq!(user.json("connections show asking")["status"], "not checked yet");
    user.run("connections verify asking").ok();

    // What a kill in the middle of the write leaves.
    let draft = user.home().join("connections/writing.json.new");
    fs::write(&draft, "{\"version\": 1, \"prov").unwrap();
    assert_eq!(user.json("connections list").as_array().unwrap().len(), 2);
    user.run(&user.add_line("writing", &cloud)).ok();
    assert!(!draft.exists());
}

#[test]
fn adds_side_by_side_all_arrive_and_one_name_has_one_winner() {
    let (cloud, user) = (Cloud::start("hetzner"), User::new());
    let lines = ["a", "b", "c", "d", "same", "same", "same", "same"]
        .map(|name| user.add_line(name, &cloud));
    let results = lines.map(|line| user.start(&line)).map(finish);
    assert_eq!(results.iter().filter(|ran| ran.code == Some(0)).count(), 5, "{results:?}");
    assert_eq!(results.iter().filter(|ran| ran.err.contains("already exists")).count(), 3);
    let listed = user.json("connections list");
    let statuses: Vec<_> = listed.as_array().unwrap().iter().map(|one| &one["status"]).collect();
    assert_eq!(statuses, [&json!("accepted"); 5]);
}
