//! Whose machine is whose.

use std::collections::BTreeMap;

use geass_model::manifest::Ability;
use geass_model::{ErrorKind, Machine, MachineRef, State, labels};
use serde_json::json;

use crate::harness::{Harness, Node};
use crate::verdict::{Expect, Verdict, describe, ensure, failed, skipped};

/// The labels that must come back. A cloud with no labels keeps only what marks ownership.
fn expected_labels(harness: &Harness, node: &Node) -> BTreeMap<String, String> {
    let request = &node.request;
    let mut expected = BTreeMap::from([
        (labels::MANAGED.to_owned(), "true".to_owned()),
        (labels::CLUSTER.to_owned(), request.cluster.to_string()),
        (labels::NODE.to_owned(), request.name.to_string()),
    ]);
    if harness.manifest().can(Ability::Labels) {
        expected.extend(request.labels.clone());
        expected
            .extend(request.pool.iter().map(|pool| (labels::POOL.to_owned(), pool.to_string())));
    }
    expected
}

pub(super) fn expect_labels(
    harness: &Harness,
    node: &Node,
    place: &str,
    got: &BTreeMap<String, String>,
) -> Verdict {
    let expected = expected_labels(harness, node);
    let whole = expected.iter().all(|(key, value)| got.get(key) == Some(value));
    ensure!(whole, "{place} has the labels {expected:?}", "it has {got:?}");
    Ok(())
}

pub async fn labels(harness: &Harness) -> Verdict {
    harness.needs_machines(1)?;
    let mut node = harness.node("web")?;
    node.request.labels = BTreeMap::from([
        ("team".into(), "7".into()),
        ("cost_centre-1".into(), "a_b-c".into()),
        ("long".into(), format!("{}z", "0123456789".repeat(7).split_at(62).0)),
    ]);
    let machine = harness.launch(&node).await?;
    expect_labels(harness, &node, "the machine from get", &machine.labels)?;
    let listed = harness.expect_listed(&harness.listing(&harness.cluster), &[&machine]).await?;
    listed.iter().try_for_each(|machine| {
        expect_labels(harness, &node, "the machine from list", &machine.labels)
    })
}

pub async fn pools(harness: &Harness) -> Verdict {
    harness.needs_machines(3)?;
    let mut machines = Vec::new();
    for (role, pool) in [("one", Some("web")), ("two", Some("web-2")), ("three", None)] {
        let mut node = harness.node(role)?;
        node.request.pool = pool.map(str::parse).transpose().must("naming a pool")?;
        machines.push((pool, harness.launch(&node).await?));
    }
    for pool in [Some("web"), Some("web-2"), Some("we"), None] {
        let mut listing = harness.listing(&harness.cluster);
        listing.pool = pool.map(str::parse).transpose().must("naming a pool")?;
        let wanted = machines.iter().filter(|(of, _)| pool.is_none() || *of == pool);
        harness
            .expect_listed(&listing, &wanted.map(|(_, machine)| machine).collect::<Vec<_>>())
            .await?;
    }
    Ok(())
}

pub async fn odd_names(harness: &Harness) -> Verdict {
    harness.needs_machines(7)?;
    let long = |last: char| {
        format!("{}-{}{last}", harness.cluster, "n".repeat(61 - harness.cluster.as_str().len()))
    };
    let cluster =
        harness.other_cluster(&format!("-{}", "c".repeat(62 - harness.cluster.as_str().len())))?;
    let mut machines = Vec::new();
    for name in ["a-1", "a--1", "a", "7", "1st-node", &long('1'), &long('2')] {
        let mut node = harness.node_named(name)?;
        node.request.cluster = cluster.clone();
        node.request.pool = Some(long('p').parse().must("naming a pool")?);
        let machine = harness.launch(&node).await?;
        ensure!(
            machine.name == name,
            "the machine is called {name}",
            "it is called {}",
            machine.name
        );
        expect_labels(harness, &node, "the machine", &machine.labels)?;
        let again = harness.create(&node).await.must("the same create again")?.machine;
        ensure!(again.id == machine.id, "creating {name} again finds it", "it gave {again:?}");
        machines.push(machine);
    }
    let mut listing = harness.listing(&cluster);
    listing.pool = Some(long('p').parse().must("naming a pool")?);
    harness.expect_listed(&listing, &machines.iter().collect::<Vec<_>>()).await.map(drop)
}

/// Our cluster can neither see nor delete `theirs`, nor take it over by its name.
async fn expect_out_of_reach(harness: &Harness, theirs: &Machine) -> Verdict {
    let reference = MachineRef::new(&theirs.id, harness.cluster.clone());
    harness.expect_listed(&harness.listing(&harness.cluster), &[]).await?;
    harness
        .get(&reference)
        .await
        .must_fail("get of somebody else's machine", &[ErrorKind::Conflict])?;
    harness
        .delete_once(&reference, "")
        .await?
        .must_fail("delete of somebody else's machine", &[ErrorKind::Conflict])?;
    const EXPECTED: &str =
        "a create of the same name makes a machine of its own, or fails as `conflict`";
    match harness.create(&harness.node_named(&theirs.name)?).await {
        Ok(ours) if ours.machine.id != theirs.id => Ok(()),
        Err(error) if error.kind == ErrorKind::Conflict => Ok(()),
        Ok(_) => failed(EXPECTED, "it answered with somebody else's"),
        Err(error) => failed(EXPECTED, describe(&error)),
    }
}

pub async fn other_cluster(harness: &Harness) -> Verdict {
    harness.needs_machines(2)?;
    let mut node = harness.node("web")?;
    node.request.cluster = harness.other_cluster("-2")?;
    let theirs = harness.launch(&node).await?;
    expect_out_of_reach(harness, &theirs).await?;
    let after = harness
        .get(&harness.reference(&node, &theirs))
        .await
        .must("get by the machine's own cluster")?;
    ensure!(
        after.state == State::Running && after.labels == theirs.labels,
        "the other cluster's machine is unchanged",
        "it is {after:?}"
    );
    Ok(())
}

pub async fn every_cluster(harness: &Harness) -> Verdict {
    harness.needs(&["disown"])?;
    let mut other = harness.node("db")?;
    other.request.cluster = harness.other_cluster("-2")?;
    let (ours, theirs) =
        (harness.launch(&harness.node("web")?).await?, harness.launch(&other).await?);
    let mut request = harness.listing(&harness.cluster);
    request.every_cluster = true;
    harness.let_lag_pass().await;
    if harness.list(&request).await?.iter().map(|it| &it.id).eq([&ours.id]) {
        return skipped("the driver ignores the extension every-cluster");
    }
    harness.expect_listed(&request, &[&ours, &theirs]).await?;
    harness.control("disown", json!({ "name": other.name() })).await?;
    harness.expect_listed(&request, &[&ours]).await.map(drop)
}

pub async fn unlabelled(harness: &Harness) -> Verdict {
    harness.needs(&["disown"])?;
    let node = harness.node("web")?;
    let machine = harness.launch(&node).await?;
    harness.control("disown", json!({ "name": node.name() })).await?;
    expect_out_of_reach(harness, &machine).await
}

/// That what was attached is still there is the checker's finding: it is foreign.
pub async fn attached_things(harness: &Harness) -> Verdict {
    harness.needs(&["attach"])?;
    for (number, size) in harness.info.amd64_sizes().enumerate() {
        let mut node = harness.node(&format!("web{number}"))?;
        node.request.size.clone_from(size);
        let machine = harness.launch(&node).await?;
        harness.control("attach", json!({ "name": node.name() })).await?;
        harness.delete(&harness.reference(&node, &machine), node.name()).await?;
    }
    harness.expect_listed(&harness.listing(&harness.cluster), &[]).await.map(drop)
}
