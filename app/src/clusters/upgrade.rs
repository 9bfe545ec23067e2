//! Brings a cluster to this Geass and to a newer K3s: the operator, each server in turn, then the pools.

use std::collections::BTreeMap;

use geass_model::Name;
use geass_operator::join::Release;
use geass_resources::GeassNode;
use kube::ResourceExt;
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::json;

use super::operator::{Operator, OperatorSource, RELEASE};
use super::plan::check_arch;
use super::record::{Cluster, State, resumable};
use super::spec::k3s_version;
use super::view::ClusterView;
use crate::changes::Action;
use crate::consent::Effect;
use crate::nodes::departure::Workloads;
use crate::{App, Error, Operation, Result, pools};

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Upgrade {
    pub name: Name,
    /// A release of K3s. Left out, only the operator changes.
    pub version: Option<String>,
    #[serde(default)]
    pub operator: OperatorSource,
    pub consent: Option<String>,
}

fn numbers(version: &str) -> Option<[u32; 4]> {
    Release::parse(version).map(|it| [it.major, it.minor, it.patch, it.build])
}

/// Kubernetes cannot go back, and takes one minor version at a time.
fn check_step(from: &str, to: &str) -> Result<()> {
    let Some((old, new)) = numbers(from).zip(numbers(to)) else { return Ok(()) };
    if new < old {
        return Err(Error::invalid(format!("a server runs {from}, and cannot go back to {to}")));
    }
    if new[0] != old[0] || new[1] > old[1] + 1 {
        let next = format!("v{}.{}", old[0], old[1] + 1);
        let message = format!("a server runs {from}, so upgrade to a release of {next} first");
        return Err(Error::invalid(message));
    }
    Ok(())
}

impl Operation for Upgrade {
    type Response = ClusterView;

    async fn run(self, app: &App) -> Result<ClusterView> {
        let mut cluster = Cluster::open(app, &self.name)?;
        let record = &cluster.record;
        record.require_ready_or(State::Upgrading)?;
        let given = self.version.as_deref().map(k3s_version).transpose()?;
        let version = given.or(record.version.clone()).unwrap_or_default();
        let running = Vec::from_iter(record.servers.iter().filter_map(|it| it.version.as_deref()));
        running.iter().try_for_each(|from| check_step(from, &version))?;
        let installed = record.operator.as_ref();
        if let Some(newer) = installed.filter(|it| numbers(&it.release) > numbers(RELEASE)) {
            let message =
                format!("the cluster has Geass {}; upgrade this one first", newer.release);
            return Err(Error::conflict(message));
        }
        let provider = cluster.app.home()?.connections().get(&record.spec.connection)?.provider;
        let operator = self.operator.prepare(app.driver(&provider)?, installed)?;

        let is_resumed =
            record.state == State::Upgrading && record.version.as_ref() == Some(&version);
        if !is_resumed {
            let from =
                running.into_iter().min_by_key(|it| numbers(it)).unwrap_or_default().to_owned();
            if from == version && installed == Some(&operator.installed) {
                app.note("It runs that version of K3s, and this Geass.");
                cluster.record.version = Some(version);
                cluster.record.state = State::Ready;
                cluster.record.rolls.clear();
                cluster.save()?;
                return ClusterView::new(app, &cluster.record);
            }
            cluster.plan_upgrade(from, version, &operator, self.consent.as_deref()).await?;
        }
        let fields =
            json!({"version": cluster.record.version, "operator": operator.installed.image});
        app.changes.note(Action::Update, "cluster", &self.name, fields);
        app.changes.end_dry_run()?;
        cluster.save()?;
        resumable(app, (&self.name, "upgrade"), cluster.upgrade(&operator)).await?;
        ClusterView::new(app, &cluster.record)
    }
}

impl Cluster {
    /// Only the nodes that the user is shown are rolled.
    async fn plan_upgrade(
        &mut self,
        from: String,
        to: String,
        operator: &Operator,
        consent: Option<&str>,
    ) -> Result<()> {
        self.report("checking the servers");
        for server in &self.record.servers {
            let login = self.record.log_in(server).await?;
            let arch = login.inspect().await.map_err(server.failed())?;
            check_arch(server.name.as_str(), &arch, operator.arch)?;
        }
        let (mut rolls, mut nodes) = (BTreeMap::<Name, Vec<Name>>::new(), Vec::new());
        if from != to {
            let workloads = Workloads::read(&self.inside().await?.kubernetes().await?).await?;
            let is_machine = |it: &&GeassNode| it.spec.cloud.is_some() && !it.is_deleted();
            for node in workloads.objects.members.iter().filter(is_machine) {
                let Some(pool) = node.pool() else { continue };
                rolls.entry(pool.parse()?).or_default().push(node.name_any().parse()?);
                nodes.push(workloads.departure(node));
            }
        }
        let (name, image) = (self.record.spec.name.to_string(), operator.installed.image.clone());
        let token = json!([self.record.identity, to, image, rolls]).to_string();
        let effect = Effect::UpgradeCluster { name, from, to: to.clone(), image, nodes };
        self.app.changes.require_consent(consent, token, effect)?;
        (self.record.state, self.record.version, self.record.rolls) =
            (State::Upgrading, Some(to), rolls);
        Ok(())
    }

    async fn upgrade(&mut self, operator: &Operator) -> Result<()> {
        self.import_image(operator).await?;
        for index in 0..self.record.servers.len() {
            self.upgrade_server(index).await?;
        }
        // K3s renews an old certificate when it starts.
        self.fetch_kubeconfig().await?;
        let inside = self.inside().await?;
        self.install_operator(&inside, operator).await?;
        self.describe_to_operator(&inside).await?;
        for (pool, nodes) in self.record.rolls.clone() {
            self.report(format!("rolling the pool {pool}"));
            pools::roll_agreed(&inside, &nodes).await?;
            self.record.rolls.remove(&pool);
            self.save()?;
        }
        self.record.state = State::Ready;
        self.save()
    }

    async fn upgrade_server(&mut self, index: usize) -> Result<()> {
        let (record, server) = (&self.record, &self.record.servers[index]);
        if server.version == record.version {
            return Ok(());
        }
        // With one server down, a restart of another would take etcd's majority.
        for other in record.servers.iter().filter(|it| it.name != server.name) {
            let checked = record.log_in(other).await?.check_ready().await.map_err(other.failed());
            checked.map_err(|it| it.advise(format!("So {} is not restarted.", server.name)))?;
        }
        let login = record.log_in(server).await?;
        // One that an earlier try left stopped has its snapshot.
        if index == 0 && login.check_ready().await.is_ok() {
            self.report(format!("{}: saving a snapshot of etcd", server.name));
            login.save_snapshot().await.map_err(server.failed())?;
        }
        self.report(format!("{}: upgrading K3s", server.name));
        let version = login.start(record.version.as_deref()).await.map_err(server.failed())?;
        if record.version.as_ref() != Some(&version) {
            return Err(Error::conflict(format!("{} still runs {version}", server.name)));
        }
        drop(login);
        self.record.servers[index].version = Some(version);
        self.save()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_upgrade_goes_forward_by_at_most_one_minor_version() {
        for (to, is_allowed) in [
            ("v1.34.9+k3s2", true),
            ("v1.34.10+k3s1", true),
            ("v1.35.0+k3s1", true),
            ("v1.34.9+k3s1", false),
            ("v1.33.12+k3s1", false),
            ("v1.36.0+k3s1", false),
            ("v2.0.0+k3s1", false),
        ] {
            assert_eq!(check_step("v1.34.9+k3s2", to).is_ok(), is_allowed, "{to}");
        }
    }
}
