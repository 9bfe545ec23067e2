//! Carries out one pool's plan.

use geass_resources::{CloudSpec, GeassNode, PoolPhase, Requester, marks};
use kube::ResourceExt;
use serde_json::json;

use super::members::{for_host, for_machine};
use super::{Work, leftovers};
use crate::Operator;
use crate::metrics::PoolFacts;
use crate::node::drain;
use crate::store::{self, Kind, Request, found};

pub(super) async fn execute(operator: &Operator, work: &mut Work) -> store::Result<()> {
    leftovers::delete(operator, work).await?;
    if work.finished {
        operator.delete_secrets_of("pool", &work.pool.name_any()).await?;
    }
    operator.set_finalizer(&mut work.pool, marks::POOL_FINALIZER, !work.finished).await?;
    if work.finished {
        return Ok(());
    }
    // This write fails if the plan was made from an old pool, or if another operator has acted.
    let before = work.pool.status.clone().unwrap_or_default();
    operator.set_status(&mut work.pool, &work.status).await?;
    let facts = PoolFacts {
        spec: &work.pool.spec,
        status: &work.status,
        unservable_pods: work.plan.unservable_pods,
    };
    operator.metrics.set_pool(&work.pool.name_any(), &facts);
    operator.take_annotation(&mut work.pool, marks::RESUME).await?;
    announce(operator, work, &before).await;

    for name in &work.plan.put_back {
        let node = operator.view().nodes.get(name).cloned();
        let stays = work.members.iter().any(|it| it.name_any() == *name && !it.is_deleted());
        if let Some(node) = node.filter(|_| stays) {
            drain::uncordon(operator, &node).await?;
            operator.note(&work.pool, "PutBack", &format!("{name} is back in service")).await;
        }
    }
    for name in &work.plan.release {
        let patch = json!({"metadata": {"annotations": {marks::REPLACES: null}}});
        found(operator.send(Kind::Member, name, Request::Merge(patch)).await)?;
        operator.warn(&work.pool, "Abandoned", &format!("{name} replaces no node after all")).await;
    }
    for member in &work.adopt {
        operator.send(Kind::Member, "", Request::Create(json!(member))).await?;
        operator.note(&work.pool, "Adopting", &format!("adopting {}", member.name_any())).await;
    }
    for member in new_members(operator, work) {
        operator.view().just_made.insert(member.name_any());
        operator.send(Kind::Member, "", Request::Create(json!(member))).await?;
        let mut message = format!("adding node {}", member.name_any());
        message.extend(
            member.annotations().get(marks::REPLACES).map(|old| format!(" to replace {old}")),
        );
        operator.note(&work.pool, "Adding", &message).await;
    }
    let unneeded = work.plan.delete.iter().map(|name| (name.clone(), Requester::Pool));
    for (name, requester) in unneeded.chain(work.discard.clone()) {
        operator.delete_member(&name, requester).await?;
        operator.note(&work.pool, "Removing", &format!("removing node {name}")).await;
    }
    for name in &work.plan.shield {
        let Some(node) = operator.view().nodes.get(name).cloned() else { continue };
        drain::cordon(operator, &node).await?;
    }
    for name in &work.plan.drain {
        let Some(node) = operator.view().nodes.get(name).cloned() else { continue };
        drain::cordon(operator, &node).await?;
        if let Some(staying) = drain::evict_pods(operator, name).await {
            tracing::debug!(node = name, "draining: {staying:?}");
        }
    }
    follow_autoscaling(operator, work).await
}

async fn announce(operator: &Operator, work: &Work, before: &geass_resources::PoolStatus) {
    let Work { pool, status, plan, .. } = work;
    if let Some(phase @ (PoolPhase::Degraded | PoolPhase::Paused)) = status.phase
        && status.phase != before.phase
    {
        operator.warn(pool, &format!("{phase:?}"), &status.message).await;
    }
    let fallback = status.machine.as_ref().filter(|machine| {
        let earlier = before.machine.as_ref().and_then(|it| it.fallback_since);
        machine.fallback_since.is_some() && machine.fallback_since != earlier
    });
    if let Some(machine) = fallback {
        let region = machine.region.as_deref().unwrap_or("the default region");
        operator
            .warn(pool, "Fallback", &format!("no room: trying {} in {region}", machine.size))
            .await;
    }
    for offer in status.set_aside.iter().filter(|it| !before.set_aside.contains(it)) {
        operator.warn(pool, "SetAside", &format!("{offer}: {}", offer.message)).await;
    }
    for orphan in status.orphans.iter().filter(|orphan| !before.orphans.contains(orphan)) {
        let message =
            format!("machine {} ({}) belongs to no node", orphan.name, orphan.instance_id);
        operator.warn(pool, "Orphan", &message).await;
    }
    if status != before {
        plan.reasons.iter().take(200).for_each(|why| tracing::debug!(pool = plan.pool, "{why}"));
    }
}

fn new_members(operator: &Operator, work: &Work) -> Vec<GeassNode> {
    let (pool, spec) = (&work.pool, &work.pool.spec);
    let hosts = spec.inventory.iter().flat_map(|inventory| &inventory.hosts);
    let chosen = hosts.filter(|host| work.plan.hosts.contains(&host.name));
    let mut members: Vec<_> = chosen.map(|host| for_host(pool, host)).collect();
    for new in work.plan.machines.iter().filter(|it| it.now) {
        let machine = &new.machine;
        let Some(connection_ref) = machine.connection_ref.clone().or(spec.connection_ref.clone())
        else {
            continue;
        };
        let (region, size) = (machine.region.clone(), machine.size.clone());
        let choice =
            CloudSpec { connection_ref, region, size, spot: machine.spot, ..Default::default() };
        let name = format!("{}-{}", pool.name_any(), operator.random_word(5));
        let mut member = for_machine(pool, &name, choice);
        let price = if spec.chooses() { machine.full_hourly_price() } else { machine.hourly_price };
        let list = |names: &[String]| Some(names.join(",")).filter(|it| !it.is_empty());
        let annotations = [
            (marks::HOURLY_PRICE, price.map(|it| it.to_string())),
            (marks::CURRENCY, machine.currency.clone()),
            (
                marks::BOUGHT_FOR,
                list(&new.pods).filter(|_| new.is_chosen && new.replaces.is_empty()),
            ),
            (marks::REPLACES, list(&new.replaces)),
        ];
        member.annotations_mut().extend(
            annotations.into_iter().filter_map(|(key, value)| Some((key.to_owned(), value?))),
        );
        members.push(member);
    }
    members
}

/// The label says whether the pool autoscales now, not whether it did when the node was made.
async fn follow_autoscaling(operator: &Operator, work: &Work) -> store::Result<()> {
    let wanted = work.pool.spec.autoscaling.enabled;
    let stale =
        work.members.iter().filter(|it| it.labels().contains_key(marks::AUTOSCALED) != wanted);
    for member in stale {
        let patch = json!({"metadata": {"labels": {marks::AUTOSCALED: wanted.then_some("true")}}});
        found(operator.send(Kind::Member, &member.name_any(), Request::Merge(patch)).await)?;
    }
    Ok(())
}
