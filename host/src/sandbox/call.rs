use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use geass_model::firewall::FirewallRequest;
use geass_model::{
    AccessRequest, Account, Attempt, CreateRequest, Created, Deletion, Error, ErrorKind,
    ListRequest, Machine, MachineRef, Result, Size,
};
use tokio::sync::mpsc::UnboundedSender;
use tracing::Instrument;
use wasmtime::component::Instance;
use wasmtime::{PoolConcurrencyLimitError, Store};

use super::bindings::{firewalls, machines, offers, types as wit};
use super::convert::Repeat;
use super::runtime::{Program, Template};
use super::state::State;
use super::{Shared, convert, wasi};
use crate::limits::exceeded;
use crate::net::{Class, Operation, Traffic, WriteEvent, Writes};
use crate::transport::Boxed;

const DEFAULT_THROTTLE: Duration = Duration::from_secs(10);
const MAX_HANDLES: usize = 16 * 1024;

/// One call, in an instance that is thrown away afterwards.
pub(crate) struct Call {
    connection: Arc<Shared>,
    operation: Operation,
    class: Class,
    store: Store<State>,
}

/// A fresh instance.
pub(super) struct Guest<'a> {
    pub(super) store: &'a mut Store<State>,
    instance: Instance,
    template: &'a Template,
}

/// The outer result is the sandbox's, and the inner one the driver's.
type Returned<T> = wasmtime::Result<Result<T, wit::Error>>;

impl<'a> Guest<'a> {
    async fn start(program: &'a Program, store: &'a mut Store<State>) -> wasmtime::Result<Self> {
        let mut template = &program.usual;
        let mut instance = template.linked.instantiate_async(&mut *store).await;
        if instance.as_ref().is_err_and(|error| error.is::<PoolConcurrencyLimitError>()) {
            template = program.overflow()?;
            let State { connection, traffic, .. } = store.data_mut();
            let traffic = std::mem::replace(traffic, Traffic::new(traffic.operation));
            *store = new_store(template, Arc::clone(connection), traffic);
            instance = template.linked.instantiate_async(&mut *store).await;
        }
        Ok(Self { store, instance: instance?, template })
    }

    fn machines(&mut self) -> wasmtime::Result<machines::Guest> {
        self.template.machines.load(&mut *self.store, &self.instance)
    }

    fn firewalls(&mut self) -> wasmtime::Result<firewalls::Guest> {
        let missing = || wasmtime::Error::msg("its export firewalls does not fit the interface");
        self.template.firewalls.as_ref().ok_or_else(missing)?.load(&mut *self.store, &self.instance)
    }

    pub(super) fn offers(&mut self) -> wasmtime::Result<offers::Guest> {
        let missing = || wasmtime::Error::msg("its export offers does not fit the interface");
        self.template.offers.as_ref().ok_or_else(missing)?.load(&mut *self.store, &self.instance)
    }
}

fn new_store(template: &Template, connection: Arc<Shared>, traffic: Traffic) -> Store<State> {
    let memory_bytes = connection.limits.memory_bytes;
    let mut store = Store::new(template.linked.engine(), State::new(connection, traffic));
    store.limiter(|state| state);
    // Many strings can point at the same bytes, so what is copied out is bounded on its own.
    store.set_hostcall_fuel(memory_bytes);
    store.set_max_component_handles(MAX_HANDLES);
    store.set_epoch_deadline(1);
    store.epoch_deadline_callback(|mut store| store.data_mut().on_tick());
    store
}

impl Call {
    pub(crate) fn new(connection: Arc<Shared>, operation: Operation) -> Self {
        let template = &connection.program.usual;
        let store = new_store(template, Arc::clone(&connection), Traffic::new(operation));
        Self { connection, operation, class: operation.into(), store }
    }

    pub(crate) async fn verify(mut self) -> Result<Account> {
        let account = self
            .run(|mut guest| {
                Box::pin(async move { guest.machines()?.call_verify(guest.store).await })
            })
            .await?;
        Ok(convert::account(account, &|text| self.clean(text)))
    }

    pub(crate) async fn sizes(mut self, region: Option<String>) -> Result<Vec<Size>> {
        let request = wit::SizesRequest { region, extensions: Vec::new() };
        let sizes = self.run(|mut guest| {
            Box::pin(async move { guest.machines()?.call_sizes(guest.store, &request).await })
        });
        Ok(sizes.await?.into_iter().map(convert::size).collect())
    }

    pub(crate) async fn create(
        mut self,
        request: &CreateRequest,
        attempt: &Attempt,
        repeat: Repeat<'_>,
        events: UnboundedSender<WriteEvent>,
    ) -> (Result<Created>, Writes) {
        if repeat.id.is_some() {
            self.class = Class::Resume;
        }
        self.store.data_mut().traffic.write_events = Some(events);
        self.store.data_mut().traffic.private.hide_user_data(request);
        let request = convert::create_request(request, attempt, repeat);
        let created = self.run(|mut guest| {
            Box::pin(async move { guest.machines()?.call_create(guest.store, &request).await })
        });
        let created = created.await.map(|answer| {
            let mut created = Created::default();
            created.machine = self.machine(answer.machine);
            created.adopted = answer.adopted;
            created
        });
        (created, self.store.data().traffic.writes)
    }

    pub(crate) async fn get(mut self, machine: &MachineRef) -> Result<Option<Machine>> {
        let machine = convert::machine_ref(machine);
        let found = self.run(|mut guest| {
            Box::pin(async move { guest.machines()?.call_get(guest.store, &machine).await })
        });
        Ok(found.await?.map(|machine| self.machine(machine)))
    }

    pub(crate) async fn list(
        mut self,
        request: &ListRequest,
        regions: BTreeSet<String>,
    ) -> Result<Vec<Machine>> {
        let request = wit::ListRequest {
            cluster: request.cluster.to_string(),
            pool: request.pool.as_ref().map(ToString::to_string),
            regions: regions.into_iter().collect(),
            details: request.details,
            extensions: Vec::from_iter(
                request.every_cluster.then(|| ("every-cluster".into(), "true".into())),
            ),
        };
        let machines = self.run(|mut guest| {
            Box::pin(async move { guest.machines()?.call_list(guest.store, &request).await })
        });
        Ok(machines.await?.into_iter().map(|machine| self.machine(machine)).collect())
    }

    /// `None` when the cloud does not know the machine.
    pub(crate) async fn delete(mut self, machine: &MachineRef) -> Result<Option<Deletion>> {
        let machine = convert::machine_ref(machine);
        let deletion = self.run(|mut guest| {
            Box::pin(async move { guest.machines()?.call_delete(guest.store, &machine).await })
        });
        Ok(match deletion.await? {
            wit::Deletion::Gone => Some(Deletion::Gone),
            wit::Deletion::InProgress => Some(Deletion::InProgress),
            wit::Deletion::NotFound => None,
        })
    }

    pub(crate) async fn apply_firewall(mut self, request: &FirewallRequest) -> Result<()> {
        let request = convert::firewall_request(request);
        self.run(|mut guest| {
            Box::pin(async move { guest.firewalls()?.call_apply(guest.store, &request).await })
        })
        .await
    }

    pub(crate) async fn remove_firewall(mut self, request: &FirewallRequest) -> Result<Deletion> {
        let request = convert::firewall_request(request);
        let removal = self.run(|mut guest| {
            Box::pin(async move { guest.firewalls()?.call_remove(guest.store, &request).await })
        });
        Ok(match removal.await? {
            firewalls::Removal::Removed => Deletion::Gone,
            firewalls::Removal::InUse => Deletion::InProgress,
        })
    }

    pub(crate) async fn change_access(
        mut self,
        request: &AccessRequest,
        region: Option<String>,
    ) -> Result<()> {
        let request = convert::access_request(request, region);
        let opening = self.operation == Operation::OpenControlPlane;
        self.run(|guest| {
            Box::pin(async move {
                let missing = || wasmtime::Error::msg("it does not export control-plane-firewall");
                let indices = guest.template.control_plane.as_ref().ok_or_else(missing)?;
                let firewall = indices.load(&mut *guest.store, &guest.instance)?;
                if opening {
                    firewall.call_open(guest.store, &request).await
                } else {
                    firewall.call_close(guest.store, &request).await
                }
            })
        })
        .await
    }

    pub(super) async fn run<T>(
        &mut self,
        export: impl for<'a> FnOnce(Guest<'a>) -> Boxed<'a, Returned<T>>,
    ) -> Result<T> {
        let connection = Arc::clone(&self.connection);
        connection.network.admit_call(self.class, &mut self.store.data_mut().traffic).await?;
        let discovered = connection.network.discover(&mut self.store.data_mut().traffic).await;
        discovered.map_err(|error| self.complete(error))?;
        let program = &*connection.program;
        let span = tracing::info_span!(
            "call",
            connection = connection.name,
            driver = connection.file.manifest().id,
            operation = self.operation.name(),
        );
        let _ticking = program.runtime.ticker.wake();
        let store = &mut self.store;
        let work = async move { export(Guest::start(program, store).await?).await };
        let (limit, deadline) = match self.operation {
            Operation::Prices => ("price_list_deadline", connection.limits.price_list_deadline),
            _ => ("deadline", connection.limits.deadline),
        };
        let outcome = tokio::time::timeout(deadline, work.instrument(span.clone())).await;
        span.in_scope(|| self.store.data().log_printed(true));
        let error = match outcome {
            Ok(Ok(Ok(value))) => return Ok(value),
            Ok(Ok(Err(error))) => convert::error(error),
            Ok(Err(trap)) => {
                let why =
                    || wasi::explain(&trap).unwrap_or_else(|| format!("it crashed: {trap:#}"));
                let crashed = || Error::new(ErrorKind::DriverFault, why());
                let verdict = self.store.data_mut().verdict.take().unwrap_or_else(crashed);
                self.stopped(verdict)
            }
            Err(_) => self.stopped(exceeded("it did not finish in time", limit, deadline)),
        };
        let error = self.complete(error);
        tracing::debug!(parent: &span, kind = %error.kind, "failed: {error}");
        Err(error)
    }

    fn stopped(&self, mut verdict: Error) -> Error {
        let (driver, operation) = (&self.connection.file.manifest().id, self.operation.name());
        verdict.message = format!("the {driver} driver was stopped in {operation}: {verdict}");
        verdict
    }

    /// Adds what only the host knows, and takes out what must not be shown.
    fn complete(&self, mut error: Error) -> Error {
        let traffic = &self.store.data().traffic;
        error.message = self.clean(&error.message);
        error.may_have_written = traffic.writes.may_have_happened;
        if error.kind == ErrorKind::Unavailable && traffic.writes.in_doubt {
            error.kind = ErrorKind::OutcomeUnknown;
        }
        // A price list has limits of its own, which must not hold back a create.
        if error.kind == ErrorKind::Throttled && self.operation != Operation::Prices {
            let wait = *error.retry_after.get_or_insert(DEFAULT_THROTTLE);
            self.connection.network.slow_down(wait, &error.message);
        }
        if let Some(skew) = &traffic.skew {
            error.message = format!("{error}; {skew}");
        }
        error
    }

    pub(super) fn clean(&self, text: &str) -> String {
        self.connection.network.presentable(text, &self.store.data().traffic)
    }

    fn machine(&self, machine: wit::Machine) -> Machine {
        convert::machine(machine, &|text| self.clean(text))
    }
}
