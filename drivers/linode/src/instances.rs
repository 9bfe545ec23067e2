use std::net::Ipv4Addr;

use geass_sdk::prelude::*;
use serde::Deserialize;

use crate::{api, names};

#[derive(Deserialize)]
pub struct Instance {
    id: u64,
    status: String,
    created: String,
    region: String,
    #[serde(rename = "type")]
    kind: Option<String>,
    tags: Vec<String>,
    /// Public and private ones together.
    ipv4: Vec<Ipv4Addr>,
    #[serde(default)]
    backups: Value,
}

impl Instance {
    pub fn has_backups(&self) -> bool {
        self.backups["enabled"] == true
    }
}

impl From<Instance> for Machine {
    fn from(instance: Instance) -> Self {
        let state = match instance.status.as_str() {
            "running" => State::Running,
            "offline" | "stopped" | "shutting_down" | "billing_suspension" => State::Stopped,
            "deleting" => State::Terminating,
            _ => State::Pending,
        };
        let address = |private: bool| {
            instance.ipv4.iter().find(|it| it.is_private() == private).map(Ipv4Addr::to_string)
        };
        Machine::new(instance.id, state, names::from_tags(&instance.tags))
            .region(&instance.region)
            .size(instance.kind.clone().unwrap_or_default())
            .public_ipv4(address(false))
            .private_ipv4(address(true))
            .provider_id(format!("linode://{}", instance.id))
            .created_at(&instance.created)
            .expect_started(&instance.status)
    }
}

pub fn matching(api: &Api, field: &str, value: &str) -> Result<Vec<Machine>> {
    let instances: Vec<Instance> = api::filtered(api.get("/linode/instances"), field, value)?;
    Ok(instances.into_iter().map(Machine::from).collect())
}
