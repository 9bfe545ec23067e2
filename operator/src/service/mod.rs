//! The operator as a process beside a real API server.

mod api;
mod health;
mod leader;
mod watch;

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use futures_util::FutureExt;
use geass_host::{ConnectionConfig, SystemClock, SystemRandom, TokenFiles};
use geass_resources::Timeouts;
use kube::Client;
use tokio::net::TcpListener;
use tokio::task::JoinSet;

use self::leader::Election;
use crate::ssh::Russh;
use crate::{Drivers, Operator, OutsideDrivers, Parts, uninstall_guard};

/// Within the 30 seconds that Kubernetes gives a pod to stop.
const GRACE: Duration = Duration::from_secs(10);

pub struct Options {
    /// It must not retry by itself: a refused eviction is a 429.
    pub client: Client,
    pub namespace: String,
    pub drivers: Drivers,
    pub outside: OutsideDrivers,
    /// The folders under which a connection may name a token file.
    pub token_folders: Vec<PathBuf>,
    /// Where price lists outlast the process, if it has a disk.
    pub price_cache: Option<PathBuf>,
    /// For the health routes and the metrics.
    pub listener: TcpListener,
    pub lease: Duration,
    pub time_scale: u32,
}

#[derive(Debug, thiserror::Error)]
#[error("this replica could not renew its lease, and stopped so that another can lead")]
pub struct LostLease;

/// Waits to lead, and then works until `stop`.
pub async fn run(options: Options, stop: impl Future<Output = ()>) -> Result<(), LostLease> {
    let Options {
        client,
        namespace,
        drivers,
        outside,
        token_folders,
        price_cache,
        listener,
        lease,
        time_scale,
    } = options;
    let defaults = ConnectionConfig::new().token_files(TokenFiles::Under(token_folders));

    let operator = Operator::new(Parts {
        namespace: namespace.clone(),
        store: Arc::new(api::ApiServer(client.clone())),
        ssh: Arc::new(Russh),
        clock: Arc::new(SystemClock),
        random: Arc::new(SystemRandom),
        drivers: Arc::new(drivers),
        connection_defaults: price_cache.into_iter().fold(defaults, ConnectionConfig::price_cache),
        metrics: Arc::default(),
        timeouts: Timeouts::scaled(time_scale),
    });
    let host = std::env::var("HOSTNAME").unwrap_or_else(|_| crate::NAME.to_owned());
    let identity = format!("{host}-{}", operator.random_word(8));
    let election = Arc::new(Election::new(client.clone(), &namespace, identity, lease));
    let mut background = JoinSet::new();
    background.spawn(health::serve(listener, Arc::clone(&operator), Arc::clone(&election)));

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
    watch::start(&mut background, &client, &operator);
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
