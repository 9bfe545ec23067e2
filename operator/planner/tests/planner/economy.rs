//! A pool with sources over hours and days, with a scheduler that does not follow the packing.

use fastrand::Rng;
use geass_resources::marks;
use serde_json::{Value, json};

use crate::model::catalogue::{offers, services};
use crate::model::{Model, week};
use crate::world::{HOUR, MINUTE};

fn loaded(seed: u64, spec: Value) -> Model {
    let mut random = Rng::with_seed(seed);
    let mut model = Model::new(&offers(&mut random, true), spec);
    for (service, (shape, count)) in services(&mut random, 6).into_iter().enumerate() {
        model.scale(service, shape, count);
    }
    model
}

fn names(model: &Model) -> Vec<String> {
    model.machines().into_keys().map(str::to_owned).collect()
}

#[test]
fn a_burst_settles_near_its_plan_and_steady_load_then_replaces_nothing() {
    for seed in 0..4 {
        let mut model = loaded(seed, json!({}));
        model.second += MINUTE;
        let planned = model.plan().cost.unwrap().after;
        model.run(4 * HOUR);
        assert_eq!(model.pending(), 0);
        assert!(
            model.hourly_cost() <= 1.15 * planned,
            "{seed}: {} for {planned}",
            model.hourly_cost()
        );
        let (machines, evictions) = (names(&model), model.totals.evictions);
        model.run(30 * HOUR);
        assert_eq!((names(&model), model.totals.evictions), (machines, evictions), "{seed}");
    }
}

#[test]
fn a_day_with_reclaims_and_stock_outs_passes_no_limit() {
    let hours = week::hours(1, 14, true);
    let window = json!({"from": "06:00", "to": "09:00", "maxNodes": 0});
    let spec = json!({"spot": true, "minOnDemandNodes": 1, "maxNodes": 12, "disruption": {"maxNodes": 2, "windows": [window]}});
    let mut model = Model::new(&hours[0].offers, spec);
    model.cluster.spec.cost.max_hourly = Some(2.0);
    week::live_through(&mut model, &hours, 1);
    assert!(
        model.machines().values().any(|offer| !offer.2)
            && model.machines().values().any(|offer| offer.2)
    );
    assert!(
        model.totals.evictions > 0 && model.totals.bought > model.machines().len(),
        "{:?}",
        model.totals
    );
}

#[test]
fn a_reclaimed_machine_is_replaced_at_once_and_by_another_offer() {
    let mut model = loaded(2, json!({"spot": true}));
    model.run(HOUR);
    let spot = model
        .machines()
        .into_iter()
        .find(|(_, offer)| offer.2)
        .map(|(name, offer)| (name.to_owned(), offer.clone()));
    let (name, offer) = spot.unwrap();
    let before = names(&model);
    model.reclaim(&name);
    model.run(10);
    assert!(model.machines().len() > before.len(), "nothing is bought at once");
    model.run(5 * MINUTE);
    assert_eq!(model.pending(), 0);
    assert!(
        model
            .machines()
            .iter()
            .all(|(new, it)| *new != name && (before.iter().any(|it| it == new) || **it != offer))
    );
}

#[test]
fn a_roll_replaces_every_node_once_and_no_pod_waits_for_a_machine() {
    for budget in [json!({}), json!({"maxNodes": "50%"})] {
        let mut model = loaded(3, json!({"disruption": budget, "requirements": {"maxVcpus": 8}}));
        model.run(3 * HOUR);
        let (old, before, cost) = (names(&model), model.totals.clone(), model.hourly_cost());
        model.pool.metadata.annotations =
            Some([(marks::ROLL_BEFORE.to_owned(), model.now().to_string())].into());
        model.run(2 * HOUR);
        assert!(
            old.len() > 3 && names(&model).iter().all(|name| !old.contains(name)),
            "{:?}",
            model.plan().reasons
        );
        let (evicted, waited) = (
            model.totals.evictions - before.evictions,
            model.totals.seconds_pending - before.seconds_pending,
        );
        // Each waits one tick for the scheduler, and a machine takes 90 seconds.
        assert!(waited < 10 * evicted as u64 + 90, "{waited} s for {evicted} pods");
        assert!(model.hourly_cost() <= 1.15 * cost);
    }
}

#[test]
fn a_schedule_empties_the_pool_at_night_and_the_morning_fills_it() {
    let night = json!([{"from": "02:00", "to": "07:00", "maxNodes": 0}]);
    let mut model =
        loaded(0, json!({"minNodes": 1, "schedules": night, "timeZone": "Europe/Berlin"}));
    model.run(55 * MINUTE);
    assert_eq!(model.pending(), 0);
    model.run(20 * MINUTE);
    assert_eq!(model.machines().len(), 0);
    model.run(4 * HOUR + 40 * MINUTE);
    assert_eq!(model.machines().len(), 0);
    model.run(20 * MINUTE);
    assert_eq!(model.pending(), 0);
}
