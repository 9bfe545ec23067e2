//! Keeps Longhorn's volume copies off a node that may be removed at any time.

use geass_resources::{Storage, marks};
use serde_json::json;

use super::context::{Context, Result};
use crate::store::{Address, Kind, Request, found};

const NAMESPACE: &str = "longhorn-system";

/// Scheduling is switched on again only if Geass switched it off.
pub(super) async fn apply(cx: &Context<'_>) -> Result {
    let at = Address { kind: Kind::LonghornNode, namespace: NAMESPACE, name: &cx.name };
    let store = &cx.operator.store;
    let Some(stored) = found(store.send(at, Request::Get).await)? else { return Ok(()) };
    let marked = stored["metadata"]["annotations"][marks::LONGHORN_SWITCHED_OFF].is_string();
    let (mark, allow) = match cx.node.spec.storage {
        Storage::None if stored["spec"]["allowScheduling"] == true => (Some("true"), false),
        Storage::Allow if marked => (None, true),
        _ => return Ok(()),
    };
    let patch = json!({
        "metadata": {
            "annotations": {marks::LONGHORN_SWITCHED_OFF: mark},
            "resourceVersion": stored["metadata"]["resourceVersion"],
        },
        "spec": {"allowScheduling": allow},
    });
    found(store.send(at, Request::Merge(patch)).await)?;
    Ok(())
}
