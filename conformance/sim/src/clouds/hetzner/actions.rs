//! Actions: the background steps that a write starts.

use serde_json::{Value, json};

use super::api::{Error, Reply, listing};
use crate::framework::{Invalid, Request, World, reply, rfc3339};

/// Real action ids need more than 32 bits.
const FIRST_ID: u64 = 610_821_000_000_000;

struct Action {
    id: u64,
    command: &'static str,
    resource: (&'static str, u64),
    started_at: u64,
    ends_at: u64,
    fails: bool,
}

#[derive(Default)]
pub struct Actions(Vec<Action>);

impl Action {
    fn status(&self, world: &World) -> &'static str {
        match (world.now >= self.ends_at, self.fails) {
            (false, _) => "running",
            (true, false) => "success",
            (true, true) => "error",
        }
    }

    fn show(&self, world: &World) -> Value {
        let ended = world.now >= self.ends_at;
        let error = json!({"code": "action_failed", "message": "Action failed: the server could not be started"});
        json!({
            "id": self.id, "command": self.command, "status": self.status(world),
            "progress": if ended { 100 } else { 0 },
            "started": rfc3339(self.started_at), "finished": ended.then(|| rfc3339(self.ends_at)),
            "resources": [{"type": self.resource.0, "id": self.resource.1}],
            "error": (ended && self.fails).then_some(error),
        })
    }
}

impl Actions {
    /// Starts an action and shows it.
    pub fn start(
        &mut self,
        world: &mut World,
        command: &'static str,
        resource: (&'static str, u64),
        takes_ms: u64,
        fails: bool,
    ) -> Value {
        let id = FIRST_ID + world.ids.number();
        let ends_at = world.after(takes_ms);
        let action = Action { id, command, resource, started_at: world.now, ends_at, fails };
        let shown = action.show(world);
        self.0.push(action);
        shown
    }

    pub fn get(&self, world: &World, id: &str) -> Reply {
        let action = self.0.iter().find(|action| id.parse() == Ok(action.id));
        reply(200, "action", action.ok_or_else(|| Error::not_found("action"))?.show(world))
    }

    pub fn by_ids(&self, world: &World, request: &Request) -> Reply {
        request.only_params("id")?;
        Invalid::unless(request.param("id").is_some(), "id", "is required")?;
        let asked = self.0.iter().filter(|action| request.admits("id", &action.id.to_string()));
        reply(200, "actions", asked.map(|action| action.show(world)).collect())
    }

    pub fn of(&self, world: &World, request: &Request, resource: u64) -> Reply {
        let actions = self.0.iter().filter(|action| {
            action.resource.1 == resource && request.admits("status", action.status(world))
        });
        listing(world, request, ("actions", "status"), actions, |action| action.show(world))
    }
}
