//! Credentials of another project find no machine. Taken at their word, every node would be made
//! again there, and the old machines would bill where nothing can see them.

use geass_model::{ErrorKind, State};
use geass_resources::ready_reason::{MACHINES_NOT_VISIBLE, VERIFICATION_FAILED};
use geass_resources::{GeassNode, marks};
use kube::ResourceExt;

use super::Fault;
use crate::cloud::Cloud;
use crate::node::machine_ref;
use crate::{Operator, store};

/// The check is repeated while it fails, and must not use up the allowance.
const MOST_TRIES: usize = 20;

/// Passes if the credentials see one recorded machine, or if none is recorded.
pub(super) async fn prove(operator: &Operator, cloud: &Cloud) -> store::Result<Result<(), Fault>> {
    let mut members: Vec<GeassNode> = operator.list().await?;
    members
        .retain(|it| it.spec.cloud.as_ref().is_some_and(|spec| spec.connection_ref == cloud.name));
    // The machine of a node that reports certainly exists.
    members.sort_by_key(|it| {
        !operator.view().nodes.get(&it.name_any()).is_some_and(|node| node.ready)
    });
    let alive =
        members.iter().filter_map(GeassNode::machine).filter(|it| it.state != Some(State::Gone));
    let recorded: Vec<_> = alive.filter_map(machine_ref).collect();
    for mut machine in recorded.iter().take(MOST_TRIES).cloned() {
        // With its age, a machine that is not found could be answered as pending.
        machine.created_at = None;
        match cloud.get(&machine).await {
            Ok(found) if found.state != State::Gone => return Ok(Ok(())),
            Err(error) if error.kind.is_temporary() || error.kind == ErrorKind::Credentials => {
                let message = format!("cannot look for the recorded machines: {error}");
                return Ok(Err(Fault::new(VERIFICATION_FAILED, message)));
            }
            Ok(_) | Err(_) => {}
        }
    }
    if recorded.is_empty() {
        return Ok(Ok(()));
    }
    let (name, count, annotation) = (&cloud.name, recorded.len(), marks::CONFIRM_CREDENTIALS);
    Ok(Err(Fault::new(
        MACHINES_NOT_VISIBLE,
        format!(
            "the new credentials see none of the {count} recorded machines, so they may be another \
             project's. No machine is created or released. Put the right ones back; or, if those \
             machines are gone, run `geass connections confirm {name}` or annotate it {annotation}=true"
        ),
    )))
}
