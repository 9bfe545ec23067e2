use geass_sdk::prelude::*;
use serde::Deserialize;

use crate::api::{self, Call, Tag, ec2};

const PAGE_SIZE: u32 = 1000;

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Reservation {
    #[serde(default)]
    pub instances_set: Vec<Instance>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Instance {
    instance_id: String,
    instance_state: Named,
    instance_type: String,
    #[serde(default)]
    launch_time: String,
    ip_address: Option<String>,
    private_ip_address: Option<String>,
    placement: Option<Placement>,
    state_reason: Option<Reason>,
    #[serde(default)]
    tag_set: Vec<Tag>,
}

#[derive(Deserialize)]
struct Named {
    name: String,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Placement {
    availability_zone: Option<String>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Reason {
    code: String,
    message: String,
}

impl Reason {
    /// Quota and capacity can run out after a launch was accepted, and only this tells of it.
    fn failure(&self) -> Option<Error> {
        let (_, cause) = self.code.split_once('.')?;
        let kind = api::kind_of(cause).unwrap_or(ErrorKind::Unavailable);
        let words = if self.message.is_empty() { &self.code } else { &self.message };
        (!cause.contains("Initiated")).then(|| Error::new(kind, words))
    }
}

impl Instance {
    pub fn into_machine(self, region: &str) -> Machine {
        let state = match self.instance_state.name.as_str() {
            "running" => State::Running,
            "stopping" | "stopped" => State::Stopped,
            "shutting-down" => State::Terminating,
            "terminated" => State::Gone,
            _ => State::Pending,
        };
        let reason =
            self.state_reason.filter(|_| !matches!(state, State::Pending | State::Running));
        let zone = self.placement.and_then(|placement| placement.availability_zone);
        Machine::new(format!("{region}/{}", self.instance_id), state, api::labels_of(&self.tag_set))
            .region(region)
            .size(self.instance_type)
            .public_ipv4(self.ip_address)
            .private_ipv4(self.private_ip_address)
            .provider_id(zone.as_ref().map(|zone| format!("aws:///{zone}/{}", self.instance_id)))
            .zone(zone)
            .created_at(&self.launch_time)
            .failure(reason.and_then(|reason| reason.failure()))
    }
}

fn described(region: &str, call: &Call) -> Result<Vec<Machine>> {
    let reservations: Vec<Reservation> = call.every("reservationSet")?;
    let instances = reservations.into_iter().flat_map(|it| it.instances_set);
    Ok(instances.map(|instance| instance.into_machine(region)).collect())
}

/// Terminated instances are among them for about an hour.
pub fn tagged(region: &str, labels: &Labels) -> Result<Vec<Machine>> {
    let call = ec2(region, "DescribeInstances").with("MaxResults", PAGE_SIZE);
    described(region, &call.filter_by_tags(labels))
}

pub fn any_in_group(region: &str, group: &str) -> Result<bool> {
    let call = ec2(region, "DescribeInstances").with("MaxResults", PAGE_SIZE);
    let machines = described(region, &call.filter("instance.group-id", group))?;
    Ok(machines.iter().any(|machine| machine.state != State::Gone))
}

pub fn by_id(region: &str, id: &str) -> Result<Option<Machine>> {
    match described(region, &ec2(region, "DescribeInstances").with("InstanceId.1", id)) {
        Err(error) if error.code == "InvalidInstanceID.Malformed" => Ok(None),
        found => {
            let found = if_exists(found, |error| error.code == "InvalidInstanceID.NotFound")?;
            Ok(found.and_then(|mut machines| machines.pop()))
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_an_end_that_nobody_asked_for_is_a_failure() {
        let kind = |code: &str| {
            Reason { code: code.into(), ..Reason::default() }.failure().map(|error| error.kind)
        };
        assert_eq!(kind("Client.VolumeLimitExceeded"), Some(ErrorKind::Quota));
        assert_eq!(kind("Server.InsufficientInstanceCapacity"), Some(ErrorKind::Capacity));
        assert_eq!(kind("Server.InternalError"), Some(ErrorKind::Unavailable));
        assert_eq!(kind("Client.UserInitiatedShutdown"), None);
        assert_eq!(kind("pending"), None);
    }
}
