//! Asks the operator for something, and waits for its answer.

use std::time::Duration;

use geass_app::kubernetes::{Kubernetes, Object};
use geass_app::{Error, Observer, Result};
use geass_host::{Clock, SystemClock};
use kube::ResourceExt;

use crate::input;
use crate::progress::Progress;

const LOOK_EVERY: Duration = Duration::from_millis(250);
/// For what the operator does at once.
const ANSWER_LIMIT: Duration = Duration::from_secs(60);
/// For what takes a machine: longer than the operator waits for one.
const MACHINE_LIMIT: Duration = Duration::from_secs(45 * 60);

#[derive(Clone, Copy, clap::Args)]
pub struct Waiting {
    /// How long to wait for the operator [default: 1m for an answer, 45m with --wait]
    #[arg(long, global = true, value_name = "TIME", value_parser = input::timeout)]
    timeout: Option<Duration>,
}

impl Waiting {
    pub fn for_answer(self) -> Duration {
        self.timeout.unwrap_or(ANSWER_LIMIT)
    }

    pub fn for_machines(self) -> Duration {
        self.timeout.unwrap_or(MACHINE_LIMIT)
    }
}

pub trait Wait {
    async fn ask_operator<K: Object>(&self, name: &str, mark: &str, waiting: Waiting) -> Result<K>;
    async fn wait_until<K: Object>(
        &self,
        object: &K,
        limit: Duration,
        reason_to_wait: impl Fn(&K) -> Option<String>,
    ) -> Result<K>;
    async fn wait_until_gone<K: Object>(
        &self,
        object: &K,
        limit: Duration,
        message: impl Fn(&K) -> Option<&str>,
    ) -> Result<()>;
    async fn is_gone<K: Object>(
        &self,
        object: &K,
        wait: Option<Duration>,
        message: impl Fn(&K) -> Option<&str>,
    ) -> Result<bool>;
    async fn again<K: Object>(&self, object: &K) -> Result<Option<K>>;
    async fn follow<K: Object>(
        &self,
        object: &K,
        limit: Duration,
        reason_to_wait: impl Fn(&K) -> Option<String>,
    ) -> Result<Option<K>>;
}

impl Wait for Kubernetes {
    /// Sets the annotation `mark`, and gives the object once the operator has taken it off.
    async fn ask_operator<K: Object>(&self, name: &str, mark: &str, waiting: Waiting) -> Result<K> {
        // A new value, so that the answer to an earlier request is not taken for this one's.
        let object: K = self.annotate(name, mark, &SystemClock.now().to_string()).await?;
        self.wait_until(&object, waiting.for_answer(), |now| {
            now.annotations()
                .contains_key(mark)
                .then(|| "waiting for the operator to answer".into())
        })
        .await
    }

    /// Gives the object once `reason_to_wait` finds none in it.
    async fn wait_until<K: Object>(
        &self,
        object: &K,
        limit: Duration,
        reason_to_wait: impl Fn(&K) -> Option<String>,
    ) -> Result<K> {
        self.follow(object, limit, reason_to_wait).await?.ok_or_else(|| {
            Error::conflict(format!("the {} {} was deleted meanwhile", K::NOUN, object.name_any()))
        })
    }

    async fn wait_until_gone<K: Object>(
        &self,
        object: &K,
        limit: Duration,
        message: impl Fn(&K) -> Option<&str>,
    ) -> Result<()> {
        let reason = |now: &K| {
            let message = message(now).filter(|text| !text.is_empty());
            let detail = message.map(|text| format!(": {text}")).unwrap_or_default();
            Some(format!("waiting for the {} {} to go{detail}", K::NOUN, now.name_any()))
        };
        self.follow(object, limit, reason).await.map(drop)
    }

    /// Whether an object that was deleted is gone, after waiting for that if `wait` gives a limit.
    async fn is_gone<K: Object>(
        &self,
        object: &K,
        wait: Option<Duration>,
        message: impl Fn(&K) -> Option<&str>,
    ) -> Result<bool> {
        match wait {
            Some(limit) => self.wait_until_gone(object, limit, message).await.map(|()| true),
            None => Ok(self.again(object).await?.is_none()),
        }
    }

    /// The object as it is now, and never a later one of its name.
    async fn again<K: Object>(&self, object: &K) -> Result<Option<K>> {
        Ok(self.find::<K>(&object.name_any()).await?.filter(|now| now.uid() == object.uid()))
    }

    /// `None` once the object is gone.
    async fn follow<K: Object>(
        &self,
        object: &K,
        limit: Duration,
        reason_to_wait: impl Fn(&K) -> Option<String>,
    ) -> Result<Option<K>> {
        let progress = Progress::default();
        let look = async {
            loop {
                let now = self.again(object).await?;
                match now.as_ref().and_then(&reason_to_wait) {
                    Some(reason) => progress.waiting(&reason),
                    None => return Ok(now),
                }
                tokio::time::sleep(LOOK_EVERY).await;
            }
        };
        let resume = format!(
            "The request is saved in the cluster, and the operator goes on with it. Is the \
             operator running? See `kubectl -n {} get pods`.",
            self.namespace
        );
        progress.run(limit, &resume, look).await
    }
}
