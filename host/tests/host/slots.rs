//! Calls take turns in the same address space, and no call can tell.

use std::sync::Arc;
use std::time::Duration;

use futures_util::future::join_all;
use geass_host::model::ErrorKind;
use geass_host::{Connection, ConnectionConfig, Driver, DriverFile, Limits};
use memchr::memmem::{find, find_iter};

use crate::support::*;

const MARK: &str = "left-by-another-call";
/// More than the host has slots for.
const CROWD: usize = 40;

/// On a host of its own, so that each call gets the slot of the one before.
fn alone() -> Driver {
    new_host().load(&DriverFile::parse(component()).unwrap()).unwrap()
}

fn connect_to(driver: &Driver, mode: &str, config: ConnectionConfig) -> Connection {
    let mut roomy = Limits::default();
    roomy.request_bytes = 16 << 20;
    driver
        .connect(config.limits(roomy).credential("mode", mode).credential("token", TOKEN))
        .unwrap()
}

fn distant(cloud: &Arc<Cloud>) -> ConnectionConfig {
    offline(cloud).transport(Arc::new(Distant(cloud.clone())))
}

#[tokio::test(start_paused = true)]
async fn nothing_of_a_call_is_left_for_the_next_however_it_ended() {
    let driver = alone();
    let memory_of_a_call = async || {
        let cloud = Cloud::calm();
        create(&connect_to(&driver, "grow-and-dump-memory", offline(&cloud))).await.unwrap();
        cloud.seen().remove(0).body
    };
    let size = memory_of_a_call().await.len();

    let cloud = Cloud::new(|_| reply(200, format!("{MARK}-dump")));
    create(&connect_to(&driver, "scribble", offline(&cloud))).await.unwrap();
    let marks: Vec<usize> = find_iter(&cloud.seen()[1].body, MARK).collect();
    assert!(marks.len() > 80_000 && marks.last() < Some(&size), "the search would find them");

    for (end, expected) in [("return", Some(true)), ("panic", Some(false)), ("hang", None)] {
        let cloud = Cloud::new(move |_| reply(200, format!("{MARK}-{end}")));
        let scribbler = connect_to(&driver, "scribble", offline(&cloud));
        let ended = tokio::time::timeout(Duration::from_secs(5), scribbler.verify()).await;
        assert_eq!(ended.ok().map(|it| it.is_ok()), expected, "{end}");

        let past_the_end = connect_to(&driver, "read-past-the-end", offline(&cloud)).verify().await;
        assert!(past_the_end.unwrap_err().message.contains("out of bounds"), "{end}");
        let next = memory_of_a_call().await;
        assert_eq!((next.len(), find(&next, MARK.as_bytes())), (size, None), "{end}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_crowd_of_calls_is_under_way_at_once_and_each_writes_once() {
    let cloud = Cloud::calm();
    let connection = connect_to(&alone(), "send POST /things", distant(&cloud));
    let machine = geass_host::model::MachineRef::new("1", "prod".parse().unwrap());
    let started = tokio::time::Instant::now();
    for outcome in join_all((0..CROWD).map(|_| connection.delete(&machine))).await {
        outcome.unwrap();
    }
    assert_eq!((cloud.seen().len(), started.elapsed().as_secs()), (CROWD, 1));
}

#[tokio::test(start_paused = true)]
async fn a_call_beyond_the_slots_keeps_its_limits_and_its_secrets() {
    let driver = alone();
    let sleeper = connect_to(&driver, "sleep", offline(&Cloud::calm()));
    let calls_beyond = async {
        tokio::time::sleep(Duration::from_secs(1)).await;
        let mut tight = Limits::default();
        (tight.compute, tight.memory_bytes) = (Duration::from_millis(100), 16 << 20);
        for (mode, words) in [("loop", "`compute`"), ("hog", "`memory_bytes`")] {
            let config = offline(&Cloud::calm()).limits(tight.clone());
            let config = config.credential("mode", mode).credential("token", TOKEN);
            let error = driver.connect(config).unwrap().verify().await.unwrap_err();
            assert!(error.kind == ErrorKind::DriverFault && error.message.contains(words));
        }

        let teller = connect_to(&driver, "tell-user-data", offline(&Cloud::calm()));
        let mut request = request();
        request.user_data = "#cloud-config\npassword: hunter2-hunter2-hunter2".to_owned();
        create_in(&teller, &request, &mut teller.new_attempt()).await.unwrap_err().message
    };
    tokio::select! {
        biased;
        _ = join_all((0..CROWD).map(|_| sleeper.verify())) => panic!("the slots came free"),
        told = calls_beyond => assert_eq!(told.trim_end_matches('='), "[redacted]"),
    }
}
