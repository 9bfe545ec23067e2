//! Firewalls, judged by which packets the cloud would pass.

use futures_util::future::join_all;
use geass_model::firewall::Firewall;
use geass_model::manifest::Ability;
use geass_model::{AccessRequest, ErrorKind, Port, Protocol};
use serde_json::json;

use crate::harness::{Harness, Node};
use crate::verdict::{Expect, Verdict, ensure, skipped};

pub(crate) const CONTROL_PLANE: &str = "192.0.2.10";
pub(crate) const NEW_CONTROL_PLANE: &str = "192.0.2.130";
pub(crate) const STRANGER: &str = "203.0.113.99";
/// The network of the rules that a simulation plants.
pub(crate) const OFFICE: &str = "198.51.100.7";

/// Where the driver keeps a firewall, a running machine is behind it.
pub(crate) async fn expect_guarded(harness: &Harness, node: &Node) -> Verdict {
    if harness.needs_unnamed_firewall().is_err() {
        return Ok(());
    }
    harness.let_rules_apply().await;
    let packets =
        [("inbound", "tcp", 22, CONTROL_PLANE, true), ("inbound", "tcp", 22, STRANGER, false)];
    harness.expect_traffic(&json!({ "name": node.name() }), &packets).await
}

async fn launch_behind_firewall(harness: &Harness, node: &Node) -> Verdict<serde_json::Value> {
    harness.needs_unnamed_firewall()?;
    harness.launch(node).await?;
    harness.let_rules_apply().await;
    Ok(json!({ "name": node.name() }))
}

pub async fn rules(harness: &Harness) -> Verdict {
    let mut node = harness.node("web")?;
    // A dual-stack control plane lists an IPv6 address too, which must break nothing.
    node.request.control_plane_cidrs.push("2001:db8::10".parse().must("reading an address")?);
    let place = launch_behind_firewall(harness, &node).await?;
    let packets = [
        ("inbound", "tcp", 22, CONTROL_PLANE, true),
        ("inbound", "tcp", 10250, CONTROL_PLANE, true),
        ("inbound", "tcp", 22, STRANGER, false),
        ("inbound", "tcp", 10250, STRANGER, false),
        ("inbound", "tcp", 6443, CONTROL_PLANE, false),
        ("inbound", "tcp", 30080, STRANGER, false),
        ("inbound", "udp", 51820, STRANGER, false),
        ("outbound", "tcp", 6443, CONTROL_PLANE, true),
        ("outbound", "tcp", 443, STRANGER, true),
        ("outbound", "udp", 53, STRANGER, true),
        ("reply", "tcp", 6443, CONTROL_PLANE, true),
        ("reply", "tcp", 443, STRANGER, true),
        ("reply", "udp", 53, STRANGER, true),
    ];
    harness.expect_traffic(&place, &packets).await
}

pub async fn pod_replies(harness: &Harness) -> Verdict {
    let mut place = launch_behind_firewall(harness, &harness.node("web")?).await?;
    place["pod"] = json!(true);
    let packets = [
        ("reply", "tcp", 6443, CONTROL_PLANE, true),
        ("reply", "tcp", 443, STRANGER, true),
        ("reply", "udp", 53, STRANGER, true),
        ("inbound", "tcp", 10250, STRANGER, false),
        ("inbound", "udp", 8472, STRANGER, false),
        ("inbound", "tcp", 30080, STRANGER, false),
    ];
    harness.expect_traffic(&place, &packets).await
}

pub async fn without_control_plane(harness: &Harness) -> Verdict {
    let mut node = harness.node("web")?;
    node.request.control_plane_cidrs.clear();
    let place = launch_behind_firewall(harness, &node).await?;
    let packets = [
        ("inbound", "tcp", 22, STRANGER, true),
        ("inbound", "tcp", 10250, STRANGER, false),
        ("inbound", "udp", 51820, STRANGER, false),
    ];
    harness.expect_traffic(&place, &packets).await
}

pub async fn kept_equal(harness: &Harness) -> Verdict {
    let mut first = harness.node("first")?;
    first.request.multi_site = true;
    let first_place = launch_behind_firewall(harness, &first).await?;
    harness.expect_traffic(&first_place, &[("inbound", "udp", 51820, STRANGER, true)]).await?;
    if harness.has("plant-rule") {
        harness.control("plant-rule", first_place.clone()).await?;
    }

    let mut second = harness.node("second")?;
    second.request.control_plane_cidrs = vec!["192.0.2.128/25".parse().must("reading a network")?];
    let place = launch_behind_firewall(harness, &second).await?;
    let packets = [
        ("inbound", "tcp", 22, NEW_CONTROL_PLANE, true),
        ("inbound", "tcp", 10250, NEW_CONTROL_PLANE, true),
        ("inbound", "tcp", 22, CONTROL_PLANE, false),
        ("inbound", "tcp", 10250, CONTROL_PLANE, false),
        ("inbound", "udp", 51820, STRANGER, false),
    ];
    harness.expect_traffic(&place, &packets).await?;
    if harness.has("plant-rule") {
        harness.expect_traffic(&first_place, &[("inbound", "tcp", 8443, OFFICE, true)]).await?;
    }

    let mut third = harness.node("third")?;
    third.request.multi_site = true;
    let place = launch_behind_firewall(harness, &third).await?;
    harness
        .expect_traffic(
            &place,
            &[
                ("inbound", "udp", 51820, STRANGER, true),
                ("inbound", "tcp", 22, CONTROL_PLANE, true),
            ],
        )
        .await
}

/// The settings with which the user takes over the firewall, each with its value. There is at least one.
fn firewall_settings(harness: &Harness) -> Verdict<Vec<(&String, &String)>> {
    let mut settings = Vec::from_iter(&harness.info.sample_settings);
    settings.retain(|(name, _)| harness.info.firewall_settings.contains(name));
    if settings.is_empty() {
        return skipped("the simulation offers no `firewallSettings`");
    }
    Ok(settings)
}

async fn expect_behind(harness: &Harness, node: &Node, name: &str, value: &str) -> Verdict {
    let seen = harness.inspect(node).await?.settings.remove(name);
    ensure!(
        seen.as_deref() == Some(value),
        "the machine is behind {name}={value}",
        "the cloud sees {seen:?}"
    );
    Ok(())
}

/// That the user's firewall is unchanged is the checker's finding: it is a foreign thing.
pub async fn named(harness: &Harness) -> Verdict {
    harness.needs(&["inspect"])?;
    for (number, (name, value)) in firewall_settings(harness)?.into_iter().enumerate() {
        let mut node = harness.node(&format!("web{number}"))?;
        node.request.multi_site = true;
        let rules = crate::harness::rules(&[("443", STRANGER)])?;
        node.request.firewall = Some(Firewall { name: None, rules: rules.clone() });
        harness.set(&mut node, name, value);
        let machine = harness.launch(&node).await?;
        if harness.manifest().firewall.is_some() {
            harness.apply(&node.firewall(rules, &[&machine])).await?;
            harness.remove_firewall(&node.firewall(Vec::new(), &[&machine])).await?;
        }
        expect_behind(harness, &node, name, value).await?;
    }
    Ok(())
}

/// Three creates race for the last place in the user's firewall.
pub async fn full(harness: &Harness) -> Verdict {
    harness.needs(&["crowd-firewall", "inspect"])?;
    let (name, value) = firewall_settings(harness)?.remove(0);
    harness.control("crowd-firewall", json!({})).await?;
    let mut nodes = super::field::nodes(harness, 3)?;
    nodes.iter_mut().for_each(|node| harness.set(node, name, value));
    let answers = join_all(nodes.iter().map(|node| harness.create(node))).await;
    ensure!(answers.iter().any(Result::is_ok), "the last place is used", "they got {answers:?}");
    for (node, answer) in nodes.iter().zip(answers) {
        match answer {
            Ok(created) => {
                harness.await_running(node, created.machine).await?;
                expect_behind(harness, node, name, value).await?;
            }
            refused => {
                refused.must_fail("create", &[ErrorKind::Quota, ErrorKind::Invalid])?;
                harness.expect_released(node.name()).await?;
            }
        }
    }
    Ok(())
}

pub async fn control_plane(harness: &Harness) -> Verdict {
    harness.needs_ability(Ability::ControlPlaneFirewall)?;
    harness.needs(&["probe", "plant-rule"])?;
    let firewall = harness.offered(&harness.info.control_plane_firewall, "controlPlaneFirewall")?;
    let place = json!({ "target": firewall.target });
    harness.control("plant-rule", place.clone()).await?;
    let addresses = ["203.0.113.1", "203.0.113.2", "203.0.113.3"];
    let change = async |address: &str, open: bool| {
        let ports = vec![
            Port { protocol: Protocol::Tcp, number: 6443 },
            Port { protocol: Protocol::Udp, number: 51820 },
        ];
        let mut request = AccessRequest::new(&firewall.target, address.parse()?, ports);
        request.region.clone_from(&firewall.region);
        let connection = harness.connection();
        let call = async || {
            if open {
                connection.open_control_plane(&request).await
            } else {
                connection.close_control_plane(&request).await
            }
        };
        harness.patiently(call).await
    };
    let expect_open = async |open: [bool; 3]| {
        harness.let_rules_apply().await;
        for (address, open) in addresses.into_iter().zip(open) {
            let packets = [
                ("inbound", "tcp", 6443, address, open),
                ("inbound", "udp", 51820, address, open),
                ("inbound", "tcp", 22, address, false),
            ];
            harness.expect_traffic(&place, &packets).await?;
        }
        let others = [
            ("inbound", "tcp", 22, OFFICE, true),
            ("inbound", "tcp", 8443, OFFICE, true),
            ("inbound", "tcp", 6443, STRANGER, false),
        ];
        harness.expect_traffic(&place, &others).await
    };

    for _twice in 0..2 {
        let opened = join_all(addresses.map(|address| change(address, true))).await;
        opened.into_iter().collect::<Result<(), _>>().must("opening for three machines at once")?;
        expect_open([true, true, true]).await?;
    }
    for _twice in 0..2 {
        change(addresses[1], false).await.must("closing")?;
        expect_open([true, false, true]).await?;
    }
    let closed = join_all(addresses.map(|address| change(address, false))).await;
    closed.into_iter().collect::<Result<(), _>>().must("closing for all at once")?;
    expect_open([false, false, false]).await
}
