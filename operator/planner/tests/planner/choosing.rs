//! Which machines a pool with sources buys.

use std::sync::Arc;

use geass_model::Offers;
use geass_planner::{Market, Plan, PodCause};
use serde_json::{Value, json};

use crate::world::*;

/// Each offer is its name, vCPUs, GiB, price, and other fields.
pub fn market(place: &str, offers: &[(&str, u32, u64, f64, Value)]) -> Market {
    let (connection, region) = place.split_once('/').unwrap();
    let mut sold = Offers::default();
    for (id, vcpus, gib, price, more) in offers {
        let offer = json!({"connection": connection, "id": id, "vcpus": vcpus, "memoryMiB": gib * 1024, "hourlyPrice": price, "currency": "USD"});
        sold.offers.push(Object(offer).merged(more.clone()).typed());
    }
    Market {
        is_default: true,
        ..Market::new(connection.into(), Some(region.into()), None, Arc::new(sold))
    }
}

pub fn sourced(name: &str) -> Object {
    pool(name)
        .spec("connectionRef: null, size: null, sources: [{connectionRef: cloud}]")
        .with("status: null")
}

/// It sells `small`, `medium` and `large`, and `more`.
pub fn shop(pool: Object, more: &[(&str, u32, u64, f64, Value)]) -> World {
    let usual = [
        ("small", 2, 4, 0.06, json!({})),
        ("medium", 4, 8, 0.1, json!({})),
        ("large", 16, 32, 0.32, json!({})),
    ];
    World { markets: vec![market("cloud/one", &[&usual, more].concat())], ..World::of([pool]) }
}

pub fn bought(plan: &Plan) -> Vec<String> {
    let name = |it: &geass_planner::NewMachine| {
        format!("{}{}", it.machine.size, if it.machine.spot { "/spot" } else { "" })
    };
    let mut sizes = Vec::from_iter(plan.machines.iter().map(name));
    sizes.sort();
    sizes
}

fn web(count: usize) -> Vec<Object> {
    pods(count, &pod("web", "1", "1Gi"))
}

#[test]
fn the_mix_is_the_cheapest_with_daemon_sets_and_extras_counted() {
    let buys = |world: World, count| bought(&world.and(web(count)).plan());
    assert_eq!(buys(shop(sourced("p"), &[]), 1), ["small"]);
    assert_eq!(buys(shop(sourced("p"), &[]), 18), ["large", "medium"]);
    assert_eq!(buys(shop(sourced("p"), &[]), 6), ["medium", "medium"]);
    assert_eq!(
        buys(shop(sourced("p"), &[]).and([daemon_set(pod("agent", "2", "1Gi"))]), 6),
        ["large"]
    );
    let lure = |extra: f64| {
        [("lure", 2, 4, 0.01, json!({"addressHourlyPrice": extra, "diskHourlyPrice": extra}))]
    };
    assert_eq!(buys(shop(sourced("p"), &lure(0.02)), 1), ["lure"]);
    assert_eq!(buys(shop(sourced("p"), &lure(0.03)), 1), ["small"]);
}

#[test]
fn requirements_and_the_clouds_word_narrow_the_offers() {
    for (requirements, more, expected) in [
        ("", json!({}), "lure"),
        ("", json!({"available": false}), "small"),
        ("", json!({"retiring": true}), "small"),
        ("", json!({"arch": "arm64"}), "small"),
        ("", json!({"spot": true}), "small"),
        ("arch: [amd64, arm64]", json!({"arch": "arm64"}), "lure"),
        ("minVcpus: 3", json!({}), "medium"),
        ("minMemoryGiB: 9", json!({}), "large"),
        ("excludeSizes: ['LU*']", json!({}), "small"),
        ("sizes: ['l?rge', medium]", json!({}), "medium"),
        ("maxGpus: 0", json!({"gpus": 1}), "small"),
        ("dedicatedCpu: false", json!({"dedicatedCpu": true}), "small"),
    ] {
        let pool = sourced("p").spec(&format!("requirements: {{{requirements}}}"));
        let plan = shop(pool, &[("lure", 2, 4, 0.01, more.clone())]).and(web(1)).plan();
        assert_eq!(bought(&plan), [expected], "{requirements} {more}");
    }
    let none = shop(sourced("p").spec("requirements: {minGpus: 1}"), &[]).and(web(1)).plan();
    assert_eq!(none.pod("web-0"), PodCause::NoOffers);
}

#[test]
fn a_pod_gets_the_architecture_size_or_gpu_that_it_asks_for() {
    let more = [
        ("arm", 2, 4, 0.07, json!({"arch": "arm64"})),
        ("odd", 2, 4, 0.2, json!({})),
        ("gpu", 4, 16, 0.9, json!({"gpus": 1})),
    ];
    let buys = |pod: Object| shop(sourced("p"), &more).and(pods(2, &pod)).plan();
    assert_eq!(
        bought(&buys(pod("a", "500m", "1Gi").spec("nodeSelector: {kubernetes.io/arch: arm64}"))),
        ["arm"]
    );
    assert_eq!(
        bought(&buys(
            pod("a", "500m", "1Gi").spec("nodeSelector: {node.kubernetes.io/instance-type: odd}")
        )),
        ["odd"]
    );
    let training = buys(
        pod("a", "1", "1Gi")
            .spec("containers: [{name: a, resources: {limits: {nvidia.com/gpu: '1'}}}]"),
    );
    assert_eq!(
        (bought(&training), training.add),
        (vec!["gpu".to_owned(); 2], 1),
        "one is tried first"
    );
}

#[test]
fn gpus_that_a_node_did_not_show_are_not_bought_in_another_size() {
    let more = [("one", 4, 16, 0.9, json!({"gpus": 1})), ("two", 8, 32, 1.8, json!({"gpus": 2}))];
    let pool = sourced("p").status(
        "observed: [{size: cloud/one/one, allocatable: {cpu: '4', memory: 15Gi, pods: '110'}}]",
    );
    let training = pod("a", "1", "1Gi")
        .spec("containers: [{name: a, resources: {limits: {nvidia.com/gpu: '1'}}}]");
    assert_eq!(shop(pool, &more).and([training]).adds(), [0]);
}

#[test]
fn spot_falls_back_to_on_demand_and_keeps_a_floor() {
    let spot = [("medium", 4, 8, 0.03, json!({"spot": true}))];
    let buys = |pool: Object| bought(&shop(pool.spec("spot: true"), &spot).and(web(6)).plan());
    assert_eq!(buys(sourced("p")), ["medium/spot", "medium/spot"]);
    assert_eq!(buys(sourced("p").spec("minOnDemandNodes: 1")), ["medium", "medium/spot"]);
    let mut floored = shop(sourced("p").spec("spot: true, minOnDemandNodes: 1"), &spot).and(web(6));
    floored.markets.push(market("cloud/two", &[("other", 4, 8, 0.05, json!({}))]));
    assert_eq!(bought(&floored.plan()), ["medium/spot", "other"]);
    let set_aside = |until| {
        sourced("p").merged(json!({"status": {"setAside": [{"connectionRef": "cloud", "spot": true, "until": until, "message": ""}]}}))
    };
    assert_eq!(buys(set_aside(ahead(1))), ["medium", "medium"]);
    assert_eq!(buys(set_aside(now())), ["medium/spot", "medium/spot"]);
    assert_eq!(buys(set_aside(ahead(1)).spec("requirements: {spotOnly: true}")), [""; 0]);
}

#[test]
fn sources_compete_across_currencies_and_the_cluster_may_set_the_rate() {
    let mut world =
        shop(sourced("p").spec("sources: [{connectionRef: cloud}, {connectionRef: euro}]"), &[])
            .and(web(1));
    world.markets.push(market("euro/one", &[("klein", 2, 4, 0.059, json!({"currency": "EUR"}))]));
    assert_eq!(bought(&world.plan()), ["small"]);
    assert_eq!(bought(&world.and([cluster("rates: {EUR: 0.9}")]).plan()), ["klein"]);
}

pub fn cluster(cost: &str) -> Object {
    Object(json!({"kind": "GeassCluster", "metadata": {"name": "default"}}))
        .spec(&format!("cost: {{{cost}}}"))
}

#[test]
fn priority_comes_before_price_and_a_full_pool_passes_pods_on() {
    let dear = |spec: &str| pool("dear").spec(spec).status("machine: {hourlyPrice: 5}");
    let adds = |spec: &str| shop(sourced("p"), &[]).and([dear(spec)]).and(web(6)).adds();
    assert_eq!(adds(""), [2, 0]);
    assert_eq!(adds("priority: 1"), [0, 2]);
    assert_eq!(adds("priority: 1, maxNodes: 1"), [1, 1]);
}

#[test]
fn few_machines_are_large_ones_and_caps_hold_across_pools() {
    assert_eq!(bought(&shop(sourced("p").spec("maxNodes: 1"), &[]).and(web(6)).plan()), ["large"]);
    let capped = shop(sourced("p").spec("maxHourlyCost: 0.17"), &[]).and(web(6)).plan();
    assert_eq!(bought(&capped), ["medium", "small"]);
    assert!(capped.notices[0].starts_with("2 pods cannot start"), "{:?}", capped.notices);

    let shared = World::of([pool("a").spec("maxNodes: 1"), pool("b"), cluster("maxHourly: 0.3")]);
    let plans = shared
        .joined(&["b-a"])
        .and([pod("full", "4", "1Gi").on("b-a")])
        .and(pods(4, &pod("web", "3", "1Gi")))
        .plans_at(now());
    assert_eq!(plans[0].add + plans[1].add, 2);
    assert!(plans[1].notices[0].contains("the cluster's cap of 0.3 USD"));
}

#[test]
fn replicas_that_must_be_apart_get_machines_in_each_zone() {
    let spread = "topologySpreadConstraints: [{maxSkew: 1, topologyKey: topology.kubernetes.io/zone, \
                  whenUnsatisfiable: DoNotSchedule, minDomains: 2, labelSelector: {matchLabels: {app: web}}}]";
    let mut world = shop(sourced("p"), &[])
        .and(pods(4, &pod("web", "500m", "1Gi").label("app", "web").spec(spread)));
    world.markets.push(market("cloud/two", &[("dear", 2, 4, 0.09, json!({}))]));
    let plan = world.plan();
    assert_eq!(bought(&plan), ["dear", "small"]);
    assert!(plan.machines.iter().all(|it| it.pods.len() == 2));
}

#[test]
fn a_schedule_sets_the_bounds_while_it_is_open() {
    let scheduled = |schedule: &str| {
        pool("p").spec(&format!("timeZone: Asia/Tokyo, schedules: [{{{schedule}}}]"))
    };
    let evening = World::of([scheduled("from: '20:00', to: '22:00', minNodes: 2")]).plan();
    assert_eq!((evening.add, evening.look_again_at), (2, Some(ahead(HOUR))));
    assert_eq!(World::of([scheduled("days: [Mon], minNodes: 2")]).adds(), [0]);
    let busy = |world: World| {
        world
            .joined(&["p-a"])
            .and([pod("web", "4", "1Gi").on("p-a"), pod("more", "1", "1Gi")])
            .plan()
    };
    let night = busy(World::of([scheduled("days: [Tue], maxNodes: 0")]));
    assert_eq!((night.add, night.drain), (0, vec!["p-a".to_owned()]));
}
