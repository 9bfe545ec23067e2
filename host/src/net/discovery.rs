//! Logs in before a driver starts, where only the login says where the cloud's hosts are.

use std::collections::BTreeMap;
use std::sync::Arc;

use geass_model::Result;
use geass_model::manifest::Origins;

use super::policy::Admitted;
use super::{Network, Traffic};
use crate::auth::Services;
use crate::locked;

/// What the latest login named.
pub(super) struct Discovery {
    pub services: Arc<Services>,
    pub origins: Option<Origins>,
}

impl Network {
    /// Gives the call the hosts that it may use throughout.
    pub(crate) async fn discover(&self, traffic: &mut Traffic) -> Result<()> {
        if self.file.manifest().discovered.is_empty() {
            return Ok(());
        }
        if let Some(cache) = self.credentials.token_cache() {
            let token = cache.token(&*self.clock, Box::pin(self.fetch_token(traffic))).await;
            let services = Arc::clone(&token.map_err(|refusal| refusal.error)?.services);
            let latest = &mut *locked(&self.discovery);
            if !Arc::ptr_eq(&latest.services, &services) {
                let (login, found) = (services.login.clone(), services.origins());
                latest.origins = Some(Origins::after_login(latest.origins.take(), login, found));
                latest.services = services;
            }
        }
        traffic.services = Some(Arc::clone(&locked(&self.discovery).services));
        Ok(())
    }

    pub(crate) fn origins(&self) -> Option<Origins> {
        locked(&self.discovery).origins.clone()
    }

    pub(crate) fn discovered_fields(&self) -> BTreeMap<String, String> {
        let services = &locked(&self.discovery).services;
        let names = self.file.manifest().discovered.keys();
        names.filter_map(|name| Some((name.clone(), services.field(name)?))).collect()
    }

    pub(super) fn check_pinned(&self, request: &Admitted) -> Result<(), String> {
        let service = request.host.origin_field();
        if !service.is_some_and(|name| self.file.manifest().discovered.contains_key(name)) {
            return Ok(());
        }
        let origin = request.url.origin().ascii_serialization();
        match &locked(&self.discovery).origins {
            Some(origins) if !origins.pinned.contains(&origin) => Err(format!(
                "the login now names {origin}, which the connection has not approved; see `geass \
                 connections approve`"
            )),
            _ => Ok(()),
        }
    }
}
