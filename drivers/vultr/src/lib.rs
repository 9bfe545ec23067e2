//! The Geass driver for Vultr.

mod api;
mod catalogue;
mod firewalls;
mod instances;

use geass_sdk::offers::{Image, Region};
use geass_sdk::prelude::*;
use serde::Deserialize;

use crate::instances::Instance;

struct Vultr(Api);

export_driver!(Vultr);

/// A key has no scopes of its own, only its user's permissions.
#[derive(Deserialize)]
struct User {
    email: String,
    #[serde(default, deserialize_with = "de::or_default")]
    acls: Vec<String>,
}

impl From<User> for Account {
    fn from(User { email, acls }: User) -> Self {
        let account = Account::new(email);
        if acls.is_empty() {
            return account.warn(
                "Vultr lists no permissions for this user. Geass needs provisioning, subscriptions \
                 and firewall.",
            );
        }
        // The first deploys instances, and only the second destroys them.
        ["provisioning", "subscriptions", "firewall"]
            .into_iter()
            .filter(|needed| !acls.iter().any(|acl| acl == needed || acl == "root"))
            .map(|needed| format!("The key's user lacks the permission {needed}."))
            .fold(account, Account::warn)
    }
}

impl Driver for Vultr {
    fn new() -> Result<Self> {
        Ok(Self(Api::new("https://api.vultr.com/v2", api::explain)))
    }

    fn verify(&self) -> Result<Account> {
        self.0.get("/account").member::<User>("account").map(Account::from)
    }

    fn sizes(&self, region: Option<&str>) -> Result<Vec<Size>> {
        catalogue::sizes(&self.0, text::required_region(region)?)
    }

    fn regions(&self) -> Result<Vec<Region>> {
        catalogue::regions(&self.0)
    }

    fn images(&self, _region: Option<&str>) -> Result<Vec<Image>> {
        catalogue::images(&self.0)
    }

    fn create(&self, request: &CreateRequest) -> Result<Created> {
        let named = instances::labelled(&self.0, labels::NODE, &request.name)?;
        if let Some(machine) = request.pick(named, Machine::clone) {
            return request.found(machine);
        }
        request.attempt.require_settled()?;
        if catalogue::is_ipv6_only(&request.size) {
            return Err(Error::invalid("that plan has no IPv4 address; choose one without -v6"));
        }
        let os = catalogue::os_id(&self.0, request.image.as_deref())?;
        let group = match request.setting("firewallGroupId") {
            Some(own) => own.to_owned(),
            None => firewalls::ensure(&self.0, &firewall::desired(request))?,
        };
        let body = json!({
            "label": request.name,
            "hostname": request.name,
            "region": request.region,
            "plan": request.size,
            "os_id": os,
            "tags": request.labels.to_tags('='),
            "user_data": text::base64(&request.user_data),
            "firewall_group_id": group,
            "enable_vpc": request.private_address.then_some(true),
            "enable_ipv6": false,
            "backups": "disabled",
            "ddos_protection": false,
            "activation_email": false,
        });
        let instance: Instance = self.0.post("/instances", &body).member("instance")?;
        Ok(request.made(instance.into()))
    }

    fn get(&self, machine: &MachineRef) -> Result<Option<Machine>> {
        if !text::is_plain(&machine.id) {
            return Ok(None);
        }
        let instance =
            self.0.get(path!("/instances/{}", machine.id)).member::<Instance>("instance");
        if instance.as_ref().is_err_and(|error| error.mentions(api::BEING_DESTROYED)) {
            // Its tags can no longer be read, and nothing more will be done to it.
            let labels = Labels::of_cluster(&machine.cluster);
            return Ok(Some(Machine::new(&machine.id, State::Terminating, labels)));
        }
        let instance = if_exists(instance, |error| error.mentions("instance"))?;
        instance.map(|instance| machine.claim(instance.into())).transpose()
    }

    fn list(&self, request: &ListRequest) -> Result<Vec<Machine>> {
        let (key, value) = request.label();
        Ok(request.select(instances::labelled(&self.0, key, value)?))
    }

    fn delete(&self, machine: &MachineRef) -> Result<Deletion> {
        let Some(found) = self.get(machine)? else { return Ok(Deletion::NotFound) };
        if found.state == State::Terminating {
            return Ok(Deletion::InProgress);
        }
        match self.0.delete(path!("/instances/{}", found.id)).send_optional() {
            // A new or locked instance refuses with a 500, and goes on running.
            Err(busy) if busy.mentions("unable to destroy server") => {
                host::log(host::Level::Info, busy.message);
                Ok(Deletion::InProgress)
            }
            Err(error) if error.mentions(api::BEING_DESTROYED) => Ok(Deletion::InProgress),
            outcome => outcome.map(|_| Deletion::InProgress),
        }
    }

    fn apply_firewall(&self, request: &FirewallRequest) -> Result<()> {
        firewalls::apply(&self.0, &request.firewall)
    }

    fn remove_firewall(&self, request: &FirewallRequest) -> Result<firewall::Removal> {
        firewalls::remove(&self.0, &request.firewall)
    }
}

#[cfg(test)]
mod tests {
    use geass_sdk::testing::FakeHost;

    use super::*;

    #[test]
    fn a_missing_permission_is_named_and_the_owner_lacks_none() {
        let warnings = |acls: &str| {
            let acls = acls.split(' ').map(String::from).collect();
            Account::from(User { email: "a@example.com".into(), acls }).warnings
        };
        assert_eq!(
            warnings("provisioning subscriptions_view firewall"),
            ["The key's user lacks the permission subscriptions."]
        );
        assert!(warnings("root").is_empty());
    }

    #[test]
    fn a_delete_is_in_progress_whatever_status_says_so() {
        for status in [400, 404, 409, 500] {
            let body = json!({ "error": "Server is pending destruction", "status": status });
            let mut machine = MachineRef::default();
            machine.id = "7".into();
            let host = FakeHost::new(move |_| Response::new(status, &body));
            assert_eq!(host.run(|| Vultr::new()?.delete(&machine)), Ok(Deletion::InProgress));
        }
    }
}
