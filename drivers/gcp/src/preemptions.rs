//! Google notes a preemption as an operation, at the start of the instance's shutdown.

use std::collections::BTreeMap;

use geass_sdk::offers::Interruption;
use geass_sdk::prelude::*;
use serde::Deserialize;

use crate::api::{self, Project};
use crate::instances::{self, zone_and_name};

const SHUTDOWN_MS: u64 = 30_000;

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Preemption {
    target_link: String,
    insert_time: String,
    status_message: Option<String>,
}

pub fn of(project: &Project, machines: &[MachineRef]) -> Result<Vec<Interruption>> {
    let mut by_zone = BTreeMap::<_, Vec<_>>::new();
    for machine in machines {
        if let Some((zone, name)) = zone_and_name(machine) {
            by_zone.entry(zone).or_default().push((name, machine));
        }
    }
    let mut notices = Vec::new();
    for (zone, machines) in by_zone {
        let listing = project.api.get(path!("/zones/{}/operations", zone));
        let listing = listing.query("filter", "operationType = \"compute.instances.preempted\"");
        let all: Vec<Preemption> = api::every(listing)?;
        for (name, machine) in machines {
            let named = all.iter().filter(|it| text::last_segment(&it.target_link) == name);
            let dated = named.filter_map(|it| Some((text::parse_time(&it.insert_time)?, it)));
            let Some((began, latest)) = dated.max_by_key(|(began, _)| *began) else { continue };
            // The name may have passed to a new instance since.
            let current = instances::by_name(project, zone, name)?;
            let made = current.and_then(|it| it.machine(project).created_at).or(machine.created_at);
            if made.is_none_or(|made| made < began) {
                let message = latest.status_message.as_deref().unwrap_or("preempted");
                let mut notice = Interruption::new(&machine.id, message);
                notice.at = Some(began + SHUTDOWN_MS);
                notices.push(notice);
            }
        }
    }
    Ok(notices)
}
