use geass_sdk::prelude::*;
use serde::Deserialize;

use crate::api::{self, Fault};

/// Marks a server that should have a private address, so that a failed attachment is noticed.
pub const NETWORK_LABEL: &str = "geass-network";

#[derive(Deserialize)]
pub struct Server {
    pub id: u64,
    pub status: String,
    pub labels: Labels,
    created: String,
    server_type: Named,
    location: Option<Named>,
    public_net: PublicNet,
    #[serde(default)]
    private_net: Vec<Address>,
}

#[derive(Deserialize)]
struct Named {
    name: String,
}

#[derive(Deserialize)]
struct PublicNet {
    ipv4: Option<Address>,
}

#[derive(Deserialize)]
struct Address {
    ip: Option<String>,
}

#[derive(Deserialize)]
struct Action {
    command: String,
    status: String,
    error: Option<Fault>,
}

impl From<Server> for Machine {
    fn from(server: Server) -> Self {
        let state = match server.status.as_str() {
            "running" => State::Running,
            "off" | "stopping" => State::Stopped,
            "deleting" => State::Terminating,
            _ => State::Pending,
        };
        Machine::new(server.id, state, server.labels)
            .region(server.location.map(|location| location.name).unwrap_or_default())
            .size(server.server_type.name)
            .public_ipv4(server.public_net.ipv4.and_then(|address| address.ip))
            .private_ipv4(server.private_net.into_iter().find_map(|address| address.ip))
            .provider_id(format!("hcloud://{}", server.id))
            .created_at(&server.created)
    }
}

impl Server {
    /// The machine, with the reason if a step of its creation failed. A create is accepted before
    /// those steps run, and only the server's actions tell of them.
    pub fn explained(self, api: &Api) -> Result<Machine> {
        let unattached = self.private_net.is_empty() && self.labels.get(NETWORK_LABEL).is_some();
        if !(self.status == "off" || (self.status == "running" && unattached)) {
            return Ok(self.into());
        }
        let actions: Vec<Action> =
            match api::every(api.get(path!("/servers/{}/actions", self.id)), "actions") {
                Err(error) if error.not_found => Vec::new(),
                actions => actions?,
            };
        let of_creation = |action: &&Action| {
            matches!(
                action.command.as_str(),
                "create_server" | "start_server" | "attach_to_network"
            )
        };
        let failure = actions.iter().filter(of_creation).find_map(|action| {
            let Fault { code, message } = action.error.as_ref()?;
            let kind = api::kind_of(code).unwrap_or(ErrorKind::Unavailable);
            Some(Error::new(kind, format!("{} failed: {message} ({code})", action.command)))
        });
        let mut machine = Machine::from(self).failure(failure);
        if machine.failure.is_none()
            && actions.iter().filter(of_creation).any(|action| action.status == "running")
        {
            machine.state = State::Pending;
        }
        Ok(machine)
    }
}

#[cfg(test)]
mod tests {
    use geass_sdk::testing::FakeHost;

    use super::*;

    fn explained(status: &str, action: Value) -> Machine {
        let server = json!({
            "id": 7, "status": status, "labels": { NETWORK_LABEL: "1" }, "created": "",
            "server_type": { "name": "cx23" }, "public_net": { "ipv4": null },
        });
        let server: Server = Response::new(200, server).json().unwrap();
        let actions =
            json!({ "actions": [action], "meta": { "pagination": { "next_page": null } } });
        FakeHost::new(move |_| Response::new(200, &actions))
            .run(|| server.explained(&Api::new("https://api.test", api::explain)).unwrap())
    }

    #[test]
    fn a_server_that_is_off_while_it_starts_is_pending() {
        let machine = explained("off", json!({ "command": "start_server", "status": "running" }));
        assert_eq!((machine.state, machine.failure), (State::Pending, None));
    }

    #[test]
    fn a_running_server_whose_network_failed_says_so() {
        let error = json!({ "code": "ip_not_available", "message": "no address left" });
        let action = json!({ "command": "attach_to_network", "status": "error", "error": error });
        assert!(explained("running", action).failure.unwrap().mentions("no address left"));
    }
}
