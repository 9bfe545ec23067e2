//! The operator as a process beside a real API server.

mod api;
mod health;
mod leader;
mod mirror;
mod watch;

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use futures_util::FutureExt;
use geass_host::{ConnectionConfig, SystemClock, SystemRandom};
use geass_resources::Timeouts;
use kube::Client;
use tokio::net::TcpListener;
use tokio::task::JoinSet;

use self::leader::Election;
pub use self::mirror::Mirror;
pub use self::watch::may_run_projects;
use crate::ssh::Ssh;
use crate::{Drivers, Operator, OutsideDrivers, Parts, uninstall_guard};

/// Within the 30 seconds that Kubernetes gives a pod to stop.
const GRACE: Duration = Duration::from_secs(10);

pub struct Options {
    /// It must not retry by itself: a refused eviction is a 429.
    pub client: Client,
    pub namespace: String,
    pub drivers: Drivers,
    pub outside: OutsideDrivers,
    /// What every connection starts from.
    pub connection_defaults: ConnectionConfig,
    pub ssh: Arc<dyn Ssh>,
    /// For the health routes and the metrics.
    pub listener: Option<TcpListener>,
    pub lease: Duration,
    pub time_scale: u32,
}

#[derive(Debug, thiserror::Error)]
#[error("this replica could not renew its lease, and stopped so that another can lead")]
pub struct LostLease;

/// Gives the operator, and the work of waiting to lead and then running until `stop`.
pub fn start(
    options: Options,
    stop: impl Future<Output = ()>,
) -> (Arc<Operator>, impl Future<Output = Result<(), LostLease>>) {
    let Options {
        client,
        namespace,
        drivers,
        outside,
        connection_defaults,
        ssh,
        listener,
        lease,
        time_scale,
    } = options;
    let operator = Operator::new(Parts {
        namespace,
        store: Arc::new(api::ApiServer::new(client.clone())),
        ssh,
        clock: Arc::new(SystemClock),
        random: Arc::new(SystemRandom),
        drivers: Arc::new(drivers),
        connection_defaults,
        metrics: Arc::default(),
        timeouts: Timeouts::scaled(time_scale),
    });
    (Arc::clone(&operator), run(operator, client, outside, listener, lease, stop))
}

async fn run(
    operator: Arc<Operator>,
    client: Client,
    outside: OutsideDrivers,
    listener: Option<TcpListener>,
    lease: Duration,
    stop: impl Future<Output = ()>,
) -> Result<(), LostLease> {
    let namespace = &operator.namespace;
    let host = std::env::var("HOSTNAME").unwrap_or_else(|_| crate::NAME.to_owned());
    let identity = format!("{host}-{}", operator.random_word(8));
    let election = Arc::new(Election::new(client.clone(), namespace, identity, lease));
    let mut background = JoinSet::new();
    if let Some(listener) = listener {
        background.spawn(health::serve(listener, Arc::clone(&operator), Arc::clone(&election)));
    }

    let stop = stop.shared();
    let mut keeper = DriverKeeper { outside, loaded: BTreeMap::new(), faults: Vec::new() };
    let ready_to_work = async {
        keeper.refresh(&operator).await;
        election.win().await;
    };
    tokio::select! {
        () = stop.clone() => return Ok(()),
        () = ready_to_work => {}
    }
    tracing::info!("this replica leads");
    operator.metrics.set_leader(true);
    watch::start(&mut background, &client, namespace, operator.timeouts.resync, &operator);
    background.spawn(uninstall_guard::hold(client, Arc::clone(&operator)));
    background.spawn(keeper.keep(Arc::clone(&operator)));
    tokio::select! {
        () = operator.run(stop, GRACE) => {}
        () = election.keep() => return Err(LostLease),
    }
    election.resign().await;
    Ok(())
}

struct DriverKeeper {
    outside: OutsideDrivers,
    loaded: BTreeMap<String, String>,
    faults: Vec<String>,
}

impl DriverKeeper {
    async fn refresh(&mut self, operator: &Operator) {
        let (faults, changed) = self.outside.refresh(&operator.drivers, &mut self.loaded).await;
        for new in faults.iter().filter(|fault| !self.faults.contains(fault)) {
            tracing::warn!("{new}");
        }
        self.faults = faults;
        if changed {
            operator.drivers_changed();
        }
    }

    async fn keep(mut self, operator: Arc<Operator>) {
        loop {
            self.refresh(&operator).await;
            tokio::time::sleep(operator.timeouts.driver_scan).await;
        }
    }
}
