//! Tells each pending pod, in an Event, what is being bought for it or why nothing is.

use std::collections::HashMap;
use std::time::Duration;

use geass_planner::{Plan, PodCause, Reason};
use geass_resources::MachineChoice;
use serde_json::json;

use crate::operator::{Explanation, Outcome};
use crate::queue::Key;
use crate::{Operator, locked};

const BUYING: &str = "AddingNode";
const NOT_BUYING: &str = "NotAddingNode";
/// Kubernetes forgets an Event after an hour.
const REPEAT_AFTER: Duration = Duration::from_secs(1800);
/// In one second, so that a burst of thousands does not load the API server.
const MOST_AT_ONCE: usize = 50;

fn describe(machine: &MachineChoice) -> String {
    let place = machine.connection_ref.iter().chain(&machine.region).map(String::as_str);
    let mut parts = Vec::from_iter(
        [machine.size.as_str()].into_iter().filter(|it| !it.is_empty()).chain(place),
    );
    parts.extend(machine.spot.then_some("spot"));
    if parts.is_empty() { String::new() } else { format!(" ({})", parts.join(", ")) }
}

/// `None` for a pod that the scheduler is expected to place by itself, or that has hardly waited.
fn explain(causes: &[(&Plan, &PodCause)]) -> Option<(&'static str, String)> {
    use PodCause::*;
    let (_, first) = causes.first()?;
    match first {
        NewNode { pool, number } => {
            let plan = causes.iter().map(|(plan, _)| plan).find(|plan| plan.pool == *pool)?;
            Some((
                BUYING,
                format!("{first}{}", describe(&plan.machines.get(number.checked_sub(1)?)?.machine)),
            ))
        }
        NodeComing { .. } | Measuring { .. } => Some((BUYING, first.to_string())),
        HasRoom { .. } | Untried | Gated | Nominated { .. } => None,
        Overlooked { .. } | Expendable => Some((NOT_BUYING, first.to_string())),
        _ if causes.iter().any(|(_, cause)| matches!(cause, Delay { .. })) => None,
        _ => {
            let asked = causes.iter().filter(|(_, cause)| **cause != Fixed);
            let answers =
                Vec::from_iter(asked.map(|(plan, cause)| format!("pool {}: {cause}", plan.pool)));
            (!answers.is_empty()).then(|| (NOT_BUYING, answers.join("; ")))
        }
    }
}

/// Takes in the pools' latest plans.
pub(crate) fn follow(operator: &Operator, plans: &[&Plan]) {
    let mut causes = HashMap::<_, Vec<_>>::new();
    for plan in plans {
        for reason in &plan.reasons {
            if let Reason::Pod { name, cause } = reason {
                causes.entry(name).or_default().push((*plan, cause));
            }
        }
    }
    let pending: Vec<_> = {
        let view = operator.view();
        let uid = |name: &String| {
            view.pods.get(name).filter(|pod| pod.node.is_none()).map(|pod| pod.uid.clone())
        };
        causes.into_iter().filter_map(|(name, causes)| Some((name, uid(name)?, causes))).collect()
    };
    let mut all = locked(&operator.explanations);
    let mut earlier = std::mem::take(&mut *all);
    for (name, uid, causes) in pending {
        let earlier = earlier.remove(name).filter(|it| it.uid == uid);
        let new = explain(&causes).map(|(reason, message)| Explanation {
            uid,
            reason,
            message,
            told_at: None,
        });
        let is_told = |old: &Explanation| {
            old.told_at.is_none_or(|time| operator.now().since(time) < REPEAT_AFTER)
                && new.as_ref().is_none_or(|new| {
                    new.reason == old.reason && (new.reason == BUYING || new.message == old.message)
                })
        };
        all.extend(earlier.filter(is_told).or(new).map(|it| (name.clone(), it)));
    }
    if all.values().any(|it| it.told_at.is_none()) {
        operator.queue.wake(Key::Explanations);
    }
}

pub(crate) async fn reconcile(operator: &Operator) -> Outcome {
    let mut due = Vec::new();
    for (name, explanation) in locked(&operator.explanations)
        .iter_mut()
        .filter(|(_, it)| it.told_at.is_none())
        .take(MOST_AT_ONCE)
    {
        explanation.told_at = Some(operator.now());
        due.push((name.clone(), explanation.clone()));
    }
    for (name, Explanation { uid, reason, message, .. }) in &due {
        let Some((namespace, name)) = name.split_once('/') else { continue };
        let pod = json!({"apiVersion": "v1", "kind": "Pod", "namespace": namespace, "name": name, "uid": uid});
        operator.record_event(namespace, pod, "Normal", reason, message).await;
    }
    if due.len() < MOST_AT_ONCE {
        return Ok(None);
    }
    tokio::time::sleep(Duration::from_secs(1)).await;
    Ok(Some(Duration::ZERO))
}
