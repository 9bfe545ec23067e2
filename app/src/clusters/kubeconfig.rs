//! The administrator's kubeconfig. It lives in the store, so the user's own is never touched.

use std::path::PathBuf;
use std::time::Duration;

use geass_model::{ErrorKind, Name};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::record::{Cluster, Record, State};
use crate::kubernetes::Target;
use crate::store::{ClusterFile, ConnectionStore};
use crate::{App, Error, Kind, Operation, Result};

const ANSWER_LIMIT: Duration = Duration::from_secs(15);

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct GetKubeconfig {
    pub name: Name,
    /// Reads it from a server again. Its certificate lasts a year.
    #[serde(default)]
    pub refresh: bool,
}

#[derive(Serialize, JsonSchema)]
pub struct Kubeconfig {
    pub path: PathBuf,
    pub kubeconfig: String,
}

impl Operation for GetKubeconfig {
    type Response = Kubeconfig;

    async fn run(self, app: &App) -> Result<Kubeconfig> {
        let (clusters, record) = (app.home()?.clusters(), Record::read(app, &self.name)?);
        let read = || clusters.text(&self.name, ClusterFile::Kubeconfig);
        if self.refresh || read()?.is_none() {
            if record.servers.iter().all(|server| server.version.is_none()) {
                record.require_ready_or(State::Ready)?;
            }
            Cluster::open(app, &self.name)?.fetch_kubeconfig().await?;
        }
        let path = clusters.path(&self.name, ClusterFile::Kubeconfig);
        Ok(Kubeconfig { path, kubeconfig: read()?.unwrap_or_default() })
    }
}

impl Record {
    /// A context for each server. The first has the cluster's name.
    fn contexts(&self) -> impl Iterator<Item = (String, String)> {
        self.servers.iter().enumerate().filter_map(|(index, server)| {
            let name = if index == 0 { &self.spec.name } else { &server.name };
            Some((name.to_string(), self.url(server)?))
        })
    }

    /// Only the certificates are taken over: a kubeconfig can name a program to run here.
    fn kubeconfig(&self, of_server: &str) -> Option<Value> {
        let theirs: Value = serde_saphyr::from_str(of_server).ok()?;
        let text = |pointer| theirs.pointer(pointer)?.as_str();
        let authority = text("/clusters/0/cluster/certificate-authority-data")?;
        let user = json!({
            "client-certificate-data": text("/users/0/user/client-certificate-data")?,
            "client-key-data": text("/users/0/user/client-key-data")?,
        });
        let own = &self.spec.name;
        let both = self.contexts().map(|(name, url)| {
            let cluster = json!({"server": url, "certificate-authority-data": authority});
            let context = json!({"cluster": name, "user": own});
            (json!({"name": name, "cluster": cluster}), json!({"name": name, "context": context}))
        });
        let (clusters, contexts): (Vec<_>, Vec<_>) = both.unzip();
        Some(json!({
            "apiVersion": "v1", "kind": "Config", "current-context": own,
            "clusters": clusters, "contexts": contexts, "users": [{"name": own, "user": user}],
        }))
    }
}

impl Cluster {
    /// From the first server that answers.
    pub(super) async fn fetch_kubeconfig(&self) -> Result<()> {
        self.report("reading the kubeconfig");
        let mut read = Err(Error::conflict("the cluster has no server yet"));
        for server in &self.record.servers {
            read = async {
                self.record.log_in(server).await?.kubeconfig().await.map_err(server.failed())
            }
            .await;
            if read.is_ok() {
                break;
            }
        }
        let ours = self.record.kubeconfig(&read?).and_then(|it| serde_saphyr::to_string(&it).ok());
        let unusable = || Error::new(Kind::System, "the server's k3s.yaml has no certificates");
        self.files.write(ClusterFile::Kubeconfig, &ours.ok_or_else(unusable)?)
    }

    /// Operations on the cluster itself, through the first server whose API answers.
    pub(super) async fn inside(&self) -> Result<App> {
        let path =
            self.app.home()?.clusters().path(&self.record.spec.name, ClusterFile::Kubeconfig);
        let mut failure = "it has no server".to_owned();
        for (context, url) in self.record.contexts() {
            let app = self.app.with_target(Target {
                kubeconfig: Some(path.clone()),
                context: Some(context),
                namespace: None,
                store: Some(ConnectionStore::Kubernetes),
            });
            let ask = async {
                let kubernetes = app.kubernetes().await?;
                kubernetes.call(kubernetes.client.apiserver_version()).await
            };
            failure = match tokio::time::timeout(ANSWER_LIMIT, ask).await {
                Ok(Ok(_)) => return Ok(app),
                Ok(Err(error)) => error.message,
                Err(_) => format!("{url} gives no answer"),
            };
        }
        Err(Error::new(
            ErrorKind::Unavailable,
            format!("the cluster's API is out of reach: {failure}"),
        ))
    }
}
