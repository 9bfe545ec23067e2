//! Every write is answered as pending, and takes effect or fails when its operation ends.

use std::collections::BTreeMap;

use serde_json::{Value, json};

use super::api::{Error, Reply, uuid};
use crate::framework::{Identified, World, ok};

/// What happens when an operation ends.
pub enum Effect {
    /// The thing itself shows how far it has come.
    None,
    Fail {
        reason: &'static str,
        message: &'static str,
    },
    AddGroup {
        name: String,
        description: String,
    },
    DeleteGroup,
    AddRule(Identified<String>),
    DeleteRule(String),
    Attach {
        instance: String,
    },
}

struct Operation {
    zone: &'static str,
    reference: Value,
    ends_at: u64,
    failure: Option<(&'static str, &'static str)>,
}

#[derive(Default)]
pub struct Operations {
    all: BTreeMap<String, Operation>,
    /// When each ends, the id of the thing that it is about, and what it does.
    pending: Vec<(u64, String, Effect)>,
}

impl Operations {
    pub fn start(
        &mut self,
        world: &mut World,
        zone: &'static str,
        (kind, subject): (&str, &str),
        takes_ms: u64,
        effect: Effect,
    ) -> Reply {
        let (id, ends_at) = (world.ids.uuid(), world.after(takes_ms));
        let reference = json!({
            "id": subject, "link": format!("/v2/{kind}/{subject}"), "command": format!("get-{kind}"),
        });
        let shown = json!({"id": id, "state": "pending", "reference": reference});
        let mut operation = Operation { zone, reference, ends_at, failure: None };
        match effect {
            Effect::None => {}
            Effect::Fail { reason, message } => operation.failure = Some((reason, message)),
            effect => self.pending.push((ends_at, subject.to_owned(), effect)),
        }
        self.all.insert(id, operation);
        ok(shown)
    }

    pub fn get(&self, world: &World, zone: &str, id: &str) -> Reply {
        let operation = self.all.get(uuid(id)?).filter(|it| it.zone == zone);
        let operation = operation.ok_or_else(Error::not_found)?;
        let mut shown = json!({"id": id, "state": "success", "reference": operation.reference});
        if world.now < operation.ends_at {
            shown["state"] = json!("pending");
        } else if let Some((reason, message)) = operation.failure {
            shown["state"] = json!("failure");
            shown["reason"] = json!(reason);
            shown["message"] = json!(message);
        }
        ok(shown)
    }

    pub fn pending(&self) -> impl Iterator<Item = (&str, &Effect)> {
        self.pending.iter().map(|(_, subject, effect)| (subject.as_str(), effect))
    }

    pub fn take_due(&mut self, world: &World) -> Vec<(String, Effect)> {
        let due = self.pending.extract_if(.., |(ends_at, ..)| *ends_at <= world.now);
        due.map(|(_, subject, effect)| (subject, effect)).collect()
    }
}
