//! What has gone wrong for people who run machine drivers.

use std::time::Duration;

use geass_model::manifest::Access;
use geass_model::{Deletion, ErrorKind, Machine, State};
use serde_json::json;
use tokio::time::Instant;

use super::errors::{expect_refusal, expect_told_to_wait};
use crate::harness::{Fault, Harness, Node, names_and_ids};
use crate::verdict::{Expect, TEMPORARY, Verdict, describe, ensure};

pub(super) fn nodes(harness: &Harness, count: usize) -> Verdict<Vec<Node>> {
    (1..=count).map(|number| harness.node(&format!("web{number}"))).collect()
}

/// Plans a fault for the last write of the next create. The second of two machines shows how many
/// writes a create has once the cluster has all that its machines share.
pub(super) async fn break_last_write(harness: &Harness, fault: Fault) -> Verdict {
    harness.needs_simulation()?;
    harness.launch(&harness.node("first")?).await?;
    let second = harness.node("second")?;
    harness.wire.plan([]);
    let created = harness.create_once(&second).await.must("create")?;
    let writes = harness.wire.sent().iter().filter(|access| **access == Access::Write).count();
    ensure!(writes > 0, "create sends a write", "it sent none");
    harness.await_running(&second, created.machine).await?;
    harness.wire.plan_write(writes - 1, fault);
    Ok(())
}

fn refusals(harness: &Harness) -> usize {
    let exchanges = harness.wire.exchanges();
    let writes = exchanges.iter().filter(|(exchange, _)| exchange.request.access == Access::Write);
    writes
        .filter(|(exchange, _)| exchange.outcome.as_ref().is_ok_and(|reply| reply.status >= 400))
        .count()
}

pub async fn lost_create_reply(harness: &Harness) -> Verdict {
    break_last_write(harness, Fault::ReplyLost).await?;
    let (node, before) = (harness.node("web")?, refusals(harness));
    if let Err(error) = harness.create_once(&node).await {
        let honest = error.kind == ErrorKind::OutcomeUnknown && error.may_have_written;
        ensure!(
            honest,
            "a create whose reply is lost is `outcome-unknown`",
            "{}",
            describe(&error)
        );
    }
    harness.launch(&node).await?;
    let refused = refusals(harness) - before;
    ensure!(
        refused <= 1,
        "the repeat finds the machine without a run of refused writes",
        "{refused} were refused"
    );
    Ok(())
}

pub async fn not_visible_yet(harness: &Harness) -> Verdict {
    harness.needs_machines(1)?;
    let node = harness.node("web")?;
    let machine =
        harness.patiently(async || harness.create_once(&node).await).await.must("create")?.machine;
    let reference = harness.reference(&node, &machine);
    for _ in 0..5 {
        harness.restart()?;
        let state = harness.get(&reference).await.must("get")?.state;
        ensure!(state != State::Gone, "a machine just made is not gone", "get said that it is");
        match harness.create_once(&node).await {
            Ok(again) => ensure!(
                again.machine.id == machine.id,
                "a repeat gives the same machine",
                "it gave {}, not {}. {}",
                again.machine.id,
                machine.id,
                harness.lag_hint()
            ),
            Err(error) => {
                let waits = error.kind.is_temporary() && error.retry_after.is_some();
                ensure!(
                    waits,
                    "a repeat gives the machine, or says how long to wait",
                    "{}",
                    describe(&error)
                );
            }
        }
        harness.pause(Duration::from_secs(4)).await;
    }
    harness.launch(&node).await.map(drop)
}

pub async fn throttled_halfway(harness: &Harness) -> Verdict {
    harness.needs(&["throttle", "advance"])?;
    let nodes = nodes(harness, 20)?;
    let mut references = Vec::new();
    for node in &nodes {
        let created =
            harness.patiently(async || harness.create_once(node).await).await.must("create")?;
        references.push(harness.reference(node, &created.machine));
    }
    harness.control("throttle", json!({ "ms": 60_000 })).await?;
    if let Some(first) = references.first() {
        expect_told_to_wait("get", harness.get_once(first).await)?;
        expect_told_to_wait("delete", harness.delete_once(first, "").await?)?;
    }
    let deletes = nodes
        .iter()
        .zip(&references)
        .map(|(node, reference)| harness.delete(reference, node.name()));
    futures_util::future::join_all(deletes).await.into_iter().collect::<Verdict>()?;
    harness.expect_nothing_bills("once every id that create gave is deleted").await
}

pub async fn never_started(harness: &Harness) -> Verdict {
    harness.control("fail-late", json!({})).await?;
    let node = harness.node("web")?;
    let machine = match harness.create(&node).await {
        Ok(created) => harness.await_outcome(&node, created.machine).await?,
        Err(error) => {
            let explained = !matches!(error.kind, ErrorKind::DriverFault | ErrorKind::Denied)
                && !error.message.is_empty();
            ensure!(explained, "the failure comes with the cloud's reason", "{}", describe(&error));
            return Ok(());
        }
    };
    let has_reason = machine.failure.as_ref().is_some_and(|failure| !failure.message.is_empty());
    ensure!(
        has_reason || matches!(machine.state, State::Running | State::Gone),
        "the machine is started, is removed, or carries the reason for its failure",
        "it is {machine:?}"
    );
    harness.delete(&harness.reference(&node, &machine), node.name()).await
}

/// While anything of the node bills, `list` must show it.
async fn expect_findable(harness: &Harness, node: &Node) -> Verdict<Option<Machine>> {
    let listed = harness.list(&harness.listing(&harness.cluster)).await?;
    let found = listed.into_iter().find(|machine| machine.name == node.name());
    let billing = harness.billing(node.name()).await?.unwrap_or_default();
    ensure!(
        billing.is_empty() || found.is_some(),
        "list shows a machine while anything of it bills",
        "it does not, and these bill: {billing:?}"
    );
    Ok(found)
}

pub async fn undo_refused(harness: &Harness) -> Verdict {
    harness.switch("quota", true).await?;
    let node = harness.node("web")?;
    harness.wire.plan([]);
    let late = expect_refusal(harness, &node, ErrorKind::Quota).await?.is_some();
    harness.let_lag_pass().await;
    expect_findable(harness, &node).await?;
    harness.clean_up().await?;
    if late {
        return Ok(());
    }

    // The same again, with the cloud out of reach from the refusal on, so that nothing can be undone.
    let node = harness.node("other")?;
    harness.wire.fail_after_refusal(Fault::ServerError);
    harness
        .create_once(&node)
        .await
        .must_fail("a refused create whose undoing fails too", &[ErrorKind::Quota])?;
    harness.wire.outage(None);
    harness.let_lag_pass().await;
    expect_findable(harness, &node).await.map(drop)
}

pub async fn disk_outlives_machine(harness: &Harness) -> Verdict {
    harness.needs_simulation()?;
    // Each round lets one more write of the delete through before the host dies.
    for writes in 0..10 {
        let node = harness.node(&format!("web{writes}"))?;
        let reference = harness.reference(&node, &harness.launch(&node).await?);
        harness.let_lag_pass().await;
        harness.wire.plan_write(writes, Fault::HostDies);
        let mut waiting = harness.waiting();
        while harness.delete_once(&reference, node.name()).await? != Ok(Deletion::Gone) {
            ensure!(
                waiting.again(None).await,
                "delete, repeated, comes to say `gone`",
                "it had not after 20 minutes"
            );
            expect_findable(harness, &node).await?;
            if harness.get(&reference).await.must("get")?.state == State::Gone {
                harness.expect_released(node.name()).await?;
            }
        }
        if !harness.wire.plan_is_spent() {
            break;
        }
    }
    Ok(())
}

pub async fn busy_on_delete(harness: &Harness) -> Verdict {
    harness.needs(&["busy", "advance"])?;
    let node = harness.node("web")?;
    let reference = harness.reference(&node, &harness.launch(&node).await?);
    harness.control("busy", json!({ "name": node.name(), "ms": 180_000 })).await?;
    let answer = harness.delete_once(&reference, node.name()).await?;
    let not_yet = answer.as_ref().map_or_else(
        |error| harness.is_webhook() && error.kind.is_temporary(),
        |it| *it == Deletion::InProgress,
    );
    ensure!(not_yet, "delete says that it is in progress", "it answered {answer:?}");
    harness.delete(&reference, node.name()).await
}

pub async fn many_pages(harness: &Harness) -> Verdict {
    harness.needs_simulation()?;
    let nodes = nodes(harness, 12)?;
    if harness.has("plant") {
        harness.control("plant", json!({ "cluster": harness.cluster, "name": harness.node("web1")?.name(), "count": 12 })).await?;
    }
    let machines = harness.launch_all(&nodes).await?;
    let listing = harness.listing(&harness.cluster);
    harness.expect_listed(&listing, &machines.iter().collect::<Vec<_>>()).await?;
    harness.restart()?;
    for machine in &machines {
        let again = harness
            .create(&harness.node_named(&machine.name)?)
            .await
            .must("a second attempt's create")?
            .machine;
        ensure!(
            again.id == machine.id,
            "create finds {machine:?}, whichever page it is on",
            "it gave {again:?}"
        );
    }

    let mut listing = listing;
    listing.details = false;
    harness.wire.plan([]);
    harness.list_once(&listing).await.must("list")?;
    for place in 0..harness.wire.sent().len() {
        harness.wire.plan([(place, Fault::ServerError)]);
        if let Ok(listed) = harness.list_once(&listing).await {
            let (wanted, got) = (names_and_ids(&machines), names_and_ids(&listed));
            ensure!(
                wanted == got,
                "with a failed page, list is an error or is whole",
                "it gave {} of {}",
                got.len(),
                wanted.len()
            );
        }
    }
    Ok(())
}

pub async fn unreachable_is_not_gone(harness: &Harness) -> Verdict {
    harness.needs_simulation()?;
    let node = harness.node("web")?;
    let reference = harness.reference(&node, &harness.launch(&node).await?);
    harness.let_lag_pass().await;
    for fault in [
        Fault::NeverSent,
        Fault::Hangs,
        Fault::ServerError,
        Fault::BadGatewayPage,
        Fault::NotFoundPage,
    ] {
        harness.wire.outage(Some(fault));
        harness.get_once(&reference).await.must_fail(&format!("get ({fault})"), TEMPORARY)?;
        harness
            .list_once(&harness.listing(&harness.cluster))
            .await
            .must_fail(&format!("list ({fault})"), TEMPORARY)?;
        harness
            .delete_once(&reference, node.name())
            .await?
            .must_fail(&format!("delete ({fault})"), TEMPORARY)?;
    }
    Ok(())
}

pub async fn stock_out_or_server_fault(harness: &Harness) -> Verdict {
    harness.needs(&["stock-out"])?;
    break_last_write(harness, Fault::ServerError).await?;
    let node = harness.node("web")?;
    if let failure @ Err(_) = harness.create_once(&node).await {
        failure.must_fail("a create that meets a plain 500", TEMPORARY)?;
    }
    harness.launch(&node).await?;

    harness.switch("stock-out", true).await?;
    let before = refusals(harness);
    expect_refusal(harness, &harness.node("other")?, ErrorKind::Capacity).await?;
    let refused = refusals(harness) - before;
    ensure!(
        refused <= 4,
        "a stock-out is tried once in each zone at most",
        "{refused} writes were refused"
    );
    Ok(())
}

/// That they are all unchanged is the checker's finding.
pub async fn foreign_things(harness: &Harness) -> Verdict {
    let node = harness.node("web")?;
    harness
        .control("plant", json!({ "cluster": harness.cluster, "name": node.name(), "count": 6 }))
        .await?;
    harness.expect_listed(&harness.listing(&harness.cluster), &[]).await?;
    let machine = harness.launch(&node).await?;
    harness.expect_listed(&harness.listing(&harness.cluster), &[&machine]).await?;
    harness.delete(&harness.reference(&node, &machine), node.name()).await
}

pub async fn reply_never_ends(harness: &Harness) -> Verdict {
    break_last_write(harness, Fault::Hangs).await?;
    let node = harness.node("web")?;
    let listing = harness.listing(&harness.cluster);
    let meanwhile = async {
        tokio::time::sleep(Duration::from_secs(15)).await;
        (harness.list_once(&listing).await, Instant::now())
    };
    let ((created, create_ended), (listed, list_ended)) =
        tokio::join!(async { (harness.create_once(&node).await, Instant::now()) }, meanwhile);
    listed.must("a list while the create hangs")?;
    ensure!(
        list_ended < create_ended,
        "other calls go on meanwhile",
        "the list waited for the create"
    );
    if let Err(error) = created {
        ensure!(
            error.may_have_written && error.kind.is_temporary(),
            "the create counts as possibly done",
            "{}",
            describe(&error)
        );
    }
    harness.launch(&node).await.map(drop)
}
