//! A fault at every request in turn, and several at random.

mod cases;
mod firewalls;

use std::cell::Cell;
use std::sync::Mutex;
use std::time::Duration;

use geass_machines::{Goal, Place, Step, Twins};
use geass_model::State;
use geass_model::manifest::Access;

use self::cases::{every_fault, first_failure, sample};
use crate::harness::{Fault, Harness, Node, Run, Setup, names_and_ids};
use crate::locked;
use crate::verdict::{Expect, Stop, Verdict, describe, ensure, failed};

const RANDOM_RUNS: usize = 25;
const RANDOM_MACHINES: u32 = 3;
/// One, and the second that a faulty driver makes.
const CASE_MACHINES: u32 = 2;
const LISTED_MACHINES: u32 = 6;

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
    fault: Option<(Aim, Fault)>,
    reaction: Reaction,
}

/// The request that a fault strikes.
#[derive(Clone, Copy)]
enum Aim {
    AfterRequests(usize),
    /// At a shared account, the number of reads before a write depends on what else is there.
    AfterWrites(usize),
}

impl Aim {
    fn at(place: usize, sent: &[Access]) -> Self {
        let is_write = |access: &&Access| **access == Access::Write;
        match sent.get(place).filter(is_write) {
            Some(_) => Self::AfterWrites(sent.iter().take(place).filter(is_write).count()),
            None => Self::AfterRequests(place),
        }
    }
}

impl Case {
    fn plan(self, harness: &Harness) {
        match self.fault {
            None => harness.wire.plan([]),
            Some((Aim::AfterRequests(count), fault)) => harness.wire.plan([(count, fault)]),
            Some((Aim::AfterWrites(count), fault)) => harness.wire.plan_write(count, fault),
        }
    }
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
        let (requests, cases) = (Mutex::default(), Cell::new(0));
        let script = match self {
            Self::Firewall => return firewalls::run(setup),
            Self::Random => return random_runs(setup),
            // Reads change nothing, so all their cases share one cloud.
            Self::Get => {
                return (setup.run(async |harness| get(harness, setup, &cases).await), cases.get());
            }
            Self::List => {
                return (
                    setup.run(async |harness| list(harness, setup, &cases).await),
                    cases.get(),
                );
            }
            Self::Create | Self::Delete => async |harness: &Harness, case: Case| {
                harness.needs_faults(CASE_MACHINES)?;
                harness.needs_fresh_cloud()?;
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
        let sent = std::mem::take(&mut *locked(&requests));
        let reactions = [
            (Reaction::Retries, "retries"),
            (Reaction::GivesUp, "gives up"),
            (Reaction::Reverses, "retries and then reverses it"),
        ];
        let all = every_fault(&sent).flat_map(|(place, fault)| {
            let fitting = reactions.into_iter().take(2 + usize::from(fault.delay().is_some()));
            fitting.map(move |reaction| (place, fault, reaction))
        });
        let chosen = sample(setup, all.collect(), |it| sent.get(it.0) == Some(&Access::Write));
        let (failure, count) = first_failure(
            setup,
            chosen,
            CASE_MACHINES,
            |setup, (place, fault, (reaction, words))| {
                let case = Case { fault: Some((Aim::at(place, &sent), fault)), reaction };
                let mut run = setup.run(async |harness| script(harness, case).await);
                let case = format!("request {} is {fault}, and the caller {words}", place + 1);
                run.verdict = in_case(run.verdict, case);
                run
            },
        );
        (failure.unwrap_or(clean), count)
    }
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

async fn create(harness: &Harness, case: Case, requests: &Mutex<Vec<Access>>) -> Verdict {
    let node = harness.node("web")?;
    case.plan(harness);
    if case.reaction == Reaction::GivesUp {
        until_the_fault(harness, &node, Goal::Exist(&node.request)).await?;
    } else {
        harness.reach(&node, Goal::Exist(&node.request)).await?;
    }
    if case.fault.is_none() {
        *locked(requests) = harness.wire.sent();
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

async fn delete(harness: &Harness, case: Case, requests: &Mutex<Vec<Access>>) -> Verdict {
    let node = harness.node("web")?;
    harness.bring_up(&node).await?;
    case.plan(harness);
    if case.reaction == Reaction::GivesUp {
        // The harness then cleans up by `list` and `delete` alone, and audits.
        let place = Place::from(&node.request);
        return until_the_fault(harness, &node, Goal::Gone(&place, Twins::Delete)).await;
    }
    harness.tear_down(&node).await?;
    if case.fault.is_none() {
        *locked(requests) = harness.wire.sent();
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
    setup: Setup<'_>,
    cases: &Cell<u64>,
    read: impl AsyncFn() -> geass_model::Result<Verdict>,
) -> Verdict {
    harness.let_lag_pass().await;
    harness.restart()?;
    harness.wire.plan([]);
    read().await.must("the call with no fault")??;
    let all = every_fault(&harness.wire.sent()).collect();
    for (place, fault) in sample(setup, all, |_| false) {
        harness.pause(Duration::from_secs(if harness.is_disposable { 1 } else { 20 })).await;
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

async fn get(harness: &Harness, setup: Setup<'_>, cases: &Cell<u64>) -> Verdict {
    harness.needs_faults(1)?;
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
    sweep_read(harness, setup, cases, async || harness.get_once(&reference).await.map(judge)).await
}

async fn list(harness: &Harness, setup: Setup<'_>, cases: &Cell<u64>) -> Verdict {
    harness.needs_faults(1)?;
    let count = harness.max_machines.unwrap_or(u32::MAX).min(LISTED_MACHINES);
    let nodes = (1..=count)
        .map(|number| harness.node(&format!("web{number}")))
        .collect::<Verdict<Vec<_>>>()?;
    let wanted = names_and_ids(&harness.launch_all(&nodes).await?);
    let listing = harness.listing(&harness.cluster);
    let judge = |listed: Vec<geass_model::Machine>| {
        let got = names_and_ids(&listed);
        ensure!(got == wanted, "list fails or gives {wanted:?}", "it gave {got:?}");
        Ok(())
    };
    sweep_read(harness, setup, cases, async || harness.list_once(&listing).await.map(judge)).await
}

/// Run `n` uses the seed plus `n`, so that the seed of a failed run repeats it as the first.
fn random_runs(setup: Setup) -> (Run, u64) {
    let one = |seed| {
        let mut run = Setup { seed, ..setup }.run(random_run);
        run.verdict = in_case(run.verdict, format!("the seed is {seed}"));
        run
    };
    let first = one(setup.seed);
    if first.verdict.is_err() {
        return (first, 1);
    }
    let runs = setup.options.sample.unwrap_or(RANDOM_RUNS).min(RANDOM_RUNS) as u64;
    let seeds = (1..runs).map(|number| setup.seed.wrapping_add(number)).collect();
    let (failure, count) = first_failure(setup, seeds, RANDOM_MACHINES, |_, seed| one(seed));
    (failure.unwrap_or(first), count + 1)
}

async fn random_run(harness: &Harness) -> Verdict {
    harness.needs_faults(RANDOM_MACHINES)?;
    harness.needs_fresh_cloud()?;
    let plan_faults = |within: usize| {
        let any_fault = || Fault::SWEPT.get(harness.random(Fault::SWEPT.len())).copied();
        harness.wire.plan(
            (0..=harness.random(4)).filter_map(|_| Some((harness.random(within), any_fault()?))),
        );
    };
    for number in 1..=RANDOM_MACHINES {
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
