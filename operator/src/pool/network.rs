//! A pool buys a machine only if its pods could reach the others.

use geass_model::Manifest;
use geass_resources::{GeassCluster, GeassNode, NETWORK_READY, PoolPhase};

use super::{Stop, Work};
use crate::Operator;
use crate::network::{Refusal, check_network, firewall, most_members};

impl Refusal {
    pub(super) fn stop(&self) -> Stop {
        Stop::buying(PoolPhase::Degraded, self.reason, &self.message)
    }
}

/// For its machines at one connection.
pub(super) fn check(
    operator: &Operator,
    work: &mut Work,
    cluster: &GeassCluster,
    connection: &str,
    manifest: &Manifest,
) -> Result<(), Refusal> {
    let count = most_members(&operator.view());
    let mut machines =
        work.pool.spec.machines().into_iter().filter(|it| it.connection_ref == connection);
    let mut checked =
        machines.try_for_each(|machine| check_network(cluster, manifest, &machine, count));
    let members = work.members.iter().map(AsRef::as_ref).filter(|member: &&GeassNode| {
        !work.pool.spec.chooses()
            || member.spec.cloud.as_ref().is_some_and(|it| it.connection_ref == connection)
    });
    let (failure, left_out) = firewall::trouble(operator, members);
    if let Some(why) = failure {
        let message = format!("cannot update the pool's firewall: {why}");
        // An encrypted overlay's port is open from the machine's first moment.
        match cluster.overlay().is_some_and(|overlay| overlay.encrypted) {
            true => work.status.warnings.push(message),
            false => checked = checked.and(Err(Refusal { reason: "FirewallNotUpdated", message })),
        }
    }
    if left_out > 0 {
        work.status.warnings.push(format!(
            "a firewall at {} has no room for {left_out} rules, so the cluster's newest nodes cannot \
             reach the kubelets of this pool; keep metrics-server on an older node",
            manifest.name
        ));
    }
    checked
}

pub(super) fn record(operator: &Operator, work: &mut Work, refusal: Option<&Refusal>) {
    let (reason, message) = refusal.map_or(("Allowed", ""), |it| (it.reason, &it.message));
    let seen = operator.observation(&work.pool);
    work.status.conditions.set(NETWORK_READY, refusal.is_none(), reason, message, seen);
}
