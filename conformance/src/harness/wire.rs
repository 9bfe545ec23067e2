//! The transport of a harness: it injects faults, and keeps every exchange.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};

use geass_host::transport::{Boxed, Exchange, Failure, Recorder, Request, Response, Transport};
use geass_host::{ConnectionConfig, Limits};
use geass_model::manifest::Access;
use tokio::sync::Notify;
use tokio::task::JoinHandle;

use super::Fault;
use crate::cloud::Cloud;
use crate::locked;
use crate::message::Message;
use crate::stand_ins::StandIns;

/// The host sends a failed read twice more, and a fault that ended sooner would never reach the driver.
const TRIES_OF_A_READ: u32 = 3;

/// Faults at a real endpoint run in real time, so a write is late by a sixth of the usual time, and
/// the host expects that.
const REAL_TIME_DIVISOR: u32 = 6;

pub(crate) struct Wire {
    pub cloud: Arc<Cloud>,
    pub(super) host_died: Notify,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    /// Every request since the plan was set.
    sent: Vec<Access>,
    plan: BTreeMap<usize, Fault>,
    /// How many more writes go through before the fault.
    write_plan: Option<(usize, Fault)>,
    outage: Option<Fault>,
    outage_after_refusal: Option<Fault>,
    lingering: Option<Lingering>,
    just_injected: Option<Fault>,
    exchanges: Vec<(Exchange, Option<Fault>)>,
    /// Requests that got no reply, ever, with how many exchanges came before each.
    swallowed: Vec<(usize, String, Fault)>,
    /// Not redacted, and with the cloud's own replies whatever was injected.
    messages: Vec<Message>,
    stand_ins: Option<StandIns>,
    late: Vec<JoinHandle<()>>,
    has_been_late: bool,
}

struct Lingering {
    fault: Fault,
    request: (String, Vec<u8>),
    tries_left: u32,
}

impl State {
    fn fault_for(&mut self, request: &Request) -> Option<Fault> {
        let mut planned = self.plan.remove(&self.sent.len());
        if request.access == Access::Write {
            match self.write_plan.take() {
                Some((0, fault)) => planned = Some(fault),
                later => self.write_plan = later.map(|(writes, fault)| (writes - 1, fault)),
            }
        }
        self.sent.push(request.access);
        let same = |it: &Lingering| {
            it.tries_left > 0 && it.request.0 == request.url && it.request.1 == request.body
        };
        self.lingering = match planned {
            Some(fault) => {
                let retried = request.access == Access::Read || fault == Fault::NeverSent;
                let once = !matches!(
                    fault,
                    Fault::NeverSent
                        | Fault::ReplyLost
                        | Fault::ServerError
                        | Fault::ServerErrorAfter
                        | Fault::Throttled
                        | Fault::BadGatewayPage
                );
                let tries_left = if retried && !once { TRIES_OF_A_READ } else { 1 };
                Some(Lingering {
                    fault,
                    request: (request.url.clone(), request.body.clone()),
                    tries_left,
                })
            }
            None => self.lingering.take().filter(same),
        };
        let lingering = self.lingering.as_mut().map(|lingering| {
            lingering.tries_left -= 1;
            lingering.fault
        });
        lingering.or(self.outage)
    }
}

impl Wire {
    pub(crate) fn new(cloud: Cloud) -> Self {
        Self { cloud: Arc::new(cloud), host_died: Notify::new(), state: Mutex::default() }
    }

    /// Puts itself between a real connection and its transport.
    pub(super) fn before_real_transport(
        self: &Arc<Self>,
        config: ConnectionConfig,
    ) -> ConnectionConfig {
        let (wire, mut limits) = (Arc::clone(self), Limits::default());
        limits.late_write /= REAL_TIME_DIVISOR;
        config.limits(limits).interpose(move |real| {
            if let Cloud::Live(own) = &*wire.cloud {
                own.get_or_init(|| real);
            }
            wire.clone()
        })
    }

    /// Counts requests from 0 again, and breaks those at the given places.
    pub(crate) fn plan(&self, faults: impl IntoIterator<Item = (usize, Fault)>) {
        let mut state = locked(&self.state);
        (state.sent, state.plan, state.lingering) =
            (Vec::new(), faults.into_iter().collect(), None);
        state.write_plan = None;
    }

    /// Lets that many writes through, and breaks the next.
    pub(crate) fn plan_write(&self, earlier_writes: usize, fault: Fault) {
        self.plan([]);
        locked(&self.state).write_plan = Some((earlier_writes, fault));
    }

    /// Starts an outage as soon as the cloud refuses a write.
    pub(crate) fn fail_after_refusal(&self, fault: Fault) {
        locked(&self.state).outage_after_refusal = Some(fault);
    }

    /// Breaks every request until it is called with `None`.
    pub(crate) fn outage(&self, fault: Option<Fault>) {
        let mut state = locked(&self.state);
        (state.outage, state.outage_after_refusal) = (fault, None);
    }

    /// Whether each request since the plan was set read or wrote.
    pub(crate) fn sent(&self) -> Vec<Access> {
        locked(&self.state).sent.clone()
    }

    /// Whether every planned fault has struck.
    pub(crate) fn plan_is_spent(&self) -> bool {
        let state = locked(&self.state);
        state.plan.is_empty() && state.write_plan.is_none()
    }

    pub(crate) fn has_been_late(&self) -> bool {
        locked(&self.state).has_been_late
    }

    pub(crate) async fn let_late_requests_land(&self) {
        let late = std::mem::take(&mut locked(&self.state).late);
        futures_util::future::join_all(late).await;
    }

    pub(crate) fn forget(&self) {
        *locked(&self.state) = State::default();
    }

    pub(crate) fn exchanges(&self) -> Vec<(Exchange, Option<Fault>)> {
        locked(&self.state).exchanges.clone()
    }

    pub(crate) fn swallowed(&self) -> Vec<(usize, String, Fault)> {
        locked(&self.state).swallowed.clone()
    }

    pub(crate) fn take_messages(&self) -> Vec<Message> {
        std::mem::take(&mut locked(&self.state).messages)
    }

    /// Sets the real replies that replace the cloud's, and gives back those set before.
    pub(crate) fn stand_in(&self, replies: Option<StandIns>) -> Option<StandIns> {
        std::mem::replace(&mut locked(&self.state).stand_ins, replies)
    }

    async fn ask_cloud(&self, request: &Request) -> Result<Response, Failure> {
        let outcome = self.cloud.send(request).await;
        locked(&self.state).messages.push(Message::new(request, outcome.as_ref().ok()));
        outcome
    }

    async fn answer(&self, request: &Request) -> Result<Response, Failure> {
        let claim = |real: &mut StandIns| real.claim(&Message::new(request, None));
        let Some((number, acts)) = locked(&self.state).stand_ins.as_mut().and_then(claim) else {
            return self.ask_cloud(request).await;
        };
        let own = if acts { Some(self.ask_cloud(request).await?) } else { None };
        let serve = |real: &mut StandIns| real.serve(number, own.as_ref());
        let reply = locked(&self.state).stand_ins.as_mut().and_then(serve);
        reply.ok_or_else(|| Failure::MaybeSent("the case is over".into()))
    }

    async fn deliver(&self, request: &Request) -> Result<Response, Failure> {
        // A real request takes time, in which other calls go on: this is what lets them race.
        tokio::task::yield_now().await;
        let Some(fault) = locked(&self.state).fault_for(request) else {
            return self.answer(request).await;
        };
        let is_real = matches!(*self.cloud, Cloud::Live(_));
        if let Some(delay) = fault.delay() {
            let delay = if is_real { delay / REAL_TIME_DIVISOR } else { delay };
            let (cloud, request) = (Arc::clone(&self.cloud), request.clone());
            let mut state = locked(&self.state);
            state.has_been_late = true;
            state.late.push(tokio::spawn(async move {
                tokio::time::sleep(delay).await;
                drop(cloud.send(&request).await);
            }));
        }
        let real = if fault.reaches_cloud() {
            self.ask_cloud(request).await.ok()
        } else {
            locked(&self.state).messages.push(Message::new(request, None));
            None
        };
        // The host's own time-out would come after the write had landed.
        let timed_out = (is_real && fault == Fault::LandsLate)
            .then(|| Err(Failure::MaybeSent("timed out".into())));
        if let Some(outcome) = fault.outcome(request, real).or(timed_out) {
            locked(&self.state).just_injected = Some(fault);
            return outcome;
        }
        {
            let mut state = locked(&self.state);
            let place = state.exchanges.len();
            state.swallowed.push((place, format!("{request:?}"), fault));
        }
        if matches!(fault, Fault::HostDies | Fault::LandsAfterDeath) {
            self.host_died.notify_waiters();
        }
        std::future::pending().await
    }
}

impl Transport for Wire {
    fn send<'a>(&'a self, request: &'a Request) -> Boxed<'a, Result<Response, Failure>> {
        Box::pin(self.deliver(request))
    }
}

impl Recorder for Wire {
    fn record(&self, exchange: Exchange) {
        if let Cloud::Replay(player) = &*self.cloud {
            player.compare(&exchange);
        }
        let mut state = locked(&self.state);
        let fault = state.just_injected.take();
        let refused = exchange.outcome.as_ref().is_ok_and(|reply| reply.status >= 400);
        if refused && exchange.request.access == Access::Write {
            state.outage = state.outage.or(state.outage_after_refusal);
        }
        state.exchanges.push((exchange, fault));
    }
}
