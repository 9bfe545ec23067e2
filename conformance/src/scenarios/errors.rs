//! Each kind of error, since callers act on the kind.

use std::time::Duration;

use geass_model::{Deletion, Error, ErrorKind, Machine};
use serde_json::json;

use crate::harness::{Harness, Node};
use crate::verdict::{Expect, Verdict, ensure};

/// Expects a create to be refused as `kind`: at once, or later as the failure of the machine, which
/// it then gives.
pub(super) async fn expect_refusal(
    harness: &Harness,
    node: &Node,
    kind: ErrorKind,
) -> Verdict<Option<Machine>> {
    let machine = match harness.create(node).await {
        Ok(created) => harness.await_outcome(node, created.machine).await?,
        refused => return refused.must_fail("create", &[kind]).map(|_| None),
    };
    let outcome = match &machine.failure {
        Some(failure) => Err(Error::new(failure.kind, &failure.message)),
        None => Ok(&machine),
    };
    outcome.must_fail("create, or later the machine,", &[kind])?;
    Ok(Some(machine))
}

pub async fn credentials(harness: &Harness) -> Verdict {
    harness.needs(&["revoke"])?;
    let node = harness.node("web")?;
    harness.connection().verify().await.must("verify")?;
    harness.switch("revoke", true).await?;
    let kind = &[ErrorKind::Credentials];
    harness.once(harness.connection().verify()).await.must_fail("verify", kind)?;
    harness.create_once(&node).await.must_fail("create", kind)?;
    harness.list_once(&harness.listing(&harness.cluster)).await.must_fail("list", kind)?;
    harness.switch("revoke", false).await
}

pub async fn permission(harness: &Harness) -> Verdict {
    harness.needs(&["read-only"])?;
    let node = harness.node("web")?;
    let reference = harness.reference(&node, &harness.launch(&node).await?);
    harness.switch("read-only", true).await?;
    // A service of the user's own has one answer for credentials that are wrong or not enough.
    let kind = &[if harness.is_webhook() { ErrorKind::Credentials } else { ErrorKind::Permission }];
    harness.create_once(&harness.node("other")?).await.must_fail("create", kind)?;
    let mut waiting = harness.waiting();
    let deleted = loop {
        match harness.delete_once(&reference, node.name()).await? {
            Ok(Deletion::InProgress) if waiting.again(None).await => {}
            outcome => break outcome,
        }
    };
    deleted.must_fail("delete", kind)?;
    harness.switch("read-only", false).await
}

pub async fn quota(harness: &Harness) -> Verdict {
    harness.switch("quota", true).await?;
    expect_refusal(harness, &harness.node("web")?, ErrorKind::Quota).await.map(drop)
}

pub async fn capacity(harness: &Harness) -> Verdict {
    harness.switch("stock-out", true).await?;
    let mut node = harness.node("web")?;
    if let Some(failed) = expect_refusal(harness, &node, ErrorKind::Capacity).await? {
        harness.delete(&harness.reference(&node, &failed), node.name()).await?;
        node = harness.node("web")?;
    }
    match &harness.info.other_size {
        Some(fallback) => node.request.size.clone_from(fallback),
        None => harness.switch("stock-out", false).await?,
    }
    let machine = harness.launch(&node).await?;
    ensure!(
        machine.size == node.request.size,
        "the machine has the fallback size",
        "it is {}",
        machine.size
    );
    Ok(())
}

pub(super) fn expect_told_to_wait<T: std::fmt::Debug>(
    what: &str,
    outcome: Result<T, Error>,
) -> Verdict {
    let error = outcome.must_fail(what, &[ErrorKind::Throttled])?;
    let sensible = |wait| (Duration::from_millis(100)..=Duration::from_secs(600)).contains(&wait);
    ensure!(
        error.retry_after.is_some_and(sensible),
        "{what} says to wait, for at most ten minutes",
        "it says {:?}",
        error.retry_after
    );
    Ok(())
}

pub async fn throttled(harness: &Harness) -> Verdict {
    harness.needs(&["throttle", "advance"])?;
    let node = harness.node("web")?;
    harness.connection().verify().await.must("verify")?;
    harness.control("throttle", json!({ "ms": 120_000 })).await?;
    expect_told_to_wait("list", harness.list_once(&harness.listing(&harness.cluster)).await)?;
    expect_told_to_wait("create", harness.create_once(&node).await)?;
    harness.launch(&node).await.map(drop)
}
