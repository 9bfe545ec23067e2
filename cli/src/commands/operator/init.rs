use std::path::PathBuf;

use geass_app::Result;
use geass_app::cluster::{self, Cluster};
use geass_model::Name;
use geass_resources::Distribution;

use crate::context::Context;
use crate::input::{self, switch};
use crate::output::{self, details, optional};

const MAX_SCRIPT_BYTES: u64 = 256 * 1024;
const BY_FIELD: &[(&str, &str)] = &[
    ("token", "--token-file"),
    ("joinScript", "--join-script-file"),
    ("leaveScript", "--leave-script-file"),
    ("version", "--k3s-version"),
];

/// Tell the operator how nodes join this cluster
///
/// It makes the GeassCluster. With K3s, RKE2 or kubeadm it needs no flag: the operator reads the rest
/// from the cluster. Run again, it changes only what is given, and never the identity.
#[derive(clap::Args)]
#[command(after_help = "Examples:
  geass operator init
  geass operator init --server-url https://k3s.example.com:6443
  geass operator init --firewall-connection aws --firewall-target sg-0abc123 --firewall-region eu-north-1")]
#[command(arg = crate::dry_run::flag())]
pub struct Init {
    /// Where nodes reach the control plane; "" takes it out [default: a control plane node's address]
    #[arg(long, value_name = "URL")]
    server_url: Option<String>,
    /// A file with an agent token, or - for standard input [default: a bootstrap token for each join]
    #[arg(long, value_name = "PATH")]
    token_file: Option<PathBuf>,
    /// k3s, rke2, kubeadm or script [default: read from the cluster]
    #[arg(long, value_name = "NAME", value_parser = distribution)]
    distribution: Option<Distribution>,
    /// A script of your own that makes a server a node
    #[arg(long, value_name = "PATH")]
    join_script_file: Option<PathBuf>,
    /// With it, a script that takes a server out of the cluster again
    #[arg(long, value_name = "PATH")]
    leave_script_file: Option<PathBuf>,
    /// The GeassCluster's name
    #[arg(long, default_value = "default")]
    name: Name,
    /// The release to install when no control plane node reports one, such as v1.34.3+k3s1
    #[arg(long = "k3s-version", visible_alias = "kubernetes-version", value_name = "VERSION")]
    kubernetes_version: Option<String>,
    /// Let an unencrypted overlay run between public addresses, where others can read its traffic
    #[arg(long, conflicts_with = "no_allow_unencrypted")]
    allow_unencrypted: bool,
    /// Buy no machine whose pod network would cross the internet unencrypted
    #[arg(long)]
    no_allow_unencrypted: bool,
    /// If the cluster does not show its overlay, take it for flannel's WireGuard
    #[arg(long, conflicts_with = "no_multi_site")]
    multi_site: bool,
    /// Go only by what the cluster shows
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

fn distribution(text: &str) -> Result<Distribution, String> {
    use Distribution::{K3s, Kubeadm, Rke2, Script};
    input::one_of(text, [("k3s", K3s), ("rke2", Rke2), ("kubeadm", Kubeadm), ("script", Script)])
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
            distribution: self.distribution,
            join_script: input::read_file(
                "--join-script-file",
                self.join_script_file.as_deref(),
                MAX_SCRIPT_BYTES,
            )?,
            leave_script: input::read_file(
                "--leave-script-file",
                self.leave_script_file.as_deref(),
                MAX_SCRIPT_BYTES,
            )?,
            version: self.kubernetes_version,
            allow_unencrypted: switch(self.allow_unencrypted, self.no_allow_unencrypted),
            multi_site: switch(self.multi_site, self.no_multi_site),
            firewall_connection: self.firewall_connection,
            firewall_target: self.firewall_target,
            firewall_region: self.firewall_region,
            identity: self.identity,
        };
        output::note(format!("Using {}.", context.kubernetes().await?));
        context.with_flags(BY_FIELD).show(request, describe).await
    }
}

fn describe(Cluster { name, spec, status }: &Cluster) -> String {
    let (firewall, status) = (spec.network.control_plane_firewall.as_ref(), status.as_ref());
    let or_read = |text: Option<String>| text.unwrap_or_else(|| "read from the cluster".to_owned());
    let distribution =
        spec.distribution.or(spec.join_script_secret_ref.as_ref().map(|_| Distribution::Script));
    let overlay = spec.network.overlay.as_ref().or(status.and_then(|it| it.overlay.as_ref()));
    let token = spec.token_secret_ref.as_ref().map(|it| format!("in the Secret {}", it.name));
    details([
        ("Name", name.to_string()),
        ("Identity", optional(spec.identity.as_ref())),
        (
            "Distribution",
            or_read(
                distribution.or(status.and_then(|it| it.distribution)).map(|it| it.to_string()),
            ),
        ),
        ("Server", or_read(spec.server_url.clone())),
        ("Token", token.unwrap_or_else(|| "a new one for each join".to_owned())),
        ("Version", optional(spec.version.as_ref())),
        ("Overlay", or_read(overlay.map(ToString::to_string))),
        (
            "Unencrypted",
            optional(spec.network.allow_unencrypted.then_some("allowed between public addresses")),
        ),
        (
            "Firewall",
            optional(firewall.map(|it| format!("{} through {}", it.target, it.connection_ref))),
        ),
    ])
}
