use geass_sdk::host::Level;
use geass_sdk::prelude::*;
use serde::Deserialize;

use crate::api::{self, Compartment, Fault};
use crate::shapes::{self, Config, SizeId};

/// The most that Oracle allows. Every create reads the whole listing.
const PAGE_SIZE: u32 = 1000;

/// It leaves out `metadata`, where Oracle repeats the user data.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Instance {
    pub id: String,
    lifecycle_state: String,
    shape: String,
    shape_config: Option<Value>,
    /// With the tenancy's prefix, as in `Uocm:PHX-AD-1`.
    availability_domain: Option<String>,
    time_created: String,
    #[serde(default)]
    freeform_tags: Labels,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Attachment {
    lifecycle_state: String,
    vnic_id: Option<String>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Vnic {
    is_primary: Option<bool>,
    public_ip: Option<String>,
    private_ip: Option<String>,
}

impl Instance {
    pub fn into_machine(self, compartment: &Compartment) -> Machine {
        let state = match self.lifecycle_state.as_str() {
            "RUNNING" => State::Running,
            "STOPPING" | "STOPPED" => State::Stopped,
            "TERMINATING" => State::Terminating,
            "TERMINATED" => State::Gone,
            _ => State::Pending,
        };
        let config = self.shape_config.filter(|_| shapes::is_flex(&self.shape));
        let config = config.and_then(|config| Config::deserialize(config).ok());
        Machine::new(format!("{}/{}", compartment.region, self.id), state, self.freeform_tags)
            .region(&compartment.region)
            .size(SizeId { shape: &self.shape, config }.to_string())
            .provider_id(self.id)
            .zone(self.availability_domain.and_then(|it| Some(it.rsplit(':').next()?.to_owned())))
            .created_at(&self.time_created)
    }
}

/// Terminated instances are among them for some hours. Oracle has no filter for tags.
pub fn all(compartment: &Compartment) -> Result<Vec<Machine>> {
    let instances: Vec<Instance> =
        api::every(compartment.listing("/instances").query("limit", PAGE_SIZE))?;
    Ok(instances.into_iter().map(|instance| instance.into_machine(compartment)).collect())
}

pub fn by_id(compartment: &Compartment, id: &str) -> Result<Option<Machine>> {
    match compartment.api.get(path!("/instances/{}", id)).optional::<Instance>()? {
        Some(instance) => Ok(Some(instance.into_machine(compartment))),
        // "Not permitted" is the same 404, so only a listing that works proves absence.
        None => Ok(all(compartment)?.into_iter().find(|it| text::last_segment(&it.id) == id)),
    }
}

fn work_request_key(id: &str) -> String {
    format!("work-request/{id}")
}

/// An instance has no failed state. Only the work request that the launch named says why it ended.
pub fn note_work_request(id: &str, work_request: &str) {
    cache::set(&work_request_key(id), &work_request, Duration::from_secs(3600));
}

/// The machine with what takes requests of its own: its addresses, or why its launch failed.
pub fn detailed(compartment: &Compartment, machine: Machine) -> Result<Machine> {
    let id = text::last_segment(&machine.id).to_owned();
    match machine.state {
        State::Running => Ok(match primary_vnic(compartment, &id)? {
            Some(vnic) => machine.public_ipv4(vnic.public_ip).private_ipv4(vnic.private_ip),
            None => machine,
        }),
        State::Terminating | State::Gone => Ok(machine.failure(launch_failure(compartment, &id)?)),
        _ => Ok(machine),
    }
}

fn primary_vnic(compartment: &Compartment, id: &str) -> Result<Option<Vnic>> {
    let attachments: Vec<Attachment> =
        api::every(compartment.listing("/vnicAttachments").query("instanceId", id))?;
    let attached = attachments.into_iter().filter(|it| it.lifecycle_state == "ATTACHED");
    for vnic in attached.filter_map(|attachment| attachment.vnic_id) {
        match compartment.api.get(path!("/vnics/{}", vnic)).optional::<Vnic>()? {
            Some(vnic) if vnic.is_primary != Some(false) => return Ok(Some(vnic)),
            Some(_) => {}
            None => host::log(
                Level::Warn,
                format!("cannot read {vnic}: the user needs `use virtual-network-family`"),
            ),
        }
    }
    Ok(None)
}

fn launch_failure(compartment: &Compartment, id: &str) -> Result<Option<Error>> {
    let Some(work_request) = cache::get::<String>(&work_request_key(id)) else { return Ok(None) };
    let faults = compartment.api.get(path!("/workRequests/{}/errors", work_request));
    let fault = faults.optional::<Vec<Fault>>()?.and_then(|faults| faults.into_iter().next());
    Ok(fault.map(|fault| {
        let kind = fault.kind().unwrap_or(ErrorKind::Unavailable);
        Error::new(kind, format!("{} ({})", fault.message, fault.code))
    }))
}
