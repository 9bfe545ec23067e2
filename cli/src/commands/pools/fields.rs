//! A flag for each field of a pool. One that is not given leaves its field as it is.

use geass_app::{Error, Result};
use geass_model::Name;
use geass_resources::{Autoscaling, CloudSpec, OrphanPolicy, PoolSpec, Storage};

use super::inventory::InventoryFlags;
use crate::commands::machine_flags::{self, MachineFlags};
use crate::commands::placement::PlacementFlags;
use crate::input::{self, switch, unless_empty};

#[derive(Default, PartialEq, clap::Args)]
pub struct Fields {
    /// The fewest nodes, and all that a pool without --autoscale has [default: 0]
    #[arg(long, value_name = "N")]
    min: Option<u32>,
    /// The GeassCluster that the nodes join [default: default]
    #[arg(long, value_name = "NAME")]
    cluster: Option<Name>,
    /// Whether the nodes may hold data: none or allow [default: none]
    #[arg(long, value_name = "RULE", value_parser = machine_flags::storage)]
    storage: Option<Storage>,
    /// Stop adding and removing nodes
    #[arg(long, conflicts_with = "no_suspend")]
    suspend: bool,
    /// Add and remove nodes again
    #[arg(long)]
    no_suspend: bool,
    #[command(flatten)]
    pub machine: MachineFlags,
    #[command(flatten)]
    buying: Buying,
    #[command(flatten)]
    pub inventory: InventoryFlags,
    #[command(flatten)]
    pub scaling: Scaling,
    #[command(flatten)]
    placement: PlacementFlags,
}

#[derive(Default, PartialEq, clap::Args)]
#[command(next_help_heading = "At a cloud")]
struct Buying {
    /// A size to try when the cloud has no room; up to five, in order; "" takes them out
    #[arg(long, value_name = "SIZE", value_delimiter = ',')]
    fallback_size: Option<Vec<String>>,
    /// The same for regions, each with every size
    #[arg(long, value_name = "REGION", value_delimiter = ',')]
    fallback_region: Option<Vec<String>>,
    /// A cap on the sum of the machines' list prices, in the cloud's currency; "" takes it out
    #[arg(long, value_name = "SUM", value_parser = cap)]
    max_hourly_cost: Option<Cap>,
    /// For a machine with the pool's labels and no node: report or delete [default: report]
    #[arg(long, value_name = "POLICY", value_parser = orphan_policy)]
    orphan_policy: Option<OrphanPolicy>,
}

#[derive(Default, PartialEq, clap::Args)]
#[command(next_help_heading = "Autoscaling")]
pub struct Scaling {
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

#[derive(Clone, Copy, PartialEq)]
struct Cap(Option<f64>);

fn cap(text: &str) -> Result<Cap, &'static str> {
    let Some(text) = unless_empty(text) else { return Ok(Cap(None)) };
    let sum = text.parse().ok().filter(|sum: &f64| sum.is_finite() && *sum >= 0.0);
    sum.map(|sum| Cap(Some(sum))).ok_or("give a sum with a point and no currency, such as 0.5")
}

fn orphan_policy(text: &str) -> Result<OrphanPolicy, String> {
    input::one_of(text, [("report", OrphanPolicy::Report), ("delete", OrphanPolicy::Delete)])
}

/// The first choice of a pool at a cloud, as a node would have it.
pub fn machine_of(spec: &PoolSpec) -> CloudSpec {
    CloudSpec {
        connection_ref: spec.connection_ref.clone().unwrap_or_default(),
        region: spec.region.clone(),
        size: spec.size.clone().unwrap_or_default(),
        image: spec.image.clone(),
        spot: spec.spot,
        address_type: spec.address_type,
        settings: spec.settings.clone(),
    }
}

pub fn set_machine(spec: &mut PoolSpec, machine: CloudSpec) {
    let CloudSpec { connection_ref, region, size, image, spot, address_type, settings } = machine;
    spec.connection_ref = unless_empty(&connection_ref);
    spec.size = unless_empty(&size);
    (spec.region, spec.image, spec.settings) = (region, image, settings);
    (spec.spot, spec.address_type) = (spot, address_type);
}

impl Fields {
    pub fn is_empty(&self) -> bool {
        *self == Self::default()
    }

    pub fn concern_a_cloud(&self) -> bool {
        !self.machine.is_empty() || self.buying != Buying::default()
    }

    /// All but the inventory.
    pub fn apply(&self, max: Option<u32>, spec: &mut PoolSpec) -> Result<()> {
        let had_headroom = spec.max_nodes > spec.min_nodes;
        spec.min_nodes = self.min.unwrap_or(spec.min_nodes);
        spec.max_nodes = max.unwrap_or(spec.max_nodes);
        let undecided = self.scaling.enabled().is_none() && !spec.autoscaling.enabled;
        if undecided && !had_headroom && spec.max_nodes > spec.min_nodes {
            return Err(Error::usage(
                "--max is above --min, so say --autoscale or --no-autoscale: a pool that does not \
                 autoscale has exactly --min nodes",
            ));
        }
        if let Some(cluster) = &self.cluster {
            spec.cluster = cluster.to_string();
        }
        spec.storage = self.storage.unwrap_or(spec.storage);
        spec.suspend = switch(self.suspend, self.no_suspend).unwrap_or(spec.suspend);
        let mut machine = machine_of(spec);
        self.machine.apply(&mut machine)?;
        set_machine(spec, machine);
        self.buying.apply(spec);
        self.scaling.apply(&mut spec.autoscaling);
        self.placement.apply(&mut spec.placement)
    }
}

impl Buying {
    fn apply(&self, spec: &mut PoolSpec) {
        for (field, given) in [
            (&mut spec.fallback_sizes, &self.fallback_size),
            (&mut spec.fallback_regions, &self.fallback_region),
        ] {
            if let Some(given) = given {
                *field = given.iter().filter_map(|word| unless_empty(word)).collect();
            }
        }
        spec.max_hourly_cost = self.max_hourly_cost.map_or(spec.max_hourly_cost, |cap| cap.0);
        spec.orphan_policy = self.orphan_policy.unwrap_or(spec.orphan_policy);
    }
}

impl Scaling {
    fn enabled(&self) -> Option<bool> {
        switch(self.autoscale, self.no_autoscale)
    }

    /// Whether a flag is given that only matters while the pool autoscales.
    pub fn is_tuned(&self) -> bool {
        *self
            != Self {
                autoscale: self.autoscale,
                no_autoscale: self.no_autoscale,
                ..Self::default()
            }
    }

    fn apply(&self, to: &mut Autoscaling) {
        to.enabled = self.enabled().unwrap_or(to.enabled);
        to.remove_at_end_of_paid_hour =
            switch(self.remove_at_end_of_paid_hour, self.no_remove_at_end_of_paid_hour)
                .unwrap_or(to.remove_at_end_of_paid_hour);
        for (field, given) in [
            (&mut to.scale_up_delay_seconds, self.scale_up_delay_seconds),
            (&mut to.max_scale_up, self.max_scale_up),
            (&mut to.scale_down_utilization_percent, self.scale_down_utilization_percent),
            (&mut to.scale_down_after_minutes, self.scale_down_after_minutes),
            (&mut to.scale_down_delay_after_add_minutes, self.scale_down_delay_after_add_minutes),
            (&mut to.min_node_lifetime_minutes, self.min_node_lifetime_minutes),
            (&mut to.spare_nodes, self.spare_nodes),
        ] {
            *field = given.unwrap_or(*field);
        }
    }
}
