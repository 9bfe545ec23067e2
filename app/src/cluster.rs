//! Tells the operator how nodes join the cluster.

use std::collections::BTreeMap;

use geass_model::{ErrorKind, Name, clean_text};
use geass_operator::default_identity;
use geass_operator::join::{Release, is_loopback};
use geass_resources::{
    ClusterSpec, ClusterStatus, ControlPlaneFirewall, Distribution, GeassCluster, Reference,
};
use k8s_openapi::api::core::v1::Namespace;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use url::Url;

use crate::edit::{set_text, unless_empty};
use crate::kubernetes::Kubernetes;
use crate::{App, Error, Kind, Operation, Result};

/// Makes the `GeassCluster` and the Secrets that it names, or changes what is given of them.
#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Init {
    pub name: Name,
    pub server_url: Option<String>,
    pub token: Option<String>,
    pub distribution: Option<Distribution>,
    pub join_script: Option<String>,
    pub leave_script: Option<String>,
    pub version: Option<String>,
    pub allow_unencrypted: Option<bool>,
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
        if spec
            .server_url
            .as_deref()
            .is_some_and(|it| Url::parse(it).is_ok_and(|url| is_loopback(&url)))
        {
            app.warn(
                "the server's URL is a loopback address, so nodes will use the address that the \
                 control plane node registered under",
            );
        }
        Ok(Cluster { name: self.name, spec, status })
    }
}

impl Init {
    /// A request that changes nothing.
    pub(crate) fn named(name: Name) -> Self {
        Self {
            name,
            server_url: None,
            token: None,
            distribution: None,
            join_script: None,
            leave_script: None,
            version: None,
            allow_unencrypted: None,
            multi_site: None,
            firewall_connection: None,
            firewall_target: None,
            firewall_region: None,
            identity: None,
        }
    }

    async fn create(&self, kubernetes: &Kubernetes) -> Result<GeassCluster> {
        let mut cluster = GeassCluster::new(self.name.as_str(), ClusterSpec::default());
        self.apply(&mut cluster.spec)?;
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
        self.save_secrets(kubernetes).await?;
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
        self.save_secrets(kubernetes).await?;
        kubernetes
            .change(self.name.as_str(), |it: &mut GeassCluster| self.apply(&mut it.spec))
            .await
    }

    fn secret_name(&self, holds: &str) -> String {
        format!("{}-join-{holds}", self.name)
    }

    async fn save_secrets(&self, kubernetes: &Kubernetes) -> Result<()> {
        if let Some(token) = self.token.as_deref().map(clean_text) {
            let values = BTreeMap::from([("token".to_owned(), token)]);
            kubernetes.save_secret(&self.secret_name("token"), &values).await?;
        }
        let scripts = [("join", &self.join_script), ("leave", &self.leave_script)].into_iter();
        let values: BTreeMap<_, _> = scripts
            .filter_map(|(key, text)| Some((key.to_owned(), unless_empty(text.as_ref()?)? + "\n")))
            .collect();
        if !values.is_empty() {
            kubernetes.save_secret(&self.secret_name("script"), &values).await?;
        }
        Ok(())
    }

    fn apply_secrets(&self, spec: &mut ClusterSpec) -> Result<()> {
        if let Some(token) = self.token.as_deref().map(clean_text) {
            if token.is_empty() || !token.bytes().all(|byte| byte.is_ascii_graphic()) {
                let why = "a join token is one word of ASCII; without one, Geass makes a token for each join";
                return Err(Error::invalid(why).in_field(&["token"]));
            }
            spec.token_secret_ref = Some(Reference::to(self.secret_name("token")));
        }
        match self.join_script.as_deref().map(unless_empty) {
            Some(Some(_)) => {
                spec.join_script_secret_ref = Some(Reference::to(self.secret_name("script")));
                spec.distribution = None;
            }
            Some(None) => return Err(Error::invalid("it is empty").in_field(&["joinScript"])),
            None if self.leave_script.is_some() => {
                let error = Error::usage("give `leaveScript` together with `joinScript`");
                return Err(error.fields(&["leaveScript", "joinScript"]));
            }
            None => {}
        }
        spec.distribution = self.distribution.or(spec.distribution);
        if spec.distribution == Some(Distribution::Script) && spec.join_script_secret_ref.is_none()
        {
            return Err(
                Error::usage("that distribution needs `joinScript`").fields(&["joinScript"])
            );
        }
        Ok(())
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
            let url = unless_empty(url).as_deref().map(server_url).transpose();
            spec.server_url = url.map_err(|why| Error::usage(why).in_field(&["serverUrl"]))?;
        }
        self.apply_secrets(spec)?;
        if let Some(given) = &self.version {
            let given = unless_empty(given).as_deref().map(version).transpose();
            spec.version = given.map_err(|why| Error::usage(why).in_field(&["version"]))?;
        }
        let network = &mut spec.network;
        network.multi_site = self.multi_site.unwrap_or(network.multi_site);
        network.allow_unencrypted = self.allow_unencrypted.unwrap_or(network.allow_unencrypted);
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

fn version(text: &str) -> Result<String, &'static str> {
    let text = format!("v{}", text.trim().to_ascii_lowercase().trim_start_matches('v'));
    Release::parse(&text).map(|_| text).ok_or("write it as v1.34.3+k3s1, v1.34.3+rke2r1 or v1.34.3")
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
        assert_eq!(version("1.34.3+K3s1").unwrap(), "v1.34.3+k3s1");
        assert_eq!(version("v1.35.0-rc2+k3s1").unwrap(), "v1.35.0-rc2+k3s1");
        for bad in ["v1.34", "latest", "v1.34+k3s1", "v1.34.3+k3s1;id"] {
            assert!(version(bad).is_err(), "{bad}");
        }
    }
}
