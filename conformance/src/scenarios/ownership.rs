//! Whose machine is whose.

use std::collections::BTreeMap;

use geass_model::manifest::Ability;
use geass_model::{ErrorKind, Machine, MachineRef, State, labels};
use serde_json::json;

use crate::bench::{Bench, Node};
use crate::verdict::{Expect, Verdict, describe, ensure, failed};

/// The labels that must come back. A cloud with no labels keeps only what marks ownership.
fn expected_labels(bench: &Bench, node: &Node) -> BTreeMap<String, String> {
    let request = &node.request;
    let mut expected = BTreeMap::from([
        (labels::MANAGED.to_owned(), "true".to_owned()),
        (labels::CLUSTER.to_owned(), request.cluster.to_string()),
        (labels::NODE.to_owned(), request.name.to_string()),
    ]);
    if bench.manifest().can(Ability::Labels) {
        expected.extend(request.labels.clone());
        expected
            .extend(request.pool.iter().map(|pool| (labels::POOL.to_owned(), pool.to_string())));
    }
    expected
}

pub(super) fn expect_labels(
    bench: &Bench,
    node: &Node,
    place: &str,
    got: &BTreeMap<String, String>,
) -> Verdict {
    let expected = expected_labels(bench, node);
    let whole = expected.iter().all(|(key, value)| got.get(key) == Some(value));
    ensure!(whole, "{place} has the labels {expected:?}", "it has {got:?}");
    Ok(())
}

pub async fn labels(bench: &Bench) -> Verdict {
    bench.needs_machines(1)?;
    let mut node = bench.node("web")?;
    node.request.labels = BTreeMap::from([
        ("team".into(), "7".into()),
        ("cost_centre-1".into(), "a_b-c".into()),
        ("long".into(), format!("{}z", "0123456789".repeat(7).split_at(62).0)),
    ]);
    let machine = bench.launch(&node).await?;
    expect_labels(bench, &node, "the machine from get", &machine.labels)?;
    let listed = bench.expect_listed(&bench.listing(&bench.cluster), &[&machine]).await?;
    listed.iter().try_for_each(|machine| {
        expect_labels(bench, &node, "the machine from list", &machine.labels)
    })
}

pub async fn pools(bench: &Bench) -> Verdict {
    bench.needs_machines(3)?;
    let mut machines = Vec::new();
    for (role, pool) in [("one", Some("web")), ("two", Some("web-2")), ("three", None)] {
        let mut node = bench.node(role)?;
        node.request.pool = pool.map(str::parse).transpose().must("naming a pool")?;
        machines.push((pool, bench.launch(&node).await?));
    }
    for pool in [Some("web"), Some("web-2"), Some("we"), None] {
        let mut listing = bench.listing(&bench.cluster);
        listing.pool = pool.map(str::parse).transpose().must("naming a pool")?;
        let wanted = machines.iter().filter(|(of, _)| pool.is_none() || *of == pool);
        bench
            .expect_listed(&listing, &wanted.map(|(_, machine)| machine).collect::<Vec<_>>())
            .await?;
    }
    Ok(())
}

pub async fn odd_names(bench: &Bench) -> Verdict {
    bench.needs_machines(7)?;
    let long = |last: char| {
        format!("{}-{}{last}", bench.cluster, "n".repeat(61 - bench.cluster.as_str().len()))
    };
    let cluster =
        bench.other_cluster(&format!("-{}", "c".repeat(62 - bench.cluster.as_str().len())))?;
    let mut machines = Vec::new();
    for name in ["a-1", "a--1", "a", "7", "1st-node", &long('1'), &long('2')] {
        let mut node = bench.node_named(name)?;
        node.request.cluster = cluster.clone();
        node.request.pool = Some(long('p').parse().must("naming a pool")?);
        let machine = bench.launch(&node).await?;
        ensure!(
            machine.name == name,
            "the machine is called {name}",
            "it is called {}",
            machine.name
        );
        expect_labels(bench, &node, "the machine", &machine.labels)?;
        let again = bench.create(&node).await.must("the same create again")?.machine;
        ensure!(again.id == machine.id, "creating {name} again finds it", "it gave {again:?}");
        machines.push(machine);
    }
    let mut listing = bench.listing(&cluster);
    listing.pool = Some(long('p').parse().must("naming a pool")?);
    bench.expect_listed(&listing, &machines.iter().collect::<Vec<_>>()).await.map(drop)
}

/// Our cluster can neither see nor delete `theirs`, nor take it over by its name.
async fn expect_out_of_reach(bench: &Bench, theirs: &Machine) -> Verdict {
    let reference = MachineRef::new(&theirs.id, bench.cluster.clone());
    bench.expect_listed(&bench.listing(&bench.cluster), &[]).await?;
    bench
        .get(&reference)
        .await
        .must_fail("get of somebody else's machine", &[ErrorKind::Conflict])?;
    bench
        .delete_once(&reference, "")
        .await?
        .must_fail("delete of somebody else's machine", &[ErrorKind::Conflict])?;
    const EXPECTED: &str =
        "a create of the same name makes a machine of its own, or fails as `conflict`";
    match bench.create(&bench.node_named(&theirs.name)?).await {
        Ok(ours) if ours.machine.id != theirs.id => Ok(()),
        Err(error) if error.kind == ErrorKind::Conflict => Ok(()),
        Ok(_) => failed(EXPECTED, "it answered with somebody else's"),
        Err(error) => failed(EXPECTED, describe(&error)),
    }
}

pub async fn other_cluster(bench: &Bench) -> Verdict {
    bench.needs_machines(2)?;
    let mut node = bench.node("web")?;
    node.request.cluster = bench.other_cluster("-2")?;
    let theirs = bench.launch(&node).await?;
    expect_out_of_reach(bench, &theirs).await?;
    let after = bench
        .get(&bench.reference(&node, &theirs))
        .await
        .must("get by the machine's own cluster")?;
    ensure!(
        after.state == State::Running && after.labels == theirs.labels,
        "the other cluster's machine is unchanged",
        "it is {after:?}"
    );
    Ok(())
}

pub async fn unlabelled(bench: &Bench) -> Verdict {
    bench.needs(&["disown"])?;
    let node = bench.node("web")?;
    let machine = bench.launch(&node).await?;
    bench.control("disown", json!({ "name": node.name() })).await?;
    expect_out_of_reach(bench, &machine).await
}
