//! Changing and removing the firewalls around a cluster's machines.

use geass_model::firewall::{Firewall, FirewallRequest};
use geass_model::{Deletion, Error, Name, Result};
use tokio::time::Instant;

use crate::connection::check_id;
use crate::net::Operation;
use crate::{Connection, locked};

impl Connection {
    /// Makes Geass's rules in the firewall exactly the request's. Rules that a person added stay. Only
    /// a create makes a firewall, so a missing one is success.
    pub async fn apply_firewall(&self, request: &FirewallRequest) -> Result<()> {
        let Some(request) = self.check_firewall_request(request)? else { return Ok(()) };
        self.manifest().check_firewall(&request.firewall)?;
        self.call(Operation::ApplyFirewall).apply_firewall(&request).await
    }

    /// Deletes the firewall. It says `InProgress` while a machine is behind it, or one that this
    /// connection is creating may yet be. One that holds a person's rule stays, and is `Gone`.
    pub async fn remove_firewall(&self, request: &FirewallRequest) -> Result<Deletion> {
        let Some(mut request) = self.check_firewall_request(request)? else {
            return Ok(Deletion::Gone);
        };
        request.firewall.rules.clear();
        let key = firewall_key(&request.cluster, Some(&request.firewall));
        let Some(_no_create) = self.0.locks.try_acquire(&key)? else {
            return Ok(Deletion::InProgress);
        };
        let may_appear =
            |(name, end): (&String, &Instant)| name.starts_with(&key) && *end > Instant::now();
        if locked(&self.0.recent_creates).iter().any(may_appear) {
            return Ok(Deletion::InProgress);
        }
        self.call(Operation::RemoveFirewall).remove_firewall(&request).await
    }

    /// The request as a driver gets it; `None` if its settings leave the firewall to the user.
    fn check_firewall_request(&self, request: &FirewallRequest) -> Result<Option<FirewallRequest>> {
        let manifest = self.manifest();
        if manifest.leaves_firewall_to_user(&request.settings) {
            return Ok(None);
        }
        if manifest.firewall.is_none() {
            let message = format!("the {} driver cannot change or remove firewalls", manifest.id);
            return Err(Error::invalid(message));
        }
        request.machines.iter().try_for_each(|id| check_id(id))?;
        let mut checked = request.clone();
        checked.region = self.choose_region(request.region.as_deref())?;
        checked.settings = manifest.check_settings(&request.settings)?;
        Ok(Some(checked))
    }
}

/// The lock that creates share and a removal takes alone. No firewall's is the start of another's.
pub(crate) fn firewall_key(cluster: &Name, firewall: Option<&Firewall>) -> String {
    let name = firewall.and_then(|it| it.name.as_ref()).map_or("", Name::as_str);
    format!("host:firewall:{cluster}/{name}/")
}
