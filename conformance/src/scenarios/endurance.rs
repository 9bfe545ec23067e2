//! What shows only over hours.

use std::time::Duration;

use serde_json::json;

use super::field::nodes;
use crate::bench::Bench;
use crate::verdict::{Expect, Verdict, ensure, skipped};

const MINUTE: Duration = Duration::from_secs(60);

pub async fn idle_allowance(bench: &Bench) -> Verdict {
    bench.needs(&["advance"])?;
    if bench.has("page-size") {
        bench.control("page-size", json!({ "size": 50 })).await?;
    }
    let nodes = nodes(bench, 10)?;
    let (few, more) = nodes.split_at(2);
    let mut costs = Vec::new();
    for batch in [few, more] {
        bench.launch_all(batch).await?;
        bench.pause(5 * MINUTE).await;
        let mut listing = bench.listing(&bench.cluster);
        listing.details = false;
        bench.wire.plan([]);
        bench.list(&listing).await?;
        costs.push(bench.wire.sent().len());
    }
    let (of_two, of_ten) =
        (costs.first().copied().unwrap_or(0), costs.last().copied().unwrap_or(0));
    ensure!(
        of_ten < of_two + more.len() / 2,
        "a listing without details costs no request for each machine",
        "2 machines cost {of_two} requests, and 10 cost {of_ten}"
    );

    let mut listing = bench.listing(&bench.cluster);
    listing.details = false;
    bench.wire.plan([]);
    for _minute in 0..60 {
        bench.list_once(&listing).await.must("an idle pass")?;
        bench.pause(MINUTE).await;
    }
    let used = bench.wire.sent().len();
    let allowance = bench
        .manifest()
        .rate_limit
        .as_ref()
        .map_or(f64::INFINITY, |limit| limit.per_second * 3600.0);
    ensure!(
        used as f64 <= allowance / 4.0,
        "an idle hour uses at most a quarter of the allowance of {allowance}",
        "it used {used}"
    );
    bench.create_once(&bench.node("late")?).await.must("a create after the idle hour").map(drop)
}

pub async fn token_expiry(bench: &Bench) -> Verdict {
    bench.needs(&["expire-tokens", "advance"])?;
    let listing = bench.listing(&bench.cluster);
    let fetched =
        || bench.wire.exchanges().iter().filter(|(exchange, _)| exchange.for_token).count();
    let at_once = futures_util::future::join_all(
        (0..100).map(|_| bench.patiently(async || bench.list_once(&listing).await)),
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
            bench.control("expire-tokens", json!({})).await?;
        }
        bench.list_once(&listing).await.must("list, over three hours")?;
        bench.pause(5 * MINUTE).await;
    }
    ensure!(fetched() <= 30, "a token serves many calls", "{} were fetched", fetched());
    bench.control("expire-tokens", json!({})).await?;
    bench
        .create_once(&bench.node("web")?)
        .await
        .must("a create whose token is refused early")
        .map(drop)
}
