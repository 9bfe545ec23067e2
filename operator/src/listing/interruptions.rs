//! Asks a cloud which of the pools' spot machines it is taking back, and marks their nodes.

use geass_machines::Cloud as _;
use geass_model::MachineRef;
use geass_resources::marks;
use kube::ResourceExt;
use serde_json::json;

use crate::Operator;
use crate::cloud::Cloud;
use crate::node::record_of;
use crate::operator::Outcome;
use crate::store::{Kind, Request, found};

/// The machines to ask about, with their nodes' names.
pub(super) fn watched(operator: &Operator, cloud: &Cloud) -> Vec<(String, MachineRef)> {
    if !cloud.connection.manifest().offers.is_some_and(|it| it.interruptions) {
        return Vec::new();
    }
    let view = operator.view();
    let members = view.members_on(&cloud.name).filter(|member| {
        let is_spot = member.spec.cloud.as_ref().is_some_and(|it| it.spot);
        is_spot && member.pool().is_some() && !member.is_deleted() && !member.is_interrupted()
    });
    let machine = |member: &geass_resources::GeassNode| {
        let status = member.machine()?;
        record_of(status).machine_ref(&status.cluster)
    };
    members.filter_map(|member| Some((member.name_any(), machine(member)?))).collect()
}

pub(crate) async fn reconcile(operator: &Operator, connection: &str) -> Outcome {
    let Ok(cloud) = operator.cloud(connection) else { return Ok(None) };
    let (names, machines): (Vec<_>, Vec<_>) = watched(operator, &cloud).into_iter().unzip();
    if machines.is_empty() {
        return Ok(None);
    }
    let notices = match cloud.call("interruptions", cloud.connection.interruptions(&machines)).await
    {
        Ok(notices) => notices,
        // The listing still shows a machine's end afterwards.
        Err(error) => {
            tracing::warn!(connection, "cannot read spot notices: {error}");
            return Ok(Some(operator.timeouts.listing.max(error.retry_after.unwrap_or_default())));
        }
    };
    for notice in notices {
        let Some(name) =
            machines.iter().position(|it| it.id == notice.machine).map(|at| &names[at])
        else {
            continue;
        };
        let patch = json!({"metadata": {"annotations": {marks::INTERRUPTED: notice.machine}}});
        found(operator.send(Kind::Member, name, Request::Merge(patch)).await)?;
        let member = operator.view().members.get(name).cloned();
        if let Some(member) = member {
            operator.warn(&*member, "Interrupted", &notice.message).await;
        }
    }
    Ok(Some(operator.timeouts.interruption_poll))
}
