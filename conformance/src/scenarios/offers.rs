//! What a driver says that its cloud sells, checked against what the cloud then makes.

use std::collections::BTreeSet;

use geass_host::ReadPrices;
use geass_host::testing::plain_sizes;
use geass_model::manifest::Ability;
use geass_model::{Arch, Machine, MachineRef, Offers, Size};
use serde_json::json;

use crate::harness::{Harness, Node};
use crate::info::Inspected;
use crate::verdict::{Expect, Verdict, ensure, failed, skipped};

fn needs_offers(harness: &Harness) -> Verdict {
    match harness.manifest().offers {
        Some(_) => Ok(()),
        None => skipped("the manifest has no `[offers]`"),
    }
}

async fn offers_in(harness: &Harness, region: Option<&str>) -> Verdict<Offers> {
    let connection = harness.connection();
    let offers = harness.patiently(async || connection.offers(region, ReadPrices::IfMissing).await);
    offers.await.must(&format!("offers in {}", region.unwrap_or("the default region")))
}

/// Makes the node's machine, looks at it, and deletes it.
async fn try_out(harness: &Harness, node: &Node) -> Verdict<(Machine, Inspected)> {
    let machine = harness.launch(node).await?;
    let held = harness.inspect(node).await?;
    harness.delete(&harness.reference(node, &machine), node.name()).await?;
    Ok((machine, held))
}

pub async fn offers(harness: &Harness) -> Verdict {
    needs_offers(harness)?;
    let Offers { offers, warnings, .. } = offers_in(harness, None).await?;
    let sizes = plain_sizes(&harness.connection()).await.must("sizes")?;
    let ways = BTreeSet::from_iter(offers.iter().map(|offer| (&offer.size.id, offer.spot)));
    ensure!(ways.len() == offers.len(), "no offer is listed twice", "they are {offers:?}");
    let shape = |it: &Size| (it.id.clone(), it.vcpus, it.memory_mib, it.disk_gb, it.arch);
    for size in &sizes {
        ensure!(ways.contains(&(&size.id, false)), "each size is offered", "{} is not", size.id);
    }
    for offer in &offers {
        let is_listed = sizes.iter().any(|size| shape(size) == shape(&offer.size));
        ensure!(is_listed, "each offer is a size that `sizes` lists", "{offer:?} is not");
        let usual = offers.iter().find(|it| it.size.id == offer.size.id && !it.spot);
        let prices = offer.size.hourly_price.zip(usual.and_then(|it| it.size.hourly_price));
        ensure!(
            prices.is_none_or(|(own, usual)| own <= usual),
            "a spot offer costs no more than its size",
            "{offer:?} and {usual:?}"
        );
        let extras = [offer.size.address_hourly_price, offer.size.disk_hourly_price];
        ensure!(
            extras.into_iter().flatten().all(|hourly| hourly < 0.5),
            "the prices of the address and the disk are for an hour",
            "{offer:?}"
        );
    }
    // With no simulation, nothing says what the account may read or buy.
    if !harness.info.controls.is_empty() {
        ensure!(warnings.is_empty(), "all prices can be read", "{}", warnings.join("; "));
        let (id, manifest) = (&harness.info.size, harness.manifest());
        let spot = offers.iter().find(|offer| offer.size.id == *id && offer.spot);
        ensure!(
            spot.is_some() == manifest.can(Ability::Spot),
            "{id} has a spot offer exactly if the manifest lists `spot`",
            "it has {spot:?}"
        );
        ensure!(
            spot.is_none_or(|it| it.size.hourly_price.is_some() == manifest.can(Ability::Prices)),
            "the spot offer of {id} has a price exactly if the manifest lists `prices`",
            "it is {spot:?}"
        );
    }
    Ok(())
}

pub async fn unusual_sizes(harness: &Harness) -> Verdict {
    needs_offers(harness)?;
    harness.needs(&["inspect"])?;
    let mut sizes = offers_in(harness, None).await?.into_sizes();
    sizes.retain(|size| size.available && (size.gpus > 0 || size.retiring));
    if sizes.is_empty() {
        return skipped("no size in stock has GPUs or is retiring");
    }
    for (number, size) in sizes.into_iter().enumerate() {
        let mut node = harness.node(&format!("web{number}"))?;
        node.request.size = size.id;
        let (wanted, got) = (&node.request.size, try_out(harness, &node).await?.1.size);
        ensure!(got == *wanted, "the machine's size is {wanted}", "it is {got}");
    }
    Ok(())
}

pub async fn regions(harness: &Harness) -> Verdict {
    needs_offers(harness)?;
    let (info, mut regions) =
        (&harness.info, harness.connection().regions().await.must("regions")?);
    regions.retain(|region| region.available);
    for known in info.region.iter().chain(&info.other_region) {
        let is_listed = regions.iter().any(|region| region.id == *known);
        ensure!(is_listed, "{known} is listed as available", "these are: {regions:?}");
    }
    if !harness.has("inspect") {
        return Ok(());
    }
    for (number, id) in regions.into_iter().map(|region| region.id).enumerate() {
        let sizes = offers_in(harness, Some(&id)).await?.into_sizes();
        let plain = |it: &&Size| it.available && it.arch == Arch::Amd64 && it.gpus == 0;
        let usual = sizes.iter().filter(plain).find(|size| size.id == info.size);
        let Some(size) = usual.or(sizes.iter().find(plain)) else {
            return failed(format!("{id} sells an amd64 size"), "it lists none in stock");
        };
        let mut node = harness.node(&format!("web{number}"))?;
        match &info.other_settings {
            _ if info.regions_needing_settings.contains(&id) => continue,
            Some(settings) if info.other_region.as_ref() == Some(&id) => {
                node.request.settings.clone_from(settings);
            }
            Some(_) if info.region.as_ref() != Some(&id) => continue,
            _ => {}
        }
        (node.request.region, node.request.size) = (Some(id.clone()), size.id.clone());
        let got = try_out(harness, &node).await?.0.region;
        ensure!(got == id, "the machine is in {id}", "it is in {got}");
    }
    Ok(())
}

pub async fn images(harness: &Harness) -> Verdict {
    needs_offers(harness)?;
    let images = harness.connection().images(None).await.must("images")?;
    ensure!(!images.is_empty(), "some image is listed", "none is");
    if !harness.has("inspect") {
        return Ok(());
    }
    let images = images.into_iter().filter(|image| !harness.info.decoy_images.contains(&image.id));
    for (number, image) in images.enumerate() {
        let mut node = harness.node(&format!("web{number}"))?;
        match (image.arch, &harness.info.arm64_size) {
            (Some(Arch::Arm64), Some(size)) => node.request.size.clone_from(size),
            (Some(Arch::Arm64), None) => continue,
            _ => {}
        }
        node.request.image = Some(image.id.clone());
        let held = try_out(harness, &node).await?.1;
        ensure!(
            held.image_arch == held.arch,
            "{image:?} fits its size",
            "it is {}",
            held.image_arch
        );
    }
    Ok(())
}

pub async fn prices_denied(harness: &Harness) -> Verdict {
    if harness.manifest().price_list_lifetime().is_none() {
        return skipped("the manifest has no `price_list_seconds`");
    }
    harness.needs(&["deny-prices"])?;
    let ways = |it: &Offers| {
        BTreeSet::from_iter(
            it.offers.iter().map(|it| (it.size.id.clone(), it.spot, it.size.available)),
        )
    };
    let whole = offers_in(harness, None).await?;
    harness.switch("deny-prices", true).await?;
    harness.restart()?;
    let denied = offers_in(harness, None).await?;
    ensure!(ways(&denied) == ways(&whole), "the same sizes are offered", "{:?}", ways(&denied));
    let priced = denied.offers.iter().find(|offer| offer.size.hourly_price.is_some());
    ensure!(priced.is_none(), "no offer has a price", "{priced:?} has");
    ensure!(!denied.warnings.is_empty(), "a warning says why", "there is none");
    harness.connection().verify().await.must("verify")?;
    harness.launch(&harness.node("web")?).await.map(drop)
}

pub async fn interruption(harness: &Harness) -> Verdict {
    if !harness.manifest().offers.is_some_and(|offers| offers.interruptions) {
        return skipped("the manifest has no `interruptions`");
    }
    harness.needs(&["interrupt"])?;
    let launch = async |role| -> Verdict<(Node, MachineRef)> {
        let mut node = harness.node(role)?;
        node.request.spot = true;
        let reference = harness.reference(&node, &harness.launch(&node).await?);
        harness.let_lag_pass().await;
        Ok((node, reference))
    };
    let expect = async |machines: [&MachineRef; 2], wanted: &[&str], when: &str| -> Verdict {
        let notices = harness.connection().interruptions(&machines.map(Clone::clone)).await;
        let notices = notices.must("interruptions")?;
        let is_right = notices.iter().map(|notice| &notice.machine).eq(wanted);
        ensure!(is_right, "{when}, the interrupted are {wanted:?}", "they are {notices:?}");
        Ok(())
    };
    let ((node, taken), (neighbour, spared)) = (launch("web").await?, launch("neighbour").await?);
    expect([&taken, &spared], &[], "at first").await?;
    harness.control("interrupt", json!({ "name": node.name() })).await?;
    expect([&taken, &spared], &[&taken.id], "after the notice").await?;
    harness.delete(&taken, node.name()).await?;
    harness.let_lag_pass().await;
    let (_, mut next) = launch("web").await?;
    // A caller need not know when its machine was made.
    next.created_at = None;
    harness.delete(&spared, neighbour.name()).await?;
    expect([&next, &spared], &[], "after a delete, and with the name in use again").await
}
