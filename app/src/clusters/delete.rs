//! Deletes a cluster and all that it bought. The operator is stopped first, or it would buy again.

use std::collections::BTreeSet;
use std::time::Duration;

use geass_host::{Clock, SystemClock};
use geass_model::{Name, Timestamp};
use geass_resources::{GeassCloudConnection, GeassNode, marks};
use k8s_openapi::api::apps::v1::Deployment;
use k8s_openapi::api::core::v1::{PersistentVolume, Pod};
use kube::ResourceExt;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::record::{Cluster, State, resumable};
use super::sweep::{Account, delete_journaled};
use crate::changes::Action;
use crate::connections::Store;
use crate::connections::cluster::ClusterStore;
use crate::consent::Effect;
use crate::machines::Machines;
use crate::store::UnusedFirewall;
use crate::{App, Error, Operation, Result};

/// The operator takes ten seconds. A pod on a dead server never ends.
const STOP_LIMIT: Duration = Duration::from_secs(45);

/// It needs no answer from the cluster.
#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Delete {
    pub name: Name,
    /// Forgets the cluster even if a connection of its own, or the user's server, is out of reach.
    #[serde(default)]
    pub force: bool,
    pub consent: Option<String>,
}

#[derive(Serialize, JsonSchema)]
pub struct Deleted {
    pub name: Name,
    /// Those that this request deleted.
    pub machines: BTreeSet<String>,
}

impl Operation for Delete {
    type Response = Deleted;

    async fn run(self, app: &App) -> Result<Deleted> {
        let mut cluster = Cluster::open(app, &self.name)?;
        let cloud = Machines::open(&cluster.app, &cluster.record.spec.connection)?;
        let token = cluster.record.identity.to_string();
        let is_agreed =
            cluster.record.state == State::Deleting || self.consent.as_ref() == Some(&token);
        if !is_agreed || app.changes.is_dry_run() {
            app.changes.require_consent(None, token, cluster.loss().await?)?;
            app.changes.note(Action::Delete, "cluster", &self.name, Value::Null);
        }
        app.changes.end_dry_run()?;
        cluster.record.state = State::Deleting;
        cluster.save()?;
        let steps = cluster.delete(&cloud, self.force);
        let machines = resumable(app, (&self.name, "delete"), steps).await?;
        Ok(Deleted { name: self.name, machines })
    }
}

impl Cluster {
    /// `None` if no operator was ever installed, or the API is dead.
    async fn reach_operator(&self) -> Option<App> {
        self.record.operator.as_ref()?;
        self.report("asking the cluster where its machines are");
        self.inside().await.map_err(|error| self.app.note(error.message)).ok()
    }

    /// What a person is asked about.
    async fn loss(&self) -> Result<Effect> {
        let (inside, record) = (self.reach_operator().await, &self.record);
        let (mut machines, mut volumes) = (BTreeSet::new(), Vec::new());
        for account in self.accounts(inside.as_ref()).await?.0 {
            let found = account.machines(&self.app, &record.identity).await;
            let found = found.map_err(|it| self.app.warn(format!("{}: {it}", account.connection)));
            machines.extend(found.into_iter().flatten().map(|(_, machine)| machine.name));
        }
        if let Some(inside) = inside {
            let all = inside.kubernetes().await?.list::<PersistentVolume>().await;
            let disks = all.into_iter().flatten().filter_map(|volume| volume.spec?.csi);
            volumes.extend(disks.map(|it| format!("{} ({})", it.volume_handle, it.driver)));
        }
        Ok(Effect::DeleteCluster {
            name: record.spec.name.to_string(),
            machines: machines.into_iter().collect(),
            own_server: record.spec.servers.existing.as_ref().map(|it| it.address.clone()),
            volumes,
        })
    }

    /// The cluster's own connection, with the firewall of its first pool.
    fn first_account(&self) -> Account {
        let (record, spec) = (&self.record, &self.record.spec);
        let mut account = Account::local(spec.connection.clone(), &record.identity);
        account.places.values_mut().for_each(|regions| regions.extend(spec.region.clone()));
        account.firewalls.extend(record.has_pool.then(|| UnusedFirewall {
            cluster: record.identity.clone(),
            name: marks::firewall(Some(&spec.pool.name), "").parse().ok(),
            region: spec.region.clone(),
            settings: spec.settings.clone(),
            retried: false,
        }));
        account
    }

    /// Where to look. If the cluster said so itself, also when its last request can land.
    async fn accounts(&self, inside: Option<&App>) -> Result<(Vec<Account>, Option<Timestamp>)> {
        if let Some(inside) = inside {
            match self.survey(inside).await {
                Ok((accounts, quiet_at)) => return Ok((accounts, Some(quiet_at))),
                Err(error) => self.app.note(error.message),
            }
        }
        let (mut first, identity) = (self.first_account(), &self.record.identity);
        if self.record.operator.is_none() {
            return Ok((vec![first], None));
        }
        self.app.warn(format!(
            "the cluster cannot say which connections it has, so every local one is searched. In any \
             other account, look for machines labelled geass-cluster={identity}"
        ));
        first.everywhere = true;
        let mut others = self.app.home()?.connections().names()?;
        others.retain(|name| *name != first.connection);
        let guess =
            |name| Account { everywhere: true, is_guess: true, ..Account::local(name, identity) };
        Ok(([first].into_iter().chain(others.into_iter().map(guess)).collect(), None))
    }

    async fn survey(&self, inside: &App) -> Result<(Vec<Account>, Timestamp)> {
        let (store, local) = (ClusterStore::open(inside).await?, self.app.home()?.connections());
        let nodes: Vec<GeassNode> = store.kubernetes.list().await?;
        let (mut accounts, mut quiet_at) = (vec![self.first_account()], Timestamp::from_millis(0));
        for connection in store.kubernetes.list::<GeassCloudConnection>().await? {
            let name: Name = connection.name_any().parse()?;
            let saved = store.get(&name).await?;
            let is_local = local.get(&name).is_ok_and(|it| it.fingerprint() == saved.fingerprint());
            let mut account = match is_local && name == self.record.spec.connection {
                true => accounts.remove(0),
                false => Account::local(name.clone(), &self.record.identity),
            };
            account.saved = Some(saved).filter(|_| !is_local);
            let places = connection.status.into_iter().flat_map(|status| status.places);
            let mut places = Vec::from_iter(places.map(|it| (it.cluster, it.region)));
            for node in &nodes {
                let Some((spec, machine)) = node.spec.cloud.as_ref().zip(node.machine()) else {
                    continue;
                };
                if spec.connection_ref == name.as_str() {
                    quiet_at = quiet_at.max(machine.attempt.sent_by.unwrap_or(quiet_at));
                    places.push((machine.cluster.clone(), machine.region.clone()));
                    account.firewalls.push(UnusedFirewall {
                        cluster: machine.cluster.clone(),
                        name: machine.firewall.clone(),
                        region: machine.region.clone(),
                        settings: spec.settings.clone(),
                        retried: false,
                    });
                }
            }
            account.firewalls.dedup();
            // One that never led to a machine may be only for a firewall, or never have worked.
            account.is_guess = places.is_empty() && name != self.record.spec.connection;
            for (identity, region) in places {
                account.places.entry(identity).or_default().extend(region);
            }
            accounts.push(account);
        }
        Ok((accounts, quiet_at))
    }

    async fn stop_operator(&self, inside: &App) -> Result<()> {
        self.report("stopping the operator");
        let kubernetes = inside.kubernetes().await?;
        if kubernetes.find::<Deployment>(geass_operator::NAME).await?.is_some() {
            let stop = |it: &mut Deployment| {
                it.spec.get_or_insert_default().replicas = Some(0);
                Ok(())
            };
            kubernetes.change(geass_operator::NAME, stop).await?;
        }
        let is_operator = |pod: &Pod| pod.labels().values().any(|it| it == geass_operator::NAME);
        while kubernetes.list::<Pod>().await?.iter().any(is_operator) {
            tokio::time::sleep(Duration::from_millis(500)).await;
        }
        Ok(())
    }

    /// Notes all that the rest of the delete needs, while the cluster can still be asked.
    async fn prepare_delete(&mut self) -> Result<()> {
        let inside = self.reach_operator().await;
        let mut is_stopped = false;
        if let Some(inside) = &inside {
            let stop = tokio::time::timeout(STOP_LIMIT, self.stop_operator(inside));
            is_stopped = matches!(stop.await, Ok(Ok(())));
        }
        let (accounts, quiet_at) = self.accounts(inside.as_ref()).await?;
        let never_ran = self.record.operator.is_none().then(|| Timestamp::from_millis(0));
        self.record.accounts = accounts;
        self.record.quiet_at = quiet_at.filter(|_| is_stopped).or(never_ran);
        self.save()
    }

    async fn uninstall_own_server(&self) -> Result<()> {
        let own =
            self.record.servers.first().filter(|_| self.record.spec.servers.existing.is_some());
        let Some(server) = own else { return Ok(()) };
        self.report(format!("{}: uninstalling K3s", server.name));
        self.record.log_in(server).await?.uninstall().await.map_err(server.failed())
    }

    async fn delete(&mut self, cloud: &Machines, force: bool) -> Result<BTreeSet<String>> {
        cloud.check_credentials().await?;
        if self.record.accounts.is_empty() {
            self.prepare_delete().await?;
        }
        self.report("deleting the servers");
        let identity = self.record.identity.clone();
        let mut deleted = BTreeSet::from_iter(delete_journaled(cloud, &identity).await?);
        // The machines go in any case, so that they stop billing.
        let mut left = Vec::from_iter(self.uninstall_own_server().await.err().map(|it| it.message));
        let late = SystemClock.now().after(cloud.connection.late_write_limit());
        let quiet_at = self.record.quiet_at.unwrap_or(late);
        if left.is_empty() {
            self.record.quiet_at = Some(quiet_at);
            self.save()?;
        }
        for account in &self.record.accounts {
            let sweep =
                async |account: Account| account.sweep(&self.app, &identity, quiet_at).await;
            let name = &account.connection;
            let swept = match sweep(account.clone()).await {
                // The cluster's copy may have been revoked, or name a file in the operator's pod.
                Err(_)
                    if account.saved.is_some()
                        && self.app.home()?.connections().get(name).is_ok() =>
                {
                    sweep(Account { saved: None, ..account.clone() }).await
                }
                swept => swept,
            };
            match swept {
                Ok(machines) => deleted.extend(machines),
                Err(error) if account.is_guess => self.app.warn(format!("{name}: {error}")),
                Err(error) if *name == self.record.spec.connection => return Err(error),
                Err(error) => left.push(format!(
                    "{name}: {error}\nA local connection of that name would be used in its place."
                )),
            }
        }
        if !left.is_empty() && !force {
            let advice = "Send the request again once that is fixed. With `force`, the cluster is \
                          forgotten, and what is left may go on billing.";
            return Err(Error::conflict(left.join("\n")).advise(advice).fields(&["force"]));
        }
        left.iter().for_each(|why| self.app.warn(format!("this is left, and may bill: {why}")));
        self.files.erase().map(|()| deleted)
    }
}
