//! An example driver. Its requests are signed, and nothing here knows that: see `driver.toml`.

use geass_sdk::prelude::*;
use serde::Deserialize;

struct Tally(Api);

export_driver!(Tally);

#[derive(Deserialize)]
struct Host {
    id: String,
    phase: String,
    flavour: String,
    address: Option<String>,
    tags: Vec<String>,
}

impl From<Host> for Machine {
    fn from(host: Host) -> Self {
        let state = if host.phase == "up" { State::Running } else { State::Pending };
        Machine::new(host.id, state, Labels::from_tags(host.tags, '='))
            .region("main")
            .size(host.flavour)
            .public_ipv4(host.address)
    }
}

fn explain(reply: &Response) -> Option<Error> {
    let (code, detail): (String, String) =
        (reply.member("code").ok()?, reply.member("detail").ok()?);
    let error = reply.refusal(&code, &detail);
    Some(match code.as_str() {
        "limit" => error.with_kind(ErrorKind::Quota),
        "sold-out" => error.with_kind(ErrorKind::Capacity),
        _ => error,
    })
}

impl Tally {
    fn tagged(&self, key: &str, value: &str) -> Result<Vec<Machine>> {
        all_pages(|cursor: Option<String>| {
            let reply = self
                .0
                .get("/hosts")
                .query("tag", format!("{key}={value}"))
                .query_if("after", cursor)
                .send()?;
            let hosts: Vec<Host> = reply.member("items")?;
            Ok((hosts.into_iter().map(Machine::from).collect(), reply.member("next")?))
        })
    }
}

impl Driver for Tally {
    fn new() -> Result<Self> {
        Ok(Self(Api::new("https://api.tally.example", explain)))
    }

    fn verify(&self) -> Result<Account> {
        self.sizes(None)?;
        Ok(Account::new(host::required_field("keyId")?))
    }

    fn sizes(&self, _: Option<&str>) -> Result<Vec<Size>> {
        let flavours: Vec<(String, u32, u64)> = self.0.get("/flavours").member("items")?;
        Ok(flavours
            .into_iter()
            .map(|(id, vcpus, memory_mib)| Size::new(id, vcpus, memory_mib))
            .collect())
    }

    fn create(&self, request: &CreateRequest) -> Result<Created> {
        let named = self.tagged(labels::NODE, &request.name)?;
        if let Some(machine) = named.into_iter().find(|machine| request.is_for(&machine.labels)) {
            return request.found(machine);
        }
        let body = json!({ "flavour": request.size, "tags": request.labels.to_tags('='), "cloudInit": request.user_data });
        let made: Host = self
            .0
            .post("/hosts", &body)
            .header("Idempotency-Key", request.attempt.token(""))
            .json()?;
        Ok(request.made(made.into()))
    }

    fn get(&self, machine: &MachineRef) -> Result<Option<Machine>> {
        if !text::is_plain(&machine.id) {
            return Ok(None);
        }
        let host: Option<Host> = self.0.get(path!("/hosts/{}", machine.id)).optional()?;
        host.map(|host| machine.claim(host.into())).transpose()
    }

    fn list(&self, request: &ListRequest) -> Result<Vec<Machine>> {
        Ok(request.select(self.tagged(labels::CLUSTER, &request.cluster)?))
    }

    fn delete(&self, machine: &MachineRef) -> Result<Deletion> {
        let Some(found) = self.get(machine)? else { return Ok(Deletion::NotFound) };
        self.0.delete(path!("/hosts/{}", found.id)).send_optional()?;
        Ok(Deletion::InProgress)
    }
}
