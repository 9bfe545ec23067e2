//! Asks the operator for something, and waits for its answer.

use std::time::Duration;

use geass_host::{Clock, SystemClock};
use kube::ResourceExt;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use tokio::time::{sleep, timeout};

use super::{Kubernetes, Object};
use crate::code::Code;
use crate::error::{Error, Kind, Result};

const POLL_INTERVAL: Duration = Duration::from_millis(250);

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct Removal {
    pub name: String,
    pub state: RemovalState,
}

#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum RemovalState {
    Deleting,
    Gone,
}

impl Kubernetes {
    /// For what the operator does at once.
    pub const ANSWER_LIMIT: Duration = Duration::from_secs(60);
    /// For what takes a machine: longer than the operator waits for one.
    pub const MACHINE_LIMIT: Duration = Duration::from_secs(45 * 60);

    /// Sets the annotation `key`, and gives the object once the operator has taken it off.
    pub async fn ask_operator<K: Object>(&self, name: &str, key: &str) -> Result<K> {
        // A new value, so that the answer to an earlier request is not taken for this one's.
        let object: K = self.annotate(name, key, &SystemClock.now().to_string()).await?;
        let reason = |now: &K| {
            now.annotations().contains_key(key).then(|| "waiting for the operator to answer".into())
        };
        self.wait_until(&object, Self::ANSWER_LIMIT, reason).await
    }

    /// Gives the object once `reason_to_wait` finds none in it.
    pub async fn wait_until<K: Object>(
        &self,
        object: &K,
        limit: Duration,
        reason_to_wait: impl Fn(&K) -> Option<String>,
    ) -> Result<K> {
        self.follow(object, limit, reason_to_wait).await?.ok_or_else(|| {
            Error::conflict(format!("the {} {} was deleted meanwhile", K::NOUN, object.name_any()))
        })
    }

    /// Deletes the object, and waits until it is gone if `wait` gives a limit.
    pub async fn remove<K: Object>(
        &self,
        object: &K,
        wait: Option<Duration>,
        message: impl Fn(&K) -> Option<&str>,
    ) -> Result<Removal> {
        let name = object.name_any();
        self.delete(object).await?;
        let reason = |now: &K| {
            let message = message(now).filter(|text| !text.is_empty());
            let detail = message.map(|text| format!(": {text}")).unwrap_or_default();
            wait.map(|_| format!("waiting for the {} {name} to go{detail}", K::NOUN))
        };
        let left = self.follow(object, wait.unwrap_or(Self::ANSWER_LIMIT), reason).await?;
        Ok(Removal { name, state: left.map_or(RemovalState::Gone, |_| RemovalState::Deleting) })
    }

    /// `None` once the object is gone, even if a later one has its name.
    pub(crate) async fn follow<K: Object>(
        &self,
        object: &K,
        default_limit: Duration,
        reason_to_wait: impl Fn(&K) -> Option<String>,
    ) -> Result<Option<K>> {
        self.changes.end_dry_run()?;
        let (limit, mut detail) = (self.timeout.unwrap_or(default_limit), String::new());
        let poll = async {
            loop {
                let now = self.find::<K>(&object.name_any()).await?;
                let now = now.filter(|now| now.uid() == object.uid());
                let Some(reason) = now.as_ref().and_then(&reason_to_wait) else { return Ok(now) };
                self.observer.waiting(&reason);
                detail = format!(": {reason}");
                sleep(POLL_INTERVAL).await;
            }
        };
        let ended = timeout(limit, poll).await;
        ended.map_err(|_| {
            Error::new(Kind::Timeout, format!("not done after {limit:?}{detail}"))
                .advise("The request is saved in the cluster, and the operator goes on with it.")
                .code(Code::OperatorTimeout(self.namespace.clone()))
        })?
    }
}
