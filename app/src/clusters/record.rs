//! All that is known of a cluster. A step is written here before it is taken, or once it is done.

use std::collections::BTreeMap;
use std::time::Duration;

use geass_model::{Name, Timestamp, unknown_name};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::spec::Spec;
use super::sweep::Account;
use crate::crypto::random_hex;
use crate::ssh::{KeyPair, new_key_pair};
use crate::store::ClusterLock;
use crate::{App, Code, Error, Kind, Result};

const LIMIT: Duration = Duration::from_secs(45 * 60);

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum State {
    Creating,
    Ready,
    Upgrading,
    Deleting,
}

/// It has no `Debug`, and is never printed: it holds the secrets.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Record {
    pub spec: Spec,
    /// What its machines are labelled with. No other cluster has it, whatever its name.
    pub identity: Name,
    pub state: State,
    pub token: String,
    pub agent_token: String,
    pub ssh_key: KeyPair,
    /// During a rotation, the key that a server may still have.
    pub previous_ssh_key: Option<KeyPair>,
    pub servers: Vec<Server>,
    /// The release that every server is to run. In the file, `version` is the format's.
    #[serde(rename = "k3sVersion")]
    pub version: Option<String>,
    /// Set before the operator is installed: from then on it may buy machines.
    pub operator: Option<InstalledOperator>,
    /// `None` where the pool chooses.
    pub pool_size: Option<String>,
    /// Set before the pool is made.
    pub has_pool: bool,
    /// The nodes that an upgrade has yet to roll, by pool.
    pub rolls: BTreeMap<Name, Vec<Name>>,
    /// Where a delete looks for machines. The cluster itself cannot say so once its servers are gone.
    pub accounts: Vec<Account>,
    /// No request of the operator reaches a cloud later than this.
    pub quiet_at: Option<Timestamp>,
}

#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Server {
    pub name: Name,
    /// `None` for the user's own.
    pub size: Option<String>,
    pub machine: Option<ServerMachine>,
    /// What it runs, once K3s has started.
    pub version: Option<String>,
    /// The operator's image that it has.
    pub image: Option<String>,
}

#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct ServerMachine {
    pub id: String,
    pub address: std::net::Ipv4Addr,
    /// The one in its user data.
    pub first_host_key: String,
    /// The one that replaced it.
    pub host_key: Option<String>,
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct InstalledOperator {
    pub image: String,
    pub is_from_registry: bool,
    /// Of the Geass that wrote its manifests.
    pub release: String,
}

impl Record {
    pub fn new(spec: Spec) -> Result<Self> {
        let server = |number| {
            let name = format!("{}-server-{number}", spec.name).parse()?;
            Ok(Server { name, size: None, machine: None, version: None, image: None })
        };
        Ok(Self {
            identity: format!("{}-{}", spec.name, random_hex(4)).parse()?,
            state: State::Creating,
            token: random_hex(32),
            agent_token: random_hex(32),
            ssh_key: new_key_pair()?,
            previous_ssh_key: None,
            servers: (1..=spec.servers.count).map(server).collect::<Result<_>>()?,
            version: spec.version.clone(),
            operator: None,
            pool_size: None,
            has_pool: false,
            rolls: BTreeMap::new(),
            accounts: Vec::new(),
            quiet_at: None,
            spec,
        })
    }

    pub fn read(app: &App, name: &Name) -> Result<Self> {
        let clusters = app.home()?.clusters();
        let unknown = || {
            let names = clusters.names()?;
            Err(unknown_name("cluster", name.as_str(), names.iter().map(Name::as_str)).into())
        };
        clusters.record(name)?.map_or_else(unknown, Ok)
    }

    /// Where a server is reached, once it has an address.
    pub fn host(&self, server: &Server) -> Option<String> {
        let own = self.spec.servers.existing.as_ref().map(|it| it.address.clone());
        own.or(server.machine.as_ref().map(|it| it.address.to_string()))
    }

    pub fn url(&self, server: &Server) -> Option<String> {
        let (host, port) = (self.host(server)?, super::spec::API.first);
        Some(match host.contains(':') {
            true => format!("https://[{host}]:{port}"),
            false => format!("https://{host}:{port}"),
        })
    }

    /// Fails unless it is Ready, or in that other state.
    pub fn require_ready_or(&self, state: State) -> Result<()> {
        let doing = match self.state {
            now if now == state => return Ok(()),
            State::Ready => return Ok(()),
            State::Creating => "create",
            State::Upgrading => "upgrade",
            State::Deleting => "delete",
        };
        let name = self.spec.name.to_string();
        let error = Error::conflict(format!("the {doing} of the cluster {name} is not finished"));
        Err(error.code(Code::ClusterUnfinished { cluster: name, operation: doing.into() }))
    }
}

/// A cluster that this process alone may change.
pub(super) struct Cluster {
    /// With the local connections, whatever the default store is.
    pub app: App,
    pub record: Record,
    pub files: ClusterLock,
}

impl Cluster {
    pub fn open(app: &App, name: &Name) -> Result<Self> {
        // First, so that a mistyped name leaves no lock.
        Record::read(app, name)?;
        let files = app.home()?.clusters().lock(name)?;
        Ok(Self { app: app.local(), record: Record::read(app, name)?, files })
    }

    pub fn save(&self) -> Result<()> {
        self.files.save(&self.record)
    }

    pub fn report(&self, step: impl AsRef<str>) {
        self.app.observer.waiting(step.as_ref());
    }
}

/// Runs the steps of an `operation` within the time limit. A failure says how to go on.
pub(super) async fn resumable<T>(
    app: &App,
    (name, operation): (&Name, &'static str),
    steps: impl Future<Output = Result<T>>,
) -> Result<T> {
    let limit = app.timeout.unwrap_or(LIMIT);
    let timed_out = |_| Err(Error::new(Kind::Timeout, format!("not done after {limit:?}")));
    let ended = tokio::time::timeout(limit, steps).await.unwrap_or_else(timed_out);
    ended.map_err(|error| match error.code {
        Code::Fields(_) | Code::MachinesNotVisible(_) => error,
        _ => error.code(Code::ClusterUnfinished {
            cluster: name.to_string(),
            operation: operation.into(),
        }),
    })
}
