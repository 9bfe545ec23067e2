//! Internal: the real operator and drivers, on a cluster in memory and simulated clouds. No socket is
//! opened, so that credentials which somebody types in reach no real cloud.

mod api_server;
mod clouds;
mod objects;
mod servers;
mod services;
mod set_up;
mod workload;

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use geass_app::{App, Error, Kind, Resident, Result, catalogue};
use geass_host::Host;
use geass_operator::service::{self, Options};
use geass_operator::{Drivers, OutsideDrivers};
use geass_resources::NAMESPACE;

pub use self::api_server::ApiServer;
pub use self::clouds::Clouds;
pub use self::objects::{Objects, collection};
use self::servers::Servers;
pub use self::servers::node;
pub use self::set_up::{Access, access, connection, run};
pub use self::workload::pod;

/// The operator's waits are this many times shorter.
const TIME_SCALE: u32 = 10;
const TICK: Duration = Duration::from_millis(300);
const FIRST_LOAD: u32 = 24;
const MAX_LOAD: u32 = 1000;

struct Controls {
    load: AtomicU32,
    clouds: Arc<Clouds>,
}

impl geass_server::Demo for Controls {
    fn load(&self) -> u32 {
        self.load.load(Relaxed)
    }

    fn set_load(&self, pods: u32) {
        self.load.store(pods.min(MAX_LOAD), Relaxed);
    }

    fn credentials(&self, provider: &str) -> Option<BTreeMap<String, String>> {
        self.clouds.login(provider)
    }
}

/// It runs until the runtime ends.
pub async fn start(host: Host) -> Result<(App, Arc<dyn geass_server::Demo>)> {
    let (api, clouds) = (ApiServer::default(), Arc::new(Clouds::default()));
    set_up::cluster(&api.objects);
    let servers = Arc::new(Servers::new()?);
    let outside = OutsideDrivers {
        folder: None,
        references: Vec::new(),
        trusted_keys: Vec::new(),
        replace_built_in: Vec::new(),
        registry: clouds.clone(),
    };
    let options = Options {
        client: api.kubernetes().client,
        namespace: NAMESPACE.to_owned(),
        drivers: Drivers::new(host, &catalogue::built_in()?),
        outside,
        connection_defaults: clouds.connection_defaults(),
        ssh: servers.clone(),
        listener: None,
        // A computer that sleeps must not end the demo.
        lease: Duration::from_secs(30 * 24 * 3600),
        time_scale: TIME_SCALE,
    };
    let (operator, work) = service::start(options, std::future::pending());
    tokio::spawn(work);
    let app = App::resident(api.kubernetes(), Resident::beside(operator.clone()), None);
    let controls = Arc::new(Controls { load: FIRST_LOAD.into(), clouds: clouds.clone() });
    let shown = controls.clone();
    tokio::spawn(async move {
        loop {
            servers.register(&api.objects, &operator);
            services::keep(&api.objects);
            workload::keep(&api.objects, controls.load.load(Relaxed));
            tokio::time::sleep(TICK).await;
        }
    });
    set_up::pools(&app, &clouds).await?;
    set_up::project(&app).await?;
    Ok((app, shown))
}

/// The operations on whatever that API server holds, with no operator beside them.
pub fn without_operator(api: &ApiServer, clouds: &Arc<Clouds>) -> Result<App> {
    let drivers = Drivers::new(Host::new()?, &catalogue::built_in()?);
    let resident = Resident::alone(drivers, clouds.connection_defaults());
    Ok(App::resident(api.kubernetes(), resident, None))
}

fn locked<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

fn text(value: &serde_json::Value) -> &str {
    value.as_str().unwrap_or_default()
}

fn failed(why: impl std::fmt::Display) -> Error {
    Error::new(Kind::System, format!("the demo failed: {why}"))
}
