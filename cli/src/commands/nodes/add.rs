use std::path::PathBuf;

use clap::ArgGroup;
use geass_app::kubernetes::Kubernetes;
use geass_app::{Error, Result};
use geass_model::Name;
use geass_resources::{CloudSpec, GeassCluster, GeassNode, NodeSpec, Reference, Storage, marks};
use k8s_openapi::api::core::v1::{Node, Secret};
use kube::ResourceExt;

use super::{view, wait_until_ready};
use crate::commands::login::{self, Login};
use crate::commands::machine_flags::{self, Cloud, MachineFlags};
use crate::commands::placement::PlacementFlags;
use crate::context::Context;
use crate::output;
use crate::waiting::Waiting;

/// With `-hostkey` after it, it is still a label.
const MAX_NAME_LENGTH: usize = 55;
const KNOWN_HOSTS_FLAG: &str = "--known-hosts-file";

/// Join a server that you bring, or make one machine at a cloud
#[derive(clap::Args)]
#[command(group = ArgGroup::new("source").args(["address", "connection"]).required(true))]
#[command(after_help = "Examples:
  geass nodes add worker-1 --address 203.0.113.20 --ssh-user ubuntu --ssh-key-file ./geass-worker --known-hosts-file ./known_hosts
  geass nodes add db-1 --connection hetzner --size cx33 --reserved-tag storage --wait")]
pub struct Add {
    /// The Kubernetes node's name: lower-case letters, digits and hyphens; at most 55
    name: Name,
    /// The GeassCluster to join
    #[arg(long, value_name = "NAME", default_value = "default")]
    cluster: Name,
    /// Whether it may hold data: none or allow
    #[arg(long, value_name = "RULE", default_value = "allow", value_parser = machine_flags::storage)]
    storage: Storage,
    /// Wait until it is ready, or fails
    #[arg(long)]
    wait: bool,
    #[command(flatten)]
    waiting: Waiting,
    #[command(flatten)]
    server: Server,
    #[command(flatten)]
    machine: MachineFlags,
    #[command(flatten)]
    placement: PlacementFlags,
}

#[derive(Default, PartialEq, clap::Args)]
#[command(next_help_heading = "A server that you bring")]
struct Server {
    /// The address or host name at which the control plane reaches it
    #[arg(long, value_name = "HOST", value_parser = login::address)]
    address: Option<String>,
    /// root, or a user with passwordless sudo [default: root]
    #[arg(long, value_name = "USER", value_parser = login::user)]
    ssh_user: Option<String>,
    /// [default: 22]
    #[arg(long, value_name = "PORT", value_parser = clap::value_parser!(u16).range(1..))]
    ssh_port: Option<u16>,
    /// A private key without a passphrase; it is copied into a Secret
    #[arg(long, value_name = "PATH")]
    ssh_key_file: Option<PathBuf>,
    /// The server's host key, as ssh-keyscan prints it
    #[arg(long, value_name = "PATH")]
    known_hosts_file: Option<PathBuf>,
    /// Instead of those files, a Secret that holds ssh-privatekey and known_hosts
    #[arg(long, value_name = "NAME", conflicts_with_all = ["ssh_key_file", "known_hosts_file"])]
    ssh_key_secret: Option<String>,
}

impl Server {
    /// Fills in the node, and gives the files' content if it needs a Secret of that name.
    fn apply(&self, address: &str, secret: &str, spec: &mut NodeSpec) -> Result<Option<Login>> {
        spec.eip = Some(address.to_owned());
        spec.ssh_user = Some(self.ssh_user.as_deref().unwrap_or("root").to_owned());
        spec.ssh_port = self.ssh_port.unwrap_or(spec.ssh_port);
        spec.ssh_key_secret_ref =
            Some(Reference::to(self.ssh_key_secret.as_deref().unwrap_or(secret)));
        if self.ssh_key_secret.is_some() {
            return Ok(None);
        }
        let login = Login::read(
            ("--ssh-key-file", self.ssh_key_file.as_deref()),
            (KNOWN_HOSTS_FLAG, self.known_hosts_file.as_deref()),
        )?;
        if !login.has_key() {
            return Err(Error::usage("give --ssh-key-file, or --ssh-key-secret"));
        }
        login.check_pinned(address, spec.ssh_port)?;
        Ok(Some(login))
    }
}

impl Add {
    pub async fn run(self, context: &Context) -> Result<()> {
        let name = self.name.as_str();
        if name.len() > MAX_NAME_LENGTH {
            return Err(Error::usage(format!(
                "a node's name has at most {MAX_NAME_LENGTH} characters"
            )));
        }
        if self.server != Server::default() && !self.machine.is_empty() {
            return Err(Error::usage(
                "a node is a server that you bring or a machine at a cloud, so the flags of the two \
                 do not go together",
            ));
        }
        let mut spec =
            NodeSpec { storage: self.storage, ..NodeSpec::worker(self.cluster.as_str()) };
        self.placement.apply(&mut spec.placement)?;
        let secret = format!("node-{name}-ssh");
        let login = match &self.server.address {
            Some(address) => self.server.apply(address, &secret, &mut spec)?,
            None => None,
        };

        let kubernetes = context.kubernetes().await?;
        self.check_free(&kubernetes, &spec).await?;
        if let Some(connection) = &self.machine.connection {
            let cloud = Cloud::find(context, &kubernetes, connection.as_str()).await?;
            let machine = spec.cloud.insert(CloudSpec::default());
            self.machine.apply(machine)?;
            cloud.check(machine)?;
            cloud.warn(machine.spot);
        }
        if let Some(secret) = &self.server.ssh_key_secret
            && kubernetes.find::<Secret>(secret).await?.is_none()
        {
            return Err(Error::invalid(format!("{kubernetes} has no Secret {secret:?}")));
        }
        let cluster = kubernetes.get::<GeassCluster>(self.cluster.as_str()).await;
        cluster.map_err(|error| error.advise("`geass operator init` makes the cluster."))?;

        let node = GeassNode::new(name, spec);
        if let Some(login) = &login {
            kubernetes.check_create(&node).await?;
            login.save(&kubernetes, &secret, KNOWN_HOSTS_FLAG).await?;
        }
        let node = kubernetes.create(&node).await?;
        if login.is_some() {
            kubernetes.tie_secret_to(&secret, &node).await?;
        }
        if self.wait {
            wait_until_ready(&kubernetes, &node, self.waiting).await?;
        }
        view::show(context, &kubernetes, name).await
    }

    async fn check_free(&self, kubernetes: &Kubernetes, spec: &NodeSpec) -> Result<()> {
        let name = self.name.as_str();
        for other in kubernetes.list::<GeassNode>().await? {
            let other_name = other.name_any();
            if other_name == name {
                return Err(Error::conflict(format!(
                    "the node {name} already exists; remove it first, or choose another name"
                )));
            }
            if spec.eip.is_some()
                && (&other.spec.eip, other.spec.ssh_port) == (&spec.eip, spec.ssh_port)
            {
                return Err(Error::conflict(format!(
                    "that server is already the node {other_name}"
                )));
            }
        }
        match kubernetes.find::<Node>(name).await? {
            Some(node)
                if spec.eip.is_none() || node.labels().contains_key(marks::CONTROL_PLANE) =>
            {
                Err(Error::conflict(format!("Kubernetes has a node {name}; choose another name")))
            }
            Some(_) => {
                output::warn(format!(
                    "Kubernetes has a node {name}, which Geass takes for this server"
                ));
                Ok(())
            }
            None => Ok(()),
        }
    }
}
