//! A pool buys a machine only if its pods could reach the others.

use geass_model::Manifest;
use geass_resources::{GeassCluster, NETWORK_READY, PoolPhase};

use super::{Stop, Work};
use crate::Operator;
use crate::network::{Refusal, check_network, firewall, most_members};

pub(super) fn check(
    operator: &Operator,
    work: &mut Work,
    cluster: &GeassCluster,
    manifest: &Manifest,
) -> Result<(), Stop> {
    let members = most_members(&operator.view());
    let mut checked = check_network(cluster, manifest, &work.pool.spec.machine(), members);
    let (failure, left_out) = firewall::trouble(operator, work.members.iter().map(AsRef::as_ref));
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
    let (reason, message) =
        checked.as_ref().err().map_or(("Allowed", ""), |it| (it.reason, &it.message));
    let seen = operator.observation(&work.pool);
    work.status.conditions.set(NETWORK_READY, checked.is_ok(), reason, message, seen);
    checked.map_err(|it| Stop::buying(PoolPhase::Degraded, it.reason, it.message))
}
