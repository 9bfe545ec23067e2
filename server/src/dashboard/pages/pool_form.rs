use std::collections::BTreeMap;

use askama::Template;
use geass_app::drivers::{Field, ListUsable};
use geass_app::{connections, pools};
use geass_resources::{PoolSpec, Storage};

use crate::dashboard::action::command;
use crate::dashboard::format::{joined, optional};
use crate::dashboard::visit::{Shown, Visit, page};

#[derive(Template)]
#[template(path = "pool_form.html")]
struct Form {
    /// These two are empty for a new pool.
    name: String,
    version: String,
    command: String,
    /// `size`, `mix` or `servers`.
    kind: &'static str,
    spec: PoolSpec,
    clouds: Vec<Cloud>,
    /// A label, the field, its flag and its value.
    scaling: [(&'static str, &'static str, &'static str, u32); 6],
}

struct Cloud {
    name: String,
    provider: String,
    is_source: bool,
    /// Each with its value.
    settings: Vec<(Field, String)>,
}

impl Form {
    fn text(value: &Option<impl std::fmt::Display>) -> String {
        optional(value.as_ref())
    }

    fn fallback_sizes(&self) -> String {
        joined(&self.spec.fallback_sizes)
    }

    fn holds_data(&self) -> bool {
        self.spec.storage == Storage::Allow
    }
}

pub async fn new(visit: Visit) -> Shown {
    let given = |key| Some(visit.get(key).to_owned()).filter(|it| !it.is_empty());
    let mut spec = PoolSpec::new(5);
    (spec.connection_ref, spec.region, spec.size) =
        (given("connection"), given("region"), given("size"));
    spec.autoscaling.enabled = true;
    show(&visit, String::new(), String::new(), spec).await
}

pub async fn edit(visit: Visit) -> Shown {
    let pool = visit.ask(pools::Show { name: visit.name()? }).await?.pool;
    show(&visit, pool.name, pool.version, pool.spec).await
}

async fn show(visit: &Visit, name: String, version: String, spec: PoolSpec) -> Shown {
    visit.require_admin()?;
    let drivers = visit.ask(ListUsable {}).await?;
    let cloud = |connection: connections::Connection| {
        let provider = optional(connection.provider);
        let driver = drivers.iter().find(|it| it.is_named(&provider));
        let values =
            Some(&spec.settings).filter(|_| spec.connection_ref.as_ref() == Some(&connection.name));
        let value =
            |it: &Field| optional(values.and_then(|all: &BTreeMap<_, _>| all.get(&it.name)));
        Cloud {
            is_source: spec.sources.iter().any(|it| it.connection_ref == connection.name),
            settings: driver
                .iter()
                .flat_map(|it| &it.settings)
                .map(|it| (it.clone(), value(it)))
                .collect(),
            provider: driver.map_or(provider, |it| it.name.clone()),
            name: connection.name,
        }
    };
    let clouds = Vec::from_iter(visit.ask(connections::List {}).await?.into_iter().map(cloud));
    let rule = &spec.autoscaling;
    let form = Form {
        command: if name.is_empty() {
            command(&["pools", "create"])
        } else {
            command(&["pools", "update", &name])
        },
        kind: match (spec.inventory.is_some() || clouds.is_empty(), spec.chooses()) {
            (true, false) => "servers",
            (_, true) => "mix",
            _ => "size",
        },
        scaling: [
            (
                "Add after a pod has waited (s)",
                "scaleUpDelaySeconds",
                "--scale-up-delay-seconds",
                rule.scale_up_delay_seconds,
            ),
            ("Add at most, at once", "maxScaleUp", "--max-scale-up", rule.max_scale_up),
            (
                "Remove a node used under (%)",
                "scaleDownUtilizationPercent",
                "--scale-down-utilization-percent",
                rule.scale_down_utilization_percent,
            ),
            (
                "Remove after it idles for (min)",
                "scaleDownAfterMinutes",
                "--scale-down-after-minutes",
                rule.scale_down_after_minutes,
            ),
            (
                "Remove none after adding (min)",
                "scaleDownDelayAfterAddMinutes",
                "--scale-down-delay-after-add-minutes",
                rule.scale_down_delay_after_add_minutes,
            ),
            ("Spare nodes", "spareNodes", "--spare-nodes", rule.spare_nodes),
        ],
        name,
        version,
        spec,
        clouds,
    };
    page(if form.name.is_empty() { "Add pool" } else { &form.name }, &form)
}
