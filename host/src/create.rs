//! Creating a machine so that no crash or lost reply makes two.

use geass_model::{Attempt, CreateRequest, Created, ErrorKind, Result, Timestamp};

use crate::net::Operation;
use crate::sources::random_array;
use crate::{Connection, locked};

impl Connection {
    /// A new attempt. Begin one for a new machine, or once the old machine is confirmed gone.
    pub fn new_attempt(&self) -> Attempt {
        Attempt::new(random_array(&*self.0.random), self.now())
    }

    /// Makes the machine, or finds the one of that cluster and name. It returns once the cloud has
    /// accepted.
    ///
    /// `save` must store the attempt durably, with the request. It is called before anything is
    /// sent, and again when the outcome is known. After any failure, and after a crash, call again
    /// with the saved attempt, and with the same request for as long as
    /// [`Attempt::may_have_machine`]. A definite refusal (quota, capacity or an invalid request)
    /// replaces the attempt with a new one. Call again, too, while the machine is `incomplete`.
    pub async fn create<Saving>(
        &self,
        request: &CreateRequest,
        attempt: &mut Attempt,
        mut save: impl FnMut(Attempt) -> Saving,
    ) -> Result<Created>
    where
        Saving: Future<Output = Result<()>>,
    {
        let request = self.manifest().check_create(request, self.default_region())?;
        let name = format!("{}/{}", request.cluster, request.name);
        let _only_create_of_this_name = self.0.locks.acquire(&format!("host:{name}")).await?;

        let (now, lag) = (self.now(), self.manifest().visibility_lag());
        // A call that died left the latest time at which it could have written. It is over now.
        let earlier = attempt.sent_by.map(|time| time.min(now));
        let by_anyone = locked(&self.0.recent_creates).get(&name).map(|time| now.min(*time));
        let unsettled = earlier.max(by_anyone).map(|time| time.after(lag).since(now));
        let unsettled = unsettled.unwrap_or_default();

        let mut sending = attempt.clone();
        sending.sent_by = Some(now.after(self.0.limits.deadline));
        save(sending.clone()).await?;
        *attempt = sending;
        self.remember_create(&name, attempt.sent_by);

        let call = self.call(Operation::Create);
        let (result, writes) = call.create(&request, attempt, earlier.is_some(), unsettled).await;

        let refused = result.as_ref().is_err_and(|error| {
            matches!(error.kind, ErrorKind::Quota | ErrorKind::Capacity | ErrorKind::Invalid)
        });
        if refused && (unsettled.is_zero() || writes.tried) {
            *attempt = self.new_attempt();
            self.remember_create(&name, None);
        } else {
            let sent_now = writes.may_have_happened.then(|| self.now());
            attempt.sent_by = sent_now.or(earlier);
            self.remember_create(&name, sent_now.or(by_anyone));
        }
        // What was saved before is only more cautious, so the machine matters more than this error.
        if let Err(error) = save(attempt.clone()).await {
            tracing::warn!("cannot save the outcome of creating {}: {error}", request.name);
        }

        let created = result?;
        self.check_owner(&created.machine, &request.cluster).map_err(|mut error| {
            error.may_have_written = writes.may_have_happened;
            error
        })?;
        Ok(created)
    }

    fn remember_create(&self, name: &str, sent_by: Option<Timestamp>) {
        let (now, lag) = (self.now(), self.manifest().visibility_lag());
        let mut recent = locked(&self.0.recent_creates);
        match sent_by {
            Some(time) => recent.insert(name.to_owned(), time),
            None => recent.remove(name),
        };
        recent.retain(|_, time| now.since(*time) < lag);
    }
}
