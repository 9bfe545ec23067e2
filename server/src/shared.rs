//! What the API's routes and the pages share.

use std::collections::BTreeMap;
use std::sync::Arc;

use geass_app::{App, Live};

use crate::gate::Gate;

#[derive(Default)]
pub struct Options {
    /// Browsers reach it over HTTPS, its own or that of an ingress.
    pub is_secure: bool,
    /// Signs one browser in as an admin, with no password: the name of that admin, and the secret.
    pub ticket: Option<(String, String)>,
    /// Browsers share cookies between the ports of a host, so each server has its own name for them.
    pub port: Option<u16>,
    pub demo: Option<Arc<dyn Demo>>,
}

/// The controls of a simulated cluster.
pub trait Demo: Send + Sync {
    /// How many pods its workload has.
    fn load(&self) -> u32;
    fn set_load(&self, pods: u32);
    /// Those that the simulation of that cloud accepts, with `region`.
    fn credentials(&self, provider: &str) -> Option<BTreeMap<String, String>>;
}

pub struct Shared {
    pub app: App,
    pub live: Arc<Live>,
    pub gate: Gate,
    pub demo: Option<Arc<dyn Demo>>,
}

impl Shared {
    pub fn new(app: App, Options { is_secure, ticket, port, demo }: Options) -> Arc<Self> {
        let gate = Gate::new(app.clone(), is_secure, port, ticket);
        Arc::new(Self { live: Live::new(app.clone()), app, gate, demo })
    }
}
