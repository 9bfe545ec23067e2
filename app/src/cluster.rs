//! Tells the operator how nodes join the cluster.

use std::collections::BTreeMap;

use geass_model::{ErrorKind, Name, clean_text};
use geass_operator::default_identity;
use geass_operator::ssh::is_loopback;
use geass_resources::{ClusterSpec, ClusterStatus, ControlPlaneFirewall, GeassCluster, Reference};
use k8s_openapi::api::core::v1::Namespace;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use url::Url;

use crate::edit::{set_text, unless_empty};
use crate::kubernetes::Kubernetes;
use crate::{App, Error, Kind, Operation, Result};

/// Makes the `GeassCluster` and the Secret with the join token, or changes what is given of them.
#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Init {
    pub name: Name,
    pub server_url: Option<String>,
    pub token: Option<String>,
    pub k3s_version: Option<String>,
    pub multi_site: Option<bool>,
    pub firewall_connection: Option<String>,
    pub firewall_target: Option<String>,
    pub firewall_region: Option<String>,
    /// What the machines are labelled with. It never changes.
    pub identity: Option<Name>,
}

#[derive(Serialize, JsonSchema)]
pub struct Cluster {
    pub name: Name,
    pub spec: ClusterSpec,
    pub status: Option<ClusterStatus>,
}

impl Operation for Init {
    type Response = Cluster;

    async fn run(self, app: &App) -> Result<Cluster> {
        let kubernetes = app.kubernetes().await?;
        let GeassCluster { spec, status, .. } = match kubernetes.find(self.name.as_str()).await? {
            Some(existing) => self.update(&kubernetes, existing).await?,
            None => self.create(&kubernetes).await?,
        };
        if Url::parse(&spec.server_url).is_ok_and(|url| is_loopback(&url)) {
            app.warn(
                "the server's URL is a loopback address, so nodes will use the address that the \
                 control plane node registered under",
            );
        }
        Ok(Cluster { name: self.name, spec, status })
    }
}

impl Init {
    async fn create(&self, kubernetes: &Kubernetes) -> Result<GeassCluster> {
        let mut cluster = GeassCluster::new(self.name.as_str(), ClusterSpec::default());
        self.apply(&mut cluster.spec)?;
        if self.server_url.is_none() || self.token.is_none() {
            let message =
                format!("the cluster {} is new, so it needs `serverUrl` and `token`", self.name);
            return Err(Error::usage(message).fields(&["serverUrl", "token"]));
        }
        if cluster.spec.identity.is_none() {
            // A user who may not read it leaves the same choice to the operator.
            let system =
                kube::Api::<Namespace>::all(kubernetes.client.clone()).get("kube-system").await;
            let uid = system.ok().and_then(|it| it.metadata.uid);
            cluster.spec.identity = uid.map(|uid| {
                default_identity(&uid, kubernetes.namespace.as_str(), self.name.as_str())
            });
        }
        kubernetes.check_create(&cluster).await?;
        self.save_token(kubernetes).await?;
        match kubernetes.create(&cluster).await {
            Err(error) if error.kind == Kind::Call(ErrorKind::Conflict) => {
                self.update(kubernetes, kubernetes.get(self.name.as_str()).await?).await
            }
            created => created,
        }
    }

    async fn update(
        &self,
        kubernetes: &Kubernetes,
        mut existing: GeassCluster,
    ) -> Result<GeassCluster> {
        // A refusal must come before the token is replaced.
        self.apply(&mut existing.spec)?;
        self.save_token(kubernetes).await?;
        kubernetes
            .change(self.name.as_str(), |it: &mut GeassCluster| self.apply(&mut it.spec))
            .await
    }

    fn secret_name(&self) -> String {
        format!("{}-join-token", self.name)
    }

    async fn save_token(&self, kubernetes: &Kubernetes) -> Result<()> {
        let Some(token) = self.token.as_deref().map(clean_text) else { return Ok(()) };
        if token.is_empty() || !token.bytes().all(|byte| byte.is_ascii_graphic()) {
            let why = "a join token is one word of ASCII; the server has it in \
                       /var/lib/rancher/k3s/server/node-token";
            return Err(Error::invalid(why).in_field(&["token"]));
        }
        let values = BTreeMap::from([("token".to_owned(), token)]);
        kubernetes.save_secret(&self.secret_name(), &values).await.map(drop)
    }

    fn apply(&self, spec: &mut ClusterSpec) -> Result<()> {
        if let Some(wanted) = &self.identity {
            let identity = spec.identity.get_or_insert_with(|| wanted.to_string());
            if identity != wanted.as_str() {
                return Err(Error::conflict(format!(
                    "the cluster {} has the identity {identity}, which its machines are labelled \
                     with, so it cannot change; leave out `identity`",
                    self.name
                ))
                .fields(&["identity"]));
            }
        }
        if let Some(url) = &self.server_url {
            spec.server_url =
                server_url(url).map_err(|why| Error::usage(why).in_field(&["serverUrl"]))?;
        }
        if self.token.is_some() {
            spec.token_secret_ref = Reference::to(self.secret_name());
        }
        if let Some(version) = &self.k3s_version {
            let version =
                k3s_version(version).map_err(|why| Error::usage(why).in_field(&["k3sVersion"]));
            spec.version = unless_empty(&version?);
        }
        let network = &mut spec.network;
        network.multi_site = self.multi_site.unwrap_or(network.multi_site);
        network.control_plane_firewall = self.firewall(network.control_plane_firewall.take())?;
        Ok(())
    }

    fn firewall(&self, old: Option<ControlPlaneFirewall>) -> Result<Option<ControlPlaneFirewall>> {
        let mut firewall = old.unwrap_or_default();
        match self.firewall_connection.as_deref().map(unless_empty) {
            Some(None) => firewall = ControlPlaneFirewall::default(),
            Some(Some(name)) => firewall.connection_ref = name.parse::<Name>()?.into(),
            None => {}
        }
        if let Some(target) = &self.firewall_target {
            firewall.target = clean_text(target);
        }
        set_text(&mut firewall.region, &self.firewall_region);
        if firewall == ControlPlaneFirewall::default() {
            return Ok(None);
        }
        if firewall.connection_ref.is_empty() || firewall.target.is_empty() {
            return Err(Error::usage(
                "the control plane's firewall needs both `firewallConnection` and `firewallTarget`",
            )
            .fields(&["firewallConnection", "firewallTarget"]));
        }
        Ok(Some(firewall))
    }
}

fn server_url(text: &str) -> Result<String, &'static str> {
    let url = Url::parse(text.trim()).ok().filter(|url| {
        url.scheme() == "https"
            && url.username().is_empty()
            && url.password().is_none()
            && (url.path(), url.query(), url.fragment()) == ("/", None, None)
    });
    let url = url.ok_or("write it as https://HOST:6443")?;
    Ok(url.origin().ascii_serialization())
}

fn k3s_version(text: &str) -> Result<String, &'static str> {
    let text = text.trim().to_ascii_lowercase();
    let bare = text.trim_start_matches('v');
    let is_release = bare.split_once("+k3s").is_some_and(|(numbers, build)| {
        let numbers: Vec<_> = numbers.split("-rc").flat_map(|it| it.split('.')).collect();
        numbers.len() >= 3 && numbers.iter().chain([&build]).all(|it| it.parse::<u32>().is_ok())
    });
    match (text.is_empty(), is_release) {
        (true, _) => Ok(text),
        (_, true) => Ok(format!("v{bare}")),
        _ => Err("write it as v1.34.3+k3s1"),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn urls_and_versions_get_one_spelling() {
        assert_eq!(server_url(" HTTPS://Example.com:6443/ ").unwrap(), "https://example.com:6443");
        for bad in ["example.com:6443", "http://example.com", "https://a:b@c", "https://c/ping"] {
            assert!(server_url(bad).is_err(), "{bad}");
        }
        assert_eq!(k3s_version("1.34.3+K3s1").unwrap(), "v1.34.3+k3s1");
        assert_eq!(k3s_version("v1.35.0-rc2+k3s1").unwrap(), "v1.35.0-rc2+k3s1");
        for bad in ["v1.34.3", "latest", "v1.34+k3s1", "v1.34.3+k3s1;id"] {
            assert!(k3s_version(bad).is_err(), "{bad}");
        }
    }
}
