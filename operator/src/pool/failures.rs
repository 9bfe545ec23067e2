//! Machines that fail to become nodes pause a pool, so that it does not spend until somebody notices.

use geass_model::Timestamp;
use geass_resources::{FAILURES_THAT_PAUSE, GeassNode, NodePhase, PoolPhase, Requester, marks};
use kube::ResourceExt;

use super::{Stop, Work};
use crate::Operator;
use crate::operator::{has_annotation, made_at};

fn failed_at(member: &GeassNode) -> Option<Timestamp> {
    member.status.as_ref().filter(|status| status.phase == NodePhase::Failed)?.phase_since
}

/// Counts each new failure once. True if one of them waited for room in vain.
pub(super) fn count(operator: &Operator, work: &mut Work) -> bool {
    let (status, now) = (&mut work.status, operator.now());
    let mut failed: Vec<_> =
        work.members.iter().filter_map(|it| Some((failed_at(it)?, it))).collect();
    failed.sort_by_key(|(time, _)| *time);
    let ready_times = || work.members.iter().filter_map(|member| member.status.as_ref()?.ready_at);
    let success_between = |after: Option<Timestamp>, until: Timestamp| {
        ready_times().any(|time| Some(time) > after && time <= until)
    };
    status.paused_until.take_if(|until| *until <= now);

    let mut found_no_room = false;
    for (time, member) in &failed {
        let (name, Some(theirs)) = (member.name_any(), &member.status) else { continue };
        if status.counted_failures.contains(&name) {
            continue;
        }
        if success_between(status.last_failure_at, *time) {
            status.failures = 0;
        }
        status.failures = status.failures.saturating_add(1);
        status.last_failure = Some(format!("{name}: {}", theirs.message));
        status.last_failure_at = status.last_failure_at.max(Some(*time));
        found_no_room |= theirs.problem.is_some();
        if status.failures >= FAILURES_THAT_PAUSE {
            status.paused_until.get_or_insert(now.after(operator.timeouts.pause));
        }
    }
    status.counted_failures = failed.iter().map(|(_, member)| member.name_any()).collect();
    if success_between(status.last_failure_at, now) {
        status.failures = 0;
    }
    if has_annotation(&work.pool, marks::RESUME) {
        (status.failures, status.paused_until) = (0, None);
    }
    work.timers.extend(status.paused_until);
    found_no_room
}

pub(super) fn check_not_paused(work: &Work) -> Result<(), Stop> {
    let Some(until) = work.status.paused_until else { return Ok(()) };
    let (name, last) =
        (work.pool.name_any(), work.status.last_failure.as_deref().unwrap_or_default());
    Err(Stop::buying(
        PoolPhase::Paused,
        "Paused",
        format!(
            "{FAILURES_THAT_PAUSE} machines in a row failed to become nodes, so the pool makes none \
             until {until}, or until `geass pools resume {name}`. The last: {last}"
        ),
    ))
}

pub(super) fn clear_old(operator: &Operator, work: &mut Work) {
    for member in work.members.iter().filter(|it| !it.counts_toward_maximum() && !it.is_deleted()) {
        let ends = [
            (made_at(&**member), operator.timeouts.keep_after_made),
            (failed_at(member), operator.timeouts.keep_after_failed),
        ];
        let ends = ends.into_iter().filter_map(|(time, keep)| Some(time?.after(keep)));
        match ends.max().filter(|end| *end > operator.now()) {
            Some(end) => work.timers.push(end),
            None => match operator.may_destroy(member, Requester::Operator) {
                Ok(()) => work.discard.push((member.name_any(), Requester::Operator)),
                Err(hold) => work.status.warnings.push(format!(
                    "node {} has failed. {}",
                    member.name_any(),
                    hold.explain(&member.name_any())
                )),
            },
        }
    }
}
