//! Who can reach a machine, and what becomes of its firewall.

use std::fs;

use geass_model::manifest::Ability;
use serde_json::{Value, json};

use crate::cloud::{Cloud, Moment};
use crate::user::{User, create_line, finish, kill, walk};

const OFFICE: &str = "192.0.2.7";
const HOME: &str = "198.51.100.9";

fn reaches(cloud: &Cloud, address: &str, name: &str, protocol: &str, port: u16) -> bool {
    let packet = json!({
        "name": name, "traffic": "inbound", "protocol": protocol, "port": port, "address": address,
    });
    cloud.control("probe", packet)["allowed"] == true
}

fn create(user: &User, cloud: &Cloud, name: &str, flags: &str) {
    user.run(&format!("{} --wait {flags}", create_line(name, cloud))).ok();
}

#[test]
fn making_one_machine_never_changes_who_can_reach_another() {
    for (id, component) in geass_builtin::DRIVERS {
        let driver = geass_host::DriverFile::parse(*component).unwrap();
        if !driver.manifest().can(Ability::Firewall) {
            continue;
        }
        println!("{id}");
        let cloud = Cloud::start(id);
        let user = User::of(&cloud);
        create(&user, &cloud, "db", &format!("--control-plane {OFFICE}"));
        create(&user, &cloud, "web", "--open-port 443 --open-port 8000-8099/udp=192.0.2.0/24");
        create(&user, &cloud, "ci", &format!("--open-port 22={HOME}"));
        let ssh = |from| ["db", "web", "ci"].map(|name| reaches(&cloud, from, name, "tcp", 22));
        // Oracle's subnets let SSH in, and a probe does not see the machine's own filter.
        if !driver.manifest().user_data.firewall {
            assert_eq!((ssh(OFFICE), ssh(HOME)), ([true, true, false], [false, true, true]));
        }
        assert_eq!(
            ["db", "web"].map(|name| reaches(&cloud, HOME, name, "tcp", 443)),
            [false, true]
        );
        let udp = [(OFFICE, 8099), (OFFICE, 8100), (HOME, 8099)];
        assert_eq!(
            udp.map(|(from, port)| reaches(&cloud, from, "web", "udp", port)),
            [true, false, false]
        );
    }
}

#[test]
fn equal_rules_share_a_firewall_that_goes_with_its_last_machine() {
    let cloud = Cloud::start("hetzner");
    let user = User::of(&cloud);
    create(&user, &cloud, "a", "--open-port 443 --open-port 80/TCP=0.0.0.0/0");
    create(&user, &cloud, "b", "--open-port 80 --open-port 443 --open-port 80");
    create(&user, &cloud, "c", "");
    assert_eq!(cloud.firewalls(), 2);
    let again = format!("{} --open-port 443", create_line("a", &cloud));
    user.run(&again).exits(1).says("other options (open ports)");
    for (name, left) in [("a", 2), ("c", 1), ("b", 0)] {
        user.run(&format!("machines delete {name} -c work --yes")).ok();
        assert_eq!(cloud.firewalls(), left);
    }
}

#[test]
fn a_delete_killed_at_any_request_is_finished_with_its_firewall() {
    for requests_to_pass in 0.. {
        let cloud = Cloud::start("linode");
        let user = User::of(&cloud);
        create(&user, &cloud, "web", "");
        user.age_journal(60);
        let held = cloud.hold(requests_to_pass, Moment::Before);
        let mut child = user.start("machines delete web -c work --yes");
        if !held.is_reached_by(&mut child) {
            finish(child).ok();
            assert!(requests_to_pass > 0);
            return assert_eq!(cloud.firewalls(), 0);
        }
        kill(child);
        user.run("machines delete web -c work --yes").ok();
        assert_eq!((cloud.billing().len(), cloud.firewalls()), (0, 0), "{requests_to_pass}");
    }
}

#[test]
fn a_refused_create_leaves_no_firewall() {
    let cloud = Cloud::start("hetzner");
    let user = User::of(&cloud);
    cloud.control("quota", json!({"on": true}));
    assert_eq!(user.error(&create_line("web", &cloud)).0, "quota");
    assert_eq!(cloud.firewalls(), 0);
}

#[test]
fn a_token_that_cannot_remove_firewalls_still_deletes_machines() {
    let cloud = Cloud::start("digitalocean");
    let user = User::of(&cloud);
    cloud.control("quirk", json!({"name": "no-delete-scopes", "on": true}));
    create(&user, &cloud, "web", "");
    user.age_journal(60);
    let deleted =
        user.run("machines delete web -c work --yes -o json").ok().says("firewall:delete");
    assert_eq!(deleted.json()["state"], "gone");
    assert!(!user.run("machines delete web -c work --yes").ok().all().contains("firewall"));
}

#[test]
fn a_request_that_names_no_firewall_is_repeated_as_it_is_and_its_firewall_goes() {
    let cloud = Cloud::start("hetzner");
    let user = User::of(&cloud);
    let (line, held) = (create_line("web", &cloud), cloud.hold(0, Moment::Before));
    let child = user.start(&line);
    held.wait();
    kill(child);
    let path = walk(&user.home()).into_iter().find(|it| it.ends_with("web.json")).unwrap();
    let stored = || serde_json::from_slice::<Value>(&fs::read(&path).unwrap()).unwrap();
    let mut entry = stored();
    entry["request"].as_object_mut().unwrap().remove("firewall").unwrap();
    entry["attempt"]["sentBy"] = entry["attempt"]["startedAt"].clone();
    fs::write(&path, entry.to_string()).unwrap();
    user.run(&line).ok();
    assert_eq!(stored()["request"], entry["request"]);
    let too_many: String = (1..=41).map(|port| format!(" --open-port {port}")).collect();
    user.run(&format!("{line}{too_many}")).exits(1).says("other options");
    user.run(&format!("{line} --open-port 443")).exits(1).says("open ports");
    user.run("machines delete web -c work --yes").ok();
    assert_eq!(cloud.firewalls(), 0);
}

#[test]
fn a_port_that_cannot_be_opened_is_refused_before_anything_is_made() {
    for (id, flags, words) in [
        ("hetzner", "--open-port http", "443, 53/udp"),
        ("hetzner", "--open-port 443=office", "not an address"),
        ("hetzner", "--open-port 443 --setting firewallId=7", "leave out --open-port"),
        ("webhook", "--open-port 443", "cannot open ports"),
        ("upcloud", "--open-port 40000", "outside that range"),
        (
            "vultr",
            &(1..=48).map(|port| format!("--open-port {port} ")).collect::<String>(),
            "at most 47",
        ),
    ] {
        let cloud = Cloud::start(id);
        let user = User::of(&cloud);
        let before = cloud.billing_and_writes();
        user.run(&format!("{} {flags}", create_line("web", &cloud))).says(words);
        assert_eq!(cloud.billing_and_writes(), before, "{id} {flags}");
    }
}
