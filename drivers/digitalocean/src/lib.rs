//! The Geass driver for DigitalOcean.

mod account;
mod api;
mod catalogue;
mod coverage;
mod droplets;
mod firewalls;

use geass_sdk::offers::{Image, Region};
use geass_sdk::prelude::*;

use crate::droplets::Droplet;

const DEFAULT_IMAGE: &str = "ubuntu-24-04-x64";

struct DigitalOcean(Api);

export_driver!(DigitalOcean);

impl DigitalOcean {
    /// Only a caller that made the Droplet knows when.
    fn claim(&self, machine: &MachineRef) -> Result<Claim> {
        Ok(match droplets::by_id(&self.0, &machine.id)? {
            None => Claim::Missing,
            Some(found) if machine.created_at.is_some() && droplets::awaits_tags(&found) => {
                Claim::Untagged(found)
            }
            Some(found) => Claim::Own(machine.claim(found)?),
        })
    }

    /// Answers with the request's own Droplet, which may not show its tags yet.
    fn accept(&self, request: &CreateRequest, mut machine: Machine) -> Result<Created> {
        (machine.name, machine.labels) = (request.name.clone(), labels_of(request));
        Ok(request.made(coverage::join_own(&self.0, machine)?))
    }
}

enum Claim {
    Missing,
    Untagged(Machine),
    Own(Machine),
}

/// The request's labels, and the one that says which firewall covers the Droplet.
fn labels_of(request: &CreateRequest) -> Labels {
    let mut labels = request.labels.clone();
    match request.setting("firewallId") {
        Some(own) => labels.insert(coverage::OWN_LABEL, own.to_ascii_lowercase()),
        None => labels.insert(labels::FIREWALL, firewalls::label(&firewall::desired(request))),
    }
    labels
}

impl Driver for DigitalOcean {
    fn new() -> Result<Self> {
        Ok(Self(Api::new("https://api.digitalocean.com/v2", api::explain)))
    }

    fn verify(&self) -> Result<Account> {
        account::verify(&self.0)
    }

    fn sizes(&self, region: Option<&str>) -> Result<Vec<Size>> {
        catalogue::sizes(&self.0, region)
    }

    fn regions(&self) -> Result<Vec<Region>> {
        catalogue::regions(&self.0)
    }

    fn images(&self, region: Option<&str>) -> Result<Vec<Image>> {
        catalogue::images(&self.0, region)
    }

    fn create(&self, request: &CreateRequest) -> Result<Created> {
        if let Some(machine) = droplets::find(&self.0, request)? {
            if droplets::awaits_tags(&machine) {
                return self.accept(request, machine);
            }
            // Ownership is settled before the Droplet is added to a firewall.
            let Created { machine, .. } = request.found(machine)?;
            let machine = droplets::explained(&self.0, machine)?;
            return request.found(coverage::join_own(&self.0, machine)?);
        }
        request.attempt.require_settled()?;
        if catalogue::is_gpu(&request.size) {
            return Err(Error::invalid(
                "DigitalOcean leaves GPU Droplets out of its lists, so Geass would lose one; choose \
                 another size",
            ));
        }
        let labels = labels_of(request);
        let _place = match labels.get(coverage::OWN_LABEL) {
            Some(own) => coverage::reserve_own(&self.0, own)?,
            None => firewalls::ensure(&self.0, &firewall::desired(request)).map(|()| None)?,
        };
        // A slug is text, and the id of a snapshot or a custom image is a number.
        let image = request.image.as_deref().unwrap_or(DEFAULT_IMAGE);
        let body = json!({
            "name": request.name,
            "size": request.size,
            "image": image.parse::<u64>().map_or_else(|_| json!(image), Value::from),
            "region": request.region,
            "tags": labels.to_tags(':'),
            "user_data": request.user_data,
            "vpc_uuid": request.setting("vpcUuid"),
            "backups": false,
            "ipv6": false,
            "with_droplet_agent": false,
        });
        self.accept(request, self.0.post("/droplets", &body).member::<Droplet>("droplet")?.into())
    }

    fn get(&self, machine: &MachineRef) -> Result<Option<Machine>> {
        match self.claim(machine)? {
            Claim::Missing => Ok(None),
            Claim::Untagged(mut found) => {
                found.labels = Labels::of_cluster(&machine.cluster);
                Ok(Some(found))
            }
            Claim::Own(found) => droplets::explained(&self.0, found).map(Some),
        }
    }

    fn list(&self, request: &ListRequest) -> Result<Vec<Machine>> {
        let (key, value) = request.label();
        let wanted = request.select(droplets::labelled(&self.0, key, value)?);
        if !request.details {
            return coverage::await_covers(&self.0, wanted);
        }
        wanted.into_iter().map(|machine| droplets::explained(&self.0, machine)).collect()
    }

    fn delete(&self, machine: &MachineRef) -> Result<Deletion> {
        let found = match self.claim(machine)? {
            Claim::Missing => return Ok(Deletion::NotFound),
            Claim::Untagged(_) => return Ok(Deletion::InProgress),
            Claim::Own(found) => found,
        };
        match self.0.delete(path!("/droplets/{}", found.id)).send_optional() {
            Err(error) if !error.mentions(api::BUSY) => Err(error),
            _ => Ok(Deletion::InProgress),
        }
    }

    fn apply_firewall(&self, request: &FirewallRequest) -> Result<()> {
        firewalls::apply(&self.0, &request.firewall)
    }

    fn remove_firewall(&self, request: &FirewallRequest) -> Result<firewall::Removal> {
        firewalls::remove(&self.0, &request.firewall)
    }
}
