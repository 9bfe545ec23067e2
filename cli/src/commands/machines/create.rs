use std::path::{Path, PathBuf};
use std::time::Duration;

use geass_app::machines::{Machines, Order, Patience};
use geass_app::ssh;
use geass_app::{Error, Observer, Result};
use geass_model::manifest::Ability;
use geass_model::{Cidr, CreateRequest, Machine, Manifest, Name};

use super::{Scope, describe};
use crate::context::Context;
use crate::progress::Progress;
use crate::{input, output};

const MAX_KEY_FILE_BYTES: u64 = 256 * 1024;
const MAX_USER_DATA_BYTES: u64 = 1024 * 1024;
const RESUME: &str = "Run the same command again to go on; it will not make a second machine.";

/// Create a machine; run again, it finds the same one
#[derive(clap::Args)]
#[command(after_help = "Examples:
  geass machines create web-1 --connection work --size cx23 --wait
  geass machines create db-1 -c work --size cx33 --ssh-key ~/.ssh/id_ed25519.pub --label team=data
  geass machines create ci-1 -c work --size cx23 --user-data setup.yaml --control-plane 192.0.2.7")]
pub struct Create {
    /// Lower-case letters, digits and hyphens
    name: Name,
    #[command(flatten)]
    scope: Scope,
    /// One of `geass sizes`
    #[arg(long)]
    size: String,
    /// The pool to label it with
    #[arg(long)]
    pool: Option<Name>,
    /// Where [default: the connection's region]
    #[arg(long)]
    region: Option<String>,
    /// The cloud's name for an image [default: Ubuntu 24.04]
    #[arg(long)]
    image: Option<String>,
    /// Ask for a spot machine, which the cloud may take back
    #[arg(long)]
    spot: bool,
    /// A setting of `geass providers P`; may be repeated
    #[arg(long, value_name = "KEY=VALUE")]
    setting: Vec<String>,
    /// A label of your own; may be repeated
    #[arg(long, value_name = "KEY=VALUE")]
    label: Vec<String>,
    /// Public keys that may log in; may be repeated [default: a key made once per GEASS_HOME]
    #[arg(long, value_name = "PATH")]
    ssh_key: Vec<PathBuf>,
    /// Your own cloud-config or script, which is added to Geass's
    #[arg(long, value_name = "PATH")]
    user_data: Option<PathBuf>,
    /// Who may reach SSH and the kubelet; may be repeated [default: SSH from anywhere]
    #[arg(long, value_name = "CIDR", value_delimiter = ',')]
    control_plane: Vec<Cidr>,
    /// Open the overlay's UDP port
    #[arg(long)]
    multi_site: bool,
    /// The machine will be reached on its private address
    #[arg(long)]
    private_address: bool,
    /// Wait until it runs and has an address, and print how to log in
    #[arg(long)]
    wait: bool,
    /// When to stop waiting, such as 90s or 5m
    #[arg(long, value_name = "TIME", default_value = "10m", value_parser = input::timeout)]
    timeout: Duration,
}

impl Create {
    pub async fn run(self, context: &Context) -> Result<()> {
        let _in_use = context.home()?.connections().hold(&self.scope.connection)?;
        let (machines, cluster) = self.scope.open(context)?;
        let order = self.order(context, cluster)?;
        self.warn_of_ignored(machines.connection().manifest());

        let progress = Progress::default();
        let work = async {
            let done = self.create(&machines, &order, &progress).await;
            done.map_err(|error| self.with_next_step(error, &machines, &order))
        };
        let (machine, login) = progress.run(self.timeout, RESUME, work).await?;

        let login = login.map(|command| format!("Log in, once it has booted, with:\n  {command}"));
        if let Some(login) = login.as_ref().filter(|_| context.output.is_json()) {
            output::note(login);
        }
        let ending = output::optional(login.map(|login| format!("\n\n{login}")));
        context.output.show(&machine, || describe(&machine) + &ending)
    }

    async fn create(
        &self,
        machines: &Machines,
        order: &Order,
        progress: &Progress,
    ) -> Result<(Machine, Option<String>)> {
        let (name, patience) = (&self.name, Patience::new(self.timeout, progress));
        progress.waiting(&format!("creating {name}"));
        let outcome = machines.create(order, patience).await?;
        if outcome.entry.machine.as_ref().is_some_and(|made| made.adopted) {
            progress.warn(&format!(
                "{name} already existed at the cloud and was adopted. It keeps its own size, keys \
                 and user data, and its host key is not known, so none is pinned."
            ));
        } else if outcome.existed {
            progress.waiting(&format!("{name} already exists"));
        }
        if !self.wait {
            return Ok((outcome.machine, None));
        }
        let machine = machines.wait_until_running(&outcome.entry, patience).await?;
        let login = machines.login(&outcome.entry, &machine, patience).await?;
        Ok((machine, login))
    }

    /// Says what a failure has left at the cloud, from what the journal now holds.
    fn with_next_step(&self, error: Error, machines: &Machines, order: &Order) -> Error {
        let entry = machines.journal().entry(&order.request.cluster, &self.name);
        let Some(entry) = entry.ok().flatten() else { return error };
        match entry.id() {
            Some(id) => error.advise(format!(
                "{} exists and may bill. To delete it: {}",
                self.name,
                self.scope.delete_command(id)
            )),
            None if entry.may_have_machine() => {
                error.advise(format!("{} may exist. {RESUME}", self.name))
            }
            None => error,
        }
    }

    fn order(&self, context: &Context, cluster: Name) -> Result<Order> {
        let mut request = CreateRequest::new(self.name.clone(), cluster, self.size.trim());
        request.pool.clone_from(&self.pool);
        request.region.clone_from(&self.region);
        request.image.clone_from(&self.image);
        request.spot = self.spot;
        request.settings = input::pairs("--setting", &self.setting)?;
        request.labels = input::pairs("--label", &self.label)?;
        request.control_plane_cidrs.clone_from(&self.control_plane);
        request.multi_site = self.multi_site;
        request.private_address = self.private_address;

        for path in &self.ssh_key {
            let keys = input::read_text(path, MAX_KEY_FILE_BYTES)
                .and_then(|text| ssh::public_keys(&text))
                .map_err(|why| input::unusable("--ssh-key", path, why))?;
            request.authorized_keys.extend(keys);
        }
        let mut identity_file = self.ssh_key.iter().find_map(|path| private_half(path));
        if self.ssh_key.is_empty() {
            let (path, public) = context.home()?.ssh_key()?;
            request.authorized_keys.push(public);
            identity_file = Some(path);
        }
        // The journal is JSON, which cannot hold a path that is not text.
        let identity_file = identity_file.filter(|path| path.to_str().is_some());

        let own_user_data = self.user_data.as_deref().map(|path| {
            input::read_text(path, MAX_USER_DATA_BYTES)
                .map_err(|why| input::unusable("--user-data", path, why))
        });
        Ok(Order {
            request,
            own_user_data: own_user_data.transpose()?,
            identity_file,
            caller_labels: None,
        })
    }

    fn warn_of_ignored(&self, manifest: &Manifest) {
        for (given, flag, ability) in [
            (self.spot, "--spot", Ability::Spot),
            (!self.label.is_empty(), "--label", Ability::Labels),
            (self.private_address, "--private-address", Ability::PrivateAddress),
        ] {
            if given && !manifest.can(ability) {
                output::warn(format!("the {} driver does not support {flag}", manifest.name));
            }
        }
    }
}

/// The private key beside a `.pub` file.
fn private_half(public: &Path) -> Option<PathBuf> {
    public.extension().filter(|extension| *extension == "pub")?;
    let private =
        std::path::absolute(geass_app::files::expand_home(public).with_extension("")).ok()?;
    private.is_file().then_some(private)
}
