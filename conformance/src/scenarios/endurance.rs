//! What shows only over hours.

use std::time::Duration;

use serde_json::json;

use super::field::nodes;
use super::pages::count_later_pages;
use crate::harness::Harness;
use crate::verdict::{Expect, Verdict, ensure, skipped};

const MINUTE: Duration = Duration::from_secs(60);

/// How many requests `pass` sends, and how many of those only continue a listing.
async fn cost_of(
    harness: &Harness,
    pass: impl Future<Output = Verdict>,
) -> Verdict<(usize, usize)> {
    let before = harness.wire.exchanges().len();
    pass.await?;
    let exchanges = harness.wire.exchanges();
    let requests = Vec::from_iter(exchanges.iter().skip(before).map(|(it, _)| &it.request));
    Ok((requests.len(), count_later_pages(&requests)))
}

pub async fn idle_allowance(harness: &Harness) -> Verdict {
    harness.needs(&["advance"])?;
    let has_real_pages = harness.has("page-size");
    if has_real_pages {
        harness.control("page-size", json!({ "size": 50 })).await?;
    }
    let nodes = nodes(harness, 10)?;
    let (few, more) = nodes.split_at(2);
    let mut costs = Vec::new();
    for batch in [few, more] {
        harness.launch_all(batch).await?;
        harness.pause(5 * MINUTE).await;
        let mut listing = harness.listing(&harness.cluster);
        listing.details = false;
        let pass = async { harness.list(&listing).await.map(drop) };
        let (requests, later_pages) = cost_of(harness, pass).await?;
        costs.push(requests - later_pages);
    }
    let (of_two, of_ten) =
        (costs.first().copied().unwrap_or(0), costs.last().copied().unwrap_or(0));
    ensure!(
        of_ten < of_two + more.len() / 2,
        "a listing without details costs no request for each machine",
        "2 machines cost {of_two} requests, and 10 cost {of_ten}, not counting later pages"
    );

    let mut listing = harness.listing(&harness.cluster);
    listing.details = false;
    let mut used = 0;
    for _minute in 0..60 {
        let pass = async { harness.list_once(&listing).await.must("an idle pass").map(drop) };
        let (requests, later_pages) = cost_of(harness, pass).await?;
        // A simulation's pages are small on purpose, and the vendor's would hold ten machines.
        used += if has_real_pages { requests } else { requests - later_pages };
        harness.pause(MINUTE).await;
    }
    let allowance = harness
        .manifest()
        .rate_limit
        .as_ref()
        .map_or(f64::INFINITY, |limit| limit.per_second * 3600.0);
    ensure!(
        used as f64 <= allowance / 4.0,
        "an idle hour uses at most a quarter of the allowance of {allowance}",
        "it used {used}"
    );
    harness.create_once(&harness.node("late")?).await.must("a create after the idle hour").map(drop)
}

pub async fn token_expiry(harness: &Harness) -> Verdict {
    harness.needs(&["expire-tokens", "advance"])?;
    let listing = harness.listing(&harness.cluster);
    let fetched =
        || harness.wire.exchanges().iter().filter(|(exchange, _)| exchange.for_token).count();
    let at_once = futures_util::future::join_all(
        (0..100).map(|_| harness.patiently(async || harness.list_once(&listing).await)),
    )
    .await;
    at_once.into_iter().collect::<Result<Vec<_>, _>>().must("a hundred lists at once")?;
    if fetched() == 0 {
        return skipped("these credentials are not traded for a token");
    }
    ensure!(
        fetched() == 1,
        "a hundred calls at once fetch one token",
        "they fetched {}",
        fetched()
    );
    for pass in 0..36 {
        if pass == 20 {
            harness.control("expire-tokens", json!({})).await?;
        }
        harness.list_once(&listing).await.must("list, over three hours")?;
        harness.pause(5 * MINUTE).await;
    }
    ensure!(fetched() <= 30, "a token serves many calls", "{} were fetched", fetched());
    harness.control("expire-tokens", json!({})).await?;
    harness
        .create_once(&harness.node("web")?)
        .await
        .must("a create whose token is refused early")
        .map(drop)
}
