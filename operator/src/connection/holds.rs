//! Finalizers keep a connection and its Secret for as long as a machine may need deleting.

use geass_resources::{GeassCloudConnection, GeassNode, marks};
use kube::ResourceExt;

use crate::operator::{Outcome, disown_patch};
use crate::{Operator, store};

/// Sets the finalizer, or takes it off a deleted connection that nothing uses. True once it is off.
pub(super) async fn let_go(
    operator: &Operator,
    connection: &mut GeassCloudConnection,
) -> store::Result<bool> {
    let name = connection.name_any();
    let free =
        connection.metadata.deletion_timestamp.is_some() && is_unused(operator, &name).await?;
    operator.set_finalizer(connection, marks::CONNECTION_FINALIZER, !free).await?;
    Ok(free)
}

async fn is_unused(operator: &Operator, name: &str) -> store::Result<bool> {
    if !operator.view().users_of(name).is_empty() {
        return Ok(false);
    }
    // The cache may not show a node that was made a moment ago.
    let members: Vec<GeassNode> = operator.list().await?;
    Ok(members.iter().filter_map(|it| it.spec.cloud.as_ref()).all(|it| it.connection_ref != name))
}

/// A Secret is held from when a connection names it. Once deleted, it goes when none is in use.
pub(crate) async fn hold_secret(operator: &Operator, name: &str) -> Outcome {
    let Some(head) = operator.view().secrets.get(name).cloned() else { return Ok(None) };
    if let Some(patch) = disown_patch(&head.0) {
        store::found(operator.send(store::Kind::Secret, name, store::Request::Merge(patch)).await)?;
        return Ok(None);
    }
    let mut connections = operator.view().connections.all();
    connections.retain(|connection| connection.spec.secret_ref.name == name);
    let mut held = false;
    for connection in connections {
        held = held
            || head.0.deletion_timestamp.is_none()
            || !is_unused(operator, &connection.name_any()).await?;
    }
    operator.set_secret_finalizer(&head.0, marks::CREDENTIALS_FINALIZER, held).await?;
    Ok(None)
}
