use std::path::PathBuf;

use geass_app::Result;
use geass_app::cluster::{self, Cluster};
use geass_model::Name;

use crate::context::Context;
use crate::input::{self, switch};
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
#[command(arg = crate::dry_run::flag())]
pub struct Init {
    /// Where nodes reach the K3s server; needed the first time
    #[arg(long, value_name = "URL")]
    server_url: Option<String>,
    /// A file with the join token, or - for standard input; needed the first time
    #[arg(long, value_name = "PATH")]
    token_file: Option<PathBuf>,
    /// The GeassCluster's name
    #[arg(long, default_value = "default")]
    name: Name,
    /// The K3s release to install when no control plane node reports one, such as v1.34.3+k3s1
    #[arg(long, value_name = "VERSION")]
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
    /// What the machines are labelled with; give a lost cluster's to reach them [default: derived from the Kubernetes cluster]
    #[arg(long, value_name = "ID")]
    identity: Option<Name>,
}

impl Init {
    pub async fn run(self, context: &Context) -> Result<()> {
        let request = cluster::Init {
            name: self.name,
            server_url: self.server_url,
            token: input::read_file(
                "--token-file",
                self.token_file.as_deref(),
                input::MAX_TOKEN_BYTES,
            )?,
            k3s_version: self.k3s_version,
            multi_site: switch(self.multi_site, self.no_multi_site),
            firewall_connection: self.firewall_connection,
            firewall_target: self.firewall_target,
            firewall_region: self.firewall_region,
            identity: self.identity,
        };
        output::note(format!("Using {}.", context.kubernetes().await?));
        context.with_flags(&[("token", "--token-file")]).show(request, describe).await
    }
}

fn describe(Cluster { name, spec, .. }: &Cluster) -> String {
    let firewall = spec.network.control_plane_firewall.as_ref();
    details([
        ("Name", name.to_string()),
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
}
