//! The six calls when nothing goes wrong.

use std::collections::BTreeSet;
use std::time::Duration;

use futures_util::future::join_all;
use geass_model::manifest::Ability;
use geass_model::{Arch, Deletion, ErrorKind, MachineRef, State};

use crate::bench::Bench;
use crate::verdict::{Expect, Verdict, describe, ensure, failed, skipped};

const CLOCK_TOLERANCE: Duration = Duration::from_secs(24 * 3600);

pub async fn verify(bench: &Bench) -> Verdict {
    let account = bench.connection().verify().await.must("verify")?;
    ensure!(!account.name.is_empty(), "the account has a name", "it has none");
    bench.note_shown(format!("{account:?}"));
    Ok(())
}

pub async fn sizes(bench: &Bench) -> Verdict {
    let sizes = bench.connection().sizes(None).await.must("sizes")?;
    if sizes.is_empty() && bench.info.controls.is_empty() {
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
    let info = &bench.info;
    let arm = info.arm64_size.as_ref().filter(|_| bench.manifest().can(Ability::Arm64));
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
            let wanted = bench.manifest().can(Ability::Prices);
            ensure!(
                priced == wanted,
                "{id} has an hourly price exactly if the manifest lists `prices`",
                "{size:?}"
            );
        }
    }
    Ok(())
}

pub async fn life_cycle(bench: &Bench) -> Verdict {
    bench.needs_machines(1)?;
    let node = bench.node("web")?;
    let machine = bench.launch(&node).await?;
    let request = &node.request;
    ensure!(
        machine.name == node.name()
            && machine.size == request.size
            && request.region.as_ref().is_none_or(|it| *it == machine.region),
        "the machine has the name, size and region of {request:?}",
        "it is {machine:?}"
    );
    let near = |time: geass_model::Timestamp| {
        time.since(bench.started).max(bench.started.since(time)) < CLOCK_TOLERANCE
    };
    ensure!(
        machine.created_at.is_none_or(near),
        "its creation time is about now",
        "it is {:?}",
        machine.created_at
    );

    let again = bench.create(&node).await.must("the same create again")?;
    ensure!(
        again.machine.id == machine.id && !again.adopted,
        "the same create gives the same machine, as its own",
        "it gave {again:?}"
    );
    let listed = bench.expect_listed(&bench.listing(&bench.cluster), &[&machine]).await?;
    let agrees = |it: &geass_model::Machine| {
        (it.state, it.public_ipv4, &it.size) == (machine.state, machine.public_ipv4, &machine.size)
    };
    ensure!(
        listed.iter().all(agrees),
        "list agrees with get, which gave {machine:?}",
        "it gave {listed:?}"
    );
    bench.audit().await?;

    let reference = bench.reference(&node, &machine);
    bench.delete(&reference, node.name()).await?;
    let after = bench.get(&reference).await.must("get of a deleted machine")?;
    ensure!(after.state == State::Gone, "a deleted machine is gone", "it is {}", after.state);
    let again = bench.delete_once(&reference, node.name()).await?.must("deleting again")?;
    ensure!(again == Deletion::Gone, "deleting again says `gone`", "it said {again:?}");
    bench.expect_listed(&bench.listing(&bench.cluster), &[]).await.map(drop)
}

pub async fn first_request_wins(bench: &Bench) -> Verdict {
    bench.needs_machines(1)?;
    let first = bench.node("web")?;
    let made = bench.create(&first).await.must("create")?.machine;
    let mut second = bench.node("web")?;
    second.request.size = bench.info.other_size.clone().unwrap_or(second.request.size);
    second.request.pool = None;
    for when in ["at once", "from a new process"] {
        let found = bench.create(&second).await.must("a second attempt's create")?;
        ensure!(
            found.machine.id == made.id && found.adopted,
            "a second attempt {when} adopts the machine",
            "it gave {found:?}"
        );
        bench.let_lag_pass().await;
        bench.restart()?;
    }
    let machine = bench.await_running(&first, made).await?;
    ensure!(
        machine.size == first.request.size,
        "the machine keeps the first request's size",
        "it is {}",
        machine.size
    );
    Ok(())
}

pub async fn name_reuse(bench: &Bench) -> Verdict {
    bench.needs_machines(1)?;
    let old = bench.node("web")?;
    let machine = bench.launch(&old).await?;
    bench.delete(&bench.reference(&old, &machine), old.name()).await?;
    let new = bench.launch(&bench.node("web")?).await?;
    bench.expect_listed(&bench.listing(&bench.cluster), &[&new]).await.map(drop)
}

pub async fn early_delete(bench: &Bench) -> Verdict {
    bench.needs_machines(1)?;
    let node = bench.node("web")?;
    let created = bench.patiently(async || bench.create_once(&node).await).await.must("create")?;
    bench.delete(&bench.reference(&node, &created.machine), node.name()).await?;
    bench.pause(Duration::from_secs(60)).await;
    bench.expect_nothing_bills("a minute after delete said `gone`").await
}

pub async fn unknown_ids(bench: &Bench) -> Verdict {
    let region = bench.info.region.as_deref().unwrap_or("nowhere");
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
        let reference = MachineRef::new(id, bench.cluster.clone());
        let got = bench.get(&reference).await.map(|machine| machine.state == State::Gone);
        let deleted =
            bench.delete_once(&reference, "").await?.map(|deletion| deletion == Deletion::Gone);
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

pub async fn unknown_size(bench: &Bench) -> Verdict {
    bench.needs_machines(1)?;
    let mut node = bench.node("web")?;
    node.request.size = "no-such-size".into();
    let outcome = bench.create_once(&node).await;
    // Where the user runs the service, the driver cannot know which sizes exist or why one is refused.
    if bench.is_users_own_service() {
        return match outcome {
            Ok(_) => skipped("the service takes any size"),
            Err(_) => bench.expect_released(node.name()).await,
        };
    }
    outcome.must_fail("create", &[ErrorKind::Invalid]).map(drop)
}

pub async fn regions(bench: &Bench) -> Verdict {
    let region = bench.offered(&bench.info.other_region, "otherRegion")?;
    let (near, mut far) = (bench.node("near")?, bench.node("far")?);
    far.request.region = Some(region.clone());
    far.request.settings = bench.info.other_settings.clone().unwrap_or(far.request.settings);
    let (here, there) = (bench.launch(&near).await?, bench.launch(&far).await?);
    ensure!(there.region == *region, "the machine is in {region}", "it is in {}", there.region);
    bench.restart()?;
    bench.expect_listed(&bench.listing(&bench.cluster), &[&here, &there]).await?;
    bench.delete(&MachineRef::new(&there.id, bench.cluster.clone()), far.name()).await
}

pub async fn side_by_side(bench: &Bench) -> Verdict {
    bench.needs_machines(20)?;
    let nodes =
        (1..=20).map(|number| bench.node(&format!("web{number}"))).collect::<Verdict<Vec<_>>>()?;
    let machines = bench.launch_all(&nodes).await?;
    bench
        .expect_listed(&bench.listing(&bench.cluster), &machines.iter().collect::<Vec<_>>())
        .await?;
    for node in &nodes {
        super::expect_guarded(bench, node).await?;
    }
    Ok(())
}

pub async fn one_name_side_by_side(bench: &Bench) -> Verdict {
    // A driver that fails this makes one machine for each caller.
    bench.needs_machines(3)?;
    let nodes = [bench.node("web")?, bench.node("web")?, bench.node("web")?];
    let answers = join_all(nodes.iter().map(|node| bench.create(node))).await;
    let answers = answers.into_iter().collect::<Result<Vec<_>, _>>().must("each create")?;
    let ids: BTreeSet<&str> = answers.iter().map(|created| created.machine.id.as_str()).collect();
    ensure!(ids.len() == 1, "all get the same machine", "they got {ids:?}");
    let owners = answers.iter().filter(|created| !created.adopted).count();
    ensure!(owners == 1, "exactly one is told that the machine is its own", "{owners} were");
    Ok(())
}
