//! The one path that every request takes: allow-list, budget, credentials, recorder, transport.

mod approval;
mod budget;
mod discovery;
mod operation;
mod policy;
mod tokens;
mod traffic;
mod wire;

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use geass_model::manifest::Access;
use geass_model::{Error, ErrorKind, Result};
use tracing::Instrument;
use url::Url;

use self::approval::Approval;
use self::budget::Budget;
pub(crate) use self::budget::Class;
use self::discovery::Discovery;
pub(crate) use self::operation::Operation;
pub(crate) use self::policy::has_dot_segment;
use self::policy::{Admitted, Policy};
pub(crate) use self::traffic::{Traffic, WriteEvent, WriteState, Writes};
use self::wire::Wire;
use crate::auth::{Credentials, Scope, Services, Token};
use crate::limits::exceeded;
use crate::redact::{self, Secrets};
use crate::sources::random_array;
use crate::transport::{Draft, Exchange, Failure, Recorder, Request, Response, Unanswered};
use crate::{Clock, ConnectionConfig, DriverFile, Limits, Random, dates};

const MAX_REDIRECTS: u32 = 5;
const FIRST_BACKOFF: Duration = Duration::from_millis(400);
/// A read waits this long at most for a `Retry-After`; a longer wait is the caller's to take.
const LONGEST_RETRY_WAIT: Duration = Duration::from_secs(5);

fn denied(why: String) -> Unanswered {
    Error::new(ErrorKind::Denied, why).into()
}

pub(crate) struct Network {
    file: DriverFile,
    credentials: Credentials,
    policy: Policy,
    approval: Approval,
    discovery: Mutex<Discovery>,
    budget: Arc<Budget>,
    wire: Wire,
    recorder: Option<Arc<dyn Recorder>>,
    limits: Limits,
    clock: Arc<dyn Clock>,
    random: Arc<dyn Random>,
}

impl Network {
    pub(crate) fn new(file: &DriverFile, config: &ConnectionConfig) -> Result<Self> {
        let manifest = file.manifest();
        let credentials = if config.authenticated {
            Credentials::new(manifest, config)?
        } else {
            Credentials::none(manifest, config)?
        };
        Ok(Self {
            file: file.clone(),
            policy: Policy::new(manifest, credentials.fields(), credentials.token_endpoints())?,
            approval: Approval::new(config.approved.clone()),
            discovery: Mutex::new(Discovery {
                services: Services::of_fields(manifest, credentials.fields()).into(),
                origins: config.origins.clone(),
            }),
            wire: Wire::new(config, &credentials.tls)?,
            credentials,
            budget: Budget::new(manifest.rate_limit.as_ref().filter(|_| config.budgeted)),

            recorder: config.recorder.clone(),
            limits: config.limits.clone(),
            clock: Arc::clone(&config.clock),
            random: Arc::clone(&config.random),
        })
    }

    pub(crate) fn fields(&self) -> &BTreeMap<String, String> {
        self.credentials.fields()
    }

    fn secrets(&self) -> &Secrets {
        self.credentials.secrets()
    }

    /// A field of the connection that is not secret.
    pub(crate) fn field(&self, name: &str) -> Option<&str> {
        let value = self.fields().get(name).map(String::as_str);
        value.filter(|_| self.approval.shows_field(self.file.manifest(), name))
    }

    pub(crate) fn budget_left(&self) -> Option<u32> {
        self.budget.left()
    }

    /// Waits until the rate budget has room for the whole call.
    pub(crate) async fn admit_call(&self, class: Class, traffic: &mut Traffic) -> Result<()> {
        traffic.grant = Some(self.budget.admit(class, self.limits.budget_wait).await?);
        Ok(())
    }

    pub(crate) fn slow_down(&self, wait: Duration, why: &str) {
        self.budget.pause(wait, why);
    }

    /// Text from a driver or a cloud, made fit for a log or an error.
    pub(crate) fn presentable(&self, text: &str, traffic: &Traffic) -> String {
        redact::message(text, self.secrets(), &traffic.private)
    }

    /// A driver's printed output, made fit for a log.
    pub(crate) fn presentable_lines(&self, text: &str, traffic: &Traffic) -> Vec<String> {
        redact::lines(text, self.secrets(), &traffic.private)
    }

    /// Logs a query or a body without all that a recording leaves out.
    fn log_content(&self, what: &str, content: &[u8], traffic: &Traffic) {
        if !content.is_empty() && tracing::enabled!(tracing::Level::TRACE) {
            let fields = &self.file.manifest().sensitive_fields;
            let clean = redact::body(content, fields, self.secrets(), &traffic.private);
            tracing::trace!(
                "{what}: {}",
                self.presentable(&String::from_utf8_lossy(&clean), traffic)
            );
        }
    }

    pub(crate) async fn send(
        &self,
        mut draft: Draft,
        traffic: &mut Traffic,
    ) -> Result<Response, Unanswered> {
        draft.headers.iter_mut().for_each(|(name, _)| name.make_ascii_lowercase());
        for _ in 0..=MAX_REDIRECTS {
            let admitted = self.admit(&draft, traffic)?;
            let span = tracing::debug_span!(
                "request",
                method = draft.method,
                host = admitted.url.host_str(),
                path = admitted.url.path(),
            );
            let reply = self.send_admitted(&draft, &admitted, traffic).instrument(span).await?;
            match redirect(&draft, &admitted.url, &reply)? {
                Some(next) => draft.url = next.into(),
                None => return Ok(reply),
            }
        }
        Err(denied(format!("the cloud redirected it more than {MAX_REDIRECTS} times")))
    }

    fn admit(&self, draft: &Draft, traffic: &mut Traffic) -> Result<Admitted<'_>, Unanswered> {
        let Limits { requests, request_bytes, .. } = self.limits;
        traffic.requests += 1;
        if traffic.requests > requests {
            return Err(exceeded("it sent too many requests", "requests", requests).into());
        }
        let header_bytes: usize = draft.headers.iter().map(|(k, v)| k.len() + v.len() + 4).sum();
        if draft.url.len() + header_bytes + draft.body.len() > request_bytes {
            return Err(exceeded("its request is too large", "request_bytes", request_bytes).into());
        }
        let manifest = self.file.manifest();
        let admitted = self
            .policy
            .admit(manifest, self.fields(), traffic.services.as_deref(), draft)
            .map_err(denied)?;
        self.check_pinned(&admitted).map_err(denied)?;
        self.approval.check(manifest, &admitted, self.credentials.permission()).map_err(denied)?;
        if admitted.access == Access::Write && !traffic.operation.may_write() {
            return Err(denied(format!(
                "{} {} is a write, and {} may only read",
                draft.method,
                admitted.url.path(),
                traffic.operation.name()
            )));
        }
        traffic.private.hide_fields(&draft.body, &manifest.sensitive_fields);
        Ok(admitted)
    }

    async fn send_admitted(
        &self,
        draft: &Draft,
        admitted: &Admitted<'_>,
        traffic: &mut Traffic,
    ) -> Result<Response, Unanswered> {
        let cache = self.credentials.token_cache().filter(|_| admitted.host.credentials);
        let (mut retries, mut renewed) = (0, false);
        loop {
            if let (true, Some(grant)) = (admitted.host.credentials, &mut traffic.grant) {
                let wait = grant.take(&self.limits)?;
                if !wait.is_zero() {
                    tokio::time::sleep(wait).await;
                }
            }
            let token = match cache {
                Some(cache) => Some(cache.token(&*self.clock, self.fetch_token(traffic)).await?),
                None => None,
            };
            let outcome = self.try_once(draft, admitted, token.as_deref(), traffic).await;
            // A refused request did nothing, so even a write may go again.
            if let (Some(cache), Some(token), false) = (cache, &token, renewed)
                && outcome.as_ref().is_ok_and(|reply| reply.status == 401)
            {
                cache.forget(token).await;
                renewed = true;
                continue;
            }
            match self.backoff(&outcome, admitted.access, retries) {
                Some(wait) => tokio::time::sleep(wait).await,
                None => return outcome,
            }
            retries += 1;
        }
    }

    /// The wait before sending again, if that is safe and worth it.
    fn backoff(
        &self,
        outcome: &Result<Response, Unanswered>,
        access: Access,
        retries: u32,
    ) -> Option<Duration> {
        let told = match outcome {
            _ if retries >= self.limits.read_retries => return None,
            Ok(reply)
                if access == Access::Read && matches!(reply.status, 429 | 500 | 502..=504) =>
            {
                dates::retry_after(reply, self.clock.now()).unwrap_or_default()
            }
            Err(Unanswered { maybe_sent, error })
                if error.kind == ErrorKind::Unavailable
                    && (access == Access::Read || !maybe_sent) =>
            {
                Duration::ZERO
            }
            _ => return None,
        };
        let [jitter] = random_array(&*self.random);
        let backoff =
            (FIRST_BACKOFF * (1 << retries.min(4))).mul_f64(0.5 + f64::from(jitter) / 255.0);
        (told <= LONGEST_RETRY_WAIT).then_some(backoff.max(told))
    }

    async fn try_once(
        &self,
        draft: &Draft,
        admitted: &Admitted<'_>,
        token: Option<&Token>,
        traffic: &mut Traffic,
    ) -> Result<Response, Unanswered> {
        let Admitted { url, host, access, region, .. } = admitted;
        let mut request =
            self.wire.address(draft, url, *access, host.origin_field().is_some()).await?;
        request.authenticated = host.credentials;
        let unsigned = self.recorder.as_ref().map(|_| request.clone());
        let started = self.clock.now();
        let mut derived = Vec::new();
        if host.credentials {
            let service = host.service.as_deref();
            let scope = Scope {
                url,
                region: region.as_deref(),
                service,
                now: started,
                random: &*self.random,
            };
            derived = self.credentials.attach(&mut request, &scope, token)?;
        }

        self.log_content("query", url.query().unwrap_or_default().as_bytes(), traffic);
        self.log_content("request body", &draft.body, traffic);

        // Noted first, because the call may reach its deadline while the request is under way.
        let before = traffic.writes;
        if *access == Access::Write {
            traffic.writes = Writes { tried: true, may_have_happened: true, in_doubt: true };
            traffic.announce(WriteState::Leaving).await;
        }
        let mut outcome = self.wire.deliver(&request).await;
        if *access == Access::Write {
            let (writes, state) = match outcome.as_ref().map(|reply| reply.status) {
                Err(Failure::NotSent(_)) => (before, Some(WriteState::NotDone)),
                Ok(307 | 308 | 400..500) => {
                    (Writes { tried: true, ..before }, Some(WriteState::NotDone))
                }
                Ok(..500) => (
                    Writes { in_doubt: before.in_doubt, ..traffic.writes },
                    Some(WriteState::Answered),
                ),
                Ok(500) => (traffic.writes, Some(WriteState::Answered)),
                // Any other status may be a gateway's, behind which the cloud is still at work.
                _ => (traffic.writes, None),
            };
            traffic.writes = writes;
            if let Some(state) = state {
                traffic.announce(state).await;
            }
        }

        let mut echoed = false;
        if let Ok(reply) = &mut outcome {
            tracing::debug!(status = reply.status, bytes = reply.body.len(), "answered");
            echoed = self.secrets().strip_from(reply, &derived);
            self.observe(reply, host.credentials, traffic);
            if *access == Access::Write {
                traffic.private.hide_fields(&reply.body, &self.file.manifest().sensitive_fields);
            }
            self.log_content("reply body", &reply.body, traffic);
        }
        self.record(unsigned, &outcome, started, false, traffic);
        match outcome {
            Ok(reply) if echoed && reply.status < 400 => Err(denied(format!(
                "the reply to {} {} repeats a secret of the connection, so it was withheld",
                draft.method,
                url.path()
            ))),
            Ok(reply) => Ok(reply),
            Err(failure) => {
                tracing::debug!("{failure}");
                Err(self.wire.explain(&request, &failure))
            }
        }
    }

    fn observe(&self, reply: &Response, budgeted: bool, traffic: &mut Traffic) {
        let now = self.clock.now();
        if self.credentials.depends_on_clock() {
            traffic.skew = dates::skew(reply, now);
        }
        // A price list has limits of its own, which must not hold back a create.
        if budgeted && traffic.operation != Operation::Prices {
            self.budget.observe(reply);
            if let (429, Some(wait)) = (reply.status, dates::retry_after(reply, now)) {
                self.budget.pause(wait, "the cloud asked for fewer requests (status 429)");
            }
        }
    }

    fn record(
        &self,
        unsigned: Option<Request>,
        outcome: &Result<Response, Failure>,
        started: geass_model::Timestamp,
        for_token: bool,
        traffic: &Traffic,
    ) {
        let (Some(recorder), Some(mut request)) = (&self.recorder, unsigned) else { return };
        let fields = &self.file.manifest().sensitive_fields;
        let clean = |body: &[u8]| redact::body(body, fields, self.secrets(), &traffic.private);
        request.body = clean(&request.body);
        request.headers.retain(|(name, _)| name != "content-length");
        let mut outcome = outcome.clone();
        if let Ok(reply) = &mut outcome {
            reply.body = clean(&reply.body);
        }
        let (operation, elapsed) = (traffic.operation.name(), self.clock.now().since(started));
        recorder.record(Exchange { operation, for_token, started, elapsed, request, outcome });
    }
}

/// Where to send the same request next. It passes the allow-list again.
fn redirect(draft: &Draft, from: &Url, reply: &Response) -> Result<Option<Url>, Unanswered> {
    let location =
        reply.header("location").filter(|_| matches!(reply.status, 301..=303 | 307 | 308));
    let Some(next) = location.and_then(|location| from.join(location).ok()) else {
        return Ok(None);
    };
    if next.origin() != from.origin() {
        let origin = next.origin().ascii_serialization();
        return Err(denied(format!(
            "it was redirected to {origin}, and Geass follows no redirect to another origin"
        )));
    }
    // After any other status the cloud may have acted, and would act again.
    Ok((draft.method == "GET" || reply.status >= 307).then_some(next))
}
