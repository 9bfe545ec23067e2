//! A change to a pool's spec. A field that is not given stays as it is.

use geass_model::Name;
use geass_resources::{
    Autoscaling, BudgetWindow, CloudSpec, Disruption, GeassNodePool, NodeCount, OrphanPolicy,
    PoolSpec, Schedule, Source, Storage,
};
use schemars::JsonSchema;
use serde::{Deserialize, Deserializer, Serialize};

use super::choosing::{self, RequirementsEdit};
use super::inventory::Server;
use crate::edit::{set_text, unless_empty};
use crate::login::Login;
use crate::machine_spec::MachineEdit;
use crate::node_options::OptionsEdit;
use crate::placement::PlacementEdit;
use crate::{Error, Result};

#[derive(Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase", deny_unknown_fields)]
pub struct PoolEdit {
    pub min: Option<u32>,
    pub max: Option<u32>,
    pub cluster: Option<Name>,
    pub storage: Option<Storage>,
    pub suspend: Option<bool>,
    pub machine: MachineEdit,
    /// They replace the earlier ones, or the pool's one connection.
    pub sources: Option<Vec<Source>>,
    pub requirements: RequirementsEdit,
    pub min_on_demand_nodes: Option<u32>,
    pub priority: Option<u32>,
    pub schedules: Option<Vec<Schedule>>,
    pub time_zone: Option<String>,
    pub disruption: DisruptionEdit,
    pub fallback_sizes: Option<Vec<String>>,
    pub fallback_regions: Option<Vec<String>>,
    /// `null` takes it out.
    #[serde(deserialize_with = "given", skip_serializing_if = "Option::is_none")]
    pub max_hourly_cost: Option<Option<f64>>,
    pub orphan_policy: Option<OrphanPolicy>,
    pub inventory: Option<Vec<Server>>,
    /// For the inventory's servers that name no Secret.
    pub login: Login,
    pub autoscale: Option<bool>,
    pub autoscaling: AutoscalingEdit,
    pub placement: PlacementEdit,
    pub options: OptionsEdit,
}

#[derive(Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase", deny_unknown_fields)]
pub struct AutoscalingEdit {
    pub scale_up_delay_seconds: Option<u32>,
    pub max_scale_up: Option<u32>,
    pub scale_down_utilization_percent: Option<u32>,
    pub scale_down_after_minutes: Option<u32>,
    pub scale_down_delay_after_add_minutes: Option<u32>,
    pub min_node_lifetime_minutes: Option<u32>,
    pub spare_nodes: Option<u32>,
    pub remove_at_end_of_paid_hour: Option<bool>,
}

#[derive(Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase", deny_unknown_fields)]
pub struct DisruptionEdit {
    /// An empty text restores the default.
    pub max_nodes: Option<NodeCount>,
    pub windows: Option<Vec<BudgetWindow>>,
    pub consolidate: Option<bool>,
    pub min_saving_percent: Option<u32>,
    pub roll_on_change: Option<bool>,
    /// 0 takes it out.
    pub max_node_age_hours: Option<u32>,
}

impl DisruptionEdit {
    fn apply(&self, to: &mut Disruption) {
        to.max_nodes =
            self.max_nodes.clone().or(to.max_nodes.take()).filter(|it| !it.to_string().is_empty());
        self.windows.iter().for_each(|windows| to.windows.clone_from(windows));
        to.consolidate = self.consolidate.unwrap_or(to.consolidate);
        to.min_saving_percent = self.min_saving_percent.unwrap_or(to.min_saving_percent);
        to.roll_on_change = self.roll_on_change.unwrap_or(to.roll_on_change);
        to.max_node_age_hours =
            self.max_node_age_hours.or(to.max_node_age_hours).filter(|it| *it > 0);
    }
}

fn given<'de, D: Deserializer<'de>>(value: D) -> Result<Option<Option<f64>>, D::Error> {
    Option::deserialize(value).map(Some)
}

pub fn set_machine(spec: &mut PoolSpec, machine: CloudSpec) {
    let CloudSpec {
        connection_ref,
        region,
        size,
        image,
        spot,
        address_type,
        settings,
        ports,
        user_data_secret_ref,
    } = machine;
    (spec.ports, spec.user_data_secret_ref) = (ports, user_data_secret_ref);
    spec.connection_ref = unless_empty(&connection_ref);
    spec.size = unless_empty(&size);
    (spec.region, spec.image, spec.settings) = (region, image, settings);
    (spec.spot, spec.address_type) = (spot, address_type);
}

impl PoolEdit {
    pub(super) fn concerns_a_cloud(&self) -> bool {
        self.machine != MachineEdit::default()
            || self.sources.is_some()
            || self.fallback_sizes.is_some()
            || self.fallback_regions.is_some()
            || self.max_hourly_cost.is_some()
            || self.orphan_policy.is_some()
            || self.options.user_data.is_some()
    }

    pub(super) fn concerns_an_inventory(&self) -> bool {
        self.inventory.is_some() || !self.login.is_empty()
    }

    /// The spec that it gives a new pool at a cloud, if that is valid.
    pub(crate) fn check_new(&self, name: &str) -> Result<PoolSpec> {
        let mut pool = GeassNodePool::new(name.parse::<Name>()?.as_str(), PoolSpec::new(0));
        self.apply(&mut pool.spec)?;
        pool.check().map_err(|why| Error::invalid(format!("the pool: {why}")))?;
        Ok(pool.spec)
    }

    /// All but the inventory.
    pub(super) fn apply(&self, spec: &mut PoolSpec) -> Result<()> {
        let had_headroom = spec.max_nodes > spec.min_nodes;
        spec.min_nodes = self.min.unwrap_or(spec.min_nodes);
        spec.max_nodes = self.max.unwrap_or(spec.max_nodes);
        let undecided =
            self.autoscale.is_none() && self.schedules.is_none() && !spec.autoscaling.enabled;
        if undecided && !had_headroom && spec.max_nodes > spec.min_nodes {
            let message = "`max` is above `min`, so give `autoscale`: a pool that does not autoscale \
                           has exactly `min` nodes";
            return Err(Error::usage(message).fields(&["max", "min", "autoscale"]));
        }
        if let Some(cluster) = &self.cluster {
            spec.cluster = cluster.to_string();
        }
        spec.storage = self.storage.unwrap_or(spec.storage);
        spec.suspend = self.suspend.unwrap_or(spec.suspend);
        if let Some(sources) = &self.sources {
            choosing::set_sources(spec, sources);
        } else if self.machine.connection.is_some() && self.machine.size.is_some() {
            (spec.sources, spec.requirements, spec.min_on_demand_nodes) = Default::default();
        }
        let edit = if spec.chooses() {
            choosing::edit_source(spec, &self.machine)?
        } else {
            self.machine.clone()
        };
        let mut machine = spec.machine();
        edit.apply(&mut machine);
        set_machine(spec, machine);
        choosing::words(&mut spec.fallback_sizes, self.fallback_sizes.as_ref());
        choosing::words(&mut spec.fallback_regions, self.fallback_regions.as_ref());
        self.requirements.apply(&mut spec.requirements);
        spec.min_on_demand_nodes = self.min_on_demand_nodes.unwrap_or(spec.min_on_demand_nodes);
        spec.priority = self.priority.unwrap_or(spec.priority);
        self.schedules.iter().for_each(|schedules| spec.schedules.clone_from(schedules));
        set_text(&mut spec.time_zone, &self.time_zone);
        self.disruption.apply(&mut spec.disruption);
        spec.max_hourly_cost = self.max_hourly_cost.unwrap_or(spec.max_hourly_cost);
        spec.orphan_policy = self.orphan_policy.unwrap_or(spec.orphan_policy);
        spec.autoscaling.enabled = self.autoscale.unwrap_or(spec.autoscaling.enabled);
        self.autoscaling.apply(&mut spec.autoscaling);
        self.placement.apply(&mut spec.placement)
    }
}

impl AutoscalingEdit {
    fn apply(&self, to: &mut Autoscaling) {
        to.remove_at_end_of_paid_hour =
            self.remove_at_end_of_paid_hour.unwrap_or(to.remove_at_end_of_paid_hour);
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
