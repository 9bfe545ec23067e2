//! A change to a pool's spec. A field that is not given stays as it is.

use geass_model::Name;
use geass_resources::{Autoscaling, CloudSpec, OrphanPolicy, PoolSpec, Storage};
use schemars::JsonSchema;
use serde::{Deserialize, Deserializer};

use super::inventory::Server;
use crate::edit::unless_empty;
use crate::login::Login;
use crate::machine_spec::MachineEdit;
use crate::node_options::OptionsEdit;
use crate::placement::PlacementEdit;
use crate::{Error, Result};

#[derive(Clone, Default, PartialEq, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase", deny_unknown_fields)]
pub struct PoolEdit {
    pub min: Option<u32>,
    pub max: Option<u32>,
    pub cluster: Option<Name>,
    pub storage: Option<Storage>,
    pub suspend: Option<bool>,
    pub machine: MachineEdit,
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

#[derive(Clone, Default, PartialEq, Deserialize, JsonSchema)]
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
            || self.fallback_sizes.is_some()
            || self.fallback_regions.is_some()
            || self.max_hourly_cost.is_some()
            || self.orphan_policy.is_some()
            || self.options.user_data.is_some()
    }

    pub(super) fn concerns_an_inventory(&self) -> bool {
        self.inventory.is_some() || !self.login.is_empty()
    }

    /// All but the inventory.
    pub(super) fn apply(&self, spec: &mut PoolSpec) -> Result<()> {
        let had_headroom = spec.max_nodes > spec.min_nodes;
        spec.min_nodes = self.min.unwrap_or(spec.min_nodes);
        spec.max_nodes = self.max.unwrap_or(spec.max_nodes);
        let undecided = self.autoscale.is_none() && !spec.autoscaling.enabled;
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
        let mut machine = spec.machine();
        self.machine.apply(&mut machine);
        set_machine(spec, machine);
        for (field, given) in [
            (&mut spec.fallback_sizes, &self.fallback_sizes),
            (&mut spec.fallback_regions, &self.fallback_regions),
        ] {
            if let Some(given) = given {
                *field = given.iter().filter_map(|word| unless_empty(word)).collect();
            }
        }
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
