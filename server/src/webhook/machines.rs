//! The contract's four calls on machines. It has no attempt and no "in progress", so both are kept here.

use std::sync::Arc;
use std::time::Duration;

use geass_model::{Deletion, ErrorKind, Machine, Name, State};
use tokio::time::{Instant, timeout};

use super::Service;
use super::refusal::Refusal;
use geass_app::machines::{Machines, Order, Patience, Target, is_made_by};
use geass_app::{Error, Kind, Log};

/// How long a request is held: less than callers wait for a reply.
const HOLD: Duration = Duration::from_secs(20);
/// For how long failures that may pass are borne before the caller hears of them.
const PATIENCE: Duration = Duration::from_secs(10);
const LONGEST_CREATE: Duration = Duration::from_secs(20 * 60);
const GLANCE: Duration = Duration::from_secs(1);

type Answer<T> = Result<T, Refusal>;

fn patience() -> Patience<'static> {
    Patience::new(PATIENCE, &Log)
}

impl Service {
    pub(super) async fn create(&self, order: Order) -> Answer<Machine> {
        let machines = self.current.machines().await;
        let (cluster, name) = (order.request.cluster.clone(), order.request.name.clone());
        // A task of its own, since some clouds need further steps long after the caller has its answer.
        let worker = Arc::clone(&machines);
        let mut work = tokio::spawn(async move {
            timeout(LONGEST_CREATE, worker.create(&order, patience())).await.ok()
        });
        let accepted = async || {
            let target = Target::of(&machines.journal().entry(&cluster, &name).ok()??)?;
            machines
                .get(&target)
                .await
                .ok()
                .filter(|it| !matches!(it.state, State::Gone | State::Terminating))
        };
        let give_up_at = Instant::now() + HOLD;
        let machine = loop {
            if let Ok(ended) = timeout(GLANCE, &mut work).await {
                break match ended.ok().flatten() {
                    Some(Ok(outcome)) => outcome.machine,
                    // A machine that the cloud failed still bills, so the caller must learn its id.
                    Some(Err(error)) => accepted().await.ok_or(error)?,
                    None => return Err(Refusal::not_yet(format!("creating {name} was cut off"))),
                };
            }
            if Instant::now() >= give_up_at {
                return Err(Refusal::not_yet(format!("the cloud has not accepted {name} yet")));
            }
            if let Some(machine) = accepted().await {
                break machine;
            }
        };
        Ok(as_contract(&machines, &cluster, machine))
    }

    pub(super) async fn get(&self, id: &str) -> Answer<Machine> {
        let machines = self.current.machines().await;
        let (target, machine) = self.find(&machines, id).await?.ok_or_else(Refusal::no_machine)?;
        Ok(as_contract(&machines, &target.machine.cluster, machine))
    }

    pub(super) async fn list(
        &self,
        cluster: Option<&str>,
        pool: Option<&str>,
    ) -> Answer<Vec<Machine>> {
        let machines = self.current.machines().await;
        // No machine can have a cluster or a pool that is not a name, or that is not served here.
        let pool = pool.filter(|pool| !pool.is_empty()).map(str::parse).transpose();
        let (Ok(cluster), Ok(pool)) = (self.cluster(cluster), pool) else { return Ok(Vec::new()) };
        let listed = machines.list(&cluster, pool, None).await?;
        // A machine from before this service must be reachable by the id that it is listed with.
        if !listed.is_empty() && !self.clusters(&machines)?.contains(&cluster) {
            machines.journal().remember(&cluster, None)?;
        }
        Ok(listed.into_iter().map(|machine| as_contract(&machines, &cluster, machine)).collect())
    }

    pub(super) async fn delete(&self, id: &str) -> Answer<()> {
        let machines = self.current.machines().await;
        let (target, _) = self.find(&machines, id).await?.ok_or_else(Refusal::no_machine)?;
        match machines.delete(&target).await? {
            Deletion::Gone => Ok(()),
            Deletion::InProgress => Err(Refusal::not_yet(format!("{target} is being deleted"))),
        }
    }

    /// The machine with that id, in whichever served cluster it is; `None` once it is gone.
    async fn find(
        &self,
        machines: &Machines,
        id: &str,
    ) -> Result<Option<(Target, Machine)>, Error> {
        let mut targets = Vec::from_iter(machines.recall(id));
        if targets.is_empty() {
            for cluster in self.clusters(machines)? {
                targets.push(machines.by_id(&cluster, id).await?);
            }
        }
        targets.sort_by_key(|target| target.name.is_none());
        for target in targets {
            match machines.get(&target).await.map_err(Error::from) {
                Ok(machine) => {
                    return Ok((machine.state != State::Gone).then_some((target, machine)));
                }
                Err(error) if error.kind == Kind::Call(ErrorKind::Conflict) => {}
                Err(error)
                    if error.kind == Kind::Call(ErrorKind::Invalid) && target.name.is_none() =>
                {
                    return Ok(None);
                }
                Err(error) => return Err(error),
            }
        }
        Err(Error::conflict("that machine belongs to no cluster that is served here"))
    }
}

/// With the caller's own labels, and with a failure shown in the only way that the contract has.
fn as_contract(machines: &Arc<Machines>, cluster: &Name, mut machine: Machine) -> Machine {
    let entry =
        machine.name.parse().ok().and_then(|name| machines.journal().entry(cluster, &name).ok()?);
    let Some(entry) = entry else { return with_failure_as_state(machine) };
    let by_label = is_made_by(&entry, &machine);
    let is_ours =
        entry.machine.as_ref().map_or(by_label, |made| made.id == machine.id && !made.adopted);
    if is_ours {
        // One that the cloud does not show yet has only what the journal knows.
        if machine.labels.is_empty() {
            machine.labels = entry.request.all_labels(&entry.attempt);
        }
        machine.labels.extend(entry.caller_labels);
    }
    if std::mem::take(&mut machine.incomplete) && machine.failure.is_none() {
        let (machines, request) = (Arc::clone(machines), entry.request);
        tokio::spawn(async move {
            let finished = timeout(
                LONGEST_CREATE,
                machines.finish(&request.cluster, &request.name, patience()),
            );
            if let Ok(Err(error)) = finished.await {
                tracing::warn!("cannot finish the set-up of {}: {error}", request.name);
            }
        });
    }
    with_failure_as_state(machine)
}

fn with_failure_as_state(mut machine: Machine) -> Machine {
    if machine.failure.is_some() && matches!(machine.state, State::Pending | State::Running) {
        machine.state = State::Stopped;
    }
    machine
}
