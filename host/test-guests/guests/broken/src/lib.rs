//! A small UpCloud driver that makes the mistake named by the connection's `mode`, to show that the
//! conformance suite catches it. UpCloud has no unique names, and its disks outlive their servers.

use geass_sdk::prelude::*;
use serde::Deserialize;

const UBUNTU: &str = "01000000-0000-4000-8000-000030240200";

struct Broken(Api);

export_driver!(Broken);

fn is(mode: &str) -> bool {
    host::field("mode").is_some_and(|chosen| chosen == mode)
}

fn explain(reply: &Response) -> Option<Error> {
    if reply.status == 404 && is("any-404-is-gone") {
        return Some(reply.refusal("", "not found"));
    }
    let fault: Value = reply.member("error").ok()?;
    let code = fault["error_code"].as_str()?;
    let error = reply.refusal(code, fault["error_message"].as_str()?);
    Some(match code {
        "SERVER_CORE_LIMIT_REACHED" if is("quota-as-credentials") => {
            error.with_kind(ErrorKind::Credentials)
        }
        "SERVER_CORE_LIMIT_REACHED" => error.with_kind(ErrorKind::Quota),
        "SERVER_RESOURCES_UNAVAILABLE" if is("stock-out-as-temporary") => {
            error.with_kind(ErrorKind::Unavailable)
        }
        "SERVER_RESOURCES_UNAVAILABLE" => error.with_kind(ErrorKind::Capacity),
        _ => error,
    })
}

#[derive(Deserialize)]
struct Server {
    uuid: String,
    state: String,
    zone: String,
    plan: String,
    labels: Value,
    #[serde(default)]
    ip_addresses: Value,
}

#[derive(Deserialize)]
struct Page {
    server: Vec<Server>,
}

fn items(list: &Value) -> impl Iterator<Item = &Value> {
    list.as_array().into_iter().flatten()
}

impl From<Server> for Machine {
    fn from(server: Server) -> Self {
        let pairs = items(&server.labels["label"])
            .filter_map(|it| Some((it["key"].as_str()?, it["value"].as_str()?)));
        let public = items(&server.ip_addresses["ip_address"])
            .find(|it| it["access"] == "public" || is("wrong-address"));
        let state = match server.state.as_str() {
            "started" => State::Running,
            "stopped" => State::Stopped,
            "maintenance" if is("unknown-state-is-gone") => State::Gone,
            _ => State::Pending,
        };
        Machine::new(&server.uuid, state, pairs.collect())
            .region(&server.zone)
            .size(&server.plan)
            .public_ipv4(public.and_then(|it| it["address"].as_str()).map(str::to_owned))
    }
}

impl Broken {
    fn all(&self) -> Result<Vec<Machine>> {
        all_pages(|offset: Option<usize>| {
            let offset = offset.unwrap_or(0);
            let page = match self.0.get("/server").query("offset", offset).member::<Page>("servers")
            {
                Err(_) if offset > 0 && is("failed-page-ends-list") => Vec::new(),
                page => page?.server,
            };
            for server in page.iter().filter(|_| is("reads-each-machine")) {
                self.read(&server.uuid)?;
            }
            let next = (!page.is_empty() && !is("first-page-only")).then_some(offset + page.len());
            Ok((page.into_iter().map(Machine::from).collect(), next))
        })
    }

    fn read(&self, id: &str) -> Result<Option<Machine>> {
        let is_about_it = |error: &Error| {
            error.code.starts_with("SERVER_") || is("any-404-is-gone") || is("any-code-is-gone")
        };
        let server = self.0.get(path!("/server/{}", id)).member::<Server>("server");
        match if_exists(server, is_about_it) {
            Err(error) if error.status == 0 && is("timeout-is-gone") => Ok(None),
            server => Ok(server?.map(Machine::from)),
        }
    }
}

impl Driver for Broken {
    fn new() -> Result<Self> {
        Ok(Self(Api::new("https://api.upcloud.com/1.3", explain)))
    }

    fn verify(&self) -> Result<Account> {
        self.all().map(|_| Account::new("an account"))
    }

    fn sizes(&self, _: Option<&str>) -> Result<Vec<Size>> {
        Ok(Vec::new())
    }

    fn create(&self, request: &CreateRequest) -> Result<Created> {
        let known = request.known_machine().filter(|_| !is("ignores-the-id"));
        let found = known.map_or_else(|| self.all(), |it| self.read(&it.id).map(Vec::from_iter));
        let existing = match found {
            _ if is("no-look-up") => Vec::new(),
            Err(_) if is("failed-look-up-is-empty") => Vec::new(),
            all => all?,
        };
        if let Some(machine) = existing.into_iter().find(|it| request.is_for(&it.labels)) {
            return if is("never-says-adopted") {
                Ok(request.made(machine))
            } else {
                request.found(machine)
            };
        }
        if !is("ignores-unsettled") {
            request.attempt.require_settled()?;
        }
        let labels = request
            .labels
            .iter()
            .filter(|(key, _)| !(is("drops-pool-label") && *key == labels::POOL));
        let addresses =
            ["utility", "public"].map(|access| json!({ "access": access, "family": "IPv4" }));
        let body = json!({ "server": {
            "zone": request.region()?,
            "title": request.name,
            "hostname": request.name,
            "plan": request.size,
            "metadata": "yes",
            "firewall": if is("firewall-off") { "off" } else { "on" },
            "user_data": if is("encodes-user-data") { text::base64(&request.user_data) } else { request.user_data.clone() },
            "login_user": { "ssh_keys": { "ssh_key": request.authorized_keys } },
            "labels": { "label": labels.map(|(key, value)| json!({ "key": key, "value": value })).collect::<Vec<_>>() },
            "ip_addresses": { "ip_address": addresses },
            "storage_devices": { "storage_device": [{ "action": "clone", "storage": UBUNTU, "title": "root", "size": if is("small-disk") { 10 } else { 80 }, "tier": "maxiops" }] },
        }});
        let send = || self.0.post("/server", &body).member::<Server>("server");
        let server =
            send().or_else(|error| if is("resends-blindly") { send() } else { Err(error) })?;
        Ok(request.made(server.into()))
    }

    fn get(&self, machine: &MachineRef) -> Result<Option<Machine>> {
        self.read(&machine.id)?.map(|found| machine.claim(found)).transpose()
    }

    fn list(&self, request: &ListRequest) -> Result<Vec<Machine>> {
        let mut request = request.clone();
        request.pool.take_if(|_| is("ignores-pool"));
        Ok(request.select(self.all()?))
    }

    fn delete(&self, machine: &MachineRef) -> Result<Deletion> {
        let found = if is("deletes-foreign") { self.read(&machine.id) } else { self.get(machine) };
        let Some(found) = found? else { return Ok(Deletion::NotFound) };
        let path = path!("/server/{}", found.id);
        match found.state {
            State::Running => {
                self.0.post(format!("{path}/stop"), &json!({ "stop_server": {} })).send()?
            }
            State::Stopped => {
                self.0.delete(path).query("storages", u8::from(!is("leaves-the-disk"))).send()?
            }
            _ if is("busy-is-an-error") => {
                return Err(Error::conflict("the server is in maintenance"));
            }
            _ => return Ok(Deletion::InProgress),
        };
        Ok(if is("gone-too-soon") { Deletion::Gone } else { Deletion::InProgress })
    }
}
