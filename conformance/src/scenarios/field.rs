//! What has gone wrong for people who run machine drivers.

use std::time::Duration;

use geass_model::manifest::Access;
use geass_model::{Deletion, ErrorKind, Machine, State};
use serde_json::json;
use tokio::time::Instant;

use super::errors::{expect_refusal, expect_told_to_wait};
use crate::bench::{Bench, Fault, Node, names_and_ids};
use crate::verdict::{Expect, TEMPORARY, Verdict, describe, ensure};

pub(super) fn nodes(bench: &Bench, count: usize) -> Verdict<Vec<Node>> {
    (1..=count).map(|number| bench.node(&format!("web{number}"))).collect()
}

/// Plans a fault for the last write of the next create. The second of two machines shows how many
/// writes a create has once the cluster has all that its machines share.
async fn break_last_write(bench: &Bench, fault: Fault) -> Verdict {
    bench.needs_simulation()?;
    bench.launch(&bench.node("first")?).await?;
    let second = bench.node("second")?;
    bench.wire.plan([]);
    let created = bench.create_once(&second).await.must("create")?;
    let writes = bench.wire.sent().iter().filter(|access| **access == Access::Write).count();
    ensure!(writes > 0, "create sends a write", "it sent none");
    bench.await_running(&second, created.machine).await?;
    bench.wire.plan_write(writes - 1, fault);
    Ok(())
}

fn refusals(bench: &Bench) -> usize {
    let exchanges = bench.wire.exchanges();
    let writes = exchanges.iter().filter(|(exchange, _)| exchange.request.access == Access::Write);
    writes
        .filter(|(exchange, _)| exchange.outcome.as_ref().is_ok_and(|reply| reply.status >= 400))
        .count()
}

pub async fn lost_create_reply(bench: &Bench) -> Verdict {
    break_last_write(bench, Fault::ReplyLost).await?;
    let (node, before) = (bench.node("web")?, refusals(bench));
    if let Err(error) = bench.create_once(&node).await {
        let honest = error.kind == ErrorKind::OutcomeUnknown && error.may_have_written;
        ensure!(
            honest,
            "a create whose reply is lost is `outcome-unknown`",
            "{}",
            describe(&error)
        );
    }
    bench.launch(&node).await?;
    let refused = refusals(bench) - before;
    ensure!(
        refused <= 1,
        "the repeat finds the machine without a run of refused writes",
        "{refused} were refused"
    );
    Ok(())
}

pub async fn not_visible_yet(bench: &Bench) -> Verdict {
    bench.needs_machines(1)?;
    let node = bench.node("web")?;
    let machine =
        bench.patiently(async || bench.create_once(&node).await).await.must("create")?.machine;
    let reference = bench.reference(&node, &machine);
    for _ in 0..5 {
        bench.restart()?;
        let state = bench.get(&reference).await.must("get")?.state;
        ensure!(state != State::Gone, "a machine just made is not gone", "get said that it is");
        match bench.create_once(&node).await {
            Ok(again) => ensure!(
                again.machine.id == machine.id,
                "a repeat gives the same machine",
                "it gave {}, not {}. {}",
                again.machine.id,
                machine.id,
                bench.lag_hint()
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
        bench.pause(Duration::from_secs(4)).await;
    }
    bench.launch(&node).await.map(drop)
}

pub async fn throttled_halfway(bench: &Bench) -> Verdict {
    bench.needs(&["throttle", "advance"])?;
    let nodes = nodes(bench, 20)?;
    let mut references = Vec::new();
    for node in &nodes {
        let created =
            bench.patiently(async || bench.create_once(node).await).await.must("create")?;
        references.push(bench.reference(node, &created.machine));
    }
    bench.control("throttle", json!({ "ms": 60_000 })).await?;
    if let Some(first) = references.first() {
        expect_told_to_wait("get", bench.get_once(first).await)?;
        expect_told_to_wait("delete", bench.delete_once(first, "").await?)?;
    }
    let deletes =
        nodes.iter().zip(&references).map(|(node, reference)| bench.delete(reference, node.name()));
    futures_util::future::join_all(deletes).await.into_iter().collect::<Verdict>()?;
    bench.expect_nothing_bills("once every id that create gave is deleted").await
}

pub async fn never_started(bench: &Bench) -> Verdict {
    bench.control("fail-late", json!({})).await?;
    let node = bench.node("web")?;
    let machine = match bench.create(&node).await {
        Ok(created) => bench.await_outcome(&node, created.machine).await?,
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
    bench.delete(&bench.reference(&node, &machine), node.name()).await
}

/// While anything of the node bills, `list` must show it.
async fn expect_findable(bench: &Bench, node: &Node) -> Verdict<Option<Machine>> {
    let listed = bench.list(&bench.listing(&bench.cluster)).await?;
    let found = listed.into_iter().find(|machine| machine.name == node.name());
    let billing = bench.billing(node.name()).await?.unwrap_or_default();
    ensure!(
        billing.is_empty() || found.is_some(),
        "list shows a machine while anything of it bills",
        "it does not, and these bill: {billing:?}"
    );
    Ok(found)
}

pub async fn undo_refused(bench: &Bench) -> Verdict {
    bench.switch("quota", true).await?;
    let node = bench.node("web")?;
    bench.wire.plan([]);
    let late = expect_refusal(bench, &node, ErrorKind::Quota).await?.is_some();
    bench.let_lag_pass().await;
    expect_findable(bench, &node).await?;
    bench.clean_up().await?;
    if late {
        return Ok(());
    }

    // The same again, with the cloud out of reach from the refusal on, so that nothing can be undone.
    let node = bench.node("other")?;
    bench.wire.fail_after_refusal(Fault::ServerError);
    bench
        .create_once(&node)
        .await
        .must_fail("a refused create whose undoing fails too", &[ErrorKind::Quota])?;
    bench.wire.outage(None);
    bench.let_lag_pass().await;
    expect_findable(bench, &node).await.map(drop)
}

pub async fn disk_outlives_machine(bench: &Bench) -> Verdict {
    bench.needs_simulation()?;
    // Each round lets one more write of the delete through before the host dies.
    for writes in 0..10 {
        let node = bench.node(&format!("web{writes}"))?;
        let reference = bench.reference(&node, &bench.launch(&node).await?);
        bench.let_lag_pass().await;
        bench.wire.plan_write(writes, Fault::HostDies);
        let mut waiting = bench.waiting();
        while bench.delete_once(&reference, node.name()).await? != Ok(Deletion::Gone) {
            ensure!(
                waiting.again(None).await,
                "delete, repeated, comes to say `gone`",
                "it had not after 20 minutes"
            );
            expect_findable(bench, &node).await?;
            if bench.get(&reference).await.must("get")?.state == State::Gone {
                bench.expect_released(node.name()).await?;
            }
        }
        if !bench.wire.plan_is_spent() {
            break;
        }
    }
    Ok(())
}

pub async fn busy_on_delete(bench: &Bench) -> Verdict {
    bench.needs(&["busy", "advance"])?;
    let node = bench.node("web")?;
    let reference = bench.reference(&node, &bench.launch(&node).await?);
    bench.control("busy", json!({ "name": node.name(), "ms": 180_000 })).await?;
    let answer = bench.delete_once(&reference, node.name()).await?;
    let not_yet = answer.as_ref().map_or_else(
        |error| bench.is_users_own_service() && error.kind.is_temporary(),
        |it| *it == Deletion::InProgress,
    );
    ensure!(not_yet, "delete says that it is in progress", "it answered {answer:?}");
    bench.delete(&reference, node.name()).await
}

pub async fn many_pages(bench: &Bench) -> Verdict {
    bench.needs_simulation()?;
    let nodes = nodes(bench, 12)?;
    if bench.has("plant") {
        bench.control("plant", json!({ "cluster": bench.cluster, "name": bench.node("web1")?.name(), "count": 12 })).await?;
    }
    let machines = bench.launch_all(&nodes).await?;
    let listing = bench.listing(&bench.cluster);
    bench.expect_listed(&listing, &machines.iter().collect::<Vec<_>>()).await?;
    bench.restart()?;
    for machine in &machines {
        let again = bench
            .create(&bench.node_named(&machine.name)?)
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
    bench.wire.plan([]);
    bench.list_once(&listing).await.must("list")?;
    for place in 0..bench.wire.sent().len() {
        bench.wire.plan([(place, Fault::ServerError)]);
        if let Ok(listed) = bench.list_once(&listing).await {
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

pub async fn unreachable_is_not_gone(bench: &Bench) -> Verdict {
    bench.needs_simulation()?;
    let node = bench.node("web")?;
    let reference = bench.reference(&node, &bench.launch(&node).await?);
    bench.let_lag_pass().await;
    for fault in [
        Fault::NeverSent,
        Fault::Hangs,
        Fault::ServerError,
        Fault::BadGatewayPage,
        Fault::NotFoundPage,
    ] {
        bench.wire.outage(Some(fault));
        bench.get_once(&reference).await.must_fail(&format!("get ({fault})"), TEMPORARY)?;
        bench
            .list_once(&bench.listing(&bench.cluster))
            .await
            .must_fail(&format!("list ({fault})"), TEMPORARY)?;
        bench
            .delete_once(&reference, node.name())
            .await?
            .must_fail(&format!("delete ({fault})"), TEMPORARY)?;
    }
    Ok(())
}

pub async fn stock_out_or_server_fault(bench: &Bench) -> Verdict {
    bench.needs(&["stock-out"])?;
    break_last_write(bench, Fault::ServerError).await?;
    let node = bench.node("web")?;
    if let failure @ Err(_) = bench.create_once(&node).await {
        failure.must_fail("a create that meets a plain 500", TEMPORARY)?;
    }
    bench.launch(&node).await?;

    bench.switch("stock-out", true).await?;
    let before = refusals(bench);
    expect_refusal(bench, &bench.node("other")?, ErrorKind::Capacity).await?;
    let refused = refusals(bench) - before;
    ensure!(
        refused <= 4,
        "a stock-out is tried once in each zone at most",
        "{refused} writes were refused"
    );
    Ok(())
}

/// That they are all unchanged is the checker's finding.
pub async fn foreign_things(bench: &Bench) -> Verdict {
    let node = bench.node("web")?;
    bench
        .control("plant", json!({ "cluster": bench.cluster, "name": node.name(), "count": 6 }))
        .await?;
    bench.expect_listed(&bench.listing(&bench.cluster), &[]).await?;
    let machine = bench.launch(&node).await?;
    bench.expect_listed(&bench.listing(&bench.cluster), &[&machine]).await?;
    bench.delete(&bench.reference(&node, &machine), node.name()).await
}

pub async fn reply_never_ends(bench: &Bench) -> Verdict {
    break_last_write(bench, Fault::Hangs).await?;
    let node = bench.node("web")?;
    let listing = bench.listing(&bench.cluster);
    let meanwhile = async {
        tokio::time::sleep(Duration::from_secs(15)).await;
        (bench.list_once(&listing).await, Instant::now())
    };
    let ((created, create_ended), (listed, list_ended)) =
        tokio::join!(async { (bench.create_once(&node).await, Instant::now()) }, meanwhile);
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
    bench.launch(&node).await.map(drop)
}
