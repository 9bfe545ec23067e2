//! Reads the whole cluster: once for a command, or all the time for a server.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use geass_operator::View;
use geass_operator::service::Mirror;
use geass_resources::Timeouts;
use tokio::sync::{Notify, watch};
use tokio::task::JoinHandle;
use tokio::time::{Instant, sleep, timeout, timeout_at};

use crate::kubernetes::ClusterState;
use crate::locked;
use crate::{App, Result, markets};

/// With no reader for this long, the watches end and their memory is freed.
const IDLE_LIMIT: Duration = Duration::from_secs(600);
/// Until the first reading, requests wait this long, and then ask the API server themselves.
const START_LIMIT: Duration = Duration::from_secs(5);
const SHORTEST_PAUSE: Duration = Duration::from_millis(500);
/// A plan depends on the time too.
const LONGEST_PAUSE: Duration = Duration::from_secs(10);
/// For a write to come back through a watch.
const WATCH_LAG: Duration = Duration::from_millis(100);

impl App {
    /// `with_markets` asks the clouds what they sell, which a plan of pools with sources needs.
    pub(crate) async fn cluster_state(&self, with_markets: bool) -> Result<Arc<ClusterState>> {
        if let Some(state) = &self.state {
            return Ok(Arc::clone(state));
        }
        let kubernetes = self.kubernetes().await?;
        let mut objects = kubernetes.snapshot().await?;
        if with_markets {
            objects.markets = markets::from_clouds(self, &objects.pools).await;
        }
        Ok(Arc::new(ClusterState::new(objects, Vec::new(), Timeouts::DEFAULT)))
    }
}

#[derive(Clone)]
struct Reading {
    state: Arc<ClusterState>,
    at: Instant,
}

/// Follows a cluster for as long as somebody reads it.
pub struct Live {
    app: App,
    follower: Mutex<Option<(JoinHandle<()>, Instant)>>,
    last_read: Mutex<Instant>,
    latest: watch::Sender<Option<Reading>>,
    written: Notify,
}

impl Live {
    pub fn new(app: App) -> Arc<Self> {
        let (follower, written, latest) = Default::default();
        Arc::new(Self { app, follower, last_read: Instant::now().into(), latest, written })
    }

    /// For an operation that changes nothing. It sees the cluster as it was a moment ago.
    pub async fn reader(self: &Arc<Self>) -> App {
        *locked(&self.last_read) = Instant::now();
        let started = {
            let mut follower = locked(&self.follower);
            if follower.take_if(|(task, _)| task.is_finished()).is_some() {
                self.latest.send_replace(None);
            }
            follower
                .get_or_insert_with(|| (tokio::spawn(Arc::clone(self).follow()), Instant::now()))
                .1
        };
        let mut latest = self.latest.subscribe();
        drop(timeout_at(started + START_LIMIT, latest.wait_for(Option::is_some)).await);
        let mut app = self.app.clone();
        app.state = latest.borrow().as_ref().map(|it| Arc::clone(&it.state));
        app
    }

    /// Waits until readers see what was just written.
    pub async fn catch_up(&self) {
        sleep(WATCH_LAG).await;
        let (now, mut latest) = (Instant::now(), self.latest.subscribe());
        self.written.notify_one();
        let has_it = |it: &Option<Reading>| it.as_ref().is_none_or(|it| it.at >= now);
        drop(timeout(START_LIMIT, latest.wait_for(has_it)).await);
    }

    async fn follow(self: Arc<Self>) {
        let Ok(kubernetes) = self.app.kubernetes().await else { return };
        let operator = self.app.resident.as_ref().and_then(|it| it.operator.clone());
        let timeouts = operator.as_ref().map_or(Timeouts::DEFAULT, |it| it.timeouts.clone());
        let (mut mirror, mut seen, mut due) = (None, None, Instant::now());
        while locked(&self.last_read).elapsed() < IDLE_LIMIT {
            let (at, leader) = (Instant::now(), operator.as_ref().filter(|it| it.is_loaded()));
            let mut read = |view: &View| {
                let is_new = view.is_loaded()
                    && (seen.replace(view.changes) != Some(view.changes) || at >= due);
                is_new.then(|| ClusterState::of(view, timeouts.clone()))
            };
            mirror.take_if(|_| leader.is_some());
            let copy = match leader {
                Some(leader) => read(&leader.view()),
                None => read(
                    &mirror
                        .get_or_insert_with(|| {
                            Mirror::start(&kubernetes.client, &kubernetes.namespace)
                        })
                        .view(),
                ),
            };
            let mut worked = Duration::ZERO;
            if let Some(copy) = copy {
                let Ok(mut state) = tokio::task::spawn_blocking(copy).await else { break };
                state.objects.markets = match leader {
                    Some(leader) => leader.markets(),
                    None => markets::from_clouds(&self.app, &state.objects.pools).await,
                };
                let derive = move || {
                    let started = Instant::now();
                    let _ = (state.plans(), state.usage());
                    (Arc::new(state), started.elapsed())
                };
                let Ok((state, took)) = tokio::task::spawn_blocking(derive).await else { break };
                self.latest.send_replace(Some(Reading { state, at }));
                (worked, due) = (took, at + LONGEST_PAUSE);
            }
            // On a large cluster, planning takes at most a fifth of one core.
            let pause = if seen.is_some() { SHORTEST_PAUSE.max(worked * 4) } else { WATCH_LAG };
            if timeout(pause, self.written.notified()).await.is_ok() {
                due = at;
            }
        }
        self.latest.send_replace(None);
    }
}
