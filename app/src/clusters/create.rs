//! From a connection to a cluster whose pool autoscales.

use geass_model::ErrorKind;
use geass_resources::{GeassNodePool, PoolPhase};
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::json;

use super::operator::{Operator, OperatorSource};
use super::plan;
use super::record::{Cluster, Record, State, resumable};
use super::spec::{ServerSettings, Spec};
use super::view::ClusterView;
use crate::changes::Action;
use crate::connections::Store;
use crate::connections::cluster::ClusterStore;
use crate::consent::Effect;
use crate::crypto::sha256;
use crate::kubernetes::Kubernetes;
use crate::machines::Machines;
use crate::{App, Code, Error, Operation, Result, pools};

/// Makes a cluster. Sent again, it goes on from where it stopped.
#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Create {
    pub spec: Spec,
    #[serde(default)]
    pub operator: OperatorSource,
    pub consent: Option<String>,
}

impl Operation for Create {
    type Response = ClusterView;

    async fn run(self, app: &App) -> Result<ClusterView> {
        let (app, spec) = (app.local(), self.spec.checked()?);
        let (home, name) = (app.home()?, spec.name.clone());
        let cloud = Machines::open(&app, &spec.connection)?;
        let _in_use = home.connections().hold(&spec.connection)?;
        let files = home.clusters().lock(&name)?;
        let earlier: Option<Record> = home.clusters().record(&name)?;
        if let Some(record) = earlier.as_ref().filter(|it| it.state != State::Creating) {
            record.require_ready_or(State::Upgrading)?;
            if record.spec != spec {
                return Err(other_options(record));
            }
            app.note(format!("The cluster {name} already exists."));
            return ClusterView::new(&app, record);
        }
        let driver = app.driver(&cloud.connection.manifest().id)?;
        let installed = earlier.as_ref().and_then(|it| it.operator.as_ref());
        let operator = self.operator.prepare(driver, installed)?;
        let request = Request { app: &app, cloud: &cloud, operator: &operator };
        let record = match earlier.map(|it| it.if_begun(&cloud)).transpose()?.flatten() {
            Some(record) if record.spec == spec => record,
            begun => request.approved(spec, begun, self.consent.as_deref()).await?,
        };
        for server in record.servers.iter().filter(|it| it.size.is_some() && it.machine.is_none()) {
            app.changes.note(Action::Create, "machine", &server.name, json!({"size": server.size}));
        }
        app.changes.note(
            Action::Create,
            "cluster",
            &name,
            json!({"connection": record.spec.connection}),
        );
        app.changes.end_dry_run()?;
        let mut cluster = Cluster { app: app.clone(), record, files };
        cluster.save()?;
        resumable(&app, (&name, "create"), cluster.create(&cloud, &operator)).await?;
        ClusterView::new(&app, &cluster.record)
    }
}

fn other_options(record: &Record) -> Error {
    let name = record.spec.name.to_string();
    let error = Error::conflict(format!("the cluster {name} already exists with other options"));
    error.code(match record.state {
        State::Creating => Code::ClusterUnfinished { cluster: name, operation: "create".into() },
        _ => Code::ClusterExists(name),
    })
}

impl Record {
    /// `None` if the cloud has refused every server, so that nothing holds the next request to this one.
    fn if_begun(self, cloud: &Machines) -> Result<Option<Self>> {
        let is_begun = self.spec.connection != *cloud.name()
            || self.spec.servers.existing.is_some()
            || self.servers.iter().any(|server| server.machine.is_some())
            || !cloud.journal.entries(&self.identity)?.is_empty();
        Ok(is_begun.then_some(self))
    }

    /// A size may have sold out, and the pool comes last.
    fn may_become(&self, spec: &Spec) -> bool {
        let servers =
            ServerSettings { size: spec.servers.size.clone(), ..self.spec.servers.clone() };
        let pool = if self.has_pool { &self.spec.pool } else { &spec.pool }.clone();
        Spec { servers, pool, ..self.spec.clone() } == *spec
    }
}

struct Request<'a> {
    app: &'a App,
    cloud: &'a Machines,
    operator: &'a Operator,
}

impl Request<'_> {
    /// The record of a plan that the user has agreed to.
    async fn approved(
        &self,
        spec: Spec,
        begun: Option<Record>,
        consent: Option<&str>,
    ) -> Result<Record> {
        let mut record = match begun {
            Some(record) if !record.may_become(&spec) => return Err(other_options(&record)),
            Some(record) => Record { spec, ..record },
            None => Record::new(spec)?,
        };
        let (spec, arch) = (&record.spec, self.operator.arch);
        let plan = plan::make(self.app, spec, &self.cloud.connection, arch).await?;
        if let Some((server, own)) = record.servers.first().zip(spec.servers.existing.as_ref()) {
            let found = record.log_in(server).await?.inspect().await.map_err(server.failed())?;
            plan::check_arch(&own.address, &found, arch)?;
        }
        for server in &mut record.servers {
            if self.cloud.journal.entry(&record.identity, &server.name)?.is_none() {
                server.size = plan.server_size.as_ref().map(|size| size.id.clone());
            }
        }
        record.pool_size.clone_from(&plan.pool_size);
        let token = sha256(&json!([spec, plan]).to_string());
        self.app.changes.require_consent(consent, token, Effect::CreateCluster(Box::new(plan)))?;
        Ok(record)
    }
}

impl Cluster {
    async fn create(&mut self, cloud: &Machines, operator: &Operator) -> Result<()> {
        let machines = self.buy_servers(cloud).await?;
        let rules = self.open_firewall(cloud, &machines).await?;
        self.secure_servers(cloud, &machines, &rules).await?;
        self.install_k3s(&rules).await?;
        self.import_image(operator).await?;
        self.fetch_kubeconfig().await?;
        let inside = self.inside().await?;
        self.install_operator(&inside, operator).await?;
        self.describe_to_operator(&inside).await?;
        self.copy_connection(&inside).await?;
        self.add_pool(cloud, &inside).await?;
        self.record.state = State::Ready;
        self.save()
    }

    async fn copy_connection(&self, inside: &App) -> Result<()> {
        self.report("copying the connection");
        let (name, store) = (&self.record.spec.connection, ClusterStore::open(inside).await?);
        let saved = self.app.home()?.connections().get(name)?;
        match store.check_free(name).await {
            Ok(()) => store.add(name, &saved).await?,
            // An earlier try may have stopped before the Secret, or have had other credentials.
            Err(Error { code: Code::ConnectionExists(_), .. }) => {
                store.update(name, &store.get(name).await?, &saved).await?;
            }
            Err(error) => return Err(error),
        }
        store.verify(name).await
    }

    async fn add_pool(&mut self, cloud: &Machines, inside: &App) -> Result<()> {
        self.report("adding the pool");
        self.record.has_pool = true;
        self.save()?;
        let (record, spec) = (&self.record, &self.record.spec);
        // So that the connection is not removed while the pool has machines, even with no server there.
        let region = spec.region.as_deref().or(cloud.connection.default_region());
        cloud
            .journal
            .remember(&record.identity, cloud.connection.manifest().choose_region(region)?)?;
        let edit = plan::pool(spec, record.pool_size.as_deref());
        match (pools::Create { name: spec.pool.name.parse()?, pool: edit }).run(inside).await {
            Ok(_) | Err(Error { code: Code::PoolExists(_), .. }) => {}
            Err(error) => return Err(error),
        }
        let kubernetes = inside.kubernetes().await?;
        let status = |pool: &GeassNodePool| pool.status.clone().unwrap_or_default();
        let is_paused = |pool: &GeassNodePool| status(pool).phase == Some(PoolPhase::Paused);
        let waits = |pool: &GeassNodePool| {
            let now = status(pool);
            let is_ready = now.phase == Some(PoolPhase::Ready)
                || (now.ready_nodes > 0 && now.ready_nodes >= pool.spec.min_nodes);
            let text = format!("waiting for the pool: {}", now.message);
            (!is_ready && !is_paused(pool)).then(|| text.trim_end_matches(": ").to_owned())
        };
        let pool: GeassNodePool = kubernetes.get(&spec.pool.name).await?;
        let pool = kubernetes.wait_until(&pool, Kubernetes::MACHINE_LIMIT, waits).await?;
        if is_paused(&pool) {
            let message = format!("the pool's machines do not join: {}", status(&pool).message);
            return Err(Error::new(ErrorKind::Unavailable, message));
        }
        Ok(())
    }
}
