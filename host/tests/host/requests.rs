//! Retries, redirects and the rate budget.

use std::time::Duration;

use geass_host::model::ErrorKind;
use geass_host::transport::Failure;
use tokio::time::Instant;

use crate::support::*;

#[tokio::test(start_paused = true)]
async fn a_read_is_retried_with_growing_waits() {
    let mut times = Vec::new();
    let cloud = Cloud::new(move |_| {
        times.push(Instant::now());
        match times[..] {
            [_] => reply(503, "busy"),
            [_, _] => Err(Failure::MaybeSent("reset".into())),
            [first, .., last] => reply(200, last - first >= Duration::from_millis(600)),
            [] => unreachable!(),
        }
    });
    assert_eq!(connect("behave", &cloud).verify().await.unwrap().name, "true");
}

#[tokio::test(start_paused = true)]
async fn a_write_is_sent_again_only_if_it_never_left() {
    for (outcome, tries, kind, written) in [
        (Err(Failure::MaybeSent("reset".into())), 1, ErrorKind::OutcomeUnknown, true),
        (reply(500, "oops"), 1, ErrorKind::OutcomeUnknown, true),
        (reply(429, "slow"), 1, ErrorKind::Throttled, false),
        (reply(403, "no"), 1, ErrorKind::Permission, false),
        (Err(Failure::NotSent("refused".into())), 3, ErrorKind::Unavailable, false),
    ] {
        let cloud = Cloud::new(move |_| outcome.clone());
        let error = create(&connect("send POST /things", &cloud)).await.unwrap_err();
        assert_eq!(
            (cloud.seen().len(), error.kind, error.may_have_written),
            (tries, kind, written),
            "{error}"
        );
    }
}

#[tokio::test(start_paused = true)]
async fn a_redirect_within_the_origin_passes_the_allow_list_again() {
    let moving_to = |place: &'static str| {
        Cloud::new(move |request| {
            if request.url.ends_with("/things") {
                reply_with(301, &[("location", place)], "")
            } else {
                reply(200, "there")
            }
        })
    };
    assert_eq!(connect("behave", &moving_to("/v1/things/7")).verify().await.unwrap().name, "there");
    for place in ["/v1/secrets", "http://api.cloud.test/v1/things/7", "/v1/things"] {
        assert_eq!(
            connect("behave", &moving_to(place)).verify().await.unwrap_err().kind,
            ErrorKind::Denied,
            "{place}"
        );
    }
}

#[tokio::test(start_paused = true)]
async fn a_throttled_connection_sends_nothing_until_the_wait_is_over() {
    let mut first = true;
    let cloud = Cloud::new(move |_| {
        if std::mem::take(&mut first) {
            reply_with(429, &[("Retry-After", "60")], "slow down")
        } else {
            reply(200, "fine")
        }
    });
    let connection = connect("behave", &cloud);
    assert_eq!(connection.verify().await.unwrap_err().retry_after, Some(Duration::from_secs(60)));
    tokio::time::sleep(Duration::from_secs(20)).await;
    let error = connection.verify().await.unwrap_err();
    assert_eq!(
        (error.kind, error.retry_after),
        (ErrorKind::Throttled, Some(Duration::from_secs(40)))
    );
    assert_eq!((cloud.seen().len(), connection.budget_left()), (1, Some(0)));
    tokio::time::sleep(Duration::from_secs(40)).await;
    assert!(connection.verify().await.is_ok());
}

#[tokio::test(start_paused = true)]
async fn the_budget_follows_what_the_cloud_says_is_left() {
    let mut remaining = Some("2");
    let cloud = Cloud::new(move |_| {
        reply_with(
            200,
            &Vec::from_iter(remaining.take().map(|left| ("RateLimit-Remaining", left))),
            "",
        )
    });
    let connection = connect("behave", &cloud);
    connection.verify().await.unwrap();
    assert_eq!(connection.budget_left(), Some(2));

    // The two that are left are reserved for deletes, and so is one in five of those that come
    // back. Twelve calls get their turn within 15 seconds, and the rest are told to come back.
    let outcomes = futures_util::future::join_all((0..30).map(|_| connection.verify())).await;
    assert_eq!(outcomes.iter().filter(|outcome| outcome.is_ok()).count(), 12);
    assert!(
        outcomes
            .iter()
            .flat_map(|outcome| outcome.as_ref().err())
            .all(|error| error.kind == ErrorKind::Throttled)
    );
    assert_eq!(cloud.seen().len(), 13);
}
