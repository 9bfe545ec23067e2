//! An example driver for a self-hosted cloud. The host logs in for it: see `driver.toml`.

use std::collections::BTreeMap;

use geass_sdk::prelude::*;
use serde::Deserialize;

struct Rack(Api);

export_driver!(Rack);

#[derive(Deserialize)]
struct Vm {
    id: String,
    name: String,
    powered: bool,
    template: String,
    ip: Option<String>,
    notes: Labels,
}

#[derive(Deserialize)]
struct Template {
    cores: u32,
    mib: u64,
}

impl From<Vm> for Machine {
    fn from(vm: Vm) -> Self {
        let state = if vm.powered { State::Running } else { State::Pending };
        Machine::new(vm.id, state, vm.notes).region("local").size(vm.template).public_ipv4(vm.ip)
    }
}

/// Rack has no error codes, only sentences.
fn explain(reply: &Response) -> Option<Error> {
    let sentences = reply.member::<Vec<String>>("errors").ok()?.join("; ");
    let error = reply.refusal("", &sentences);
    Some(match reply.status {
        402 => error.with_kind(ErrorKind::Quota),
        // A gateway's 404 may have the same form, and must not mean that a machine is gone.
        404 if sentences != "no such virtual machine" => return None,
        507 => error.with_kind(ErrorKind::Capacity),
        _ => error,
    })
}

impl Rack {
    fn all(&self) -> Result<Vec<Vm>> {
        self.0.get("/vms").member("data")
    }
}

impl Driver for Rack {
    fn new() -> Result<Self> {
        Ok(Self(Api::new(host::required_field("url")?, explain)))
    }

    fn verify(&self) -> Result<Account> {
        self.all()?;
        Ok(Account::new(host::required_field("username")?))
    }

    fn sizes(&self, _: Option<&str>) -> Result<Vec<Size>> {
        let templates: BTreeMap<String, Template> = self.0.get("/templates").member("data")?;
        Ok(templates.into_iter().map(|(name, it)| Size::new(name, it.cores, it.mib)).collect())
    }

    /// Names are unique, so a repeat cannot make a second machine.
    fn create(&self, request: &CreateRequest) -> Result<Created> {
        if let Some(vm) = self.all()?.into_iter().find(|vm| vm.name == request.name) {
            return request.found(vm.into());
        }
        let body = json!({ "name": request.name, "template": request.size, "notes": request.labels, "script": request.user_data });
        Ok(request.made(self.0.post("/vms", &body).member::<Vm>("data")?.into()))
    }

    fn get(&self, machine: &MachineRef) -> Result<Option<Machine>> {
        let vm: Option<Vm> = self.0.get(path!("/vms/{}", machine.id)).optional_member("data")?;
        vm.map(|vm| machine.claim(vm.into())).transpose()
    }

    fn list(&self, request: &ListRequest) -> Result<Vec<Machine>> {
        Ok(request.select(self.all()?.into_iter().map(Machine::from)))
    }

    fn delete(&self, machine: &MachineRef) -> Result<Deletion> {
        let Some(found) = self.get(machine)? else { return Ok(Deletion::NotFound) };
        self.0.delete(path!("/vms/{}", found.id)).send_optional()?;
        Ok(Deletion::InProgress)
    }
}
