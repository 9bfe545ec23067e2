//! Notes when what a pool's nodes are made from last changed.

use geass_resources::{GeassCluster, NodeOptions, Revision};
use ring::digest::{SHA256, digest};
use serde_json::json;

use super::Work;
use crate::Operator;
use crate::cluster::version_for_nodes;

pub(super) fn follow(operator: &Operator, work: &mut Work, cluster: &GeassCluster) {
    let (spec, earlier) = (&work.pool.spec, work.status.revision.take());
    // A control plane that cannot be seen for a moment has not changed its version.
    let version = version_for_nodes(&operator.view(), cluster)
        .or(earlier.as_ref().and_then(|it| it.version.clone()));
    let mut machines = spec.machines();
    machines.iter_mut().for_each(|machine| machine.ports.clear());
    let NodeOptions { kubelet, agent, registries_secret_ref, .. } = &spec.options;
    let fields = json!([
        machines,
        spec.size,
        spec.requirements,
        kubelet,
        agent,
        registries_secret_ref,
        version
    ]);
    let hash = digest(&SHA256, fields.to_string().as_bytes());
    let hash: String = hash.as_ref().iter().take(8).map(|byte| format!("{byte:02x}")).collect();
    let inherited = earlier.is_none() && !work.members.is_empty();
    // In whole seconds, as the nodes' creation times are.
    let now = geass_model::Timestamp::from_millis(operator.now().as_millis() / 1000 * 1000);
    let same_version = earlier.as_ref().filter(|it| it.version == version);
    let version_since = same_version.map_or(now, |it| it.version_since);
    let new = Revision { hash, version_since, version, inherited };
    work.status.revision = Some(earlier.filter(|it| it.hash == new.hash).unwrap_or(new));
}
