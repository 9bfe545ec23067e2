//! A misbehaving driver gets a clear error, and costs nobody else anything.

use std::sync::Arc;
use std::time::Duration;

use geass_host::model::{ErrorKind, ListRequest, MachineRef};
use geass_host::{Limits, SeededRandom};
use serde_json::{Value, json};

use crate::support::*;

fn tight() -> Limits {
    let mut limits = Limits::default();
    limits.compute = Duration::from_millis(500);
    limits.memory_bytes = 16 << 20;
    limits.requests = 50;
    limits.reply_bytes = 1000;
    limits
}

#[tokio::test(start_paused = true)]
async fn each_misbehaviour_is_named_while_other_calls_carry_on() {
    use ErrorKind::{Denied, DriverFault};
    for (mode, kind, words) in [
        ("loop", DriverFault, "limit `compute`"),
        ("sleep", DriverFault, "limit `deadline`"),
        ("hog", DriverFault, "limit `memory_bytes`"),
        ("recurse", DriverFault, "call stack exhausted"),
        ("panic", DriverFault, "on purpose"),
        ("log-flood", DriverFault, "limit `log_bytes`"),
        ("request-flood", DriverFault, "limit `requests`"),
        ("lock-flood", DriverFault, "limit `locks`"),
        ("huge-request", DriverFault, "limit `request_bytes`"),
        ("send GET /things/huge", DriverFault, "limit `reply_bytes`"),
        (
            "send GET https://elsewhere.test/v1/things",
            Denied,
            "does not declare the host https://elsewhere.test",
        ),
        ("send GET /secrets", Denied, "does not declare the call GET /v1/secrets"),
        ("send DELETE /things/1", Denied, "does not declare the call DELETE"),
        ("ignore-denial", Denied, "does not declare the call"),
        ("send POST /things", Denied, "is a write, and list may only read"),
        ("send GET /things/../things", Denied, ". or .. segment"),
        ("forge-key", Denied, "header x-api-key, which only the host may set"),
        ("forge-authorization", Denied, "header authorization"),
        ("forge-host", Denied, "header host"),
        ("send GET /things/moved", Denied, "redirected to https://elsewhere.test"),
        ("send GET /things/echo", Denied, "repeats a secret"),
        ("list-foreign", DriverFault, "lacks the label geass-cluster=prod"),
    ] {
        let cloud = Cloud::new(|request| match request.url.rsplit('/').next().unwrap() {
            "huge" => reply(200, "x".repeat(1001)),
            "moved" => reply_with(302, &[("Location", "https://elsewhere.test/v1/things")], ""),
            "echo" => reply(200, request.header("x-api-key").unwrap()),
            _ => reply(200, "fine"),
        });
        let bad = connect_with(mode, offline(&cloud).limits(tight()));
        let good = connect("behave", &Cloud::calm());
        let listing = ListRequest::new("prod".parse().unwrap());
        let (refused, served) = tokio::join!(bad.list(&listing), good.verify());

        let error = refused.expect_err(mode);
        assert!(error.kind == kind && error.message.contains(words), "{mode}: {error:?}");
        assert!(!error.may_have_written && !error.message.contains(TOKEN), "{mode}: {error:?}");
        assert_eq!(served.unwrap().name, "fine", "{mode}");
        for request in cloud.seen() {
            assert!(
                request.method == "GET"
                    && request.url.starts_with("https://api.cloud.test/v1/things"),
                "{mode}"
            );
        }
    }
}

#[tokio::test]
async fn a_spinning_driver_does_not_hold_up_its_thread() {
    let spinning = connect("loop", &Cloud::calm());
    let good = connect("behave", &Cloud::calm());
    tokio::select! {
        biased;
        ended = spinning.verify() => panic!("the loop ended first: {ended:?}"),
        served = good.verify() => assert!(served.is_ok()),
    }
}

#[tokio::test(start_paused = true)]
async fn only_create_and_delete_may_write() {
    let connection = connect("send POST /things", &Cloud::calm());
    let machine = MachineRef::new("1", "prod".parse().unwrap());
    assert_eq!(connection.verify().await.unwrap_err().kind, ErrorKind::Denied);
    assert_eq!(connection.sizes(None).await.unwrap_err().kind, ErrorKind::Denied);
    assert_eq!(connection.get(&machine).await.unwrap_err().kind, ErrorKind::Denied);
    assert!(create(&connection).await.is_ok() && connection.delete(&machine).await.is_ok());
}

#[tokio::test(start_paused = true)]
async fn wasi_has_nothing_behind_it_but_the_hosts_time_and_randomness() {
    let look = async |seed| {
        let config = offline(&Cloud::calm()).random(Arc::new(SeededRandom::new(seed)));
        serde_json::from_str::<Value>(&connect_with("wasi", config).verify().await.unwrap().name)
            .unwrap()
    };
    let (seen, same_seed, other_seed) = (look(7).await, look(7).await, look(8).await);
    let nothing = json!({
        "variables": 0, "arguments": 0, "folders": 0, "tcp": false, "udp": false, "names": false,
        "seconds": START_MS / 1000, "random": same_seed["random"],
    });
    assert_eq!(seen, nothing);
    assert_ne!(seen["random"], other_seed["random"]);
}

#[tokio::test(start_paused = true)]
async fn a_lock_keeps_calls_apart_and_ends_with_its_call() {
    let cloud = Cloud::calm();
    let connection = connect("hold-lock", &cloud);
    let [one, two] = ["1", "2"].map(|id| MachineRef::new(id, "prod".parse().unwrap()));
    let (first, second) = tokio::join!(connection.delete(&one), connection.delete(&two));
    assert!(first.is_ok() && second.is_ok());
    let methods: Vec<String> = cloud.seen().into_iter().map(|request| request.method).collect();
    assert_eq!(methods, ["POST", "GET", "POST", "GET"]);
}

#[tokio::test(start_paused = true)]
async fn the_cache_belongs_to_one_connection_and_expires() {
    let (ours, theirs) = (connect("count", &Cloud::calm()), connect("count", &Cloud::calm()));
    for (connection, count) in [(&ours, "1"), (&ours, "2"), (&theirs, "1")] {
        assert_eq!(connection.verify().await.unwrap().name, count);
    }
    tokio::time::sleep(Duration::from_secs(61)).await;
    assert_eq!(ours.verify().await.unwrap().name, "1");

    let mut no_room = Limits::default();
    no_room.cache_bytes = 10;
    let cramped = connect_with("count", offline(&Cloud::calm()).limits(no_room));
    cramped.verify().await.unwrap();
    assert_eq!(cramped.verify().await.unwrap().name, "1");
}

#[tokio::test(flavor = "multi_thread")]
async fn calls_can_be_spawned_on_any_thread() {
    let connection = connect("behave", &Cloud::calm());
    let calls = (0..50).map(|_| {
        let connection = connection.clone();
        tokio::spawn(async move { create(&connection).await.map(|created| created.machine.id) })
    });
    for outcome in futures_util::future::join_all(calls).await {
        assert_eq!(outcome.unwrap().unwrap(), "fine");
    }
}
