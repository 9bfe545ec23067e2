//! What the framework promises of each simulation.

use std::collections::BTreeSet;

use geass_sim::{Pace, Simulation, ids, serve};
use serde_json::json;
use tokio::io::{AsyncReadExt, AsyncWriteExt};

use crate::account::{Account, NOW};

/// The clouds whose credential is one header, and where each lists its machines.
const LISTS: [(&str, &str); 7] = [
    ("digitalocean", "/v2/droplets"),
    ("hetzner", "/v1/servers"),
    ("linode", "/v4/linode/instances"),
    ("scaleway", "/instance/v1/zones/fr-par-1/servers"),
    ("upcloud", "/1.3/server"),
    ("vultr", "/v2/instances"),
    ("webhook", "/geass/machines?cluster=c1"),
];

#[test]
fn every_account_starts_with_nothing_billing() {
    for id in ids() {
        let simulation = Simulation::new(id, 1, Pace::Quick).unwrap();
        assert_eq!(simulation.info()["version"], 1, "{id}");
        assert_eq!(simulation.ledger(NOW)["billing"], json!([]), "{id}");
    }
    assert!(Simulation::new("nimbus", 1, Pace::Quick).is_none());
}

#[test]
fn missing_revoked_and_throttled_credentials_are_refused() {
    for (id, list) in LISTS {
        let account = Account::new(id);
        account.send(http::Request::get(list), "").is(401);
        account.control("throttle", json!({"ms": 5000}));
        account.get(list).is(429);
        account.wait(5);
        account.get(list).is(200);
        account.control("revoke", json!({"on": true}));
        account.get(list).is(401);
        assert_eq!(account.simulation.ledger(NOW)["requests"], 4, "{id}");
    }
}

#[test]
fn the_same_seed_gives_the_same_replies() {
    for (id, list) in LISTS {
        let account = Account::new(id);
        let run = |seed: u64| {
            account.control("reset", json!({"seed": seed}));
            account.control("populate", json!({"cluster": "c1", "count": 2}));
            account.get(list).is(200)
        };
        assert_eq!(run(1), run(1), "{id}");
        assert_ne!(run(1), run(2), "{id}");
    }
}

#[test]
fn no_two_machines_share_a_public_address_across_clouds_and_seeds() {
    let mut seen = BTreeSet::new();
    for id in ids().into_iter().filter(|id| *id != "ovhcloud") {
        let account = Account::new(id);
        for seed in 0..8 {
            account.control("reset", json!({"seed": seed}));
            account.control("populate", json!({"cluster": "c1", "count": 3}));
            for bill in account.ledger("billing") {
                let machine = account.control("inspect", json!({"name": bill["name"]}));
                assert!(seen.insert(machine["publicIPv4"].to_string()), "{id}: {machine}");
            }
        }
    }
}

#[test]
fn a_private_probe_needs_a_private_address() {
    let account = Account::new("hetzner");
    account.control("populate", json!({"cluster": "c1"}));
    let packet = json!({
        "name": account.ledger("billing")[0]["name"], "traffic": "inbound", "protocol": "tcp",
        "port": 22, "address": "10.0.0.7", "private": true,
    });
    account.post("/_sim/probe", packet).refused(400, "no private address");
}

#[test]
fn pages_are_small_until_page_size_lifts_the_cap() {
    for (id, list) in &LISTS[..6] {
        let account = Account::new(id);
        account.control("populate", json!({"cluster": "c1", "pool": "p", "count": 9}));
        let listed = || account.get(list).is(200).to_string().matches("geass-attempt").count();
        assert_eq!(listed(), 4, "{id}");
        account.control("page-size", json!({"size": 50}));
        assert_eq!(listed(), 9, "{id}");
        assert_eq!(account.billing().len(), 9, "{id}");
    }
}

#[test]
fn planted_things_are_foreign_and_do_not_bill() {
    for (id, _) in LISTS {
        let account = Account::new(id);
        let before = account.ledger("foreign").len();
        account.control("plant", json!({"cluster": "c1", "name": "n1", "count": 5}));
        assert!(account.ledger("foreign").len() >= before + 5, "{id}");
        assert!(account.billing().is_empty(), "{id}");
        account.post("/_sim/inspect", json!({"name": "n1"})).refused(400, "no machine");
    }
}

#[test]
fn bad_controls_say_what_is_wrong() {
    let account = Account::new("linode");
    account.post("/_sim/expire-tokens", json!({})).is(404);
    account.post("/_sim/advance", json!({"ms": "soon"})).refused(400, "ms must be a whole number");
    account
        .post("/_sim/populate", json!({"cluster": "c", "count": 1_000_000}))
        .refused(400, "at most");
    account.post("/_sim/quirk", json!({"name": "odd"})).refused(400, "restricted-user");
    account.control("advance", json!({"ms": u64::MAX}));
    account.get("/v4/profile").is(200);
}

#[test]
fn another_clouds_host_is_refused() {
    let account = Account::new("hetzner");
    account.get("https://api.hetzner.cloud/v1/servers").is(200);
    account.get("https://api.vultr.com/v1/servers").is(421);
}

#[tokio::test]
async fn a_served_simulation_answers_on_loopback_until_shut_down() {
    let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
    let address = listener.local_addr().unwrap();
    let (stop, stopped) = tokio::sync::oneshot::channel();
    let simulation = Simulation::new("vultr", 1, Pace::Quick).unwrap();
    let server = tokio::spawn(serve(simulation, listener, async { stopped.await.unwrap() }));

    let mut stream = tokio::net::TcpStream::connect(address).await.unwrap();
    let request = format!("GET /v2/plans HTTP/1.1\r\nHost: {address}\r\nConnection: close\r\n\r\n");
    stream.write_all(request.as_bytes()).await.unwrap();
    let mut reply = String::new();
    stream.read_to_string(&mut reply).await.unwrap();
    assert!(reply.starts_with("HTTP/1.1 200") && reply.contains("vc2-1c-1gb"), "{reply}");

    stop.send(()).unwrap();
    server.await.unwrap();
}
