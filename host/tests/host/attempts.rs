//! What the host saves around a create, and what it makes of "not found".

use std::cell::RefCell;
use std::time::Duration;

use geass_host::model::{Attempt, Deletion, Error, ErrorKind, MachineRef, State};
use geass_host::transport::Failure;

use crate::support::*;

const LAG: Duration = Duration::from_secs(30);
const LATE: Duration = Duration::from_secs(120);

fn losing_replies() -> std::sync::Arc<Cloud> {
    Cloud::new(|_| Err(Failure::MaybeSent("reset".into())))
}

#[tokio::test(start_paused = true)]
async fn nothing_is_sent_unless_the_attempt_is_saved() {
    let cloud = Cloud::calm();
    let connection = connect("send POST /things", &cloud);
    let mut attempt = connection.new_attempt();
    let outcome = connection
        .create(&request(), &mut attempt, |_| async { Err(Error::invalid("disk full")) })
        .await;
    assert_eq!(outcome.unwrap_err().message, "disk full");
    assert!(cloud.seen().is_empty() && !attempt.may_have_machine());
}

#[tokio::test(start_paused = true)]
async fn the_lag_counts_from_the_latest_send_and_waiting_does_not_extend_it() {
    let cloud = losing_replies();
    let connection = connect("send POST /things", &cloud);
    let mut attempt = connection.new_attempt();
    for sends in 1..=2 {
        create_in(&connection, &request(), &mut attempt).await.unwrap_err();
        for waited in [10, 20] {
            tokio::time::sleep(Duration::from_secs(10)).await;
            let error = create_in(&connection, &request(), &mut attempt).await.unwrap_err();
            assert_eq!(error.retry_after, Some(LATE + LAG - Duration::from_secs(waited)));
        }
        assert_eq!(cloud.seen().len(), sends);
        tokio::time::sleep(LATE + Duration::from_secs(10)).await;
    }
}

#[tokio::test(start_paused = true)]
async fn after_a_crash_a_repeat_waits_only_as_long_as_the_last_save_says() {
    let saves = RefCell::new(Vec::new());
    let connection = connect("send POST /things", &Cloud::calm());
    let save = |attempt| {
        saves.borrow_mut().push(attempt);
        async { Ok(()) }
    };
    connection.create(&request(), &mut connection.new_attempt(), save).await.unwrap();

    // Before any request; with the write on its way; once it was answered.
    let waits = [None, Some(LATE + LAG), Some(LAG)];
    assert_eq!(saves.borrow().len(), waits.len());
    for (mut survivor, wait) in saves.take().into_iter().zip(waits) {
        let restarted = connect("send POST /things", &Cloud::calm());
        let error = create_in(&restarted, &request(), &mut survivor).await.err();
        assert_eq!(error.and_then(|error| error.retry_after), wait);
    }
}

#[tokio::test(start_paused = true)]
async fn a_write_stays_unsent_if_its_mark_cannot_be_saved() {
    let cloud = Cloud::calm();
    let connection = connect("send POST /things", &cloud);
    let save = |attempt: Attempt| async move {
        if attempt.may_have_machine() { Err(Error::invalid("disk full")) } else { Ok(()) }
    };
    let outcome = connection.create(&request(), &mut connection.new_attempt(), save).await;
    assert_eq!((outcome.unwrap_err().message.as_str(), cloud.seen().len()), ("disk full", 0));
}

#[tokio::test(start_paused = true)]
async fn a_repeat_with_a_known_id_makes_no_machine_however_long_the_look_up_lags() {
    let cloud = Cloud::calm();
    let connection = connect("send POST /things", &cloud);
    let mut attempt = connection.new_attempt();
    create_in(&connection, &request(), &mut attempt).await.unwrap();
    tokio::time::sleep(LATE * 10).await;
    let outcome = connection.resume(&request(), Some("1"), &mut attempt, async |_| Ok(())).await;
    assert_eq!((outcome.unwrap_err().kind, cloud.seen().len()), (ErrorKind::OutcomeUnknown, 1));
}

#[tokio::test(start_paused = true)]
async fn another_attempt_at_the_name_waits_for_the_lag_too() {
    let connection = connect("send POST /things", &Cloud::calm());
    create(&connection).await.unwrap();
    assert_eq!(create(&connection).await.unwrap_err().kind, ErrorKind::OutcomeUnknown);
}

#[tokio::test(start_paused = true)]
async fn only_a_definite_refusal_begins_a_new_attempt() {
    for (mode, is_new) in [("tell-user-data", true), ("send POST /things", false)] {
        let connection = connect(mode, &losing_replies());
        let mut attempt = connection.new_attempt();
        let key = attempt.key.clone();
        create_in(&connection, &request(), &mut attempt).await.unwrap_err();
        assert_eq!((attempt.key != key, attempt.may_have_machine()), (is_new, !is_new), "{mode}");
    }
}

#[tokio::test(start_paused = true)]
async fn not_found_is_gone_only_after_the_lag() {
    let connection = connect("behave", &Cloud::calm());
    let machine = MachineRef::new("1", "prod".parse().unwrap()).created_at(connection.now());
    for (state, deletion) in [(State::Pending, Deletion::InProgress), (State::Gone, Deletion::Gone)]
    {
        assert_eq!(connection.get(&machine).await.unwrap().state, state);
        assert_eq!(connection.delete(&machine).await.unwrap(), deletion);
        tokio::time::sleep(LAG).await;
    }
}
