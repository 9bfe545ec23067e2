//! A fault at every request in turn, and several at random.

mod firewalls;

use std::cell::{Cell, RefCell};

use geass_machines::{Goal, Place, Step, Twins};
use geass_model::State;
use geass_model::manifest::Access;

use crate::harness::{Fault, Harness, Node, Run, Setup, names_and_ids};
use crate::verdict::{Expect, Stop, Verdict, describe, ensure, failed};

const RANDOM_RUNS: u64 = 25;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Sweep {
    Create,
    Get,
    List,
    Delete,
    Firewall,
    Random,
}

pub(crate) const ALL: [(Sweep, &str, &str); 6] = [
    (
        Sweep::Create,
        "faults-create",
        "Whichever request of a create fails or lands late, a retry ends with one machine, and deleting the name leaves nothing.",
    ),
    (
        Sweep::Get,
        "faults-get",
        "Whichever request of a get fails, the machine is never reported as gone or failed.",
    ),
    (Sweep::List, "faults-list", "Whichever request of a list fails, it is an error or is whole."),
    (
        Sweep::Delete,
        "faults-delete",
        "Whichever request of a delete fails or lands late, `gone` means that nothing bills, and what is left stays listed.",
    ),
    (
        Sweep::Firewall,
        "faults-firewall",
        "Whichever request to make, change or remove a firewall fails, a retry finishes the job, and no port that stays wanted is ever closed.",
    ),
    (
        Sweep::Random,
        "faults-random",
        "Under several faults at once, one name has one machine, and nothing is left billing.",
    ),
];

/// One fault, and what the caller does about it.
#[derive(Clone, Copy)]
struct Case {
    fault: Option<(usize, Fault)>,
    reaction: Reaction,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Reaction {
    Retries,
    GivesUp,
    /// It retries, and at once undoes the result: a late request then meets another state.
    Reverses,
}

impl Sweep {
    /// The first case that fails, or else the run with no fault; and how many cases ran.
    pub(crate) fn run(self, setup: Setup) -> (Run, u64) {
        let (requests, cases) = (RefCell::default(), Cell::new(0));
        let script = match self {
            Self::Firewall => return firewalls::run(setup),
            Self::Random => return random_runs(setup),
            // Reads change nothing, so all their cases share one cloud.
            Self::Get => {
                return (setup.run(async |harness| get(harness, &cases).await), cases.get());
            }
            Self::List => {
                return (setup.run(async |harness| list(harness, &cases).await), cases.get());
            }
            Self::Create | Self::Delete => async |harness: &Harness, case: Case| {
                harness.needs_simulation()?;
                harness.needs(&["reset"])?;
                if self == Self::Create {
                    create(harness, case, &requests).await
                } else {
                    delete(harness, case, &requests).await
                }
            },
        };
        let clean = setup.run(async |harness| {
            script(harness, Case { fault: None, reaction: Reaction::Retries }).await
        });
        if clean.verdict.is_err() {
            return (clean, 0);
        }
        for (place, fault) in every_fault(requests.take()) {
            let reactions = [
                (Reaction::Retries, "retries"),
                (Reaction::GivesUp, "gives up"),
                (Reaction::Reverses, "retries and then reverses it"),
            ];
            for (reaction, words) in
                reactions.into_iter().take(2 + usize::from(fault.delay().is_some()))
            {
                let mut run = setup.run(async |harness| {
                    script(harness, Case { fault: Some((place, fault)), reaction }).await
                });
                cases.set(cases.get() + 1);
                if run.verdict.is_err() {
                    run.verdict = in_case(
                        run.verdict,
                        format!("request {} is {fault}, and the caller {words}", place + 1),
                    );
                    return (run, cases.get());
                }
            }
        }
        (clean, cases.get())
    }
}

/// A read that is late changes nothing.
fn every_fault(requests: Vec<Access>) -> impl Iterator<Item = (usize, Fault)> {
    requests.into_iter().enumerate().flat_map(|(place, access)| {
        let applies = move |fault: &Fault| access == Access::Write || fault.delay().is_none();
        Fault::SWEPT.into_iter().filter(applies).map(move |fault| (place, fault))
    })
}

fn in_case<T>(verdict: Verdict<T>, case: String) -> Verdict<T> {
    match verdict {
        Err(Stop::Failed { expected, happened }) => {
            failed(format!("when {case}: {expected}"), happened)
        }
        other => other,
    }
}

/// Takes steps until the planned fault has struck.
async fn until_the_fault(harness: &Harness, node: &Node, goal: Goal<'_>) -> Verdict {
    let mut waiting = harness.waiting();
    while matches!(harness.step(node, goal).await?, Some(Step::Retry(_)))
        && !harness.wire.plan_is_spent()
        && waiting.again(None).await
    {}
    Ok(())
}

async fn create(harness: &Harness, case: Case, requests: &RefCell<Vec<Access>>) -> Verdict {
    let node = harness.node("web")?;
    harness.wire.plan(case.fault);
    if case.reaction == Reaction::GivesUp {
        until_the_fault(harness, &node, Goal::Exist(&node.request)).await?;
    } else {
        harness.reach(&node, Goal::Exist(&node.request)).await?;
    }
    if case.fault.is_none() {
        requests.replace(harness.wire.sent());
    }
    harness.wire.plan([]);
    if case.reaction != Reaction::Retries {
        harness.tear_down(&node).await?;
        harness.let_lag_pass().await;
        return harness.expect_released(node.name()).await;
    }
    let machine = harness.bring_up(&node).await?;
    harness.expect_listed(&harness.listing(&harness.cluster), &[&machine]).await?;
    if harness.has("inspect") {
        let whole = harness.inspect(&node).await?.user_data == node.request.user_data;
        ensure!(whole, "the machine has its user data", "it does not");
    }
    crate::scenarios::expect_guarded(harness, &node).await
}

async fn delete(harness: &Harness, case: Case, requests: &RefCell<Vec<Access>>) -> Verdict {
    let node = harness.node("web")?;
    harness.bring_up(&node).await?;
    harness.wire.plan(case.fault);
    if case.reaction == Reaction::GivesUp {
        // The harness then cleans up by `list` and `delete` alone, and audits.
        let place = Place::from(&node.request);
        return until_the_fault(harness, &node, Goal::Gone(&place, Twins::Delete)).await;
    }
    harness.tear_down(&node).await?;
    if case.fault.is_none() {
        requests.replace(harness.wire.sent());
    }
    if case.reaction == Reaction::Reverses {
        let next = harness.node("web")?;
        let machine = harness.bring_up(&next).await?;
        harness.expect_listed(&harness.listing(&harness.cluster), &[&machine]).await?;
        harness.bring_up(&next).await?;
    }
    Ok(())
}

/// Runs `read` clean, then under every fault from a fresh host. It may fail only as temporary.
async fn sweep_read(
    harness: &Harness,
    cases: &Cell<u64>,
    read: impl AsyncFn() -> geass_model::Result<Verdict>,
) -> Verdict {
    harness.let_lag_pass().await;
    harness.restart()?;
    harness.wire.plan([]);
    read().await.must("the call with no fault")??;
    for (place, fault) in every_fault(harness.wire.sent()) {
        harness.pause(std::time::Duration::from_secs(20)).await;
        harness.restart()?;
        harness.wire.plan([(place, fault)]);
        cases.set(cases.get() + 1);
        let verdict = match read().await {
            Ok(verdict) => verdict,
            Err(error) if error.kind.is_temporary() => Ok(()),
            Err(error) => failed("the failure is temporary", describe(&error)),
        };
        in_case(verdict, format!("request {} is {fault}", place + 1))?;
    }
    Ok(())
}

async fn get(harness: &Harness, cases: &Cell<u64>) -> Verdict {
    harness.needs_simulation()?;
    let node = harness.node("web")?;
    let reference = harness.reference(&node, &harness.bring_up(&node).await?);
    let judge = |machine: geass_model::Machine| {
        ensure!(
            machine.state == State::Running && machine.failure.is_none(),
            "get fails or says `running`",
            "it gave {machine:?}"
        );
        Ok(())
    };
    sweep_read(harness, cases, async || harness.get_once(&reference).await.map(judge)).await
}

async fn list(harness: &Harness, cases: &Cell<u64>) -> Verdict {
    harness.needs_simulation()?;
    let nodes =
        (1..=6).map(|number| harness.node(&format!("web{number}"))).collect::<Verdict<Vec<_>>>()?;
    let wanted = names_and_ids(&harness.launch_all(&nodes).await?);
    let listing = harness.listing(&harness.cluster);
    let judge = |listed: Vec<geass_model::Machine>| {
        let got = names_and_ids(&listed);
        ensure!(got == wanted, "list fails or gives {wanted:?}", "it gave {got:?}");
        Ok(())
    };
    sweep_read(harness, cases, async || harness.list_once(&listing).await.map(judge)).await
}

/// Run `n` uses the seed plus `n`, so that the seed of a failed run repeats it as the first.
fn random_runs(setup: Setup) -> (Run, u64) {
    let mut count = 0;
    loop {
        let seed = setup.seed.wrapping_add(count);
        let mut run = Setup { seed, ..setup }.run(random_run);
        count += 1;
        if run.verdict.is_err() || count == RANDOM_RUNS {
            run.verdict = in_case(run.verdict, format!("the seed is {seed}"));
            return (run, count);
        }
    }
}

async fn random_run(harness: &Harness) -> Verdict {
    harness.needs_simulation()?;
    harness.needs(&["reset"])?;
    let plan_faults = |within: usize| {
        let any_fault = || Fault::SWEPT.get(harness.random(Fault::SWEPT.len())).copied();
        harness.wire.plan(
            (0..=harness.random(4)).filter_map(|_| Some((harness.random(within), any_fault()?))),
        );
    };
    for number in 1..=3 {
        let node = harness.node(&format!("web{number}"))?;
        plan_faults(14);
        if harness.random(4) == 0 {
            for _ in 0..=harness.random(3) {
                harness.step(&node, Goal::Exist(&node.request)).await?;
            }
            continue;
        }
        harness.bring_up(&node).await?;
        harness.audit().await?;
        if harness.random(2) == 0 {
            plan_faults(8);
            harness.tear_down(&node).await?;
        }
    }
    harness.audit().await?;
    plan_faults(12);
    harness.clean_up().await
}
