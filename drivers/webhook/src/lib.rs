//! The Geass driver for a service of your own. The contract is in `docs/clouds/webhook.md`.

mod contract;

use geass_sdk::prelude::*;

use crate::contract::{WireAccount, WireMachine, WireSize};

/// Any cluster will do to learn whether the service answers and takes the token.
const PROBE_CLUSTER: &str = "geass-verify";

struct Webhook {
    url: String,
    api: Api,
}

export_driver!(Webhook);

fn lacks_optional_route(error: &Error) -> bool {
    matches!(error.status, 404 | 405 | 501)
}

impl Webhook {
    fn machines(&self, cluster: &str, pool: Option<&str>) -> Result<Vec<Machine>> {
        let listing = self.api.get("/machines").query("cluster", cluster).query_if("pool", pool);
        let machines: Option<Vec<WireMachine>> = listing.member("machines")?;
        machines.into_iter().flatten().map(WireMachine::read).collect()
    }

    /// A proxy in front of a service that is down answers 404 too, though not in JSON. A listing
    /// shows that it was the service that spoke.
    fn confirm_missing(&self, machine: &MachineRef, error: Error) -> Result<Option<Machine>> {
        match error.status {
            _ if error.not_found => Ok(None),
            404 => Ok(self
                .machines(&machine.cluster, None)?
                .into_iter()
                .find(|listed| listed.id == machine.id)),
            _ => Err(error),
        }
    }
}

impl Driver for Webhook {
    fn new() -> Result<Self> {
        let url = host::required_field("url")?;
        Ok(Self { api: Api::new(&url, contract::explain), url })
    }

    fn verify(&self) -> Result<Account> {
        let answer = match self.api.get("/verify").send() {
            Ok(reply) if reply.body.is_empty() => WireAccount::default(),
            Ok(reply) => reply.json()?,
            Err(error) if lacks_optional_route(&error) => {
                self.machines(PROBE_CLUSTER, None)?;
                WireAccount::default()
            }
            Err(error) => return Err(error),
        };
        let name =
            answer.account.filter(|name| !name.is_empty()).unwrap_or_else(|| self.url.clone());
        let account = Account::new(name).expires_at(&answer.expires_at.unwrap_or_default());
        Ok(answer.warnings.into_iter().flatten().fold(account, Account::warn))
    }

    fn sizes(&self, region: Option<&str>) -> Result<Vec<Size>> {
        let listing = self.api.get("/sizes").query("region", region.unwrap_or_default());
        match listing.member::<Option<Vec<WireSize>>>("sizes") {
            Err(error) if lacks_optional_route(&error) => Ok(Vec::new()),
            sizes => Ok(sizes?.into_iter().flatten().map(Size::from).collect()),
        }
    }

    fn create(&self, request: &CreateRequest) -> Result<Created> {
        let body = json!({
            "name": request.name,
            "region": request.region.as_deref().unwrap_or_default(),
            "size": request.size,
            "image": request.image.as_deref().unwrap_or_default(),
            "userData": request.user_data,
            "authorizedKeys": request.authorized_keys,
            "labels": request.labels,
            "spot": request.spot,
            "settings": request.settings,
            "controlPlaneCIDRs": request.control_plane_cidrs,
            "multiSite": request.multi_site,
            "privateAddress": request.private_address,
        });
        // The service is idempotent on the name, and the labels tell whose machine it answered with.
        let machine = self.api.post("/machines", &body).json::<WireMachine>()?.read()?;
        request.found(machine).map_err(|error| match error.kind {
            ErrorKind::Conflict => error.with_advice(
                "if the service has just made it, it must store labels and return them",
            ),
            _ => error,
        })
    }

    fn get(&self, machine: &MachineRef) -> Result<Option<Machine>> {
        let found = match self.api.get(path!("/machines/{}", machine.id)).json::<WireMachine>() {
            Ok(found) => Some(found.read()?),
            Err(error) => self.confirm_missing(machine, error)?,
        };
        found
            .map(|found| if found.state == State::Gone { Ok(found) } else { machine.claim(found) })
            .transpose()
    }

    fn list(&self, request: &ListRequest) -> Result<Vec<Machine>> {
        let machines = self.machines(&request.cluster, request.pool.as_deref())?;
        if machines.iter().any(|machine| machine.labels.get(labels::CLUSTER).is_none()) {
            host::log(
                host::Level::Warn,
                "the service listed machines without Geass's labels, which are left out",
            );
        }
        Ok(request.select(machines))
    }

    fn delete(&self, machine: &MachineRef) -> Result<Deletion> {
        if self.get(machine)?.is_none_or(|found| found.state == State::Gone) {
            return Ok(Deletion::NotFound);
        }
        match self.api.delete(path!("/machines/{}", machine.id)).send() {
            Ok(_) => Ok(Deletion::Gone),
            // The contract reads any success as gone, so this is a service's only way to say "not yet".
            Err(error) if error.status == 503 && error.retry_after.is_some() => {
                Ok(Deletion::InProgress)
            }
            Err(error) => Ok(match self.confirm_missing(machine, error)? {
                Some(left) if left.state != State::Gone => Deletion::InProgress,
                _ => Deletion::Gone,
            }),
        }
    }
}

#[cfg(test)]
mod tests {
    use geass_sdk::testing::FakeHost;

    use super::*;

    fn with_service<T>(answer: fn(&str) -> Response, test: impl FnOnce(Webhook) -> T) -> T {
        FakeHost::new(move |request| answer(&request.url))
            .field("url", "https://service.test/")
            .run(|| test(Webhook::new().unwrap()))
    }

    fn machine_seven() -> MachineRef {
        let mut machine = MachineRef::default();
        (machine.id, machine.cluster) = ("7".into(), "c".into());
        machine
    }

    fn only_the_listing(url: &str) -> Response {
        if url.contains("/machines?") {
            Response::new(200, r#"{"machines":null}"#)
        } else {
            Response::new(404, "not found")
        }
    }

    #[test]
    fn a_proxy_that_answers_404_to_everything_proves_nothing() {
        with_service(
            |_| Response::new(404, "404 page not found"),
            |driver| {
                assert_eq!(driver.get(&machine_seven()).unwrap_err().kind, ErrorKind::Unavailable);
                assert!(driver.delete(&machine_seven()).is_err());
                assert!(driver.verify().is_err());
            },
        );
    }

    #[test]
    fn a_service_needs_no_optional_route_and_no_json_in_a_404() {
        with_service(only_the_listing, |driver| {
            assert_eq!(driver.get(&machine_seven()), Ok(None));
            assert_eq!(driver.sizes(None), Ok(Vec::new()));
            assert_eq!(driver.verify().unwrap().name, "https://service.test/");
        });
    }
}
