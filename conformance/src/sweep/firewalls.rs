//! A fault at every request of a create that names its firewall, of an apply and of a remove.

use std::cell::RefCell;

use geass_machines::Goal;
use geass_model::manifest::Access;

use super::cases::{every_fault, sample};
use super::in_case;
use crate::harness::{Fault, Harness, Run, Setup, rules};
use crate::scenarios::firewall_rules::{AFTER, BEFORE, DROPPED, KEPT, plant_rule};
use crate::scenarios::firewalls::STRANGER;
use crate::verdict::{Verdict, ensure};

const TRIES: usize = 20;

#[derive(Clone, Copy)]
enum Call {
    Create,
    Apply,
    Remove,
}

/// The first case that fails, or else the last; and how many had a fault.
pub(super) fn run(setup: Setup) -> (Run, u64) {
    let requests = RefCell::default();
    let run = |call, fault| {
        setup.run(async |harness| {
            harness.needs_firewalls()?;
            harness.needs_simulation()?;
            harness.needs(&["reset"])?;
            match call {
                Call::Create => create(harness, fault, &requests).await,
                Call::Apply => apply(harness, fault, &requests).await,
                Call::Remove => remove(harness, fault, &requests).await,
            }
        })
    };
    let (mut last, mut cases) = (run(Call::Create, None), 0);
    for (call, name) in [(Call::Create, "create"), (Call::Apply, "apply"), (Call::Remove, "remove")]
    {
        if last.verdict.is_ok() {
            last = run(call, None);
        }
        for (place, fault) in faults(setup, &requests.take()) {
            if last.verdict.is_err() {
                return (last, cases);
            }
            last = run(call, Some((place, fault)));
            last.verdict =
                in_case(last.verdict, format!("request {} of {name} is {fault}", place + 1));
            cases += 1;
        }
    }
    (last, cases)
}

/// A failed read ends the call, unless the driver takes it for a missing or an empty firewall. So
/// reads get one plain failure, and those that can mislead.
fn faults(setup: Setup, requests: &[Access]) -> Vec<(usize, Fault)> {
    let writes = |(place, _): &(usize, Fault)| requests.get(*place) == Some(&Access::Write);
    let telling = every_fault(requests).filter(|case| {
        writes(case) || matches!(case.1, Fault::ServerError | Fault::NotFoundPage | Fault::CutOff)
    });
    sample(setup, telling.collect(), writes)
}

type Planned = Option<(usize, Fault)>;
type Requests = RefCell<Vec<Access>>;

/// Runs `calls` under the fault, and notes the requests that they send.
async fn under(
    harness: &Harness,
    fault: Planned,
    requests: &Requests,
    calls: impl Future<Output = Verdict>,
) -> Verdict {
    harness.wire.plan(fault);
    calls.await?;
    if fault.is_none() {
        requests.replace(harness.wire.sent());
    }
    harness.wire.plan([]);
    harness.let_lag_pass().await;
    Ok(())
}

async fn create(harness: &Harness, fault: Planned, requests: &Requests) -> Verdict {
    let node = harness.node_behind("web", "web", rules(BEFORE)?)?;
    let exist = async { harness.reach(&node, Goal::Exist(&node.request)).await.map(drop) };
    under(harness, fault, requests, exist).await?;
    let machine = harness.bring_up(&node).await?;
    harness.expect_flows(&node, BEFORE, &[("10250", STRANGER)]).await?;
    // Whatever the fault made twice must still follow an apply, and go with a remove.
    harness.apply(&node.firewall(rules(AFTER)?, &[&machine])).await?;
    harness.expect_flows(&node, AFTER, DROPPED).await?;
    harness.tear_down(&node).await?;
    harness.remove_firewall(&node.firewall(Vec::new(), &[])).await?;
    harness.expect_firewalls(Some(Vec::new()), "once the firewall is removed").await
}

async fn apply(harness: &Harness, fault: Planned, requests: &Requests) -> Verdict {
    let node = harness.node_behind("web", "web", rules(BEFORE)?)?;
    let machine = harness.bring_up(&node).await?;
    let kept = [KEPT, plant_rule(harness, &node).await?].concat();
    harness.let_rules_apply().await;
    let request = node.firewall(rules(AFTER)?, &[&machine]);
    let converge = async {
        let mut tries = 1;
        while !harness.try_apply(&request, &node, &kept).await? {
            ensure!(tries < TRIES, "apply, repeated, comes to succeed", "it failed {tries} times");
            tries += 1;
        }
        Ok(())
    };
    under(harness, fault, requests, converge).await?;
    if harness.wire.has_been_late() {
        // No driver can keep a late write from undoing a later one.
        harness.probe_flows(&node, false, &kept, &[]).await?;
        harness.apply(&request).await?;
    }
    harness.expect_flows(&node, AFTER, DROPPED).await
}

async fn remove(harness: &Harness, fault: Planned, requests: &Requests) -> Verdict {
    let node = harness.node_behind("web", "web", rules(BEFORE)?)?;
    harness.bring_up(&node).await?;
    harness.tear_down(&node).await?;
    harness.let_rules_apply().await;
    let remove = async {
        harness.remove_firewall(&node.firewall(Vec::new(), &[])).await?;
        harness.expect_firewalls(Some(Vec::new()), "once remove says gone").await
    };
    under(harness, fault, requests, remove).await
}
