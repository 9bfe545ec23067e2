//! Which of a sweep's cases run, and how many at once.

use std::sync::Mutex;
use std::sync::atomic::{AtomicU64, Ordering};

use geass_model::manifest::Access;

use crate::harness::{Fault, Run, Setup, Site};
use crate::locked;

/// A read that is late changes nothing.
pub(super) fn every_fault(requests: &[Access]) -> impl Iterator<Item = (usize, Fault)> {
    requests.iter().enumerate().flat_map(|(place, access)| {
        let applies = move |fault: &Fault| *access == Access::Write || fault.delay().is_none();
        Fault::SWEPT.into_iter().filter(applies).map(move |fault| (place, fault))
    })
}

/// All the cases, or as many as the options ask for. Three in four of those are at writes, which
/// are where a machine can be doubled or lost.
pub(super) fn sample<C>(setup: Setup, mut cases: Vec<C>, writes: impl Fn(&C) -> bool) -> Vec<C> {
    let Some(count) = setup.options.sample else { return cases };
    fastrand::Rng::with_seed(setup.seed).shuffle(&mut cases);
    let (mut at_writes, at_reads): (Vec<C>, Vec<C>) = cases.into_iter().partition(writes);
    at_writes.truncate(count - at_reads.len().min(count / 4));
    at_writes.into_iter().chain(at_reads).take(count).collect()
}

/// Runs cases that each need so many `machines`, until one fails. It gives that run, and how many ran.
///
/// At a real endpoint they run side by side, each in a cluster of its own.
pub(super) fn first_failure<C: Send>(
    setup: Setup,
    cases: Vec<C>,
    machines: u32,
    run: impl Fn(Setup, C) -> Run + Sync,
) -> (Option<Run>, u64) {
    let lanes = match setup.site {
        Site::Live(live) => Some((live.max_machines / machines).max(1)),
        _ => None,
    };
    let (waiting, ran) = (Mutex::new(cases.into_iter().zip(1..)), AtomicU64::new(0));
    let failure = Mutex::new(None);
    let next = || locked(&waiting).next().filter(|_| locked(&failure).is_none());
    let lane = || {
        while let Some((case, number)) = next() {
            let seed = setup.seed.wrapping_add(if lanes.is_some() { number } else { 0 });
            let run = run(Setup { seed, ..setup }, case);
            ran.fetch_add(1, Ordering::Relaxed);
            if run.verdict.is_err() {
                locked(&failure).get_or_insert(run);
            }
        }
    };
    std::thread::scope(|scope| {
        for _ in 1..lanes.unwrap_or(1) {
            scope.spawn(lane);
        }
        lane();
    });
    (locked(&failure).take(), ran.into_inner())
}
