//! The Geass driver for DigitalOcean.

mod account;
mod api;
mod droplets;
mod firewalls;

use std::num::NonZeroU64;

use geass_sdk::prelude::*;

use crate::droplets::Droplet;

const DEFAULT_IMAGE: &str = "ubuntu-24-04-x64";

struct DigitalOcean(Api);

export_driver!(DigitalOcean);

impl DigitalOcean {
    fn claim(&self, machine: &MachineRef) -> Result<Option<Machine>> {
        let Ok(id) = machine.id.parse::<NonZeroU64>() else { return Ok(None) };
        let droplet: Option<Droplet> =
            self.0.get(path!("/droplets/{}", id)).optional_member("droplet")?;
        droplet.map(|droplet| machine.claim(droplet.into())).transpose()
    }
}

impl Driver for DigitalOcean {
    fn new() -> Result<Self> {
        Ok(Self(Api::new("https://api.digitalocean.com/v2", api::explain)))
    }

    fn verify(&self) -> Result<Account> {
        account::verify(&self.0)
    }

    fn sizes(&self, region: Option<&str>) -> Result<Vec<Size>> {
        account::sizes(&self.0, region)
    }

    fn create(&self, request: &CreateRequest) -> Result<Created> {
        let named = droplets::labelled(&self.0, labels::NODE, &request.name)?;
        if let Some(machine) = request.pick(named, Machine::clone) {
            let machine = droplets::explained(&self.0, machine)?;
            return request.found(firewalls::join_own(&self.0, machine)?);
        }
        request.attempt.require_settled()?;
        if account::is_gpu(&request.size) {
            return Err(Error::invalid(
                "DigitalOcean leaves GPU Droplets out of its lists, so Geass would lose one; choose \
                 another size",
            ));
        }
        let mut labels = request.labels.clone();
        if let Some(own) = request.setting("firewallId").map(str::to_ascii_lowercase) {
            firewalls::require_own(&self.0, &own)?;
            labels.insert(firewalls::OWN_LABEL, own);
        } else {
            firewalls::keep_for_cluster(&self.0, request)?;
            labels.insert(firewalls::CLUSTERS_LABEL, &request.cluster);
        }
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
        let mut machine =
            Machine::from(self.0.post("/droplets", &body).member::<Droplet>("droplet")?);
        // Tags are applied after the Droplet is made, so the reply may lack them.
        (machine.name, machine.labels) = (request.name.clone(), labels);
        Ok(request.made(firewalls::join_own(&self.0, machine)?))
    }

    fn get(&self, machine: &MachineRef) -> Result<Option<Machine>> {
        self.claim(machine)?.map(|found| droplets::explained(&self.0, found)).transpose()
    }

    fn list(&self, request: &ListRequest) -> Result<Vec<Machine>> {
        let wanted =
            request.select(droplets::labelled(&self.0, labels::CLUSTER, &request.cluster)?);
        if !request.details {
            return Ok(wanted);
        }
        wanted.into_iter().map(|machine| droplets::explained(&self.0, machine)).collect()
    }

    fn delete(&self, machine: &MachineRef) -> Result<Deletion> {
        let Some(found) = self.claim(machine)? else { return Ok(Deletion::NotFound) };
        match self.0.delete(path!("/droplets/{}", found.id)).send_optional() {
            Err(error) if !error.mentions(api::BUSY) => Err(error),
            _ => Ok(Deletion::InProgress),
        }
    }
}
