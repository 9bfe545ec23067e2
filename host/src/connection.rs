use std::collections::{BTreeMap, BTreeSet};
use std::fmt;
use std::sync::Arc;

use geass_model::manifest::{Ability, Origins};
use geass_model::{
    AccessRequest, Account, Deletion, Error, ErrorKind, ListRequest, Machine, MachineRef, Manifest,
    Name, Result, State, Timestamp, labels,
};

use crate::locks::Locks;
use crate::net::{Network, Operation, has_dot_segment};
use crate::price_cache::PriceCache;
use crate::sandbox::{Cache, Call, Program, Shared};
use crate::{ConnectionConfig, DriverFile};

const MAX_ID_BYTES: usize = 1024;

/// One driver with one set of credentials. Clones share its tokens, budget, cache and locks, and any
/// number of calls may run at once.
#[derive(Clone)]
pub struct Connection(pub(crate) Arc<Shared>);

impl Connection {
    pub(crate) fn new(
        file: DriverFile,
        program: Arc<Program>,
        config: ConnectionConfig,
    ) -> Result<Self> {
        let manifest = file.manifest();
        let network = Network::new(&file, &config)?;
        let region = config.region.as_deref().or(network.field("region"));
        let region = region.filter(|region| !region.is_empty());
        Ok(Self(Arc::new(Shared {
            region: region.map(|region| manifest.check_region(region)).transpose()?,
            prices: PriceCache::new(&file, &config),
            name: config.name,
            cache: Cache::new(config.limits.cache_bytes),
            locks: Locks::new(config.lock_directory),
            recent_creates: Default::default(),
            limits: config.limits,
            clock: config.clock,
            random: config.random,
            network,
            file,
            program,
        })))
    }

    /// The driver's manifest.
    pub fn manifest(&self) -> &Manifest {
        self.0.file.manifest()
    }

    /// The region for requests that name none.
    pub fn default_region(&self) -> Option<&str> {
        self.0.region.as_deref().or(self.manifest().region.default.as_deref())
    }

    /// All that the driver can read of the credentials.
    pub fn fields(&self) -> &BTreeMap<String, String> {
        self.0.network.fields()
    }

    /// What the driver reads of the hosts that the latest login named.
    #[doc(hidden)]
    pub fn discovered_fields(&self) -> BTreeMap<String, String> {
        self.0.network.discovered_fields()
    }

    /// For a driver that discovers its hosts, their origins. Store them with the credentials.
    pub fn origins(&self) -> Option<Origins> {
        self.0.network.origins()
    }

    /// The time on the connection's clock.
    pub fn now(&self) -> Timestamp {
        self.0.clock.now()
    }

    /// How many requests the rate budget allows at once now; `None` where there is no budget.
    pub fn budget_left(&self) -> Option<u32> {
        self.0.network.budget_left()
    }

    pub(crate) fn call(&self, operation: Operation) -> Call {
        Call::new(Arc::clone(&self.0), operation)
    }

    /// Asks the cloud whether it accepts the credentials.
    pub async fn verify(&self) -> Result<Account> {
        self.call(Operation::Verify).verify().await
    }

    /// The machine as it is now. One that does not exist has the state `gone`.
    pub async fn get(&self, machine: &MachineRef) -> Result<Machine> {
        let machine = &self.check_machine(machine)?;
        let is_new = self.may_be_invisible(machine);
        let state_if_unknown = if is_new { State::Pending } else { State::Gone };
        match allow_late_labels(is_new, self.call(Operation::Get).get(machine).await)? {
            Some(found) => self.check_owner(&found, &machine.cluster).map(|()| found),
            None => {
                let mut unknown = Machine::default();
                unknown.id.clone_from(&machine.id);
                unknown.state = state_if_unknown;
                Ok(unknown)
            }
        }
    }

    /// Every machine of the cluster that may still bill, by name. Absence from the list proves
    /// nothing; [`get`](Self::get) confirms.
    pub async fn list(&self, request: &ListRequest) -> Result<Vec<Machine>> {
        let mut regions = BTreeSet::new();
        for region in &request.regions {
            regions.extend(self.choose_region(Some(region))?);
        }
        if regions.is_empty() {
            regions.extend(self.default_region().map(str::to_owned));
        }
        let mut machines = self.call(Operation::List).list(request, regions).await?;
        machines.retain(|machine| machine.state != State::Gone);
        let is_anothers =
            |it: &&Machine| request.every_cluster && it.labels.contains_key(labels::CLUSTER);
        let mut ours = machines.iter().filter(|it| !is_anothers(it));
        ours.try_for_each(|machine| self.check_owner(machine, &request.cluster))?;
        machines.sort_by(|a, b| (&a.name, &a.id).cmp(&(&b.name, &b.id)));
        // A machine made between two pages pushes another onto both.
        machines.dedup_by(|a, b| a.id == b.id);
        Ok(machines)
    }

    /// Takes the next step towards nothing of the machine billing. Repeat it until it says `Gone`.
    pub async fn delete(&self, machine: &MachineRef) -> Result<Deletion> {
        let machine = &self.check_machine(machine)?;
        let is_new = self.may_be_invisible(machine);
        let if_unknown = if is_new { Deletion::InProgress } else { Deletion::Gone };
        let deletion = self.call(Operation::Delete).delete(machine).await;
        Ok(allow_late_labels(is_new, deletion)?.unwrap_or(if_unknown))
    }

    /// Lets a machine through the control plane's firewall.
    pub async fn open_control_plane(&self, request: &AccessRequest) -> Result<()> {
        self.change_access(Operation::OpenControlPlane, request).await
    }

    /// Takes back what [`open_control_plane`](Self::open_control_plane) allowed.
    pub async fn close_control_plane(&self, request: &AccessRequest) -> Result<()> {
        self.change_access(Operation::CloseControlPlane, request).await
    }

    async fn change_access(&self, operation: Operation, request: &AccessRequest) -> Result<()> {
        if !self.manifest().can(Ability::ControlPlaneFirewall) {
            return Err(Error::invalid(format!(
                "{} cannot change firewalls: open the control plane's ports by hand",
                self.manifest().name
            )));
        }
        check_id(&request.target)?;
        let region = self.choose_region(request.region.as_deref())?;
        self.call(operation).change_access(request, region).await
    }

    /// The reference with its id's region in the cloud's own letter case.
    pub(crate) fn check_machine(&self, machine: &MachineRef) -> Result<MachineRef> {
        check_id(&machine.id)?;
        let mut checked = machine.clone();
        if self.manifest().region.in_ids
            && let Some((region, rest)) = machine.id.split_once('/')
        {
            checked.id = format!("{}/{rest}", self.manifest().check_region(region)?);
        }
        Ok(checked)
    }

    pub(crate) fn choose_region(&self, given: Option<&str>) -> Result<Option<String>> {
        let given = given.filter(|region| !region.is_empty());
        self.manifest().choose_region(given.or(self.default_region()))
    }

    fn may_be_invisible(&self, machine: &MachineRef) -> bool {
        let lag = self.manifest().visibility_lag();
        !lag.is_zero() && machine.created_at.is_some_and(|made| self.now().since(made) < lag)
    }

    /// A caller deletes what it is told is its own, so the host does not take the driver's word.
    pub(crate) fn check_owner(&self, machine: &Machine, cluster: &Name) -> Result<()> {
        let owner = machine.labels.get(labels::CLUSTER).map(String::as_str);
        if machine.state == State::Gone || owner == Some(cluster.as_str()) {
            return Ok(());
        }
        Err(Error::new(
            ErrorKind::DriverFault,
            format!(
                "the {} driver answered with machine {:?}, which lacks the label {}={cluster}",
                self.manifest().id,
                machine.id,
                labels::CLUSTER
            ),
        ))
    }
}

/// A cloud can show a new machine before its labels, and the driver then takes it for somebody else's.
fn allow_late_labels<T>(is_new: bool, answer: Result<Option<T>>) -> Result<Option<T>> {
    match answer {
        Err(error) if is_new && error.kind == ErrorKind::Conflict => Ok(None),
        answer => answer,
    }
}

pub(crate) fn check_id(id: &str) -> Result<()> {
    if id.is_empty() || id.len() > MAX_ID_BYTES || id.contains(char::is_control) {
        return Err(Error::invalid(format!("an id is one line of 1 to {MAX_ID_BYTES} bytes")));
    }
    // No request may carry it, and that is not the driver's doing.
    if has_dot_segment(id) {
        return Err(Error::invalid("an id cannot have . or .. as a part between slashes"));
    }
    Ok(())
}

impl fmt::Debug for Connection {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Connection({:?} to {})", self.0.name, self.manifest().id)
    }
}
