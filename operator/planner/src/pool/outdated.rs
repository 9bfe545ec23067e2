//! Which nodes a roll replaces.

use std::time::Duration;

use geass_model::Timestamp;
use geass_resources::{CloudSpec, GeassNodePool, PoolSpec, Storage, marks};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;

use super::member::Member;
use crate::clock::Clock;
use crate::market::{Market, is_wanted, listing};
use crate::reason::Outdated;

pub(crate) fn roll_requested_at(metadata: &ObjectMeta) -> Option<Timestamp> {
    metadata.annotations.as_ref()?.get(marks::ROLL_BEFORE)?.trim().parse().ok()
}

pub(super) fn why(
    pool: &GeassNodePool,
    member: &Member<'_>,
    markets: &[&Market],
    clock: &Clock,
) -> Option<Outdated> {
    let (own, spec) = (&member.resource.spec, &pool.spec);
    let machine = own.cloud.as_ref().filter(|_| member.is_live() && spec.inventory.is_none())?;
    let asked_at =
        roll_requested_at(&pool.metadata).max(roll_requested_at(&member.resource.metadata));
    // A time that is ahead would outdate every replacement too.
    let is_asked = |time: Timestamp| {
        !clock.is_before(time) && member.created_at().is_none_or(|made| made < time)
    };
    if asked_at.is_some_and(is_asked) {
        return Some(Outdated::Requested);
    }
    let limit = spec
        .disruption
        .max_node_age_hours
        .map(|hours| Duration::from_secs(u64::from(hours) * 3600));
    let is_old = |limit| member.started_at().is_some() && !clock.within(member.started_at(), limit);
    changed(pool, member, machine, markets).or(limit.is_some_and(is_old).then_some(Outdated::Age))
}

fn changed(
    pool: &GeassNodePool,
    member: &Member<'_>,
    machine: &CloudSpec,
    markets: &[&Market],
) -> Option<Outdated> {
    let (own, spec, status) = (&member.resource.spec.options, &pool.spec, pool.status.as_ref());
    let revision = status.and_then(|status| status.revision.as_ref());
    // An operator that knows rolls gives a pool its revision before it plans.
    let is_inherited = revision
        .map_or(status.is_some_and(|it| it.observed_generation.is_some()), |it| it.inherited);
    if !spec.disruption.roll_on_change || is_inherited {
        return None;
    }
    let (wanted, options) = (spec.machine_for(machine.clone()), &spec.options);
    let has_other_settings =
        (&machine.settings, machine.address_type, &machine.user_data_secret_ref)
            != (&wanted.settings, wanted.address_type, &wanted.user_data_secret_ref)
            || (&own.kubelet, &own.agent, &own.registries_secret_ref)
                != (&options.kubelet, &options.agent, &options.registries_secret_ref);

    let has_other_version = revision.zip(member.node).is_some_and(|(revision, (_, node))| {
        revision.version.as_ref().is_some_and(|it| *it != node.version && !node.version.is_empty())
            && member.created_at() < Some(revision.version_since)
    });
    [
        (!may_buy(spec, machine, markets), Outdated::Machine),
        (machine.image != wanted.image, Outdated::Image),
        (has_other_settings, Outdated::Settings),
        (has_other_version, Outdated::Version),
    ]
    .into_iter()
    .find_map(|(holds, why)| holds.then_some(why))
}

/// What is not known, such as a size that the cloud no longer lists, outdates nothing.
fn may_buy(spec: &PoolSpec, machine: &CloudSpec, markets: &[&Market]) -> bool {
    let CloudSpec { connection_ref, region, size, spot, .. } = machine;
    if !spec.chooses() {
        let is_it = |(place, name): &(Option<&str>, &str)| {
            name.eq_ignore_ascii_case(size)
                && place.zip(region.as_deref()).is_none_or(|(a, b)| a.eq_ignore_ascii_case(b))
        };
        return spec.connection_ref.as_ref() == Some(connection_ref)
            && spec.spot == *spot
            && spec.choices().iter().any(is_it);
    }
    let has_source = match region {
        Some(region) => spec.source_for(connection_ref, Some(region)).is_some(),
        None => spec.connections().any(|it| it == connection_ref),
    };
    has_source
        && match listing(markets, machine) {
            Some((_, offer)) => is_wanted(spec, &offer.size, *spot),
            None => spec.requirements.admit_name(size) && (spec.spot || !spot),
        }
}

impl Member<'_> {
    /// A node that may hold data is replaced only when a person asks.
    pub fn is_rolling(&self) -> bool {
        self.outdated.is_some_and(|why| {
            why == Outdated::Requested || self.resource.spec.storage == Storage::None
        })
    }
}
