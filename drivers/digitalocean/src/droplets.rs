use std::num::NonZeroU64;

use geass_sdk::http::Request;
use geass_sdk::prelude::*;
use serde::Deserialize;

use crate::{api, coverage};

const TIME_TO_TAG: Duration = Duration::from_secs(10 * 60);

#[derive(Deserialize)]
pub struct Droplet {
    id: u64,
    status: String,
    created_at: String,
    size_slug: String,
    region: Region,
    #[serde(default, deserialize_with = "de::or_default")]
    tags: Vec<String>,
    networks: Networks,
}

#[derive(Deserialize)]
struct Region {
    slug: String,
}

#[derive(Deserialize)]
struct Networks {
    #[serde(default)]
    v4: Vec<Address>,
}

#[derive(Deserialize)]
struct Address {
    #[serde(rename = "type")]
    kind: String,
    ip_address: String,
}

#[derive(Deserialize)]
struct Action {
    #[serde(rename = "type")]
    kind: String,
    status: String,
}

impl From<Droplet> for Machine {
    fn from(droplet: Droplet) -> Self {
        let address = |kind: &str| {
            let found = droplet.networks.v4.iter().find(|address| address.kind == kind);
            found.map(|address| address.ip_address.clone())
        };
        let state = match droplet.status.as_str() {
            // A Droplet can be active before it has its address.
            "active" if address("public").is_some() => State::Running,
            "off" | "archive" => State::Stopped,
            _ => State::Pending,
        };
        // A tag reads back in the letter case in which anyone first wrote it.
        let tags = droplet.tags.iter().map(|tag| tag.to_ascii_lowercase());
        Machine::new(droplet.id, state, Labels::from_tags(tags, ':'))
            .region(droplet.region.slug)
            .size(droplet.size_slug)
            .public_ipv4(address("public"))
            .private_ipv4(address("private"))
            .provider_id(format!("digitalocean://{}", droplet.id))
            .created_at(&droplet.created_at)
    }
}

fn listed(listing: Request) -> Result<Vec<Machine>> {
    Ok(api::every::<Droplet>(listing, "droplets")?.into_iter().map(Machine::from).collect())
}

pub fn all(api: &Api) -> Result<Vec<Machine>> {
    listed(api.get("/droplets"))
}

/// The Droplets that have one label. The cloud filters by one tag, and by nothing else with it.
pub fn labelled(api: &Api, key: &str, value: &str) -> Result<Vec<Machine>> {
    listed(api.get("/droplets").query("tag_name", format!("{key}:{value}")))
}

pub fn by_id(api: &Api, id: &str) -> Result<Option<Machine>> {
    let Ok(id) = id.parse::<NonZeroU64>() else { return Ok(None) };
    let droplet = api.get(path!("/droplets/{}", id)).optional_member::<Droplet>("droplet")?;
    Ok(droplet.map(Machine::from))
}

/// Tags are applied after the Droplet is made, so nothing shows yet whose such a one is.
pub fn awaits_tags(machine: &Machine) -> bool {
    machine.state == State::Pending
        && machine.labels.get(labels::CLUSTER).is_none()
        && machine.is_younger_than(TIME_TO_TAG)
}

/// The Droplet that an earlier create of the request's name made.
pub fn find(api: &Api, request: &CreateRequest) -> Result<Option<Machine>> {
    if let Some(known) = request.known_machine() {
        return by_id(api, &known.id);
    }
    let tagged = request.pick(labelled(api, labels::NODE, &request.name)?, Machine::clone);
    if tagged.is_some() || !request.attempt.repeat {
        return Ok(tagged);
    }
    request.attempt.require_settled()?;
    let named = listed(api.get("/droplets").query("name", &request.name))?;
    if named.iter().any(awaits_tags) {
        let message = format!("a new Droplet named {} has no tags yet", request.name);
        let error = Error::new(ErrorKind::OutcomeUnknown, message);
        return Err(error.with_retry_after(Duration::from_secs(5)));
    }
    Ok(request.pick(named, Machine::clone))
}

/// Adds what the Droplet itself does not show: a failed create, and a firewall not yet in force.
pub fn explained(api: &Api, machine: Machine) -> Result<Machine> {
    if machine.state == State::Running {
        return coverage::await_cover(api, machine);
    }
    let listing = api.get(path!("/droplets/{}/actions", machine.id));
    let actions: Vec<Action> = match api::every(listing, "actions") {
        Err(error) if error.not_found => Vec::new(),
        actions => actions?,
    };
    let failed = actions.iter().any(|action| action.kind == "create" && action.status == "errored");
    Ok(machine.failure(failed.then(|| Error::unavailable("the Droplet's create action errored"))))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn active(addresses: Value) -> Machine {
        let droplet = json!({
            "id": 7, "status": "active", "created_at": "", "size_slug": "s",
            "region": { "slug": "fra1" }, "networks": { "v4": addresses },
            "tags": ["Geass-Managed:True", "geass-cluster:prod"],
        });
        Response::new(200, droplet).json::<Droplet>().unwrap().into()
    }

    #[test]
    fn a_droplet_runs_only_once_it_has_its_public_address() {
        let private = json!({ "type": "private", "ip_address": "10.0.0.2" });
        let public = json!({ "type": "public", "ip_address": "192.0.2.1" });
        assert_eq!(active(json!([private])).state, State::Pending);
        let machine = active(json!([private, public]));
        assert_eq!(machine.state, State::Running);
        assert_eq!(machine.public_ipv4.unwrap(), "192.0.2.1");
    }

    #[test]
    fn a_tag_that_somebody_first_wrote_in_capitals_still_marks_ownership() {
        assert!(active(json!([])).labels.belong_to("prod"));
    }
}
