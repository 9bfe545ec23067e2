//! The Geass driver for Linode (Akamai Cloud).

mod account;
mod api;
mod catalogue;
mod firewalls;
mod instances;
mod names;

use geass_sdk::offers::{Image, Region};
use geass_sdk::prelude::*;

use crate::instances::Instance;

const DEFAULT_IMAGE: &str = "linode/ubuntu24.04";
const LABEL_LIMIT: usize = 64;

struct Linode(Api);

export_driver!(Linode);

/// Nobody ever learns it. Linode would take SSH keys instead, but would let them log in as root.
fn root_password() -> String {
    // The ending gives it every class of character, whatever the random part holds.
    format!("{}aA1!", text::base64(host::random(36)))
}

impl Linode {
    fn labelled(&self, key: &str, value: &str) -> Result<Vec<Machine>> {
        instances::matching(&self.0, "tags", &names::first_tag(key, value))
    }
}

impl Driver for Linode {
    fn new() -> Result<Self> {
        Ok(Self(Api::new("https://api.linode.com/v4", api::explain)))
    }

    fn verify(&self) -> Result<Account> {
        account::verify(&self.0)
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
        let named = self.labelled(labels::NODE, &request.name)?;
        if let Some(machine) = request.pick(named, Machine::clone) {
            return request.found(machine);
        }
        catalogue::require_usable(&self.0, request.region()?)?;
        let firewall = match request.number("firewallId")? {
            Some(own) => own,
            None => firewalls::ensure(&self.0, &firewall::desired(request))?,
        };
        let label = names::label(&request.name, LABEL_LIMIT);
        let body = json!({
            "label": label,
            "region": request.region,
            "type": request.size,
            "image": request.image.as_deref().unwrap_or(DEFAULT_IMAGE),
            "tags": names::to_tags(&request.labels),
            "root_pass": root_password(),
            "metadata": { "user_data": text::base64(&request.user_data) },
            "interface_generation": "legacy_config",
            "firewall_id": firewall,
            "private_ip": request.private_address,
            "backups_enabled": false,
            "booted": true,
        });
        // Labels are unique in an account, so the label is the idempotency token.
        match self.0.post("/linode/instances", &body).json::<Instance>() {
            Ok(instance) => {
                if instance.has_backups() {
                    let words = format!("the account's backups_enabled bills {label} for backups");
                    host::log(host::Level::Warn, words);
                }
                Ok(request.made(instance.into()))
            }
            Err(taken) if taken.mentions(api::TAKEN) => {
                let holder = instances::matching(&self.0, "label", &label)?.pop();
                request.found(holder.ok_or(taken.with_kind(ErrorKind::Unavailable))?)
            }
            Err(error) if error.kind == ErrorKind::Invalid && error.mentions("interface") => {
                Err(error.with_advice(account::ALLOW_LEGACY_INTERFACES))
            }
            Err(error) => Err(error),
        }
    }

    fn get(&self, machine: &MachineRef) -> Result<Option<Machine>> {
        let Ok(id) = machine.id.parse::<u64>() else { return Ok(None) };
        let instance: Option<Instance> =
            self.0.get(path!("/linode/instances/{}", id)).optional()?;
        instance.map(|instance| machine.claim(instance.into())).transpose()
    }

    fn list(&self, request: &ListRequest) -> Result<Vec<Machine>> {
        let (key, value) = request.label();
        Ok(request.select(self.labelled(key, value)?))
    }

    fn delete(&self, machine: &MachineRef) -> Result<Deletion> {
        let Some(found) = self.get(machine)? else { return Ok(Deletion::NotFound) };
        if found.state == State::Terminating {
            return Ok(Deletion::InProgress);
        }
        let is_busy = |error: &Error| error.status == 400 && error.is_temporary();
        match self.0.delete(path!("/linode/instances/{}", found.id)).send_optional() {
            Err(error) if !is_busy(&error) => Err(error),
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
