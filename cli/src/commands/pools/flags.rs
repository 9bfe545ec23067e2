//! A flag for each field of a pool.

use std::path::PathBuf;

use geass_app::Result;
use geass_app::pools::{AutoscalingEdit, DisruptionEdit, PoolEdit, inventory};
use geass_model::Name;
use geass_resources::{OrphanPolicy, Storage};

use super::calendar::{self, ScheduleOrNone, WindowOrNone};
use super::choosing::ChoosingFlags;
use crate::commands::node_flags::{self, MachineFlags, OptionFlags, PlacementFlags};
use crate::input::{self, switch};

const MAX_INVENTORY_BYTES: u64 = 1 << 20;
const INVENTORY_FLAG: &str = "--inventory-file";
const KEY_FLAG: &str = "--inventory-key-file";
const KNOWN_HOSTS_FLAG: &str = "--inventory-known-hosts-file";
pub const BY_FIELD: &[(&str, &str)] = &[
    ("inventory", INVENTORY_FLAG),
    ("sshKey", KEY_FLAG),
    ("sources", "--source"),
    ("registries", node_flags::REGISTRIES_FLAG),
    ("knownHosts", KNOWN_HOSTS_FLAG),
    ("autoscale", "--autoscale or --no-autoscale"),
];

#[derive(clap::Args)]
pub struct PoolFlags {
    /// The fewest nodes, and all that a pool without --autoscale has [default: 0]
    #[arg(long, value_name = "N")]
    min: Option<u32>,
    /// The GeassCluster that the nodes join [default: default]
    #[arg(long, value_name = "NAME")]
    cluster: Option<Name>,
    /// Whether the nodes may hold data: none or allow [default: none]
    #[arg(long, value_name = "RULE", value_parser = node_flags::storage)]
    storage: Option<Storage>,
    /// Pools with a higher one are asked for nodes first, whatever they cost; 0 to 100 [default: 0]
    #[arg(long, value_name = "N")]
    priority: Option<u32>,
    /// Other bounds at some times, such as "Mon-Fri 20:00-07:00 max=0"; may be repeated; replaces the earlier ones; "" takes them out
    #[arg(long, value_name = "WHEN", value_parser = calendar::schedule)]
    schedule: Option<Vec<ScheduleOrNone>>,
    /// Of the schedules and windows, such as Europe/Berlin [default: UTC]
    #[arg(long, value_name = "ZONE")]
    time_zone: Option<String>,
    /// Stop adding and removing nodes
    #[arg(long, conflicts_with = "no_suspend")]
    suspend: bool,
    /// Add and remove nodes again
    #[arg(long)]
    no_suspend: bool,
    #[command(flatten)]
    machine: MachineFlags,
    #[command(flatten)]
    buying: Buying,
    #[command(flatten)]
    choosing: ChoosingFlags,
    #[command(flatten)]
    disruption: Replacing,
    #[command(flatten)]
    inventory: InventoryFlags,
    #[command(flatten)]
    scaling: Scaling,
    #[command(flatten)]
    placement: PlacementFlags,
    #[command(flatten)]
    options: OptionFlags,
}

#[derive(clap::Args)]
#[command(next_help_heading = "At a cloud")]
struct Buying {
    /// A size to try when the cloud has no room; up to five, in order; "" takes them out
    #[arg(long, value_name = "SIZE", value_delimiter = ',')]
    fallback_size: Option<Vec<String>>,
    /// The same for regions, each with every size
    #[arg(long, value_name = "REGION", value_delimiter = ',')]
    fallback_region: Option<Vec<String>>,
    /// A cap on the sum of the machines' list prices, in the cloud's currency, or with --source in the cluster's; "" takes it out
    #[arg(long, value_name = "SUM", value_parser = cap)]
    max_hourly_cost: Option<Cap>,
    /// For a machine with the pool's labels and no node: report or delete [default: report]
    #[arg(long, value_name = "POLICY", value_parser = orphan_policy)]
    orphan_policy: Option<OrphanPolicy>,
}

#[derive(clap::Args)]
#[command(next_help_heading = "Autoscaling")]
struct Scaling {
    /// Follow the load, between --min and --max
    #[arg(long, conflicts_with = "no_autoscale")]
    autoscale: bool,
    /// Keep exactly --min nodes
    #[arg(long)]
    no_autoscale: bool,
    /// How long a pod waits before a node is added for it [default: 30]
    #[arg(long, value_name = "N")]
    scale_up_delay_seconds: Option<u32>,
    /// The most nodes added in one step [default: 5]
    #[arg(long, value_name = "N")]
    max_scale_up: Option<u32>,
    /// A node that is used less is a candidate for removal [default: 50]
    #[arg(long, value_name = "N")]
    scale_down_utilization_percent: Option<u32>,
    /// How long a node is a candidate before it goes [default: 10]
    #[arg(long, value_name = "N")]
    scale_down_after_minutes: Option<u32>,
    /// No node goes for this long after one was added [default: 10]
    #[arg(long, value_name = "N")]
    scale_down_delay_after_add_minutes: Option<u32>,
    /// No younger node goes [default: 0]
    #[arg(long, value_name = "N")]
    min_node_lifetime_minutes: Option<u32>,
    /// Empty nodes kept ready for a burst [default: 0]
    #[arg(long, value_name = "N")]
    spare_nodes: Option<u32>,
    /// Where each started hour is billed, keep an idle node until its paid hour ends
    #[arg(long, conflicts_with = "no_remove_at_end_of_paid_hour")]
    remove_at_end_of_paid_hour: bool,
    /// Remove an idle node without waiting for that
    #[arg(long)]
    no_remove_at_end_of_paid_hour: bool,
}

#[derive(clap::Args)]
#[command(next_help_heading = "Replacing nodes")]
struct Replacing {
    /// How many nodes may go at once, such as 2 or 10%; "" restores the default [default: 1, or 10 empty ones]
    #[arg(long, value_name = "N")]
    disruption_budget: Option<String>,
    /// Another budget at some times, such as "Mon-Fri 09:00-17:00 max=0"; as --schedule
    #[arg(long, value_name = "WHEN", value_parser = calendar::budget_window)]
    disruption_window: Option<Vec<WindowOrNone>>,
    /// Replace nodes with cheaper ones, which is the default
    #[arg(long, conflicts_with = "no_consolidate")]
    consolidate: bool,
    /// Only remove nodes that are under-used
    #[arg(long)]
    no_consolidate: bool,
    /// The least that such a replacement saves [default: 10]
    #[arg(long, value_name = "N")]
    min_saving_percent: Option<u32>,
    /// Replace nodes when the image, size, settings or Kubernetes version change, which is the default
    #[arg(long, conflicts_with = "no_roll_on_change")]
    roll_on_change: bool,
    /// Apply such a change only to new nodes
    #[arg(long)]
    no_roll_on_change: bool,
    /// Replace older nodes; 0 takes it out
    #[arg(long, value_name = "N")]
    max_node_age_hours: Option<u32>,
}

#[derive(clap::Args)]
#[command(next_help_heading = "Servers that you own")]
struct InventoryFlags {
    /// A JSON list of servers: name, address, sshUser, and optionally sshPort, sshKeySecret and hostKeyFingerprint
    #[arg(long, value_name = "PATH")]
    inventory_file: Option<PathBuf>,
    /// The private key of the servers that name no sshKeySecret
    #[arg(long, value_name = "PATH")]
    inventory_key_file: Option<PathBuf>,
    /// Their host keys, as ssh-keyscan prints them
    #[arg(long, value_name = "PATH")]
    inventory_known_hosts_file: Option<PathBuf>,
}

/// An alias, because clap takes `Option<Option<_>>` for a flag that needs no value.
pub type Cap = Option<f64>;

pub fn cap(text: &str) -> Result<Cap, &'static str> {
    (!text.trim().is_empty()).then(|| input::amount(text)).transpose()
}

fn orphan_policy(text: &str) -> Result<OrphanPolicy, String> {
    input::one_of(text, [("report", OrphanPolicy::Report), ("delete", OrphanPolicy::Delete)])
}

impl PoolFlags {
    pub fn read(self, max: Option<u32>) -> Result<PoolEdit> {
        let Self { buying, mut choosing, disruption, inventory: files, scaling, .. } = self;
        let read_servers = |path: PathBuf| {
            let servers =
                input::read_text(&path, MAX_INVENTORY_BYTES).and_then(|it| inventory::parse(&it));
            servers.map_err(|why| input::unusable(INVENTORY_FLAG, &path, why))
        };
        Ok(PoolEdit {
            min: self.min,
            max,
            cluster: self.cluster,
            storage: self.storage,
            suspend: switch(self.suspend, self.no_suspend),
            machine: self.machine.read()?,
            sources: choosing.source.take(),
            min_on_demand_nodes: choosing.min_on_demand_nodes,
            requirements: choosing.into(),
            priority: self.priority,
            schedules: self.schedule.map(|given| given.into_iter().flatten().collect()),
            time_zone: self.time_zone,
            disruption: DisruptionEdit {
                max_nodes: disruption.disruption_budget.as_deref().map(calendar::node_count),
                windows: disruption
                    .disruption_window
                    .map(|given| given.into_iter().flatten().collect()),
                consolidate: switch(disruption.consolidate, disruption.no_consolidate),
                min_saving_percent: disruption.min_saving_percent,
                roll_on_change: switch(disruption.roll_on_change, disruption.no_roll_on_change),
                max_node_age_hours: disruption.max_node_age_hours,
            },
            fallback_sizes: buying.fallback_size,
            fallback_regions: buying.fallback_region,
            max_hourly_cost: buying.max_hourly_cost,
            orphan_policy: buying.orphan_policy,
            inventory: files.inventory_file.map(read_servers).transpose()?,
            login: node_flags::read_login(
                (KEY_FLAG, files.inventory_key_file.as_deref()),
                (KNOWN_HOSTS_FLAG, files.inventory_known_hosts_file.as_deref()),
            )?,
            autoscale: switch(scaling.autoscale, scaling.no_autoscale),
            autoscaling: AutoscalingEdit {
                scale_up_delay_seconds: scaling.scale_up_delay_seconds,
                max_scale_up: scaling.max_scale_up,
                scale_down_utilization_percent: scaling.scale_down_utilization_percent,
                scale_down_after_minutes: scaling.scale_down_after_minutes,
                scale_down_delay_after_add_minutes: scaling.scale_down_delay_after_add_minutes,
                min_node_lifetime_minutes: scaling.min_node_lifetime_minutes,
                spare_nodes: scaling.spare_nodes,
                remove_at_end_of_paid_hour: switch(
                    scaling.remove_at_end_of_paid_hour,
                    scaling.no_remove_at_end_of_paid_hour,
                ),
            },
            placement: self.placement.into(),
            options: self.options.read()?,
        })
    }
}
