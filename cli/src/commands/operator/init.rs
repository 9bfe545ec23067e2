use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use geass_app::kubernetes::Kubernetes;
use geass_app::store::random_identity;
use geass_app::{Error, Kind, Result};
use geass_model::{ErrorKind, Name, clean_text};
use geass_resources::{ClusterSpec, ControlPlaneFirewall, GeassCluster, Reference};
use kube::ResourceExt;
use serde_json::json;
use url::{Host, Url};

use crate::context::Context;
use crate::input::{self, switch, unless_empty};
use crate::output::{self, details, optional, yes_no};

/// Tell the operator how nodes join this K3s cluster
///
/// It makes the GeassCluster and the Secret with the join token. Run again, it changes only what is
/// given, and never the identity.
#[derive(clap::Args)]
#[command(after_help = "Examples:
  geass operator init --server-url https://203.0.113.10:6443 --token-file /var/lib/rancher/k3s/server/node-token
  geass operator init --multi-site
  geass operator init --firewall-connection aws --firewall-target sg-0abc123 --firewall-region eu-north-1")]
pub struct Init {
    /// Where nodes reach the K3s server; needed the first time
    #[arg(long, value_name = "URL", value_parser = server_url)]
    server_url: Option<String>,
    /// A file with the join token, or - for standard input; needed the first time
    #[arg(long, value_name = "PATH")]
    token_file: Option<PathBuf>,
    /// The GeassCluster's name
    #[arg(long, default_value = "default")]
    name: Name,
    /// The K3s release to install when no control plane node reports one, such as v1.34.3+k3s1
    #[arg(long, value_name = "VERSION", value_parser = k3s_version)]
    k3s_version: Option<String>,
    /// The cluster's overlay is WireGuard, between the nodes' public addresses
    #[arg(long, conflicts_with = "no_multi_site")]
    multi_site: bool,
    /// The overlay is K3s's default, VXLAN
    #[arg(long)]
    no_multi_site: bool,
    /// The connection that opens the control plane's firewall for each machine; "" takes it out
    #[arg(long, value_name = "NAME")]
    firewall_connection: Option<String>,
    /// That firewall's id at the cloud
    #[arg(long, value_name = "ID")]
    firewall_target: Option<String>,
    /// Where that firewall is
    #[arg(long, value_name = "REGION")]
    firewall_region: Option<String>,
    /// What the machines are labelled with; give a lost cluster's to reach them [default: random]
    #[arg(long, value_name = "ID")]
    identity: Option<Name>,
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

fn is_loopback(url: &str) -> bool {
    Url::parse(url).is_ok_and(|url| match url.host() {
        Some(Host::Ipv4(address)) => address.is_loopback(),
        Some(Host::Ipv6(address)) => address.is_loopback(),
        host => host == Some(Host::Domain("localhost")),
    })
}

fn read_token(path: &Path) -> Result<String> {
    input::read_token(
        path,
        "a join token is one word of ASCII; the server has it in \
         /var/lib/rancher/k3s/server/node-token",
    )
}

impl Init {
    pub async fn run(self, context: &Context) -> Result<()> {
        let token = self.token_file.as_deref().map(read_token).transpose()?;
        let kubernetes = context.kubernetes().await?;
        output::note(format!("Using {kubernetes}."));
        let cluster = match kubernetes.find(self.name.as_str()).await? {
            Some(existing) => self.update(&kubernetes, existing, token).await?,
            None => self.create(&kubernetes, token).await?,
        };
        if is_loopback(&cluster.spec.server_url) {
            output::warn(
                "the server's URL is a loopback address, so nodes will use the address that the \
                 control plane node registered under",
            );
        }
        show(context, &cluster)
    }

    async fn create(&self, kubernetes: &Kubernetes, token: Option<String>) -> Result<GeassCluster> {
        let (Some(_), Some(token)) = (&self.server_url, token) else {
            return Err(Error::usage(format!(
                "the cluster {} is new, so it needs --server-url and --token-file",
                self.name
            )));
        };
        let mut cluster = GeassCluster::new(self.name.as_str(), ClusterSpec::default());
        self.apply(&mut cluster.spec)?;
        if cluster.spec.identity.is_none() {
            cluster.spec.identity = Some(random_identity("k3s")?.to_string());
        }
        kubernetes.check_create(&cluster).await?;
        self.save_token(kubernetes, token).await?;
        match kubernetes.create(&cluster).await {
            Err(error) if error.kind == Kind::Call(ErrorKind::Conflict) => {
                self.update(kubernetes, kubernetes.get(self.name.as_str()).await?, None).await
            }
            created => created,
        }
    }

    async fn update(
        &self,
        kubernetes: &Kubernetes,
        mut existing: GeassCluster,
        token: Option<String>,
    ) -> Result<GeassCluster> {
        // A refusal must come before the token is replaced.
        self.apply(&mut existing.spec)?;
        if let Some(token) = token {
            self.save_token(kubernetes, token).await?;
        }
        kubernetes
            .change(self.name.as_str(), |it: &mut GeassCluster| self.apply(&mut it.spec))
            .await
    }

    fn secret_name(&self) -> String {
        format!("{}-join-token", self.name)
    }

    async fn save_token(&self, kubernetes: &Kubernetes, token: String) -> Result<()> {
        let values = BTreeMap::from([("token".to_owned(), token)]);
        kubernetes.save_secret(&self.secret_name(), &values).await.map(drop)
    }

    fn apply(&self, spec: &mut ClusterSpec) -> Result<()> {
        if let Some(wanted) = &self.identity {
            let identity = spec.identity.get_or_insert_with(|| wanted.to_string());
            if identity != wanted.as_str() {
                return Err(Error::conflict(format!(
                    "the cluster {} has the identity {identity}, which its machines are labelled \
                     with, so it cannot change; leave out --identity",
                    self.name
                )));
            }
        }
        if let Some(url) = &self.server_url {
            url.clone_into(&mut spec.server_url);
        }
        if self.token_file.is_some() {
            spec.token_secret_ref = Reference::to(self.secret_name());
        }
        if let Some(version) = &self.k3s_version {
            spec.version = unless_empty(version);
        }
        let network = &mut spec.network;
        network.multi_site =
            switch(self.multi_site, self.no_multi_site).unwrap_or(network.multi_site);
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
        if let Some(region) = &self.firewall_region {
            firewall.region = unless_empty(region);
        }
        if firewall == ControlPlaneFirewall::default() {
            return Ok(None);
        }
        if firewall.connection_ref.is_empty() || firewall.target.is_empty() {
            return Err(Error::usage(
                "the control plane's firewall needs both --firewall-connection and --firewall-target",
            ));
        }
        Ok(Some(firewall))
    }
}

fn show(context: &Context, cluster: &GeassCluster) -> Result<()> {
    let spec = &cluster.spec;
    let data = json!({"name": cluster.name_any(), "spec": spec, "status": cluster.status});
    let firewall = spec.network.control_plane_firewall.as_ref();
    context.output.show(&data, || {
        details([
            ("Name", cluster.name_any()),
            ("Identity", optional(spec.identity.as_ref())),
            ("Server", spec.server_url.clone()),
            ("Token", format!("in the Secret {}", spec.token_secret_ref.name)),
            ("K3s version", optional(spec.version.as_ref())),
            ("Multi-site", yes_no(spec.network.multi_site)),
            (
                "Firewall",
                optional(firewall.map(|it| format!("{} through {}", it.target, it.connection_ref))),
            ),
        ])
    })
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
