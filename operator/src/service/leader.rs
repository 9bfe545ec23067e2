//! Leader election on a Lease. Each replica times the lease on its own clock, so clocks may differ.

use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use k8s_openapi::api::coordination::v1::Lease;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::MicroTime;
use k8s_openapi::jiff::Timestamp;
use kube::api::PostParams;
use kube::{Api, Client};
use tokio::time::{Instant, sleep, timeout, timeout_at};

use crate::NAME;

pub(super) struct Election {
    api: Api<Lease>,
    identity: String,
    duration: Duration,
    /// Another replica leads, and this one can see that it does.
    standing_by: AtomicBool,
}

/// The version of another's lease, and when it was first seen.
type Seen = Option<(Option<String>, Instant)>;

impl Election {
    pub fn new(client: Client, namespace: &str, identity: String, duration: Duration) -> Self {
        let api = Api::namespaced(client, namespace);
        Self { api, identity, duration, standing_by: AtomicBool::new(false) }
    }

    pub fn is_standing_by(&self) -> bool {
        self.standing_by.load(Ordering::Relaxed)
    }

    fn step(&self) -> Duration {
        self.duration / 6
    }

    pub async fn win(&self) {
        let mut seen = None;
        loop {
            let tried = timeout(self.step() * 2, self.try_to_hold(&mut seen)).await;
            self.standing_by.store(matches!(tried, Ok(Ok(false))), Ordering::Relaxed);
            match tried {
                Ok(Ok(true)) => return,
                Ok(Ok(false)) => {}
                Ok(Err(error)) => tracing::warn!("cannot take the lease {NAME}: {error}"),
                Err(_) => tracing::warn!("cannot take the lease {NAME}: no answer in time"),
            }
            sleep(self.step()).await;
        }
    }

    /// Renews the lease. Returns when it is lost, which is before any other replica may take it.
    pub async fn keep(&self) {
        // The winning request may have left two steps ago.
        let mut give_up_at = Instant::now() + self.step() * 3;
        loop {
            let sent_at = Instant::now();
            match timeout_at(give_up_at, self.try_to_hold(&mut None)).await {
                Ok(Ok(true)) => give_up_at = sent_at + self.step() * 5,
                Ok(Err(error)) if Instant::now() + self.step() < give_up_at => {
                    tracing::warn!("cannot renew the lease {NAME}: {error}");
                }
                _ => return,
            }
            sleep(self.step()).await;
        }
    }

    /// Lets the next replica start without waiting for the lease to run out.
    pub async fn resign(&self) {
        let resign = async {
            let mut lease = self.api.get(NAME).await?;
            let holder = &mut lease.spec.get_or_insert_default().holder_identity;
            if holder.take_if(|holder| *holder == self.identity).is_some() {
                self.api.replace(NAME, &PostParams::default(), &lease).await?;
            }
            Ok::<_, kube::Error>(())
        };
        if !matches!(timeout(self.step() * 2, resign).await, Ok(Ok(()))) {
            tracing::warn!("cannot give up the lease; the next leader waits for it to run out");
        }
    }

    async fn try_to_hold(&self, seen: &mut Seen) -> kube::Result<bool> {
        let stored = self.api.get_opt(NAME).await?;
        let exists = stored.is_some();
        let mut lease = stored.unwrap_or_default();
        let version = lease.metadata.resource_version.clone();
        let spec = lease.spec.get_or_insert_default();
        let holder = spec.holder_identity.as_deref().filter(|holder| !holder.is_empty());
        let now = Some(MicroTime(Timestamp::now()));
        if holder != Some(&self.identity) {
            seen.take_if(|(earlier, _)| *earlier != version);
            let (_, since) = seen.get_or_insert((version, Instant::now()));
            let theirs = spec.lease_duration_seconds.and_then(|it| u64::try_from(it).ok());
            if holder.is_some()
                && since.elapsed() < theirs.map_or(self.duration, Duration::from_secs)
            {
                return Ok(false);
            }
            spec.holder_identity = Some(self.identity.clone());
            spec.acquire_time.clone_from(&now);
            spec.lease_transitions =
                Some(spec.lease_transitions.map_or(0, |it| it.saturating_add(1)));
        }
        spec.renew_time = now;
        spec.lease_duration_seconds = i32::try_from(self.duration.as_secs()).ok();
        lease.metadata.name = Some(NAME.to_owned());
        let written = match exists {
            true => self.api.replace(NAME, &PostParams::default(), &lease).await,
            false => self.api.create(&PostParams::default(), &lease).await,
        };
        written.map(|_| true)
    }
}
