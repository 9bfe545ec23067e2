//! Scale-up: packs the pods that wait, largest first, each onto the first node with room.
//!
//! A node on its way is taken into use only when a pod fits nowhere else, just as it was when it
//! was ordered. So the same pods pack the same way on the next pass, and buy nothing more.

mod ask;
mod packer;
mod spares;

use std::time::Duration;

use self::packer::Packer;
use crate::clock::Clock;
use crate::cluster::Pod;
use crate::layout::{Layout, PodId};
use crate::pool::Pool;
use crate::reason::{PodCause, Reason};
use crate::resources::{GIB, Resources, UNKNOWN};

/// The time in which an autoscaling pool adds at most `maxScaleUp` nodes.
const STEP: Duration = Duration::from_secs(10);

/// Decides what each pool adds. Gives the pods that the scheduler may yet place by itself.
pub(crate) fn grow<'a>(
    pools: &mut [Pool<'a>],
    layout: &mut Layout<'a>,
    clock: &Clock,
) -> Vec<PodId> {
    let mut pending = std::mem::take(&mut layout.pending);
    layout.sort_for_packing(&mut pending, &typical_node(pools));
    let mut packer = Packer::new(pools, layout, clock);
    let mut unsettled = Vec::new();
    for id in pending {
        let outcome = packer.consider(id);
        if matches!(outcome, Outcome::Early(_) | Outcome::Aside(PodCause::Untried)) {
            unsettled.push(id);
        }
        record(packer.pools, packer.layout.pod(id), &outcome);
    }
    for pool in 0..packer.pools.len() {
        packer.keep_spares(pool);
        take_step(&mut packer.pools[pool], clock);
    }
    unsettled
}

pub(crate) fn typical_node(pools: &[Pool<'_>]) -> Resources {
    let mut rooms = pools.iter().filter(|pool| pool.scaling().enabled).map(|pool| &pool.room);
    let known = rooms.find(|room| room.cpu != UNKNOWN).cloned();
    known.unwrap_or(Resources { cpu: 4000, memory: 8 * GIB, ..Resources::default() })
}

fn take_step(pool: &mut Pool<'_>, clock: &Clock) {
    let mut count = pool.wanted.len();
    if pool.scaling().enabled && count > 0 {
        let mut allowed = pool.scaling().max_scale_up as usize;
        if clock.within(pool.last_scale_up_at(), STEP) {
            // The pods of one burst fall due a second apart, so a step that is not full goes on.
            // Kubernetes cuts a creation time to the second.
            let is_new = |made| clock.within(made, STEP + Duration::from_secs(1));
            let added = pool.members.iter().filter(|member| is_new(member.created_at())).count();
            allowed = if added == 0 { 0 } else { allowed.saturating_sub(added) };
        }
        count = count.min(allowed);
    }
    pool.plan.add = u32::try_from(count).unwrap_or(0);
    let hosts = pool.wanted.iter().take(count).filter_map(|blank| blank.host);
    pool.plan.hosts = hosts.map(str::to_owned).collect();
}

#[derive(Clone)]
enum Outcome {
    /// No pool is to do anything for it.
    Aside(PodCause),
    /// This pool has room for it, or will.
    Served(usize, PodCause),
    /// What each pool says.
    Early(Vec<PodCause>),
    Unserved(Vec<PodCause>),
}

/// Counts the pod in each pool's demand, and gives each pool its reason.
fn record(pools: &mut [Pool<'_>], pod: &Pod, outcome: &Outcome) {
    let name = pod.full_name();
    for (index, pool) in pools.iter_mut().enumerate() {
        let cause = match outcome {
            Outcome::Aside(cause) => cause,
            Outcome::Served(by, cause) => {
                pool.demand.served += usize::from(*by == index);
                cause
            }
            Outcome::Early(causes) | Outcome::Unserved(causes) => {
                let Some(cause) = causes.get(index) else { continue };
                match cause {
                    PodCause::Delay { .. } => pool.demand.early += 1,
                    PodCause::TooLarge { .. } => pool.demand.too_large += 1,
                    _ => pool.demand.held += usize::from(cause.is_limit()),
                }
                cause
            }
        };
        pool.plan.reasons.push(Reason::Pod { name: name.clone(), cause: cause.clone() });
    }
}
