//! Replies that the simulation never gives. `geass conformance` tests the rest.

use geass_sdk::prelude::*;
use geass_sdk::testing::FakeHost;

use crate::Cloud;

/// What `get` makes of one reply.
fn get(status: u16, body: impl ToString) -> Result<Option<Machine>> {
    let reply = Response::new(status, body);
    let mut wanted = MachineRef::default();
    (wanted.id, wanted.cluster) = ("7".into(), "ours".into());
    FakeHost::new(move |_| reply.clone()).run(|| Cloud::new()?.get(&wanted))
}

fn refusal(code: &str) -> Value {
    json!({ "error": { "code": code, "message": "words" } })
}

#[test]
fn an_unknown_status_is_pending() {
    let server = json!({
        "id": "7", "status": "migrating", "region": "north1", "plan": "small",
        "labels": Labels::of_cluster("ours"), "created": "2026-01-01T00:00:00Z",
    });
    assert_eq!(get(200, json!({ "server": server })).unwrap().unwrap().state, State::Pending);
}

#[test]
fn only_the_clouds_own_word_says_that_a_machine_is_gone() {
    assert_eq!(get(404, refusal("not_found")), Ok(None));
    assert!(get(404, refusal("no_route")).is_err());
    assert!(get(404, "<html>Not Found</html>").is_err());
}

#[test]
fn the_code_decides_the_kind_before_the_status() {
    assert_eq!(get(403, refusal("server_limit")).unwrap_err().kind, ErrorKind::Quota);
    assert_eq!(get(403, refusal("forbidden")).unwrap_err().kind, ErrorKind::Permission);
}
