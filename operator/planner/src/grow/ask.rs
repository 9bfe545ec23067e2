//! Whether one pool would add a node for one pod.

use std::time::Duration;

use geass_model::Timestamp;

use crate::clock::Clock;
use crate::cluster::Pod;
use crate::layout::{Layout, PodId};
use crate::pool::{Blank, Pool};
use crate::reason::PodCause;
use crate::resources::{Resources, write_amount};

/// Which of its blanks the pool would add for the pod.
pub(super) fn ask(
    pool: &Pool<'_>,
    id: PodId,
    layout: &mut Layout<'_>,
    clock: &Clock,
) -> Result<usize, PodCause> {
    let pod = layout.pod(id);
    if !pool.scaling().enabled {
        return Err(PodCause::Fixed);
    }
    let (mut objection, mut found) = (None, None);
    for (position, blank) in pool.blanks.iter().enumerate() {
        let used = &layout[blank.slot].used;
        let is_certain = blank.offer.certain.lacks(&pod.requests, used).is_none();
        let too_large = too_large(pod, blank, used);
        match layout.objection(id, blank.slot).or(too_large) {
            Some(cause) => objection = objection.or(Some(cause)),
            None if is_certain => {
                found = Some((position, true));
                break;
            }
            None => found = found.or(Some((position, false))),
        }
    }
    if let Some(cause) = objection.filter(|_| found.is_none()) {
        return Err(cause);
    }
    if let Some(until) = delay(pool, pod, clock) {
        return Err(PodCause::Delay { until });
    }
    match (found, pool.limit()) {
        (_, Some(limit)) => Err(limit),
        (Some((_, false)), _) if pool.measuring => {
            Err(PodCause::Measuring { pool: pool.name.to_owned() })
        }
        (found, None) => found.map(|(position, _)| position).ok_or(PodCause::NoFreeServer),
    }
}

pub(super) fn delay(pool: &Pool<'_>, pod: &Pod, clock: &Clock) -> Option<Timestamp> {
    let delay = Duration::from_secs(pool.scaling().scale_up_delay_seconds.into());
    clock.running(pod.refused_since(), delay)
}

fn too_large(pod: &Pod, blank: &Blank<'_>, used: &Resources) -> Option<PodCause> {
    let resource = blank.offer.possible.lacks(&pod.requests, used)?;
    let offers = blank.offer.possible.get(resource).saturating_sub(used.get(resource));
    Some(PodCause::TooLarge {
        resource: resource.to_owned(),
        needs: write_amount(resource, pod.requests.get(resource)),
        offers: write_amount(resource, offers),
    })
}
