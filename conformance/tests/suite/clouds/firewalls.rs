//! Firewalls at the clouds where a rule has no mark, an empty one is open, or nothing guards a delete.

use std::time::Duration;

use geass_host::model::firewall::{Firewall, FirewallRequest, Rule};
use geass_host::model::{Deletion, Machine};
use serde_json::{Value, json};

use super::Cloud;

const OFFICE: &str = "192.0.2.7";
const HOME: &str = "192.0.2.8";
/// In the rule that `plant-rule` adds, for TCP 8443.
const PLANTED: &str = "198.51.100.1";

fn firewall(
    name: Option<&str>,
    rules: impl IntoIterator<Item = (String, &'static str)>,
) -> Firewall {
    let rule =
        |(ports, from): (String, &str)| Rule::new(ports.parse().unwrap(), from.parse().unwrap());
    Firewall {
        name: name.map(|it| it.parse().unwrap()),
        rules: rules.into_iter().map(rule).collect(),
    }
}

fn pool(ports: &[&str], from: &'static str) -> Firewall {
    firewall(Some("pool"), ports.iter().map(|it| (it.to_string(), from)))
}

impl Cloud {
    async fn create_behind(&self, firewall: Firewall) -> Machine {
        let machine = self.create(|request| request.firewall = Some(firewall)).await.unwrap();
        tokio::time::sleep(Duration::from_secs(120)).await;
        machine
    }

    /// Gives how many writes it took.
    async fn apply(&self, machine: &Machine, firewall: Firewall) -> usize {
        let mut request = FirewallRequest::new("prod".parse().unwrap(), firewall);
        request.machines.push(machine.id.clone());
        self.wire.writes.lock().unwrap().clear();
        self.connection.apply_firewall(&request).await.unwrap();
        self.wire.writes.lock().unwrap().len()
    }

    async fn remove(&self, firewall: Firewall) -> Deletion {
        let request = FirewallRequest::new("prod".parse().unwrap(), firewall);
        self.connection.remove_firewall(&request).await.unwrap()
    }

    fn admits(&self, address: &str, port: u16) -> bool {
        let packet = json!({
            "name": "web", "traffic": "inbound", "protocol": "tcp", "port": port, "address": address,
        });
        self.control("probe", packet)["allowed"] == true
    }
}

#[tokio::test(start_paused = true)]
async fn a_persons_rule_stays_even_on_a_port_that_geass_opens_and_closes() {
    for id in ["digitalocean", "exoscale", "hetzner", "linode", "scaleway", "upcloud", "vultr"] {
        for name in [None, Some("pool")] {
            let cloud = Cloud::new(id);
            let ssh = ("22".to_owned(), OFFICE);
            let web = cloud.create_behind(firewall(name, [ssh.clone()])).await;
            cloud.control("plant-rule", json!({ "name": "web" }));
            let theirs = ("8443".to_owned(), "198.51.100.0/24");
            let open = firewall(name, [ssh.clone(), theirs, ("8443".into(), HOME)]);
            cloud.apply(&web, open.clone()).await;
            assert!(cloud.admits(HOME, 8443), "{id}");
            assert_eq!(cloud.apply(&web, open).await, 0, "{id}");
            cloud.apply(&web, firewall(name, [ssh])).await;
            assert_eq!([HOME, PLANTED].map(|from| cloud.admits(from, 8443)), [false, true], "{id}");
        }
    }
}

#[tokio::test(start_paused = true)]
async fn a_firewall_with_no_rule_or_with_every_port_does_as_it_says() {
    for id in ["digitalocean", "exoscale", "hetzner", "linode", "scaleway", "vultr"] {
        let cloud = Cloud::new(id);
        let web = cloud.create_behind(pool(&["1-65535"], OFFICE)).await;
        assert_eq!(cloud.apply(&web, pool(&["1-65535"], OFFICE)).await, 0, "{id}");
        assert!(cloud.admits(OFFICE, 22) && !cloud.admits(HOME, 22), "{id}");
        cloud.apply(&web, pool(&[], OFFICE)).await;
        assert!(!cloud.admits(OFFICE, 22), "{id}");
        assert_eq!(cloud.ledger()["hazards"], json!([]), "{id}");
    }
}

#[tokio::test(start_paused = true)]
async fn digitalocean_replaces_every_rule_however_little_room_is_left() {
    for planted in [0, 7] {
        let cloud = Cloud::new("digitalocean");
        let forty = |first: u16, from| {
            firewall(Some("pool"), (first..first + 40).map(|it| (it.to_string(), from)))
        };
        let web = cloud.create_behind(forty(1, OFFICE)).await;
        for _ in 0..planted {
            cloud.control("plant-rule", json!({ "name": "web" }));
        }
        cloud.apply(&web, forty(11, HOME)).await;
        for port in 1..=51 {
            assert_eq!(cloud.admits(HOME, port), (11..=50).contains(&port), "{port}");
            assert!(!cloud.admits(OFFICE, port), "{port}");
        }
    }
}

#[tokio::test(start_paused = true)]
async fn no_firewall_is_removed_while_its_new_machine_is_hidden() {
    let cloud = Cloud::new("digitalocean");
    let behind = pool(&["22"], OFFICE);
    let mut removals = Vec::new();
    let remove_each_second = async {
        for _ in 0..60 {
            removals.push(cloud.remove(behind.clone()).await);
            tokio::time::sleep(Duration::from_secs(1)).await;
        }
    };
    let (web, ()) = tokio::join!(biased; cloud.create_behind(behind.clone()), remove_each_second);
    assert_eq!(removals, [Deletion::InProgress; 60]);
    assert!(!cloud.admits(HOME, 22));
    cloud.delete(&web).await;
    assert_eq!(cloud.remove(behind).await, Deletion::Gone);
    assert_eq!(cloud.ledger()["firewalls"], Value::Array(Vec::new()));
}

#[tokio::test(start_paused = true)]
async fn each_provider_id_has_the_form_of_the_clouds_controller() {
    for (id, start) in [
        ("digitalocean", "digitalocean://"),
        ("hetzner", "hcloud://"),
        ("linode", "linode://"),
        ("ovhcloud", "openstack:///"),
        ("scaleway", "scaleway://instance/"),
        ("upcloud", "upcloud:////"),
        ("vultr", "vultr://"),
    ] {
        let machine = Cloud::new(id).create(|_| {}).await.unwrap();
        assert_eq!(machine.provider_id, Some(format!("{start}{}", machine.id)));
    }
}
