//! Credentials of another project find no machine. Taken at their word, every node would be made
//! again there, and the old machines would bill where nothing can see them.

use geass_model::{ErrorKind, State};
use geass_resources::ready_reason::{MACHINES_NOT_VISIBLE, VERIFICATION_FAILED};
use geass_resources::{GeassNode, marks};

use super::Fault;
use crate::cloud::Cloud;
use crate::node::machine_ref;
use crate::{Operator, store};

/// Passes if the credentials see one recorded machine, or if none is recorded.
pub(super) async fn prove(operator: &Operator, cloud: &Cloud) -> store::Result<Result<(), Fault>> {
    let members: Vec<GeassNode> = operator.list().await?;
    let ours = members.iter().filter(|member| {
        member.spec.cloud.as_ref().is_some_and(|spec| spec.connection_ref == cloud.name)
    });
    let alive = ours.filter_map(GeassNode::machine).filter(|it| it.state != Some(State::Gone));
    let recorded: Vec<_> = alive.filter_map(machine_ref).collect();
    for mut machine in recorded.iter().cloned() {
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
