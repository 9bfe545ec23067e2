//! A Geass driver. `driver.toml` lists the requests that it may send.

mod api;
mod resources;
#[cfg(test)]
mod tests;

use geass_sdk::prelude::*;

use crate::resources::{Owner, Plan, Server};

const DEFAULT_IMAGE: &str = "ubuntu-24.04";

struct Cloud {
    api: Api,
}

export_driver!(Cloud);

impl Cloud {
    fn find_by_name(&self, name: &str) -> Result<Option<Machine>> {
        let named: Vec<Server> =
            api::every(self.api.get("/servers").query("name", name), "servers")?;
        Ok(named.into_iter().next().map(Machine::from))
    }
}

impl Driver for Cloud {
    fn new() -> Result<Self> {
        Ok(Self { api: Api::new(api::BASE_URL, api::explain) })
    }

    fn verify(&self) -> Result<Account> {
        let owner: Owner = self.api.get("/account").member("account")?;
        Ok(Account::new(owner.name))
    }

    fn sizes(&self, _region: Option<&str>) -> Result<Vec<Size>> {
        let plans: Vec<Plan> = api::every(self.api.get("/plans"), "plans")?;
        Ok(plans.into_iter().map(Size::from).collect())
    }

    fn create(&self, request: &CreateRequest) -> Result<Created> {
        if let Some(machine) = self.find_by_name(&request.name)? {
            return request.found(machine);
        }
        // This cloud keeps names unique, so a second create cannot make a second machine. If yours
        // does not, call `request.attempt.require_settled()?` here.
        let body = json!({
            "name": request.name,
            "region": request.region()?,
            "plan": request.size,
            "image": request.image.as_deref().unwrap_or(DEFAULT_IMAGE),
            "disk_gb": request.number::<u32>("diskGb")?,
            "labels": request.labels,
            "user_data": request.user_data,
        });
        match self.api.post("/servers", &body).member::<Server>("server") {
            Ok(server) => Ok(request.made(server.into())),
            // Another caller got in between the look-up and the create.
            Err(taken) if taken.code == "name_taken" => match self.find_by_name(&request.name)? {
                Some(machine) => request.found(machine),
                None => Err(taken.with_kind(ErrorKind::Unavailable)),
            },
            Err(error) => Err(error),
        }
    }

    fn get(&self, machine: &MachineRef) -> Result<Option<Machine>> {
        // This cloud's ids are numbers, so anything else names no machine.
        let Ok(id) = machine.id.parse::<u64>() else { return Ok(None) };
        let server: Option<Server> =
            self.api.get(path!("/servers/{}", id)).optional_member("server")?;
        server.map(|server| machine.claim(server.into())).transpose()
    }

    fn list(&self, request: &ListRequest) -> Result<Vec<Machine>> {
        let mut listing = self.api.get("/servers");
        for label in request.selector().to_tags('=') {
            listing = listing.query("label", label);
        }
        let servers: Vec<Server> = api::every(listing, "servers")?;
        Ok(request.select(servers.into_iter().map(Machine::from)))
    }

    fn delete(&self, machine: &MachineRef) -> Result<Deletion> {
        let Some(found) = self.get(machine)? else { return Ok(Deletion::NotFound) };
        if found.state != State::Terminating {
            self.api.delete(path!("/servers/{}", found.id)).send_optional()?;
        }
        // It bills until it has vanished, so the caller must ask again.
        Ok(Deletion::InProgress)
    }
}
