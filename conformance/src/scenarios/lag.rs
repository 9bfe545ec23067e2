//! What a cloud shows later than it accepts a create.

use std::time::Duration;

use geass_model::{Deletion, State};

use super::field::break_last_write;
use crate::harness::{Fault, Harness};
use crate::verdict::{Expect, Verdict, ensure};

const STEP: Duration = Duration::from_secs(3);

pub async fn late_labels(harness: &Harness) -> Verdict {
    harness.needs(&["delay-labels", "advance"])?;
    harness.switch("delay-labels", true).await?;
    let node = harness.node("web")?;
    let mut machine = harness.create_once(&node).await.must("create")?.machine;
    let reference = harness.reference(&node, &machine);
    for _ in 0..20 {
        machine = harness.get(&reference).await.must("get of a machine just made")?;
        let state = machine.state;
        ensure!(matches!(state, State::Pending | State::Running), "it is pending", "it is {state}");
        harness.pause(STEP).await;
    }
    harness.await_running(&node, machine).await?;

    let node = harness.node("early")?;
    let machine = harness.create_once(&node).await.must("create")?.machine;
    let reference = harness.reference(&node, &machine);
    for _ in 0..20 {
        let deletion = harness.delete_once(&reference, node.name()).await?;
        if deletion.must("delete of a machine just made")? == Deletion::Gone {
            break;
        }
        harness.pause(STEP).await;
    }

    // With no id and no labels, nothing shows whose the machine is. The ledger shows a second one.
    break_last_write(harness, Fault::ServerErrorAfter).await?;
    let node = harness.node("lost")?;
    for _ in 0..20 {
        let _any_answer = harness.create_once(&node).await;
        harness.pause(STEP).await;
    }
    harness.launch(&node).await.map(drop)
}

pub async fn repeat_by_id(harness: &Harness) -> Verdict {
    harness.needs(&["hide-from-lists", "advance"])?;
    harness.switch("hide-from-lists", true).await?;
    let node = harness.node("web")?;
    let id = harness.create_once(&node).await.must("create")?.machine.id;
    harness.pause(Duration::from_secs(300)).await;
    harness.restart()?;
    let again = harness.resume_once(&node, Some(&id)).await.must("a repeat with the id")?;
    ensure!(
        again.machine.id == id && !again.machine.incomplete && !again.adopted,
        "the repeat finishes {id}",
        "it gave {again:?}"
    );
    super::firewalls::expect_guarded(harness, &node).await?;
    harness.switch("hide-from-lists", false).await
}
