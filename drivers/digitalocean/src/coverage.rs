//! Which firewall covers a Droplet. Geass's covers a tag. The user's own takes each Droplet by its
//! id, unless they have applied it to the tag that those Droplets carry.

use geass_sdk::prelude::*;
use serde::Deserialize;

use crate::api;

/// Holds the id of the user's firewall, so that a Droplet not yet added to it is noticed.
pub const OWN_LABEL: &str = "geass-firewall-id";
/// How many a firewall holds by id.
const MOST_DROPLETS: usize = 10;
const TIME_TO_APPLY: Duration = Duration::from_secs(10 * 60);

#[derive(Deserialize)]
pub struct Firewall {
    pub id: String,
    pub name: String,
    #[serde(default, deserialize_with = "de::or_default")]
    pub tags: Vec<String>,
    /// Kept as they came, since a rule is removed by sending it back.
    #[serde(default, deserialize_with = "de::or_default")]
    pub inbound_rules: Vec<Value>,
    #[serde(default, deserialize_with = "de::or_default")]
    pub outbound_rules: Vec<Value>,
    #[serde(default, deserialize_with = "de::or_default")]
    pub droplet_ids: Vec<u64>,
    #[serde(default, deserialize_with = "de::or_default")]
    pending_changes: Vec<Change>,
}

#[derive(Deserialize)]
struct Change {
    droplet_id: u64,
}

impl Firewall {
    pub fn is_aimed_at(&self, tag: &str) -> bool {
        self.tags.iter().any(|aim| aim.eq_ignore_ascii_case(tag))
    }

    /// Whether a Droplet needs adding to this firewall of the user's. It fails if there is no room.
    fn must_add(&self, droplet: Option<u64>) -> Result<bool> {
        let tag = format!("{OWN_LABEL}:{}", self.id);
        if self.is_aimed_at(&tag) || droplet.is_some_and(|id| self.droplet_ids.contains(&id)) {
            return Ok(false);
        }
        if self.droplet_ids.len() >= MOST_DROPLETS {
            let message = format!(
                "the firewall {} is full, with {MOST_DROPLETS} Droplets; apply it to the tag {tag}, \
                 which covers any number",
                self.name
            );
            return Err(Error::new(ErrorKind::Quota, message));
        }
        Ok(true)
    }
}

fn read_own(api: &Api, id: &str) -> Result<Firewall> {
    let found = api.get(path!("/firewalls/{}", id)).optional_member("firewall")?;
    found.ok_or_else(|| Error::invalid(format!("there is no firewall {id}; check firewallId")))
}

/// Asked before the Droplet is made, which would otherwise be left open. The lock keeps its place
/// until it has been added.
pub fn reserve_own(api: &Api, id: &str) -> Result<Option<host::Lock>> {
    let lock = host::lock(format!("firewall/{id}"));
    Ok(read_own(api, id)?.must_add(None)?.then_some(lock))
}

/// Adds the machine to the user's firewall, if it was made for one. A create cannot name a firewall.
pub fn join_own(api: &Api, machine: Machine) -> Result<Machine> {
    let (Some(id), Ok(droplet)) = (machine.labels.get(OWN_LABEL), machine.id.parse::<u64>()) else {
        return Ok(machine);
    };
    let joined = read_own(api, id).and_then(|firewall| {
        if firewall.must_add(Some(droplet))? {
            let body = json!({ "droplet_ids": [droplet] });
            api.post(path!("/firewalls/{}/droplets", id), &body).send()?;
        }
        Ok(())
    });
    match joined {
        // The firewalls learn of a new Droplet late.
        Err(error) if matches!(error.status, 404 | 422) && machine.state == State::Pending => {
            Ok(machine.incomplete(true))
        }
        joined => machine.incomplete(false).after_step(joined),
    }
}

/// Holds a running machine back as pending until its firewall is in force.
pub fn await_cover(api: &Api, machine: Machine) -> Result<Machine> {
    if machine.labels.get(OWN_LABEL).is_none() && !machine.is_younger_than(TIME_TO_APPLY) {
        return Ok(machine);
    }
    let listing = api.get(path!("/droplets/{}/firewalls", machine.id));
    let around: Vec<Firewall> = match api::every(listing, "firewalls") {
        Err(error) if error.not_found => Vec::new(),
        around => around?,
    };
    Ok(covered_by(&Vec::from_iter(&around), machine))
}

/// The same for the new machines of a listing, with one request for all.
pub fn await_covers(api: &Api, machines: Vec<Machine>) -> Result<Vec<Machine>> {
    let is_new = |it: &Machine| it.state == State::Running && it.is_younger_than(TIME_TO_APPLY);
    if !machines.iter().any(is_new) {
        return Ok(machines);
    }
    let all = if_permitted(api::every::<Firewall>(api.get("/firewalls"), "firewalls"))?;
    let judge = |machine: Machine| {
        let tags = machine.labels.to_tags(':');
        let covers = |firewall: &&Firewall| {
            firewall.droplet_ids.iter().any(|id| id.to_string() == machine.id)
                || firewall
                    .tags
                    .iter()
                    .any(|aim| tags.iter().any(|it| it.eq_ignore_ascii_case(aim)))
        };
        covered_by(&Vec::from_iter(all.iter().flatten().filter(covers)), machine)
    };
    Ok(machines.into_iter().map(|it| if is_new(&it) { judge(it) } else { it }).collect())
}

fn covered_by(around: &[&Firewall], mut machine: Machine) -> Machine {
    let own = machine.labels.get(OWN_LABEL).map(str::to_owned);
    let is_new = machine.is_younger_than(TIME_TO_APPLY);
    let mut changes = around.iter().flat_map(|firewall| &firewall.pending_changes);
    let applying = changes.any(|change| change.droplet_id.to_string() == machine.id);
    if is_new && (around.is_empty() || applying) {
        machine.state = State::Pending;
    }
    machine.incomplete(own.is_some_and(|own| around.iter().all(|firewall| firewall.id != own)))
}
