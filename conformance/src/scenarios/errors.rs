//! Each kind of error, since callers act on the kind.

use std::time::Duration;

use geass_model::{Deletion, Error, ErrorKind, Machine};
use serde_json::json;

use crate::bench::{Bench, Node};
use crate::verdict::{Expect, Verdict, ensure};

/// Expects a create to be refused as `kind`: at once, or later as the failure of the machine, which
/// it then gives.
pub(super) async fn expect_refusal(
    bench: &Bench,
    node: &Node,
    kind: ErrorKind,
) -> Verdict<Option<Machine>> {
    let machine = match bench.create(node).await {
        Ok(created) => bench.await_outcome(node, created.machine).await?,
        refused => return refused.must_fail("create", &[kind]).map(|_| None),
    };
    let outcome = match &machine.failure {
        Some(failure) => Err(Error::new(failure.kind, &failure.message)),
        None => Ok(&machine),
    };
    outcome.must_fail("create, or later the machine,", &[kind])?;
    Ok(Some(machine))
}

pub async fn credentials(bench: &Bench) -> Verdict {
    bench.needs(&["revoke"])?;
    let node = bench.node("web")?;
    bench.connection().verify().await.must("verify")?;
    bench.switch("revoke", true).await?;
    let kind = &[ErrorKind::Credentials];
    bench.once(bench.connection().verify()).await.must_fail("verify", kind)?;
    bench.create_once(&node).await.must_fail("create", kind)?;
    bench.list_once(&bench.listing(&bench.cluster)).await.must_fail("list", kind)?;
    bench.switch("revoke", false).await
}

pub async fn permission(bench: &Bench) -> Verdict {
    bench.needs(&["read-only"])?;
    let node = bench.node("web")?;
    let reference = bench.reference(&node, &bench.launch(&node).await?);
    bench.switch("read-only", true).await?;
    // A service of the user's own has one answer for credentials that are wrong or not enough.
    let kind = &[if bench.is_users_own_service() {
        ErrorKind::Credentials
    } else {
        ErrorKind::Permission
    }];
    bench.create_once(&bench.node("other")?).await.must_fail("create", kind)?;
    let mut waiting = bench.waiting();
    let deleted = loop {
        match bench.delete_once(&reference, node.name()).await? {
            Ok(Deletion::InProgress) if waiting.again(None).await => {}
            outcome => break outcome,
        }
    };
    deleted.must_fail("delete", kind)?;
    bench.switch("read-only", false).await
}

pub async fn quota(bench: &Bench) -> Verdict {
    bench.switch("quota", true).await?;
    expect_refusal(bench, &bench.node("web")?, ErrorKind::Quota).await.map(drop)
}

pub async fn capacity(bench: &Bench) -> Verdict {
    bench.switch("stock-out", true).await?;
    let mut node = bench.node("web")?;
    if let Some(failed) = expect_refusal(bench, &node, ErrorKind::Capacity).await? {
        bench.delete(&bench.reference(&node, &failed), node.name()).await?;
        node = bench.node("web")?;
    }
    match &bench.info.other_size {
        Some(fallback) => node.request.size.clone_from(fallback),
        None => bench.switch("stock-out", false).await?,
    }
    let machine = bench.launch(&node).await?;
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

pub async fn throttled(bench: &Bench) -> Verdict {
    bench.needs(&["throttle", "advance"])?;
    let node = bench.node("web")?;
    bench.connection().verify().await.must("verify")?;
    bench.control("throttle", json!({ "ms": 120_000 })).await?;
    expect_told_to_wait("list", bench.list_once(&bench.listing(&bench.cluster)).await)?;
    expect_told_to_wait("create", bench.create_once(&node).await)?;
    bench.launch(&node).await.map(drop)
}
