//! The cloud's JSON, and what it means to Geass.

use geass_sdk::prelude::*;
use serde::Deserialize;

#[derive(Deserialize)]
pub struct Owner {
    pub name: String,
}

#[derive(Deserialize)]
pub struct Plan {
    id: String,
    cpus: u32,
    memory_mib: u64,
    disk_gb: u64,
    arch: String,
    hourly_eur: f64,
    in_stock: bool,
}

impl From<Plan> for Size {
    fn from(plan: Plan) -> Self {
        Size::new(plan.id, plan.cpus, plan.memory_mib)
            .disk_gb(plan.disk_gb)
            .arch(Arch::arm_if(plan.arch == "arm64"))
            .hourly(plan.hourly_eur, "EUR")
            .available(plan.in_stock)
    }
}

#[derive(Deserialize)]
pub struct Server {
    id: String,
    status: String,
    region: String,
    plan: String,
    ipv4: Option<String>,
    labels: Labels,
    created: String,
}

impl From<Server> for Machine {
    fn from(server: Server) -> Self {
        let state = match server.status.as_str() {
            "running" => State::Running,
            "stopped" | "failed" => State::Stopped,
            "deleting" => State::Terminating,
            _ => State::Pending,
        };
        let failed = server.status == "failed";
        Machine::new(server.id, state, server.labels)
            .region(server.region)
            .size(server.plan)
            .public_ipv4(server.ipv4)
            .created_at(&server.created)
            .failure(failed.then(|| Error::unavailable("the server failed to start")))
    }
}
