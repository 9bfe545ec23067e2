//! What a user can ask of the machines of a local connection.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::time::Duration;

use geass_host::ReadPrices;
use geass_machines::Wait;
use geass_model::manifest::Ability;
use geass_model::{Cidr, CreateRequest, ErrorKind, Machine, Name, State, unknown_name};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::Machines;
use super::create::Until;
use super::find::Target;
use super::firewalls::FIREWALL_PATIENCE;
use super::order::{OpenPort, Order};
use crate::catalogue::require_ability;
use crate::changes::Action;
use crate::consent::Effect;
use crate::{App, Code, Error, Kind, Operation, Result};

const LIMIT: Duration = Duration::from_secs(600);

/// Whose machines a request means.
#[derive(Clone, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Scope {
    pub connection: Name,
    /// By default, an identity that is made once for each store.
    pub cluster: Option<Name>,
}

impl Scope {
    fn open(&self, app: &App) -> Result<(Machines, Name)> {
        let machines = Machines::open(app, &self.connection)?;
        Ok((machines, self.cluster.clone().map_or_else(|| app.home()?.default_cluster(), Ok)?))
    }

    fn left(&self, machine: &str) -> Code {
        let (connection, cluster) = (self.connection.clone(), self.cluster.clone());
        Code::MachineLeft { connection, cluster, machine: machine.to_owned() }
    }

    async fn find(&self, app: &App, word: &str, is_id: bool) -> Result<(Machines, Result<Target>)> {
        let (machines, cluster) = self.open(app)?;
        machines.check_credentials().await?;
        let target = match is_id {
            true => Some(machines.by_id(&cluster, word).await?),
            false => machines.by_word(&cluster, word).await?,
        };
        let unknown = || {
            Error::invalid(format!(
                "no machine with the name or id {word} was found in the cluster {cluster}. If it \
                 was made from another store, give its `cluster`"
            ))
            .fields(&["cluster"])
        };
        Ok((machines, target.ok_or_else(unknown)))
    }
}

async fn within<T>(limit: Duration, work: impl Future<Output = Result<T>>) -> Result<T> {
    let timed_out = |_| Err(Error::new(Kind::Timeout, format!("not done after {limit:?}")));
    tokio::time::timeout(limit, work).await.unwrap_or_else(timed_out)
}

/// Creates a machine. Sent again, it finds the same one.
#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Create {
    pub scope: Scope,
    pub name: Name,
    pub size: String,
    pub pool: Option<Name>,
    pub region: Option<String>,
    pub image: Option<String>,
    #[serde(default)]
    pub spot: bool,
    #[serde(default)]
    pub settings: BTreeMap<String, String>,
    #[serde(default)]
    pub labels: BTreeMap<String, String>,
    /// OpenSSH public keys. By default, a key that is made once for each store.
    #[serde(default)]
    pub ssh_keys: Vec<String>,
    /// The private key that the login command names.
    pub identity_file: Option<PathBuf>,
    /// A cloud-config or a script, which is added to Geass's.
    pub user_data: Option<String>,
    #[serde(default)]
    pub control_plane: Vec<Cidr>,
    #[serde(default)]
    pub multi_site: bool,
    /// More ports to let in. A rule for SSH replaces the default, which is from anywhere.
    #[serde(default)]
    pub open_ports: Vec<OpenPort>,
    #[serde(default)]
    pub private_address: bool,
    /// Until it runs and has an address.
    #[serde(default)]
    pub wait: bool,
}

#[derive(Serialize, JsonSchema)]
pub struct Created {
    pub machine: Machine,
    /// After a wait, the `ssh` command that logs in.
    pub login: Option<String>,
}

impl Operation for Create {
    type Response = Created;

    async fn run(self, app: &App) -> Result<Created> {
        let _in_use = app.home()?.connections().hold(&self.scope.connection)?;
        let (machines, cluster) = self.scope.open(app)?;
        let (scope, name, wait) = (self.scope.clone(), self.name.clone(), self.wait);
        let (order, limit) = (self.order(app, &machines, cluster)?, app.timeout.unwrap_or(LIMIT));
        if app.changes.is_dry_run() {
            within(limit, preview_create(app, &machines, &order)).await?;
        }
        app.changes.end_dry_run()?;
        app.observer.waiting(&format!("creating {name}"));
        let create = async {
            let until = if wait { Until::Running } else { Until::Created };
            let outcome = machines.create(&order, until, limit, &|| true).await?;
            if outcome.entry.record.machine.as_ref().is_some_and(|it| it.adopted) {
                app.warn(format!(
                    "{name} already existed at the cloud and was adopted. It keeps its own keys and \
                     user data, and its host key is not known, so none is pinned."
                ));
            } else if outcome.existed {
                app.note(format!("{name} already exists"));
            }
            let login =
                if wait { machines.login(&outcome.entry, &outcome.machine).await? } else { None };
            Ok(Created { machine: outcome.machine, login })
        };
        let created = within(limit, create).await;
        // A refused create may have made its firewall.
        if created.as_ref().is_err_and(|error| error.kind != Kind::Timeout) {
            machines.remove_unused_firewalls(Duration::ZERO).await;
        }
        // Says what a failure has left at the cloud, from what the journal now holds.
        created.map_err(|error| {
            let entry = machines.journal.entry(&order.request.cluster, &name).ok().flatten();
            match entry.filter(|_| matches!(error.code, Code::General)).map(|entry| entry.record) {
                Some(record) if record.id().is_some() && error.kind != Kind::Timeout => {
                    error.code(scope.left(record.id().unwrap_or_default()))
                }
                Some(record)
                    if record.may_have_machine()
                        && error.kind == Kind::Call(ErrorKind::Conflict) =>
                {
                    error.code(scope.left(name.as_str()))
                }
                Some(record) if record.may_have_machine() || error.kind == Kind::Timeout => {
                    error.advise(format!("{name} may exist.")).code(Code::CreateUnfinished)
                }
                _ => error,
            }
        })
    }
}

async fn preview_create(app: &App, machines: &Machines, order: &Order) -> Result<()> {
    let (request, found) = machines.check_create(order).await?;
    let CreateRequest {
        name, cluster, size, region, image, spot, labels, settings, firewall, ..
    } = request;
    if let Some(machine) = found.filter(|machine| !machine.id.is_empty()) {
        app.note(format!("{name} already exists, as {}", machine.id));
        return Ok(());
    }
    // A cloud may sell more than it lists, so only the real request can be refused.
    let sizes =
        machines.connection.offers(region.as_deref(), ReadPrices::Never).await?.into_sizes();
    let listed = sizes.iter().find(|it| it.id.eq_ignore_ascii_case(&size));
    if listed.is_none() && !sizes.is_empty() {
        app.warn(unknown_name("size", &size, sizes.iter().map(|it| it.id.as_str())).message);
    }
    let fields = json!({
        "cluster": cluster, "size": listed.map_or(json!({"id": size}), |it| json!(it)),
        "region": region, "image": image, "spot": spot, "labels": labels, "settings": settings,
        "firewall": firewall,
    });
    app.changes.note(Action::Create, "machine", name, fields);
    Ok(())
}

impl Create {
    fn order(self, app: &App, machines: &Machines, cluster: Name) -> Result<Order> {
        let manifest = machines.connection.manifest();
        // A request that is in the journal must be repeatable as it was.
        let is_new = machines.journal.entry(&cluster, &self.name)?.is_none();
        for (is_given, field, ability) in [
            (self.spot, &["spot"], Ability::Spot),
            (!self.labels.is_empty(), &["labels"], Ability::Labels),
            (self.private_address, &["privateAddress"], Ability::PrivateAddress),
        ] {
            if is_given && is_new {
                require_ability(manifest, ability, field)?;
            }
        }
        let mut request = CreateRequest::new(self.name, cluster, self.size.trim());
        (request.pool, request.region, request.image) = (self.pool, self.region, self.image);
        (request.spot, request.settings, request.labels) = (self.spot, self.settings, self.labels);
        (request.multi_site, request.private_address) = (self.multi_site, self.private_address);
        (request.control_plane_cidrs, request.authorized_keys) =
            (self.control_plane, self.ssh_keys);
        let mut identity_file = self.identity_file;
        if request.authorized_keys.is_empty() {
            let (path, public) = app.home()?.ssh_key()?;
            (request.authorized_keys, identity_file) = (vec![public], Some(path));
        }
        // The journal is JSON, which cannot hold a path that is not text.
        let identity_file = identity_file.filter(|path| path.to_str().is_some());
        let (open_ports, own_user_data) = (self.open_ports, self.user_data);
        Ok(Order { open_ports, own_user_data, identity_file, ..Order::new(request) })
    }
}

/// Reads one machine. One that does not exist has the state `gone`.
#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Get {
    pub scope: Scope,
    /// Its id or its name.
    pub machine: String,
    /// Takes `machine` as an id, even if it is also a name.
    #[serde(default)]
    pub id: bool,
}

impl Operation for Get {
    type Response = Machine;

    async fn run(self, app: &App) -> Result<Machine> {
        match self.scope.find(app, &self.machine, self.id).await? {
            (machines, Ok(mut target)) => machines.get(&mut target).await,
            (_, Err(unknown)) => {
                app.warn_of(unknown.code, unknown.message);
                let mut machine = Machine::default();
                (machine.name, machine.state) = (self.machine, State::Gone);
                Ok(machine)
            }
        }
    }
}

/// Lists a cluster's machines that may still bill.
#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct List {
    pub scope: Scope,
    pub pool: Option<Name>,
    /// By default, the connection's region and every one that was created in.
    pub region: Option<String>,
}

impl Operation for List {
    type Response = Vec<Machine>;

    async fn run(self, app: &App) -> Result<Vec<Machine>> {
        let (machines, cluster) = self.scope.open(app)?;
        let listed = machines.list(&cluster, self.pool, self.region.as_deref()).await?;
        let unreadable = machines.journal.entries(&cluster)?.into_iter().filter_map(Result::err);
        for error in unreadable.chain(machines.check_credentials().await.err()) {
            app.warn_of(error.code, error.message);
        }
        for same in listed.chunk_by(|a, b| a.name == b.name).filter(|same| same.len() > 1) {
            let (name, ids) = (&same[0].name, Vec::from_iter(same.iter().map(|it| it.id.as_str())));
            app.warn(format!(
                "several machines are named {name}, and each bills: {}",
                ids.join(", ")
            ));
        }
        let others = machines.journal.clusters().unwrap_or_default().into_iter();
        let others: Vec<String> = others.filter(|it| *it != cluster).map(Into::into).collect();
        if self.scope.cluster.is_none() && !others.is_empty() {
            app.note(format!("Other clusters of this connection: {}.", others.join(", ")));
        }
        Ok(listed)
    }
}

/// Deletes a machine with its disk and its address.
#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Delete {
    pub scope: Scope,
    /// Its id or its name.
    pub machine: String,
    /// Takes `machine` as an id, even if it is also a name.
    #[serde(default)]
    pub id: bool,
    /// Takes one step. Something may bill until the state is `gone`.
    #[serde(default)]
    pub no_wait: bool,
    pub consent: Option<String>,
}

impl Operation for Delete {
    type Response = Machine;

    async fn run(self, app: &App) -> Result<Machine> {
        let limit = app.timeout.unwrap_or(LIMIT);
        let (machines, target) =
            within(limit, self.scope.find(app, &self.machine, self.id)).await?;
        let mut target = target.map_err(|unknown| unknown.advise("Nothing was deleted."))?;
        if target.record.may_bill() {
            let record = &target.record;
            let token =
                if target.is_journaled { Some(record.attempt.label()) } else { record.id() };
            let effect = Effect::DeleteMachine { machine: target.to_string() };
            app.changes.require_consent(
                self.consent.as_deref(),
                token.unwrap_or_default().to_owned(),
                effect,
            )?;
        }
        if app.changes.is_dry_run()
            && within(limit, machines.get(&mut target)).await?.state != State::Gone
        {
            app.changes.note(Action::Delete, "machine", &target, Value::Null);
        }
        app.changes.end_dry_run()?;
        app.observer.waiting(&format!("deleting {target}"));
        let left = self.scope.left(target.record.id().unwrap_or(&self.machine));
        let goes_on = |wait: &Wait| !self.no_wait || matches!(wait, Wait::Error(..));
        let deleted = within(limit, machines.delete_while(&mut target, limit, goes_on)).await;
        if deleted.map_err(|error| error.code(left.clone()))? {
            let patience = if self.no_wait { Duration::ZERO } else { FIREWALL_PATIENCE.min(limit) };
            machines.remove_unused_firewalls(patience).await;
            return Ok(target.as_machine(State::Gone));
        }
        app.warn_of(left, format!("{target} is not gone yet"));
        Ok(target.as_machine(State::Terminating))
    }
}
