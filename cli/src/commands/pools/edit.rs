//! `create` and `update`.

use geass_app::kubernetes::Kubernetes;
use geass_app::{Error, Result};
use geass_model::Name;
use geass_model::manifest::Ability;
use geass_resources::{GeassCluster, GeassNodePool, Inventory, PoolSpec, Reference};
use kube::ResourceExt;

use super::fields::{self, Fields};
use super::inventory::{self, KNOWN_HOSTS_FLAG};
use super::view;
use crate::commands::login::Login;
use crate::commands::machine_flags::Cloud;
use crate::context::Context;
use crate::output;

/// Make a pool, at a cloud or of servers that you own
#[derive(clap::Args)]
#[command(after_help = "Examples:
  geass pools create burst --connection hetzner --region fsn1 --size cx23 --fallback-size cx33 --min 0 --max 5 --autoscale
  geass pools create fixed --connection hetzner --size cx23 --min 2 --max 2 --no-autoscale
  geass pools create spare --inventory-file ./servers.json --inventory-key-file ~/.ssh/geass_ed25519 --max 2 --autoscale")]
pub struct Create {
    /// Lower-case letters, digits and hyphens; at most 48
    name: Name,
    /// The most nodes that it ever has: the cap on its cost
    #[arg(long, value_name = "N")]
    max: u32,
    #[command(flatten)]
    fields: Fields,
}

/// Change a pool
///
/// Give only what changes. An empty value, as in --image "", takes one out. The size, region, image,
/// settings, placement and storage apply to nodes made from then on.
#[derive(clap::Args)]
#[command(after_help = "Examples:
  geass pools update burst --max 10 --spare-nodes 1
  geass pools update burst --suspend")]
pub struct Update {
    /// The pool
    name: Name,
    /// The most nodes that it ever has
    #[arg(long, value_name = "N")]
    max: Option<u32>,
    #[command(flatten)]
    fields: Fields,
}

impl Create {
    pub async fn run(self, context: &Context) -> Result<()> {
        let name = &self.name;
        if self.fields.machine.connection.is_none() && self.fields.inventory.is_empty() {
            return Err(Error::usage("give --connection and --size, or --inventory-file"));
        }
        let mut pool = GeassNodePool::new(name.as_str(), PoolSpec::new(0));
        let mut change = Change::read(name, Some(self.max), &self.fields)?;
        change.apply(&mut pool)?;

        let kubernetes = context.kubernetes().await?;
        if kubernetes.find::<GeassNodePool>(name.as_str()).await?.is_some() {
            return Err(Error::conflict(format!(
                "the pool {name} already exists; change it with `geass pools update {name}`, or \
                 choose another name"
            )));
        }
        change.look_up(context, &kubernetes, &pool.spec).await?;
        change.check(&mut pool)?;
        kubernetes.check_create(&pool).await?;
        change.save_login(&kubernetes).await?;
        let pool = kubernetes.create(&pool).await?;
        change.finish(context, &kubernetes, &pool).await
    }
}

impl Update {
    pub async fn run(self, context: &Context) -> Result<()> {
        if self.max.is_none() && self.fields.is_empty() {
            return Err(Error::usage(
                "nothing to change; `geass pools update --help` lists the flags",
            ));
        }
        let name = self.name.as_str();
        let mut change = Change::read(&self.name, self.max, &self.fields)?;
        let kubernetes = context.kubernetes().await?;
        // A rehearsal, so that a refusal comes before the key is replaced.
        let mut pool: GeassNodePool = kubernetes.get(name).await?;
        change.apply(&mut pool)?;
        if !self.fields.inventory.is_empty() {
            change.login.complete_from(&kubernetes, &change.secret).await?;
        }
        change.look_up(context, &kubernetes, &pool.spec).await?;
        change.check(&mut pool)?;
        change.save_login(&kubernetes).await?;
        let edit = |pool: &mut GeassNodePool| change.apply(pool).and_then(|()| change.check(pool));
        let pool = kubernetes.change(name, edit).await?;
        change.finish(context, &kubernetes, &pool).await
    }
}

/// The flags, with what their files hold and what they refer to.
struct Change<'a> {
    max: Option<u32>,
    fields: &'a Fields,
    servers: Option<Inventory>,
    login: Login,
    secret: String,
    /// Looked up only when a flag concerns it, so that a pool with a lost connection can be shrunk.
    cloud: Option<Cloud>,
}

impl<'a> Change<'a> {
    fn read(pool: &Name, max: Option<u32>, fields: &'a Fields) -> Result<Self> {
        if fields.concern_a_cloud() && !fields.inventory.is_empty() {
            return Err(Error::usage(
                "a pool is at a cloud or has an inventory, so the flags of the two do not go together",
            ));
        }
        Ok(Self {
            max,
            fields,
            servers: fields.inventory.read_servers(pool)?,
            login: fields.inventory.read_login()?,
            secret: inventory::secret_name(pool),
            cloud: None,
        })
    }

    fn apply(&self, pool: &mut GeassNodePool) -> Result<()> {
        let name = pool.name_any();
        if pool.is_deleted() {
            return Err(Error::conflict(format!("the pool {name} is being deleted")));
        }
        let spec = &mut pool.spec;
        if (spec.inventory.is_some() && self.fields.concern_a_cloud())
            || (spec.connection_ref.is_some() && !self.fields.inventory.is_empty())
        {
            return Err(Error::conflict(format!(
                "the pool {name} cannot change between a cloud and an inventory; make another pool"
            )));
        }
        if let Some(servers) = &self.servers {
            spec.inventory = Some(servers.clone());
        }
        self.fields.apply(self.max, spec)
    }

    async fn look_up(
        &mut self,
        context: &Context,
        kubernetes: &Kubernetes,
        spec: &PoolSpec,
    ) -> Result<()> {
        if let Some(name) = spec.connection_ref.as_ref().filter(|_| self.fields.concern_a_cloud()) {
            self.cloud = Some(Cloud::find(context, kubernetes, name).await?);
        }
        Ok(())
    }

    fn check(&self, pool: &mut GeassNodePool) -> Result<()> {
        let spec = &mut pool.spec;
        if let Some(cloud) = &self.cloud {
            let mut machine = fields::machine_of(spec);
            cloud.check(&mut machine)?;
            fields::set_machine(spec, machine);
            for region in &mut spec.fallback_regions {
                *region = cloud.check_region(region)?;
            }
            let unpriced = cloud.manifest.as_ref().filter(|it| !it.can(Ability::Prices));
            if let (Some(manifest), Some(_)) = (unpriced, spec.max_hourly_cost) {
                return Err(Error::invalid(format!(
                    "{} states no prices, so --max-hourly-cost cannot be kept; cap the pool with --max",
                    manifest.name
                )));
            }
        }
        if !self.fields.inventory.is_empty() {
            self.check_login(spec)?;
        }
        pool.check().map_err(Error::invalid)
    }

    fn check_login(&self, spec: &PoolSpec) -> Result<()> {
        let Some(inventory) = &spec.inventory else {
            return Err(Error::usage("list the servers with --inventory-file"));
        };
        let own = Reference::to(&self.secret);
        let hosts: Vec<_> =
            inventory.hosts.iter().filter(|it| it.ssh_key_secret_ref == own).collect();
        match hosts.first() {
            Some(host) if !self.login.has_key() => Err(Error::usage(format!(
                "the server {} names no sshKeySecret, so give --inventory-key-file",
                host.name
            ))),
            None if self.fields.inventory.gives_login() => Err(Error::usage(
                "every server names its own sshKeySecret, so the key and known_hosts files would \
                 not be used; put them in those Secrets",
            )),
            _ => hosts.iter().try_for_each(|it| self.login.check_pinned(&it.address, it.ssh_port)),
        }
    }

    async fn save_login(&self, kubernetes: &Kubernetes) -> Result<()> {
        if !self.fields.inventory.gives_login() {
            return Ok(());
        }
        self.login.save(kubernetes, &self.secret, KNOWN_HOSTS_FLAG).await
    }

    async fn finish(
        &self,
        context: &Context,
        kubernetes: &Kubernetes,
        pool: &GeassNodePool,
    ) -> Result<()> {
        let spec = &pool.spec;
        if self.fields.inventory.gives_login() {
            kubernetes.tie_secret_to(&self.secret, pool).await?;
        }
        if self.fields.scaling.is_tuned() && !spec.autoscaling.enabled {
            output::warn(
                "the pool does not autoscale, so the autoscaling flags have no effect yet",
            );
        }
        let cluster: Option<GeassCluster> = kubernetes.find(&spec.cluster).await?;
        if cluster.is_none() {
            output::warn(format!(
                "there is no GeassCluster {}, so the pool waits; make it with `geass operator init`",
                spec.cluster
            ));
        }
        if let Some(cloud) = &self.cloud {
            cloud.warn(spec.spot);
            let known = cluster.as_ref().zip(cloud.manifest.as_ref());
            let overlay =
                |(cluster, manifest)| geass_operator::overlay_warning(pool, cluster, manifest);
            known.and_then(overlay).inspect(|text| output::warn(text));
        }
        view::show_briefly(context, pool)
    }
}
