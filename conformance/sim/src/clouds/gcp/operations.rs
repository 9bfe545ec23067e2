//! Operations: every write answers with one, and may fail inside it long afterwards.

use serde_json::{Value, json};

use super::api::{Call, instance_target, link, path, timestamp, without_nulls};
use super::error::{Answer, Fault};
use super::identity::ACCOUNT;
use super::{Gcp, ZONES};
use crate::framework::{Invalid, Outcome, SECOND, World};

/// How long a preempted instance has to shut down.
pub const PREEMPTION: u64 = 30 * SECOND;
const PREEMPTED: &str = "compute.instances.preempted";

pub struct Operation {
    id: u64,
    name: String,
    request_id: Option<String>,
    started_at: u64,
    change: Change,
}

/// What a write set going.
pub struct Change {
    pub kind: &'static str,
    pub zone: Option<&'static str>,
    /// The resource's path inside the project.
    pub target: String,
    pub target_id: u64,
    pub ends_at: u64,
    pub failure: Option<Failure>,
}

pub struct Failure {
    pub status: (u16, &'static str),
    pub code: &'static str,
    pub message: String,
}

fn collection(zone: Option<&str>) -> String {
    zone.map_or("global/operations".to_owned(), |zone| format!("zones/{zone}/operations"))
}

impl Operation {
    fn show(&self, world: &World) -> Value {
        let change = &self.change;
        let is_done = world.now >= change.ends_at;
        let failure = change.failure.as_ref().filter(|_| is_done);
        without_nulls(json!({
            "kind": "compute#operation", "id": self.id.to_string(), "name": self.name,
            "zone": change.zone.map(|zone| link(&format!("zones/{zone}"))),
            "clientOperationId": self.request_id, "operationType": change.kind, "user": ACCOUNT,
            "targetLink": link(&change.target), "targetId": change.target_id.to_string(),
            "status": if is_done { "DONE" } else { "RUNNING" }, "progress": if is_done { 100 } else { 0 },
            "statusMessage": (change.kind == PREEMPTED).then_some("Instance was preempted."),
            "insertTime": timestamp(self.started_at), "startTime": timestamp(self.started_at),
            "endTime": is_done.then(|| timestamp(change.ends_at)),
            "selfLink": link(&format!("{}/{}", collection(change.zone), self.name)),
            "error": failure.map(|it| json!({"errors": [{"code": it.code, "message": it.message}]})),
            "httpErrorStatusCode": failure.map(|it| it.status.0),
            "httpErrorMessage": failure.map(|it| it.status.1),
        }))
    }
}

impl Gcp {
    /// Runs a write, unless its `requestId` has been seen: then the earlier operation is the
    /// answer, whatever the body says and whatever has become of the resource.
    pub fn write(
        &mut self,
        call: &mut Call,
        zone: Option<&str>,
        change: impl FnOnce(&mut Gcp, &mut Call) -> Answer<Change>,
    ) -> Answer {
        call.request.only_params("requestId fields alt prettyPrint")?;
        let request_id = call.request.param("requestId");
        if let Some(id) = request_id {
            let is_uuid = id.split('-').map(str::len).eq([8, 4, 4, 4, 12])
                && id.chars().all(|c| c == '-' || c.is_ascii_hexdigit())
                && id.contains(|c| c != '0' && c != '-');
            Invalid::unless(is_uuid, "requestId", "must be a UUID other than zero")?;
            let repeats =
                |it: &&Operation| it.request_id.as_deref() == request_id && it.change.zone == zone;
            if let Some(earlier) = self.operations.iter().find(repeats) {
                return Ok(earlier.show(call.world));
            }
        }
        let operation = Operation {
            change: change(self, call)?,
            id: call.world.ids.number(),
            name: format!(
                "operation-{}-{}-{}",
                call.world.now,
                call.world.ids.hex(13),
                call.world.ids.hex(8)
            ),
            request_id: request_id.map(String::from),
            started_at: call.world.now,
        };
        let shown = operation.show(call.world);
        self.operations.push(operation);
        Ok(shown)
    }

    /// Whether the node's machine is a spot instance, whose preemption is then an operation.
    pub fn note_preemption(&mut self, world: &mut World, name: &str) -> Outcome<bool> {
        let machine = self.instances.node(world, name)?;
        let is_spot = machine.detail.scheduling["provisioningModel"] == "SPOT";
        if is_spot {
            let change = Change {
                kind: PREEMPTED,
                zone: ZONES.into_iter().find(|zone| *zone == machine.region),
                target: instance_target(&machine.region, &machine.name),
                target_id: machine.number(),
                ends_at: world.now,
                failure: None,
            };
            let (id, started_at) = (world.ids.number(), world.now);
            let name = format!("systemevent-{started_at}-{}", world.ids.hex(13));
            self.operations.push(Operation { id, name, request_id: None, started_at, change });
        }
        Ok(is_spot)
    }

    pub fn shown_operations(
        &self,
        call: &Call,
        in_scope: impl Fn(Option<&str>) -> bool,
    ) -> impl Iterator<Item = (u64, Value)> {
        let newest_first = call.request.param("orderBy") == Some("creationTimestamp desc");
        let position = |it: &Operation| if newest_first { u64::MAX - it.id } else { it.id };
        let mut all: Vec<_> = (self.operations.iter().filter(|it| in_scope(it.change.zone)))
            .map(|operation| (position(operation), operation))
            .collect();
        all.sort_by_key(|(position, _)| *position);
        all.into_iter().map(|(position, operation)| (position, operation.show(call.world)))
    }

    pub fn operations(&self, call: &Call, zone: Option<&str>, route: &[&str]) -> Answer {
        match (call.request.method.as_str(), route) {
            ("GET", []) => {
                call.list("operation", self.shown_operations(call, |scope| scope == zone))
            }
            // A wait may return early, and here it always does.
            ("GET", [name]) | ("POST", [name, "wait"]) => (self.operations.iter())
                .find(|it| {
                    it.change.zone == zone && (it.name == *name || it.id.to_string() == *name)
                })
                .map(|operation| operation.show(call.world))
                .ok_or_else(|| Fault::not_found(&path(&format!("{}/{name}", collection(zone))))),
            _ => Err(Fault::not_found(&call.request.path)),
        }
    }
}
