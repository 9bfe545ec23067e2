//! The six calls when nothing goes wrong.

use std::collections::BTreeSet;
use std::time::Duration;

use futures_util::future::join_all;
use geass_model::manifest::Ability;
use geass_model::{Arch, Deletion, ErrorKind, MachineRef, State};

use crate::harness::Harness;
use crate::verdict::{Expect, Verdict, describe, ensure, failed, skipped};

const CLOCK_TOLERANCE: Duration = Duration::from_secs(24 * 3600);

pub async fn verify(harness: &Harness) -> Verdict {
    let account = harness.connection().verify().await.must("verify")?;
    ensure!(!account.name.is_empty(), "the account has a name", "it has none");
    harness.note_shown(format!("{account:?}"));
    Ok(())
}

pub async fn sizes(harness: &Harness) -> Verdict {
    let sizes = harness.connection().sizes(None).await.must("sizes")?;
    if sizes.is_empty() && harness.info.controls.is_empty() {
        return skipped("the service lists no sizes");
    }
    let ids: BTreeSet<&str> = sizes.iter().map(|size| size.id.as_str()).collect();
    ensure!(
        ids.len() == sizes.len(),
        "no size is listed twice",
        "{} sizes have {} ids",
        sizes.len(),
        ids.len()
    );
    for size in &sizes {
        ensure!(
            size.vcpus > 0 && size.memory_mib >= 256,
            "a size has processors, and memory in MiB",
            "{size:?}"
        );
    }
    let info = &harness.info;
    let arm = info.arm64_size.as_ref().filter(|_| harness.manifest().can(Ability::Arm64));
    for (id, arch) in [
        (Some(&info.size), Arch::Amd64),
        (info.other_size.as_ref(), Arch::Amd64),
        (arm, Arch::Arm64),
    ] {
        let Some(id) = id else { continue };
        let Some(size) = sizes.iter().find(|size| size.id == *id) else {
            return failed(format!("sizes has {id}"), format!("it has {ids:?}"));
        };
        // With no simulation, nothing says what the size should be.
        if !info.controls.is_empty() {
            ensure!(size.arch == arch && size.available, "{id} is {arch} and in stock", "{size:?}");
            let priced = size.hourly_price.is_some_and(|price| price > 0.0 && price < 100.0)
                && size.currency.as_ref().is_some_and(|currency| currency.len() == 3);
            let wanted = harness.manifest().can(Ability::Prices);
            ensure!(
                priced == wanted,
                "{id} has an hourly price exactly if the manifest lists `prices`",
                "{size:?}"
            );
        }
    }
    Ok(())
}

pub async fn life_cycle(harness: &Harness) -> Verdict {
    harness.needs_machines(1)?;
    let node = harness.node("web")?;
    let machine = harness.launch(&node).await?;
    let request = &node.request;
    ensure!(
        machine.name == node.name()
            && machine.size == request.size
            && request.region.as_ref().is_none_or(|it| *it == machine.region),
        "the machine has the name, size and region of {request:?}",
        "it is {machine:?}"
    );
    let near = |time: geass_model::Timestamp| {
        time.since(harness.started).max(harness.started.since(time)) < CLOCK_TOLERANCE
    };
    ensure!(
        machine.created_at.is_none_or(near),
        "its creation time is about now",
        "it is {:?}",
        machine.created_at
    );

    let again = harness.create(&node).await.must("the same create again")?;
    ensure!(
        again.machine.id == machine.id && !again.adopted,
        "the same create gives the same machine, as its own",
        "it gave {again:?}"
    );
    let listed = harness.expect_listed(&harness.listing(&harness.cluster), &[&machine]).await?;
    let agrees = |it: &geass_model::Machine| {
        (it.state, it.public_ipv4, &it.size) == (machine.state, machine.public_ipv4, &machine.size)
    };
    ensure!(
        listed.iter().all(agrees),
        "list agrees with get, which gave {machine:?}",
        "it gave {listed:?}"
    );
    harness.audit().await?;

    let reference = harness.reference(&node, &machine);
    harness.delete(&reference, node.name()).await?;
    let after = harness.get(&reference).await.must("get of a deleted machine")?;
    ensure!(after.state == State::Gone, "a deleted machine is gone", "it is {}", after.state);
    let again = harness.delete_once(&reference, node.name()).await?.must("deleting again")?;
    ensure!(again == Deletion::Gone, "deleting again says `gone`", "it said {again:?}");
    harness.expect_listed(&harness.listing(&harness.cluster), &[]).await.map(drop)
}

pub async fn first_request_wins(harness: &Harness) -> Verdict {
    harness.needs_machines(1)?;
    let first = harness.node("web")?;
    let made = harness.create(&first).await.must("create")?.machine;
    let mut second = harness.node("web")?;
    second.request.size = harness.info.other_size.clone().unwrap_or(second.request.size);
    second.request.pool = None;
    for when in ["at once", "from a new process"] {
        let found = harness.create(&second).await.must("a second attempt's create")?;
        ensure!(
            found.machine.id == made.id && found.adopted,
            "a second attempt {when} adopts the machine",
            "it gave {found:?}"
        );
        harness.let_lag_pass().await;
        harness.restart()?;
    }
    let machine = harness.await_running(&first, made).await?;
    ensure!(
        machine.size == first.request.size,
        "the machine keeps the first request's size",
        "it is {}",
        machine.size
    );
    Ok(())
}

pub async fn name_reuse(harness: &Harness) -> Verdict {
    harness.needs_machines(1)?;
    let old = harness.node("web")?;
    let machine = harness.launch(&old).await?;
    harness.delete(&harness.reference(&old, &machine), old.name()).await?;
    let new = harness.launch(&harness.node("web")?).await?;
    harness.expect_listed(&harness.listing(&harness.cluster), &[&new]).await.map(drop)
}

pub async fn early_delete(harness: &Harness) -> Verdict {
    harness.needs_machines(1)?;
    let node = harness.node("web")?;
    let created =
        harness.patiently(async || harness.create_once(&node).await).await.must("create")?;
    harness.delete(&harness.reference(&node, &created.machine), node.name()).await?;
    harness.pause(Duration::from_secs(60)).await;
    harness.expect_nothing_bills("a minute after delete said `gone`").await
}

pub async fn unknown_ids(harness: &Harness) -> Verdict {
    let region = harness.info.region.as_deref().unwrap_or("nowhere");
    let odd = [
        "0",
        "999999999",
        "no-such-machine",
        "a b?c=d#e&f",
        "é%2F",
        "a/b/c",
        &format!("{region}/0"),
        &format!("{region}/a?b"),
    ];
    for id in odd {
        let reference = MachineRef::new(id, harness.cluster.clone());
        let got = harness.get(&reference).await.map(|machine| machine.state == State::Gone);
        let deleted =
            harness.delete_once(&reference, "").await?.map(|deletion| deletion == Deletion::Gone);
        for (call, outcome) in [("get", got), ("delete", deleted)] {
            let expected = format!("{call} of {id:?} says `gone`, or fails as `invalid`");
            match outcome {
                Ok(true) => {}
                Err(error) if error.kind == ErrorKind::Invalid => {}
                Ok(false) => return failed(expected, "it said that the machine is there"),
                Err(error) => return failed(expected, describe(&error)),
            }
        }
    }
    Ok(())
}

pub async fn unknown_size(harness: &Harness) -> Verdict {
    harness.needs_machines(1)?;
    let mut node = harness.node("web")?;
    node.request.size = "no-such-size".into();
    let outcome = harness.create_once(&node).await;
    // Where the user runs the service, the driver cannot know which sizes exist or why one is refused.
    if harness.is_webhook() {
        return match outcome {
            Ok(_) => skipped("the service takes any size"),
            Err(_) => harness.expect_released(node.name()).await,
        };
    }
    outcome.must_fail("create", &[ErrorKind::Invalid]).map(drop)
}

pub async fn regions(harness: &Harness) -> Verdict {
    let region = harness.offered(&harness.info.other_region, "otherRegion")?;
    let (near, mut far) = (harness.node("near")?, harness.node("far")?);
    far.request.region = Some(region.clone());
    far.request.settings = harness.info.other_settings.clone().unwrap_or(far.request.settings);
    let (here, there) = (harness.launch(&near).await?, harness.launch(&far).await?);
    ensure!(there.region == *region, "the machine is in {region}", "it is in {}", there.region);
    harness.restart()?;
    harness.expect_listed(&harness.listing(&harness.cluster), &[&here, &there]).await?;
    harness.delete(&MachineRef::new(&there.id, harness.cluster.clone()), far.name()).await
}

pub async fn side_by_side(harness: &Harness) -> Verdict {
    harness.needs_machines(20)?;
    let nodes = (1..=20)
        .map(|number| harness.node(&format!("web{number}")))
        .collect::<Verdict<Vec<_>>>()?;
    let machines = harness.launch_all(&nodes).await?;
    harness
        .expect_listed(&harness.listing(&harness.cluster), &machines.iter().collect::<Vec<_>>())
        .await?;
    for node in &nodes {
        super::expect_guarded(harness, node).await?;
    }
    Ok(())
}

pub async fn one_name_side_by_side(harness: &Harness) -> Verdict {
    // A driver that fails this makes one machine for each caller.
    harness.needs_machines(3)?;
    let nodes = [harness.node("web")?, harness.node("web")?, harness.node("web")?];
    let answers = join_all(nodes.iter().map(|node| harness.create(node))).await;
    let answers = answers.into_iter().collect::<Result<Vec<_>, _>>().must("each create")?;
    let ids: BTreeSet<&str> = answers.iter().map(|created| created.machine.id.as_str()).collect();
    ensure!(ids.len() == 1, "all get the same machine", "they got {ids:?}");
    let owners = answers.iter().filter(|created| !created.adopted).count();
    ensure!(owners == 1, "exactly one is told that the machine is its own", "{owners} were");
    Ok(())
}
