use geass_sdk::prelude::*;
use serde::Deserialize;

use crate::api;

#[derive(Deserialize)]
pub struct Instance {
    id: String,
    status: String,
    power_status: String,
    server_status: String,
    date_created: String,
    region: String,
    plan: String,
    main_ip: String,
    internal_ip: Option<String>,
    #[serde(default, deserialize_with = "de::or_default")]
    tags: Vec<String>,
}

/// Power is "running" from the first reply, and goes off for a while during the installation.
fn state_of(status: &str, power: &str, server: &str) -> State {
    match (status, power, server) {
        ("active", "running", "ok") => State::Running,
        ("suspended", ..) | ("active", "stopped", "ok" | "none") => State::Stopped,
        _ => State::Pending,
    }
}

impl From<Instance> for Machine {
    fn from(instance: Instance) -> Self {
        let (status, power) = (instance.status, instance.power_status);
        let state = state_of(&status, &power, &instance.server_status);
        Machine::new(&instance.id, state, Labels::from_tags(instance.tags, '='))
            .region(instance.region)
            .size(instance.plan)
            .public_ipv4(instance.main_ip)
            .private_ipv4(instance.internal_ip)
            .provider_id(format!("vultr://{}", instance.id))
            .created_at(&instance.date_created)
            .expect_started(&format!("{status}, {power}"))
    }
}

/// The instances that have one label, in any letter case.
pub fn labelled(api: &Api, key: &str, value: &str) -> Result<Vec<Machine>> {
    let listing = api.get("/instances").query("tag", format!("{key}={value}"));
    Ok(api::every::<Instance>(listing, "instances")?.into_iter().map(Machine::from).collect())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_instance_runs_only_when_all_three_fields_agree() {
        assert_eq!(state_of("pending", "running", "none"), State::Pending);
        assert_eq!(state_of("active", "stopped", "locked"), State::Pending);
        assert_eq!(state_of("active", "running", "installingbooting"), State::Pending);
        assert_eq!(state_of("active", "running", "ok"), State::Running);
        assert_eq!(state_of("active", "stopped", "ok"), State::Stopped);
    }
}
