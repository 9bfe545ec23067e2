//! Holds back new credentials until they are seen to reach the nodes' machines.

use geass_machines::sees_recorded_machines;
use geass_model::State;
use geass_resources::ready_reason::{MACHINES_NOT_VISIBLE, VERIFICATION_FAILED};
use geass_resources::{GeassNode, marks};
use kube::ResourceExt;

use super::Fault;
use crate::cloud::Cloud;
use crate::node::recorded;
use crate::operator::Operator;
use crate::store;

pub(super) async fn prove(operator: &Operator, cloud: &Cloud) -> store::Result<Result<(), Fault>> {
    let mut members: Vec<GeassNode> = operator.list().await?;
    members.retain(|member| {
        member.spec.cloud.as_ref().is_some_and(|spec| spec.connection_ref == cloud.name)
            && member.machine().is_some_and(|machine| machine.state != Some(State::Gone))
    });
    // The machine of a node that reports certainly exists.
    members.sort_by_key(|it| {
        !operator.view().nodes.get(&it.name_any()).is_some_and(|node| node.ready)
    });
    let records: Vec<_> = members.iter().filter_map(recorded).collect();
    let (name, count, annotation) = (&cloud.name, records.len(), marks::CONFIRM_CREDENTIALS);
    Ok(match sees_recorded_machines(cloud, &records).await {
        Ok(true) => Ok(()),
        Ok(false) => Err(Fault::new(
            MACHINES_NOT_VISIBLE,
            format!(
                "the new credentials see none of the {count} recorded machines, so they may be \
                 another project's. No machine is created or released. Put the right ones back; or, \
                 if those machines are gone, run `geass connections confirm {name}` or annotate it \
                 {annotation}=true"
            ),
        )),
        Err(error) => Err(Fault::new(
            VERIFICATION_FAILED,
            format!("cannot look for the recorded machines: {error}"),
        )),
    })
}
