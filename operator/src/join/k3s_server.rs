//! A K3s server of a cluster that Geass makes: its install, its upgrade and its removal.

use std::net::IpAddr;
use std::sync::Arc;

use geass_model::Cidr;
use geass_model::firewall::Rule;
use geass_resources::marks;
use secrecy::{ExposeSecret, SecretString};
use serde_json::Value;

use super::k3s::{AGENT_TOKEN_FILE, DROP_IN, K3S, Rancher, TOKEN_FILE, yaml};
use super::steps::{self, REFUSE_CONTROL_PLANE, write_file};
use super::{Facts, HostFirewall, Release};
use crate::ssh::{Failure, Session, Step, shell_quote};

const SERVER: Rancher = Rancher {
    unit: "k3s",
    installer: "INSTALL_K3S_SKIP_START=true sh \"$installer\" server",
    uninstall_scripts: "/usr/local/bin/k3s-uninstall.sh /opt/bin/k3s-uninstall.sh",
    ..K3S
};
/// Holds the cluster's identity, so that no other cluster's server is taken over or wiped.
const OWNER: &str = "/etc/geass/cluster";
const KUBECONFIG: &str = "k3s.yaml";
/// K3s imports what is here at each start, and keeps it from the kubelet's garbage collection.
const IMAGES: &str = "/var/lib/rancher/k3s/agent/images";
/// The installer chooses the folder, and sudo's path may lack it.
const FIND_K3S: &str = "PATH=$PATH:/usr/local/bin:/opt/bin";
const IS_READY: &str = "k3s kubectl get --raw /readyz --request-timeout 10s >/dev/null";
const POD_NETWORKS: [&str; 2] = ["10.42.0.0/16", "10.43.0.0/16"];

/// What a new server is told.
pub struct ServerSetUp {
    pub node_name: String,
    /// The administrator's, with which servers join.
    pub token: SecretString,
    /// Without one of its own, the agents' token would be the administrator's.
    pub agent_token: SecretString,
    /// `None` for the first server.
    pub join_url: Option<String>,
    /// The address or host name at which everybody reaches it.
    pub host: String,
    pub is_private: bool,
    /// `None` leaves the choice to the installer.
    pub version: Option<String>,
    /// For a firewall of the server's own.
    pub rules: Vec<Rule>,
}

/// A login to a server of the cluster with that identity.
pub struct K3sServer<'a> {
    pub session: Box<dyn Session>,
    pub identity: &'a str,
    /// What no failure may show.
    pub secrets: Vec<SecretString>,
}

impl K3sServer<'_> {
    pub async fn run(&self, step: Step) -> Result<String, Failure> {
        match self.session.run(&step, &self.secrets).await {
            Err(it) if step.optional && !it.failure.unreachable => Ok(String::new()),
            ended => Ok(ended?),
        }
    }

    async fn run_all(&self, steps: impl IntoIterator<Item = Step>) -> Result<(), Failure> {
        for step in Vec::from_iter(steps) {
            self.run(step).await?;
        }
        Ok(())
    }

    fn is_ours(&self) -> String {
        format!("[ \"$(cat {OWNER} 2>/dev/null)\" = {} ]", shell_quote(self.identity))
    }

    /// Fails on a machine of another cluster. It changes nothing, and gives the architecture.
    pub async fn inspect(&self) -> Result<String, Failure> {
        let script = format!(
            "if ! {}; then
{REFUSE_CONTROL_PLANE}
for unit in k3s-agent rke2-agent kubelet; do
  case $(systemctl is-active $unit 2>/dev/null) in active | activating)
    echo \"this machine runs $unit, so it is a node of another cluster: check the address\" >&2
    exit 1
  esac
done
fi
uname -m | sed 's/x86_64/amd64/; s/aarch64/arm64/'",
            self.is_ours()
        );
        let printed = self.run(Step::new("check-server", 1, script)).await?;
        Ok(printed.split_whitespace().last().unwrap_or_default().to_owned())
    }

    /// Gives the version that then runs.
    pub async fn install(&self, set_up: &ServerSetUp) -> Result<String, Failure> {
        self.inspect().await?;
        let trusted = POD_NETWORKS.iter().filter_map(|it| it.parse::<Cidr>().ok()).collect();
        self.run_all([
            write_file("claim-server", OWNER).reading(self.identity),
            steps::check_curl(),
            steps::check_wireguard(),
            HostFirewall { trusted, rules: set_up.rules.clone() }.step().optional(),
        ])
        .await?;
        let address = self.session.address();
        let facts = self.run(Facts::step(set_up.is_private.then_some(address))).await?;
        let settings = settings(set_up, address, Facts::parse(&facts, address).interface);
        let write = |step, name, text: &str| write_file(step, &SERVER.path(name)).reading(text);
        self.run_all([
            write("write-config", DROP_IN, &settings),
            write("write-token", TOKEN_FILE, set_up.token.expose_secret()),
            write("write-agent-token", AGENT_TOKEN_FILE, set_up.agent_token.expose_secret()),
        ])
        .await?;
        self.start(set_up.version.as_deref()).await
    }

    /// Until cloud-init has ended, it may hold the package manager or be opening ports.
    pub async fn wait_for_first_boot(&self) -> Result<(), Failure> {
        self.run(steps::wait_for_cloud_init()).await.map(drop)
    }

    /// Installs a release, restarts on it, and waits until its API answers. Running pods stay.
    pub async fn start(&self, version: Option<&str>) -> Result<String, Failure> {
        self.run(Step { name: "install-server", ..SERVER.install_agent(version) }).await?;
        let script = format!(
            "{FIND_K3S}
systemctl enable k3s
if ! timeout 300 sh -c 'systemctl restart k3s; until {IS_READY} 2>&1; do sleep 1; done'; then
  journalctl --unit k3s --lines 20 --no-pager --quiet >&2
  exit 1
fi
k3s --version"
        );
        let printed = self.run(Step::new("start-server", 6, script)).await?;
        let version = printed.split_whitespace().find(|word| Release::parse(word).is_some());
        version.map(str::to_owned).ok_or_else(|| Failure {
            message: "K3s does not say which version it is".to_owned(),
            unreachable: false,
        })
    }

    pub async fn check_ready(&self) -> Result<(), Failure> {
        self.run(Step::new("check-ready", 1, format!("{FIND_K3S}\n{IS_READY}"))).await.map(drop)
    }

    pub async fn save_snapshot(&self) -> Result<(), Failure> {
        let script = format!("{FIND_K3S}\nk3s etcd-snapshot save --name before-upgrade");
        self.run(Step::new("save-snapshot", 10, script)).await.map(drop)
    }

    /// The archive takes the place of the last one.
    pub async fn import_image(&self, archive: Arc<[u8]>) -> Result<(), Failure> {
        // A connection that breaks looks like the end of the input.
        let script = format!(
            "{FIND_K3S}
mkdir -p {IMAGES}
new=$(mktemp {IMAGES}/../geass-new.XXXXXX)
trap 'rm -f \"$new\"' EXIT
cat >\"$new\"
[ \"$(wc -c <\"$new\")\" -eq {} ]
k3s ctr --namespace k8s.io images import \"$new\"
mv -f \"$new\" {IMAGES}/geass.tar",
            archive.len()
        );
        let step = Step { upload: Some(archive), ..Step::new("import-image", 20, script) };
        self.run(step).await.map(drop)
    }

    /// The administrator's, which names loopback.
    pub async fn kubeconfig(&self) -> Result<String, Failure> {
        const MARK: &str = "# the kubeconfig";
        let script = format!("echo '{MARK}'\ncat {}", SERVER.path(KUBECONFIG));
        let printed = self.run(Step::new("read-kubeconfig", 1, script)).await?;
        // A login script may have printed other lines.
        Ok(printed.rsplit(MARK).next().unwrap_or_default().to_owned())
    }

    /// With all of the cluster's data. A machine that is not this cluster's is left as it is.
    pub async fn uninstall(&self) -> Result<(), Failure> {
        let only_ours = |step: Step| Step {
            script: format!("{} || exit 0\n{}", self.is_ours(), step.script),
            ..step
        };
        let steps = [
            // Or it would be put back with the user's files.
            Step::new("remove-kubeconfig", 1, format!("rm -f {}", SERVER.path(KUBECONFIG))),
            SERVER.uninstall_unless(""),
            HostFirewall::default().step().optional(),
            Step::new("release-server", 1, format!("rm -f {OWNER}")),
        ];
        self.run_all(steps.map(only_ours)).await
    }
}

/// Even a single server has etcd, for its snapshots.
fn settings(set_up: &ServerSetUp, address: IpAddr, interface: Option<String>) -> String {
    let mut settings: Vec<(&str, Value)> = vec![
        set_up
            .join_url
            .as_deref()
            .map_or(("cluster-init", true.into()), |it| ("server", it.into())),
        ("token-file", SERVER.path(TOKEN_FILE).into()),
        ("agent-token-file", SERVER.path(AGENT_TOKEN_FILE).into()),
        ("node-name", set_up.node_name.as_str().into()),
        ("node-taint+", [format!("{}:NoSchedule", marks::CONTROL_PLANE)].into()),
        ("tls-san+", [set_up.host.as_str()].into()),
        ("secrets-encryption", true.into()),
        ("flannel-backend", "wireguard-native".into()),
    ];
    settings.extend(match interface {
        Some(name) => [("node-ip", address.to_string().into()), ("flannel-iface", name.into())],
        None => {
            [("node-external-ip", address.to_string().into()), ("flannel-external-ip", true.into())]
        }
    });
    yaml(&settings)
}
