//! What a request can ask for, checked against what the cloud holds.

use geass_model::manifest::Ability;
use geass_model::{ErrorKind, State};
use serde_json::json;

use crate::harness::Harness;
use crate::verdict::{Expect, Verdict, describe, ensure, failed, skipped};

/// Ubuntu and the node's own software take several GB, and the planner counts on 10 GiB for pods.
const LEAST_DISK_GB: u64 = 20;

pub async fn as_held(harness: &Harness) -> Verdict {
    harness.needs(&["inspect"])?;
    let mut node = harness.node("web")?;
    node.request.user_data += "# \"double\" 'single' \\n $HOME `id` <a&b> 100% +/= é 日本\n";
    node.request.labels.insert("team".into(), "blue".into());
    let machine = harness.launch(&node).await?;
    let held = harness.inspect(&node).await?;
    let (sent, got) = (node.request.user_data.len(), held.user_data.len());
    ensure!(
        held.user_data == node.request.user_data,
        "the machine's cloud-init reads the {sent} bytes given",
        "it reads {got} other bytes"
    );
    ensure!(
        held.running && !held.spot,
        "it runs, and is no spot machine",
        "running: {}, spot: {}",
        held.running,
        held.spot
    );
    let reported = (
        Some(machine.region.clone()),
        machine.size.clone(),
        machine.public_ipv4.map(|it| it.to_string()),
    );
    let actual = (held.region, held.size, held.public_ipv4);
    ensure!(reported == actual, "the driver reports {actual:?}", "it reports {reported:?}");
    ensure!(
        held.image_arch == held.arch,
        "the image fits the size",
        "the image is {}",
        held.image_arch
    );
    held.labels.iter().try_for_each(|labels| {
        super::ownership::expect_labels(harness, &node, "the cloud's machine", labels)
    })
}

pub async fn disk_size(harness: &Harness) -> Verdict {
    harness.needs(&["inspect"])?;
    let sizes = harness.connection().sizes(None).await.must("sizes")?;
    for (number, size) in harness.info.amd64_sizes().enumerate() {
        let mut node = harness.node(&format!("web{number}"))?;
        node.request.size.clone_from(size);
        harness.launch(&node).await?;
        let got = *harness.offered(&harness.inspect(&node).await?.disk_gb, "diskGb")?;
        let included = sizes.iter().find(|it| it.id == *size).map(|it| it.disk_gb);
        let least = included.filter(|gb| *gb > 0).unwrap_or(LEAST_DISK_GB);
        ensure!(got >= least, "{size} boots from at least {least} GB", "its disk has {got} GB");
    }
    Ok(())
}

pub async fn spot(harness: &Harness) -> Verdict {
    harness.needs(&["inspect"])?;
    let mut node = harness.node("web")?;
    node.request.spot = true;
    harness.launch(&node).await?;
    let (wanted, got) = (harness.manifest().can(Ability::Spot), harness.inspect(&node).await?.spot);
    ensure!(wanted == got, "spot is {wanted}, as the manifest says", "it is {got}");
    Ok(())
}

pub async fn reclaimed(harness: &Harness) -> Verdict {
    harness.needs(&["reclaim"])?;
    let mut node = harness.node("web")?;
    node.request.spot = true;
    let reference = harness.reference(&node, &harness.launch(&node).await?);
    harness.let_lag_pass().await;
    harness.control("reclaim", json!({ "name": node.name() })).await?;
    let mut waiting = harness.waiting();
    loop {
        let state = harness.get(&reference).await.must("get")?.state;
        if state == State::Gone {
            harness.expect_released(node.name()).await?;
        }
        if !matches!(state, State::Running | State::Pending) {
            break;
        }
        ensure!(
            waiting.again(None).await,
            "the machine is reported as stopped, terminating or gone",
            "it is still {state}"
        );
    }
    harness.delete(&reference, node.name()).await?;
    harness.launch(&harness.node("web")?).await.map(drop)
}

pub async fn arm64(harness: &Harness) -> Verdict {
    harness.needs_ability(Ability::Arm64)?;
    harness.needs(&["inspect"])?;
    let mut node = harness.node("web")?;
    node.request.size.clone_from(harness.offered(&harness.info.arm64_size, "arm64Size")?);
    harness.launch(&node).await?;
    let held = harness.inspect(&node).await?;
    ensure!(
        held.arch == "arm64" && held.image_arch == "arm64",
        "size and image are arm64",
        "they are {} and {}",
        held.arch,
        held.image_arch
    );
    Ok(())
}

pub async fn image(harness: &Harness) -> Verdict {
    harness.needs(&["inspect"])?;
    let image = harness.offered(&harness.info.image, "image")?;
    let mut node = harness.node("web")?;
    node.request.image = Some(image.clone());
    harness.launch(&node).await?;
    let used = harness.inspect(&node).await?.image;
    ensure!(used.as_ref() == Some(image), "the image is {image}", "it is {used:?}");
    Ok(())
}

pub async fn private_address(harness: &Harness) -> Verdict {
    harness.needs_ability(Ability::PrivateAddress)?;
    harness.needs(&["inspect"])?;
    let mut node = harness.node("web")?;
    node.request.private_address = true;
    node.request.settings.extend(harness.info.private_settings.clone());
    let reference = harness.reference(&node, &harness.launch(&node).await?);
    let reported = harness.get(&reference).await.must("get")?.private_ipv4.map(|it| it.to_string());
    let actual = harness.inspect(&node).await?.private_ipv4;
    ensure!(
        actual.is_some() && reported == actual,
        "the machine has a private address, and the driver reports it",
        "it has {actual:?}, and the driver reports {reported:?}"
    );
    Ok(())
}

pub async fn settings(harness: &Harness) -> Verdict {
    harness.needs(&["inspect"])?;
    let mut samples = harness.info.settings.clone();
    samples.extend(harness.info.sample_settings.clone());
    if let Some(unsampled) =
        harness.manifest().settings.iter().find(|setting| !samples.contains_key(&setting.name))
    {
        return skipped(format!("the simulation's `sampleSettings` has no {}", unsampled.name));
    }
    if samples.is_empty() {
        return skipped("the driver has no settings");
    }
    for (number, (name, value)) in samples.iter().enumerate() {
        let mut node = harness.node(&format!("web{number}"))?;
        harness.set(&mut node, name, value);
        harness.launch(&node).await?;
        let held = harness.inspect(&node).await?;
        let seen = held.settings.get(name);
        ensure!(
            seen == Some(value),
            "the cloud sees {name}={value} take effect",
            "it sees {seen:?}"
        );
        ensure!(
            held.user_data == node.request.user_data
                || harness.info.user_data_settings.contains(name),
            "the user data is whole with {name}={value}",
            "it is not"
        );
    }
    Ok(())
}

pub async fn unusual_accounts(harness: &Harness) -> Verdict {
    harness.needs(&["quirk"])?;
    let lasting = [
        ErrorKind::Credentials,
        ErrorKind::Permission,
        ErrorKind::Quota,
        ErrorKind::Capacity,
        ErrorKind::Invalid,
    ];
    for quirk in &harness.info.quirks {
        harness.control("quirk", json!({ "name": quirk, "on": true })).await?;
        harness.restart()?;
        let node = harness.node("web")?;
        let expected =
            format!("in an account with `{quirk}`, a call succeeds or names a lasting cause");
        let verified = harness.connection().verify().await.map(drop);
        let created = match harness.create(&node).await {
            Ok(created) => {
                let machine = harness.await_outcome(&node, created.machine).await?;
                ensure!(
                    machine.state == State::Running || machine.failure.is_some(),
                    "{expected}",
                    "the machine is {machine:?}"
                );
                Ok(())
            }
            Err(error) => Err(error),
        };
        if let Some(error) = [verified, created]
            .into_iter()
            .filter_map(Result::err)
            .find(|error| !lasting.contains(&error.kind))
        {
            return failed(expected, describe(&error));
        }
        harness.control("quirk", json!({ "name": quirk, "on": false })).await?;
        harness.clean_up().await?;
    }
    Ok(())
}

pub async fn provider_id(harness: &Harness) -> Verdict {
    harness.needs_machines(2)?;
    let mut seen = Vec::new();
    for role in ["first", "second"] {
        let node = harness.node(role)?;
        let made = harness.create(&node).await.must("create")?.machine;
        let mut answers = vec![("create", made.provider_id.clone())];
        let running = harness.await_running(&node, made).await?;
        harness.let_lag_pass().await;
        let read = harness.get(&harness.reference(&node, &running)).await.must("get")?;
        let repeated = harness.create(&node).await.must("create, repeated")?.machine;
        let listed = harness.list(&harness.listing(&harness.cluster)).await?;
        let listed = listed.into_iter().find(|machine| machine.id == running.id);
        answers.extend([
            ("get", read.provider_id.clone()),
            ("a repeated create", repeated.provider_id),
            ("list", listed.and_then(|machine| machine.provider_id)),
        ]);
        if answers.iter().all(|(_, id)| id.is_none()) {
            return skipped("the driver reports no provider id");
        }
        let agree = answers.iter().all(|(_, id)| *id == read.provider_id);
        ensure!(agree, "every call gives the same provider id", "they gave {answers:?}");
        let id = read.provider_id;
        ensure!(
            !seen.contains(&id),
            "each machine has a provider id of its own",
            "two have {id:?}"
        );
        seen.push(id);
    }
    Ok(())
}
