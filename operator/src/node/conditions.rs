//! A node's conditions, which follow from the rest of its status.

use geass_model::State;
use geass_resources::{NodePhase, NodeSpec, NodeStatus, Observation, READY};

const LAUNCHED: &str = "Launched";
const JOINED: &str = "Joined";
const NODE_NOT_READY: &str = "NodeNotReady";

pub(super) fn checked_since_down(status: &NodeStatus) -> bool {
    status.conditions.reason(READY) == Some(NODE_NOT_READY)
}

pub(super) fn update(
    status: &mut NodeStatus,
    spec: &NodeSpec,
    is_up: bool,
    checked_since_down: bool,
    hold: Option<&str>,
    seen: Observation,
) {
    let NodeStatus { phase, conditions, cloud, .. } = status;
    let phase_name = format!("{phase:?}");
    if spec.cloud.is_some() {
        let kept = cloud.as_ref().filter(|machine| !machine.releasing);
        let runs = kept.is_some_and(|it| it.state == Some(State::Running) && !it.incomplete);
        let reason = match (status.problem, kept.and_then(|machine| machine.state)) {
            (Some(problem), _) => format!("{problem:?}"),
            (None, Some(state)) => format!("Machine{state:?}"),
            (None, None) => "NoMachine".to_owned(),
        };
        conditions.set(LAUNCHED, runs, &reason, "", seen);
    }
    let has_joined = status.ready_at.is_some();
    conditions.set(JOINED, has_joined, if has_joined { JOINED } else { &phase_name }, "", seen);
    let reason = match phase {
        NodePhase::Ready if !is_up && (checked_since_down || spec.cloud.is_none()) => {
            NODE_NOT_READY
        }
        NodePhase::Ready if !is_up => "CheckingMachine",
        _ => hold.unwrap_or(&phase_name),
    };
    conditions.set(READY, *phase == NodePhase::Ready && is_up, reason, &status.message, seen);
}
