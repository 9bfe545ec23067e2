//! What may be called gone, and what must stay in sight.

use std::time::Duration;

use geass_model::{Deletion, MachineRef, State};
use geass_sim::GATEWAY_BODIES;
use serde_json::{Value, json};

use crate::harness::{Fault, Harness};
use crate::verdict::{Expect, TEMPORARY, Verdict, ensure, skipped};

fn parsed(body: &[u8]) -> Value {
    serde_json::from_slice(body).unwrap_or_else(|_| json!([String::from_utf8_lossy(body)]))
}

/// How this cloud says that a machine is gone. A gateway that says the same cannot be told from it.
async fn own_words(harness: &Harness) -> Verdict<Vec<Value>> {
    let node = harness.node("gone")?;
    let reference = harness.reference(&node, &harness.launch(&node).await?);
    harness.delete(&reference, node.name()).await?;
    harness.get(&reference).await.must("get of a deleted machine")?;
    let replies = harness.wire.exchanges().into_iter().filter_map(|(it, _)| it.outcome.ok());
    Ok(replies.filter(|reply| reply.status == 404).map(|reply| parsed(&reply.body)).collect())
}

pub async fn foreign_not_found(harness: &Harness) -> Verdict {
    harness.needs_simulation()?;
    if harness.is_webhook() {
        return skipped("by the webhook contract, a 404 with any JSON means gone");
    }
    let own = own_words(harness).await?;
    let mut running = None;
    for body in GATEWAY_BODIES.into_iter().filter(|body| !own.contains(&parsed(body.as_bytes()))) {
        for is_lasting in [true, false] {
            let (name, reference) = match running.take() {
                Some(machine) => machine,
                None => {
                    let node = harness.node("web")?;
                    let reference = harness.reference(&node, &harness.launch(&node).await?);
                    harness.let_lag_pass().await;
                    (node.name().to_owned(), reference)
                }
            };
            let fault = Fault::ForeignNotFound(body);
            harness.wire.outage(is_lasting.then_some(fault));
            harness.wire.plan([(0, fault)]);
            let is_gone =
                harness.get_once(&reference).await.is_ok_and(|it| it.state == State::Gone);
            ensure!(!is_gone, "get does not take a 404 with the body {body} for gone", "it did");
            harness.wire.plan([(0, fault)]);
            let deletion = harness.delete_once(&reference, &name).await?;
            harness.wire.outage(None);
            harness.wire.plan([]);
            // With only its first request refused, a delete may rightly go on.
            if is_lasting || deletion.as_ref().is_err_and(|error| !error.may_have_written) {
                ensure!(
                    deletion != Ok(Deletion::Gone),
                    "delete does not take {body} for gone",
                    "it did"
                );
                running = Some((name, reference));
            } else {
                harness.delete(&reference, &name).await?;
                harness.let_lag_pass().await;
            }
            harness.pause(Duration::from_secs(10)).await;
        }
    }
    Ok(())
}

pub async fn other_not_found(harness: &Harness) -> Verdict {
    harness.needs(&["other-not-found"])?;
    let node = harness.node("web")?;
    let reference = harness.reference(&node, &harness.launch(&node).await?);
    harness.let_lag_pass().await;
    for requests in [100, 1] {
        harness.control("other-not-found", json!({ "requests": requests })).await?;
        if let Ok(machine) = harness.get_once(&reference).await {
            let state = machine.state;
            ensure!(state == State::Running, "get fails, or says that it runs", "it said {state}");
        }
        harness.control("other-not-found", json!({ "requests": requests })).await?;
        // The ledger judges a `gone`.
        let _any_other_answer = harness.delete_once(&reference, node.name()).await?;
    }
    Ok(())
}

/// It looks far more often than a caller would, so that no passing state is missed.
pub async fn being_deleted(harness: &Harness) -> Verdict {
    harness.needs(&["advance"])?;
    let node = harness.node("web")?;
    let reference = harness.reference(&node, &harness.launch(&node).await?);
    harness.let_lag_pass().await;
    for _ in 0..30 {
        let deletion = harness.delete_once(&reference, node.name()).await?;
        if deletion == Ok(Deletion::Gone) {
            return Ok(());
        }
        let got = harness.get_once(&reference).await;
        for (call, outcome) in [("delete", deletion.map(drop)), ("get", got.map(drop))] {
            if outcome.is_err() {
                outcome.must_fail(
                    &format!("{call} of a machine on its way out works, or"),
                    TEMPORARY,
                )?;
            }
        }
        harness.pause(Duration::from_secs(1)).await;
    }
    harness.delete(&reference, node.name()).await
}

/// The caller never learnt of the first machine, so it repeats its create without an id.
pub async fn second_machine_of_an_attempt(harness: &Harness) -> Verdict {
    harness.needs(&["reclaim", "advance"])?;
    let node = harness.node("web")?;
    harness.patiently(async || harness.create_once(&node).await).await.must("create")?;
    harness.control("reclaim", json!({ "name": node.name() })).await?;
    for _ in 0..3 {
        harness.pause(Duration::from_secs(60)).await;
        let _any_answer = harness.create_once(&node).await;
    }
    let mut listing = harness.listing(&harness.cluster);
    listing.details = false;
    for _ in 0..5 {
        harness.pause(Duration::from_secs(60)).await;
        for left in harness.list(&listing).await?.iter().filter(|it| it.state == State::Terminating)
        {
            let left = MachineRef::new(&left.id, harness.cluster.clone());
            harness.delete_once(&left, "").await?.must("delete")?;
        }
    }
    harness.expect_only_machines_bill("after deleting all that `list` shows as terminating").await
}
