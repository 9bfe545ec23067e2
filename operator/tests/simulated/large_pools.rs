//! Pools of 200 within each cloud's allowance of requests. `GEASS_SIMULATE` runs every cloud, and
//! `GEASS_CLOUD=ID` one.

use std::future::ready;
use std::time::Duration;

use geass_host::Connection;
use geass_model::cloud_init::FirstBoot;
use geass_model::firewall::{Firewall, FirewallRequest, PortRange, Rule};
use geass_model::{CreateRequest, Deletion, ListRequest, MachineRef, State};
use geass_operator::store::Kind;
use serde_json::json;
use tokio::time::sleep;

use crate::world::overlay::{CONTROL_PLANE_PRIVATE, CONTROL_PLANE_PUBLIC};
use crate::world::{IDENTITY, World, minutes, text};

const NODES: usize = 200;
const TARGET: f64 = 1.3;

/// With the vendor's own pages, and not the simulation's small ones.
async fn world(cloud: &'static str) -> World {
    let world = World::new(cloud, 1).await;
    world.cloud.try_control("page-size", json!({"size": 1000}));
    world
}

fn add_pool(world: &World, name: &str, nodes: usize) {
    world.add_pool(name, json!({"minNodes": nodes, "maxNodes": nodes}));
}

/// Long enough for a cloud to finish any step, so that no call is repeated only to wait.
const BETWEEN_CALLS: Duration = minutes(2);

fn create_request(world: &World, connection: &Connection, name: &str) -> CreateRequest {
    let info = &world.cloud.info;
    let mut request =
        CreateRequest::new(name.parse().unwrap(), IDENTITY.parse().unwrap(), text(&info["size"]));
    request.settings = serde_json::from_value(info["settings"].clone()).unwrap();
    // As a pool's request has them.
    request.multi_site = true;
    request.control_plane_cidrs =
        [CONTROL_PLANE_PUBLIC, CONTROL_PLANE_PRIVATE].map(|it| it.parse().unwrap()).into();
    request.firewall =
        Some(Firewall { name: "pool-web".parse().ok(), rules: request.implied_rules() });
    request.user_data =
        FirstBoot::new(request.name.clone()).render(&connection.manifest().user_data);
    request
}

async fn create(world: &World, connection: &Connection, name: &str) -> MachineRef {
    let request = create_request(world, connection, name);
    let (mut attempt, mut id) = (connection.new_attempt(), None);
    loop {
        let created = connection.resume(&request, id.as_deref(), &mut attempt, |_| ready(Ok(())));
        let machine = created.await.unwrap().machine;
        sleep(BETWEEN_CALLS).await;
        if !machine.incomplete {
            return MachineRef::new(&machine.id, request.cluster);
        }
        id = Some(machine.id);
    }
}

/// The requests of one machine's calls when nothing else runs.
struct Alone {
    /// With what is done once for all: a token, the catalogue, the cluster's firewall.
    first_create: u64,
    next_create: u64,
    read: u64,
    /// One change of its firewall's rules.
    apply: u64,
    delete: u64,
}

impl Alone {
    async fn measure(cloud: &'static str) -> Self {
        let mut world = world(cloud).await;
        world.kill();
        let (connection, mut before) = (world.connect(), world.cloud.requests());
        let mut spent = || {
            let now = world.cloud.requests();
            now - std::mem::replace(&mut before, now)
        };
        create(&world, &connection, "first").await;
        let first_create = spent();
        let next = create(&world, &connection, "next").await;
        let next_create = spent();
        connection.get(&next).await.unwrap();
        let read = spent();
        let mut apply = 0;
        if connection.manifest().firewall.is_some() {
            let request = create_request(&world, &connection, "next");
            let mut change = FirewallRequest::new(request.cluster, request.firewall.unwrap());
            change
                .firewall
                .rules
                .push(Rule::new(PortRange::KUBELET, "198.51.100.1".parse().unwrap()));
            (change.settings, change.machines) = (request.settings, vec![next.id.clone()]);
            connection.apply_firewall(&change).await.unwrap();
            apply = spent();
        }
        while connection.delete(&next).await.unwrap() != Deletion::Gone {
            sleep(BETWEEN_CALLS).await;
        }
        Self { first_create, next_create, read, apply, delete: spent() }
    }
}

fn ratio(requests: u64, alone: u64, nodes: usize) -> f64 {
    requests as f64 / (alone as f64 * nodes as f64)
}

async fn up_and_down(cloud: &'static str) {
    let (alone, mut world) = (Alone::measure(cloud).await, world(cloud).await);
    world.cloud.faults().maximum = Some(NODES);
    let before = world.cloud.requests();
    add_pool(&world, "web", NODES);
    let up_in = world.until_nodes("web", NODES, minutes(20)).await;
    // The last change of the firewall's rules begins once every node is Ready.
    world.pass(minutes(2)).await;
    let up = world.cloud.requests() - before;
    assert_eq!(["Failed", "Machine"].map(|it| world.api.count_events(it)), [0, NODES], "{cloud}");

    let (listings, started) = (world.calls("list"), world.now());
    world.delete_leaving_nothing(Kind::Pool, "web").await;
    let down = world.cloud.requests() - before - up;
    let (listings, down_in) = (world.calls("list") - listings, world.now().since(started));

    let Alone { first_create, next_create, read, apply, delete } = alone;
    let [of_first, of_next] = [first_create, next_create].map(|it| ratio(up, it, NODES));
    let of_deletes = ratio(down, delete, NODES);
    println!(
        "| {cloud} | {first_create}, {next_create} | {up} in {up_in:?} | {of_first:.2}, \
         {of_next:.2} | {delete} | {down} in {down_in:?} | {of_deletes:.2} | {listings} |"
    );
    assert!(of_first <= TARGET && of_deletes <= TARGET, "{cloud}");
    // UpCloud keeps rules on each server, so each must be told of the members once.
    let apply = if cloud == "upcloud" { apply } else { 0 };
    // These listings show no address, and the read that each machine then needs is no small part.
    let unavoidable =
        next_create + apply + if ["azure", "oci"].contains(&cloud) { read } else { 0 };
    assert!(ratio(up, unavoidable, NODES) <= TARGET, "{cloud}");
}

#[tokio::test(start_paused = true)]
async fn a_pool_of_200_comes_and_goes_for_little_more_than_its_creates_and_deletes() {
    let mut clouds = geass_sim::ids();
    match std::env::var("GEASS_CLOUD") {
        Ok(only) => clouds.retain(|id| *id == only),
        Err(_) if std::env::var_os("GEASS_SIMULATE").is_some() => {}
        // Tight allowances, limits on creates, listings without details, deletes in steps.
        Err(_) => clouds = vec!["aws", "azure", "digitalocean", "linode", "scaleway", "upcloud"],
    }
    assert!(!clouds.is_empty(), "GEASS_CLOUD is no cloud's id");
    for cloud in clouds {
        up_and_down(cloud).await;
    }
}

#[tokio::test(start_paused = true)]
async fn a_small_pool_is_as_quick_as_one_node() {
    for cloud in ["aws", "azure", "hetzner", "upcloud"] {
        let mut times = Vec::new();
        for nodes in [1, 10] {
            let mut world = world(cloud).await;
            add_pool(&world, "web", nodes);
            let up = world.until_nodes("web", nodes, minutes(10)).await;
            let started = world.now();
            world.delete_leaving_nothing(Kind::Pool, "web").await;
            times.push([up, world.now().since(started)]);
        }
        let is_as_quick = |way: usize| times[1][way] <= times[0][way] + Duration::from_secs(10);
        assert!(is_as_quick(0) && is_as_quick(1), "{cloud}: {times:?}");
    }
}

/// The other vendors publish no figure.
#[tokio::test(start_paused = true)]
async fn each_simulation_refuses_a_burst_past_its_vendors_allowance() {
    let bursts = [
        ("aws", 100),
        ("azure", 250),
        ("digitalocean", 250),
        ("gcp", 1500),
        ("hetzner", 3600),
        ("linode", 200),
        ("vultr", 30),
    ];
    for (cloud, burst) in bursts {
        let mut world = world(cloud).await;
        world.kill();
        world.connect().list(&ListRequest::new(IDENTITY.parse().unwrap())).await.unwrap();
        sleep(minutes(1)).await;
        let read = world.cloud.faults().last_request.take().unwrap();
        let answered = (0..=burst).take_while(|_| world.cloud.answer(&read).unwrap().status == 200);
        assert_eq!(answered.count(), burst, "{cloud}");
    }
}

#[tokio::test(start_paused = true)]
async fn nodes_that_never_accept_ssh_leave_the_allowance_and_are_deleted_promptly() {
    let mut world = world("hetzner").await;
    world.cluster().closed = true;
    add_pool(&world, "web", NODES);
    world.pass(minutes(2)).await;
    assert_eq!(world.cloud.machines().len(), NODES);
    let before = world.cloud.requests();
    world.pass(minutes(3)).await;
    let waiting = world.cloud.requests() - before;
    assert!(waiting < 30, "{waiting} requests");

    let (lost, _) = world.cloud.machines().remove(0);
    world.cloud.control("reclaim", json!({"name": lost}));
    world.until("notice", minutes(1), |it| it.node(&lost)["cloud"]["state"] != "running").await;

    world.api.delete(Kind::Pool, "web");
    world.until("deletion", minutes(1) / 2, |it| it.cloud.machines().is_empty()).await;
    world.until("end", minutes(1), |it| it.api.names(Kind::Pool).is_empty()).await;
}

#[tokio::test(start_paused = true)]
async fn deleting_five_pools_takes_a_few_listings() {
    let nodes = if std::env::var_os("GEASS_SIMULATE").is_some() { NODES } else { NODES / 5 };
    let (pools, mut world) = (["a", "b", "c", "d", "e"], world("hetzner").await);
    pools.iter().for_each(|pool| add_pool(&world, pool, nodes));
    for pool in pools {
        world.until_nodes(pool, nodes, minutes(30)).await;
    }
    // A restart gives a full budget, and the cloud's own allowance is back by then.
    world.kill();
    sleep(minutes(60)).await;
    world.start();
    world.pass(minutes(1)).await;

    let (before, started) = (world.calls("list"), world.now());
    pools.iter().for_each(|pool| world.api.delete(Kind::Pool, pool));
    world.until("end", minutes(5), |it| it.api.names(Kind::Pool).is_empty()).await;
    let listings = world.calls("list") - before;
    println!("{} nodes: {listings} listings in {:?}", 5 * nodes, world.now().since(started));
    assert!(world.cloud.billing().is_empty());
    assert!(listings <= 6, "{listings} listings");
}

#[tokio::test(start_paused = true)]
async fn time_spent_throttled_does_not_count_toward_a_time_limit() {
    // UpCloud's machines need a second create once they run.
    for (cloud, machines) in [("digitalocean", 0), ("upcloud", 1)] {
        let mut world = world(cloud).await;
        world.add_machine("web-1", json!({}));
        while world.cloud.machines().len() < machines {
            sleep(Duration::from_millis(100)).await;
        }
        world.cloud.control("throttle", json!({"ms": 25 * 60_000}));
        world.cluster().closed = true;
        world.pass(minutes(24)).await;
        world.cloud.faults().unreachable = true;
        world.pass(minutes(3)).await;
        world.cloud.faults().unreachable = false;
        world.pass(minutes(3)).await;
        world.cluster().closed = false;
        world.until_phase("web-1", "Ready", minutes(3)).await;
    }
}

#[tokio::test(start_paused = true)]
async fn a_listing_shows_a_machine_running_only_once_its_firewall_is_in_force() {
    let mut world = world("digitalocean").await;
    world.kill();
    let connection = world.connect();
    let request = create_request(&world, &connection, "web-1");
    let created =
        connection.create(&request, &mut connection.new_attempt(), |_| ready(Ok(()))).await;
    let machine = MachineRef::new(&created.unwrap().machine.id, request.cluster.clone());
    let mut listing = ListRequest::new(request.cluster);
    listing.details = false;
    for _ in 0..120 {
        sleep(Duration::from_secs(1)).await;
        if connection.list(&listing).await.unwrap().iter().any(|it| it.state == State::Running) {
            return assert_eq!(connection.get(&machine).await.unwrap().state, State::Running);
        }
    }
    panic!("the listing never shows the machine running");
}

#[tokio::test(start_paused = true)]
async fn machines_that_fail_among_many_are_noticed_where_the_listing_shows_no_state() {
    let mut world = world("azure").await;
    // The first machine is the one that is polled.
    world.cloud.control("fail-late", json!({}));
    add_pool(&world, "web", 15);
    world.until_nodes("web", 15, minutes(8)).await;
    assert_eq!(world.cloud.machines().len(), 15);
}
