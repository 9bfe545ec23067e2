//! What a create and an apply make of a firewall's rules.

use geass_model::firewall::{Firewall, Rule, Source};
use geass_model::manifest::Access;
use geass_model::{ErrorKind, Machine};
use serde_json::json;

use super::firewalls::{CONTROL_PLANE, NEW_CONTROL_PLANE, OFFICE, STRANGER};
use crate::harness::{Fault, Flow, Harness, Node, rules};
use crate::verdict::{Expect, Verdict, ensure, skipped};

pub(crate) const SSH: Flow = ("22", CONTROL_PLANE);
/// The rule of `plant-rule`.
const PLANTED: Flow = ("8443", OFFICE);
const PEER: &str = "192.0.2.77";
/// A long list of rules is probed at about this many places.
const SAMPLES: usize = 60;

pub(crate) const BEFORE: &[Flow] =
    &[SSH, ("10250", CONTROL_PLANE), ("8080-8085", PEER), ("8472/udp", PEER), ("9100", PEER)];
pub(crate) const AFTER: &[Flow] = &[
    SSH,
    ("10250", CONTROL_PLANE),
    ("10250", NEW_CONTROL_PLANE),
    ("8080-8089", PEER),
    ("8472/udp", NEW_CONTROL_PLANE),
];
/// What is open both before and after, and what only before.
pub(crate) const KEPT: &[Flow] = &[SSH, ("10250", CONTROL_PLANE), ("8080-8085", PEER)];
pub(crate) const DROPPED: &[Flow] = &[("8472/udp", PEER), ("9100", PEER)];

/// Has a person add a rule to the node's firewall, where the simulation can, and gives that rule.
pub(crate) async fn plant_rule(
    harness: &Harness,
    node: &Node,
) -> Verdict<&'static [Flow<'static>]> {
    if !harness.has("plant-rule") {
        return Ok(&[]);
    }
    harness.control("plant-rule", json!({ "name": node.name() })).await?;
    Ok(&[PLANTED])
}

pub async fn independent(harness: &Harness) -> Verdict {
    harness.needs_firewalls()?;
    let long = |end: char| format!("{}{end}", "x".repeat(62));
    // Joined by hyphens or cut short, these names would be the same.
    let firewalls = [("", "a-b".into()), ("-a", "b".into()), ("", long('a')), ("", long('b'))];
    let ports = ["8001", "8002", "8003", "8004"];
    let mut nodes = Vec::new();
    for ((suffix, name), port) in firewalls.iter().zip(ports) {
        let mut node =
            harness.node_behind(&format!("web{port}"), name, rules(&[SSH, (port, PEER)])?)?;
        node.request.cluster = harness.other_cluster(suffix)?;
        nodes.push(node);
    }
    let machines = harness.launch_all(&nodes).await?;
    let expect_only = async |node, own: &str| {
        let others = Vec::from_iter(ports.into_iter().filter(|it| *it != own).map(|it| (it, PEER)));
        harness.expect_flows(node, &[SSH, (own, PEER)], &others).await
    };
    for (node, port) in nodes.iter().zip(ports) {
        expect_only(node, port).await?;
    }

    let changed = ["8004", "8002", "8001", "8004"];
    for ((node, machine), port) in nodes.iter().zip(&machines).zip(changed).step_by(2) {
        harness.apply(&node.firewall(rules(&[SSH, (port, PEER)])?, &[machine])).await?;
    }
    for (node, port) in nodes.iter().zip(changed) {
        expect_only(node, port).await?;
    }
    Ok(())
}

pub async fn ranges(harness: &Harness) -> Verdict {
    harness.needs_firewalls()?;
    let wanted = rules(&[
        SSH,
        ("443", "0.0.0.0/0"),
        ("443", "::/0"),
        ("30000-32000", "192.0.2.64/26"),
        // One source lies within another.
        ("30000-32000", PEER),
        ("5000-5009/udp", PEER),
        ("10250", "2001:db8::/64"),
    ])?;
    let node = harness.node_behind("web", "web", wanted.clone())?;
    let machine = harness.launch(&node).await?;
    let open = [
        SSH,
        ("443", STRANGER),
        ("30000-32000", PEER),
        ("31000", "192.0.2.127"),
        ("5000-5009/udp", PEER),
    ];
    let closed = [
        ("22", STRANGER),
        ("443/udp", STRANGER),
        ("3389", STRANGER),
        ("10250", STRANGER),
        // The request has this address as the control plane's, and its firewall does not.
        ("10250", CONTROL_PLANE),
        ("29999-32001", PEER),
        ("31000/udp", PEER),
        ("31000", "192.0.2.128"),
        ("4999-5010/udp", PEER),
        ("5005", PEER),
    ];
    harness.expect_flows(&node, &open, &closed).await?;
    let own_connections = [("tcp", 443), ("udp", 53)].map(|(protocol, port)| {
        ["outbound", "reply"].map(|traffic| (traffic, protocol, port, STRANGER, true))
    });
    let place = json!({ "name": node.name() });
    harness.expect_traffic(&place, own_connections.as_flattened()).await?;
    expect_no_write(harness, &node, wanted, &machine).await?;

    harness.apply(&node.firewall(Vec::new(), &[&machine])).await?;
    harness.expect_flows(&node, &[], &[&open[..], &closed].concat()).await?;
    harness.expect_traffic(&place, own_connections.as_flattened()).await
}

/// The rules are given in another order, to a connection that remembers nothing.
async fn expect_no_write(
    harness: &Harness,
    node: &Node,
    mut rules: Vec<Rule>,
    machine: &Machine,
) -> Verdict {
    rules.reverse();
    harness.restart()?;
    harness.wire.plan([]);
    harness.apply(&node.firewall(rules, &[machine])).await?;
    let writes = harness.wire.sent().iter().filter(|access| **access == Access::Write).count();
    ensure!(writes == 0, "apply writes nothing when nothing differs", "it wrote {writes} times");
    Ok(())
}

pub async fn apply(harness: &Harness) -> Verdict {
    harness.needs_firewalls()?;
    let node = harness.node_behind("web", "web", rules(BEFORE)?)?;
    let sibling = harness.node_behind("sibling", "web", rules(BEFORE)?)?;
    let machines = [harness.launch(&node).await?, harness.launch(&sibling).await?];
    let planted = plant_rule(harness, &node).await?;
    harness.expect_flows(&node, &[BEFORE, planted].concat(), &[("8089", PEER)]).await?;

    harness.apply(&node.firewall(rules(AFTER)?, &machines.each_ref())).await?;
    harness.expect_flows(&node, &[AFTER, planted].concat(), DROPPED).await?;
    harness.expect_flows(&sibling, AFTER, DROPPED).await?;
    expect_no_write(harness, &node, rules(AFTER)?, &machines[0]).await?;

    // The person's rule is still theirs after Geass has wanted the same.
    let same = ("8443", "198.51.100.0/24");
    for wanted in [&[SSH, same][..], &[SSH]] {
        harness.apply(&node.firewall(rules(wanted)?, &machines.each_ref())).await?;
    }
    harness.expect_flows(&node, &[&[SSH], planted].concat(), &[("10250", CONTROL_PLANE)]).await
}

pub async fn create_only_adds(harness: &Harness) -> Verdict {
    harness.needs_firewalls()?;
    let first = harness.node_behind("first", "web", rules(BEFORE)?)?;
    let machine = harness.launch(&first).await?;
    harness.apply(&first.firewall(rules(AFTER)?, &[&machine])).await?;

    harness.create(&first).await.must("a create that is repeated after an apply")?;
    harness.expect_flows(&first, AFTER, &[]).await?;
    let second = harness.node_behind("second", "web", rules(BEFORE)?)?;
    harness.launch(&second).await?;
    harness.expect_flows(&first, AFTER, &[]).await?;
    harness.expect_flows(&second, BEFORE, &[("10250", STRANGER)]).await
}

/// Rules that no cloud can merge: `count` of them, over that many ports. Each `set` has other
/// sources, and other ports where there are several.
fn many_flows(set: usize, count: usize, ports: usize) -> Vec<(String, String)> {
    let first_port = if ports == 1 { 10_000 } else { 10_000 + set };
    let flow = |index: usize| {
        let source = format!("198.{}.{}.{}", 18 + set, index / 120 % 256, index % 120 * 2 + 2);
        ((first_port + index % ports % 10_000 * 2).to_string(), source)
    };
    (0..count).map(flow).collect()
}

pub async fn limits(harness: &Harness) -> Verdict {
    let limits = harness.needs_firewalls()?;
    // SSH takes one of each.
    let count = limits.max_rules - 1;
    let most_ports = limits.max_port_ranges.map_or(count, |ranges| count.min(ranges - 1));
    if most_ports == 0 {
        return skipped("a firewall has room for SSH alone");
    }
    for (name, ports) in [("narrow", 1), ("wide", most_ports)] {
        let texts = [0, 1].map(|set| many_flows(set, count, ports));
        let [old, new] = texts.each_ref().map(|flows| {
            flows.iter().map(|(port, source)| (&**port, &**source)).collect::<Vec<Flow>>()
        });
        let [some_old, some_new] = [&old, &new].map(|flows| {
            let spread = flows.iter().step_by(count.div_ceil(SAMPLES));
            spread.chain(flows.last()).copied().collect::<Vec<Flow>>()
        });
        let with_ssh = |flows: &[Flow]| rules(&[&[SSH], flows].concat());

        let node = harness.node_behind(name, name, with_ssh(&old)?)?;
        let machine = harness.launch(&node).await?;
        let kept = [&[SSH], plant_rule(harness, &node).await?].concat();
        harness.expect_flows(&node, &some_old, &some_new).await?;

        // Each try gets further than the last, and stops where the firewall can be looked at.
        let request = node.firewall(with_ssh(&new)?, &[&machine]);
        for writes in 0.. {
            harness.wire.plan_write(writes, Fault::ServerError);
            if harness.try_apply(&request, &node, &kept).await? {
                break;
            }
            ensure!(writes < 100, "a full swap of rules ends", "{writes} tries were not enough");
        }
        harness.wire.plan([]);
        harness.expect_flows(&node, &some_new, &some_old).await?;

        let late = harness.node_behind(&format!("late-{name}"), name, with_ssh(&old)?)?;
        let created = harness.create_once(&late).await;
        if created.as_ref().is_err_and(|error| error.kind != ErrorKind::Throttled) {
            created.must_fail("a create whose rules do not fit", &[ErrorKind::Unavailable])?;
        }
        harness.expect_flows(&node, &[some_new, kept].concat(), &[]).await?;
    }
    Ok(())
}

/// Launches the node with a private address, and gives that too.
async fn launch_privately(harness: &Harness, node: &mut Node) -> Verdict<(Machine, String)> {
    harness.needs_ability(geass_model::manifest::Ability::PrivateAddress)?;
    node.request.private_address = true;
    harness.info.private_settings.iter().for_each(|(name, value)| harness.set(node, name, value));
    let machine = harness.launch(node).await?;
    match harness.inspect(node).await?.private_ipv4 {
        Some(address) => Ok((machine, address)),
        None => skipped("the simulation's machines have no private address"),
    }
}

pub async fn private_network(harness: &Harness) -> Verdict {
    let limits = harness.needs_firewalls()?;
    let mut node = harness.node_behind("web", "web", rules(&[SSH])?)?;
    let (machine, address) = launch_privately(harness, &mut node).await?;
    let network = address.rsplit_once('.').map_or("", |(network, _)| network);
    let [member, stranger] = [201, 202].map(|host| format!("{network}.{host}"));
    let from = |address| ["22", "10250", "8472/udp", "9100"].map(|port| (port, address));
    let expect_refused = async |flows: &[Flow]| match limits.filters_private {
        true => harness.probe_flows(&node, true, &[], flows).await,
        // Callers then filter on the machine, which must not be for nothing.
        false => harness.probe_flows(&node, true, flows, &[]).await,
    };
    harness.let_rules_apply().await;
    expect_refused(&from(&*stranger)).await?;

    let members = [("10250", &*member), ("8472/udp", &member)];
    harness.apply(&node.firewall(rules(&[&[SSH], &members[..]].concat())?, &[&machine])).await?;
    harness.let_rules_apply().await;
    harness.probe_flows(&node, true, &members, &[]).await?;
    expect_refused(&[&from(&*stranger)[..], &[("9100", &member)]].concat()).await
}

pub async fn members(harness: &Harness) -> Verdict {
    if !harness.needs_firewalls()?.members_by_reference {
        return skipped("the manifest does not claim `members_by_reference`");
    }
    let mut wanted = rules(&[SSH])?;
    wanted
        .push(Rule { ports: "8472/udp".parse().must("reading a port")?, source: Source::Cluster });
    // The first machine is from before firewalls had names, and no rule changes after the later ones come.
    let mut old = harness.node("old")?;
    let (old_machine, old_address) = launch_privately(harness, &mut old).await?;
    harness.apply(&old.firewall(wanted.clone(), &[&old_machine])).await?;
    let mut web = harness.node_behind("web", "web", wanted.clone())?;
    let (web_machine, web_address) = launch_privately(harness, &mut web).await?;
    let mut db = harness.node_behind("db", "db", rules(&[SSH])?)?;
    let (_, db_address) = launch_privately(harness, &mut db).await?;
    let mut outsider = harness.node_behind("outsider", "web", wanted.clone())?;
    outsider.request.cluster = harness.other_cluster("-b")?;
    let (_, outside) = launch_privately(harness, &mut outsider).await?;
    harness.let_rules_apply().await;

    let overlay = |address| ("8472/udp", address);
    let members = [&*old_address, &web_address, &db_address].map(overlay);
    for node in [&old, &web] {
        harness
            .probe_flows(node, true, &members, &[overlay(&outside), ("9100", &db_address)])
            .await?;
    }
    harness.probe_flows(&db, true, &[], &members).await?;
    expect_no_write(harness, &web, wanted, &web_machine).await?;

    // A rule that names a firewall's machines must not keep that firewall, or go with it.
    let before = harness.firewalls().await?;
    harness.tear_down(&old).await?;
    harness.remove_firewall(&old.firewall(Vec::new(), &[])).await?;
    let after = harness.firewalls().await?;
    ensure!(before.is_none() || after != before, "the shared firewall is removed", "it stays");
    harness.probe_flows(&web, true, &[overlay(&db_address)], &[overlay(&outside)]).await?;
    for node in [&web, &db, &outsider] {
        harness.tear_down(node).await?;
        harness.remove_firewall(&node.firewall(Vec::new(), &[])).await?;
    }
    harness.expect_firewalls(Some(Vec::new()), "once every firewall is removed").await
}

pub async fn shared(harness: &Harness) -> Verdict {
    harness.needs_firewalls()?;
    let mut old = harness.node("old")?;
    old.request.multi_site = true;
    let overlay = ("51820/udp", STRANGER);
    if harness.needs_unnamed_firewall().is_err() {
        let rules = rules(&[SSH, ("51820/udp", "0.0.0.0/0")])?;
        old.request.firewall = Some(Firewall { name: None, rules });
    }
    let machine = harness.launch(&old).await?;
    let named = harness.node_behind("named", "web", rules(BEFORE)?)?;
    harness.launch(&named).await?;
    harness.expect_flows(&old, &[SSH, overlay], DROPPED).await?;

    let wanted = [("22", NEW_CONTROL_PLANE), ("8080-8089", PEER), ("8472/udp", PEER)];
    harness.apply(&old.firewall(rules(&wanted)?, &[&machine])).await?;
    harness.expect_flows(&old, &wanted, &[SSH, ("10250", CONTROL_PLANE), overlay]).await?;
    expect_no_write(harness, &old, rules(&wanted)?, &machine).await?;
    harness.apply(&old.firewall(rules(&[SSH])?, &[&machine])).await?;
    harness.expect_flows(&old, &[SSH], &wanted).await?;

    harness.tear_down(&old).await?;
    harness.remove_firewall(&old.firewall(Vec::new(), &[])).await?;
    harness.expect_flows(&named, BEFORE, &[overlay]).await?;
    harness.tear_down(&named).await?;
    harness.remove_firewall(&named.firewall(Vec::new(), &[])).await?;
    harness.expect_firewalls(Some(Vec::new()), "once both firewalls are removed").await
}
