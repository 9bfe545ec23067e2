//! Turns what was decided for a pool into its plan.

use std::rc::Rc;

use geass_model::Timestamp;
use geass_resources::MachineChoice;

use super::{Member, Pool, State};
use crate::facts::Facts;
use crate::plan::{HourlyCost, Plan};
use crate::reason::{NodeCause, Reason, counted};
use crate::resources::UNKNOWN;

impl Pool<'_> {
    pub fn into_plan(mut self, facts: &Facts<'_>, look_again_at: Option<Timestamp>) -> Plan {
        let mut plan = std::mem::take(&mut self.plan);
        let mut reasons = Vec::new();
        let mut staying = 0;
        for member in &self.members {
            let cause = self.cause(member);
            let name = member.name.to_owned();
            let has_machine = member.resource.machine().is_some_and(|it| it.instance_id.is_some());
            if let (Some(spec), Some(currency), true) =
                (&member.resource.spec.cloud, &member.machine.currency, has_machine)
            {
                let rate = plan
                    .running
                    .entry((spec.connection_ref.clone(), currency.clone()))
                    .or_default();
                *rate += member.machine.full_hourly_price().unwrap_or(0.0);
            }
            let marked = member.node.is_some_and(|(_, node)| {
                node.cordoned_by_geass_at.is_some() || node.stale_cordon_mark
            });
            match cause {
                _ if cause.evicts() => plan.drain.push(name.clone()),
                NodeCause::Interrupted => {}
                // It waits for its turn to be drained.
                NodeCause::Surplus if member.is_live() => {}
                NodeCause::Drained | NodeCause::Surplus => plan.delete.push(name.clone()),
                _ if marked && member.is_live() && !plan.shield.contains(&name) => {
                    plan.put_back.push(name.clone());
                }
                _ => {}
            }
            plan.gave_up_draining |= cause == NodeCause::WouldNotEmpty;
            staying += usize::from(member.is_live() && !cause.goes() && !member.is_replaced);
            plan.outdated.extend(member.outdated.map(|why| (name.clone(), why)));
            reasons.push(Reason::Node { name, cause });
        }
        reasons.append(&mut plan.reasons);

        let desired = if self.scaling().enabled { staying + self.wanted.len() } else { 0 };
        let is_known = self.room.cpu != UNKNOWN && !self.chooses();
        Plan {
            observed: self.measures.written(),
            node_offers: if is_known { self.room.written() } else { Default::default() },
            desired_nodes: saturated(desired.max(self.min_nodes())),
            pending_pods: saturated(self.demand.served + self.demand.held),
            unservable_pods: saturated(self.demand.held + self.demand.too_large),
            notices: self.notices(),
            cost: self.cost(facts),
            reasons,
            look_again_at,
            ..plan
        }
    }

    fn cost(&self, facts: &Facts<'_>) -> Option<HourlyCost> {
        let currency = self.currency(facts);
        let price = |machine: &MachineChoice| match machine.currency.as_deref().zip(currency) {
            Some((from, to)) => facts.money.convert(machine.full_hourly_price()?, from, to),
            None => machine.full_hourly_price(),
        };
        let billing = || {
            self.members.iter().filter(|it| {
                it.resource.counts_toward_maximum() && it.resource.spec.cloud.is_some()
            })
        };
        let staying = billing().filter(|it| it.stays()).map(|it| &it.machine);
        let after = staying.chain(
            self.wanted.iter().filter(|it| it.blank.host.is_none()).map(|it| &it.blank.machine),
        );
        let sum = |sum: f64, machine: &Rc<MachineChoice>| Some(sum + price(machine)?);
        let before = billing().map(|it| &it.machine).try_fold(0.0, sum)?;
        Some(HourlyCost::new(before, after.into_iter().try_fold(0.0, sum)?, currency))
    }

    fn cause(&self, member: &Member<'_>) -> NodeCause {
        member.cause.clone().unwrap_or_else(|| match (member.state, &self.stopped) {
            (State::Leaving, _) => NodeCause::Leaving,
            (State::Failed, _) => NodeCause::Failed,
            (State::Stuck, _) => NodeCause::WaitingForCapacity,
            (State::Down, _) => NodeCause::NotReady,
            (State::Coming, _) => NodeCause::Coming,
            (State::Ready, Some(why)) => NodeCause::PoolStopped { why: why.clone() },
            (State::Ready, None) => NodeCause::Fixed,
        })
    }

    fn notices(&self) -> Vec<String> {
        let mut notices = Vec::new();
        if let too_large @ 1.. = self.demand.too_large {
            let need = if too_large == 1 { "needs" } else { "need" };
            let pods = counted(too_large, "pod");
            let mut notice = format!("{pods} {need} more than a node of pool {} offers", self.name);
            if self.room.cpu != UNKNOWN && !self.chooses() {
                notice += &format!(" ({})", self.room);
            }
            notices.push(notice);
        }
        let maximum = self.resource.spec.max_nodes as usize;
        let stay = self.members.iter().filter(|it| it.stays()).count();
        if !self.scaling().enabled {
            if let kept @ 1.. = stay.saturating_sub(self.min_nodes())
                && self.stopped.is_none()
            {
                let (kept, name) = (counted(kept, "node"), self.name);
                notices.push(format!(
                    "{kept} above minNodes kept: `geass pools show {name}` says why"
                ));
            }
        } else if let surplus @ 1.. = self.kept().saturating_sub(maximum) {
            let surplus = counted(surplus, "node");
            notices.push(format!(
                "{surplus} above maxNodes: wait until they are idle, or remove them"
            ));
        }
        // The phase already says that a pool is stopped or paused.
        let limit = self
            .limit()
            .or(self.demand.held_by.clone())
            .filter(|it| !matches!(it, crate::PodCause::PoolStopped { .. }));
        let missing = self.min_nodes().saturating_sub(self.kept() + self.wanted.len());
        match limit {
            Some(limit) if self.demand.held > 0 => {
                notices
                    .push(format!("{} cannot start and {limit}", counted(self.demand.held, "pod")));
            }
            Some(limit) if missing > 0 => {
                notices
                    .push(format!("{} short of minNodes, and {limit}", counted(missing, "node")));
            }
            _ => {}
        }
        let is_held = |it: &&Member<'_>| matches!(it.cause, Some(NodeCause::CannotReplace { .. }));
        if let Some(cause) = self.members.iter().find(is_held).and_then(|it| it.cause.as_ref()) {
            notices.push(format!("the roll waits: for one node {cause}"));
        }
        notices
    }
}

fn saturated(count: usize) -> u32 {
    u32::try_from(count).unwrap_or(u32::MAX)
}
