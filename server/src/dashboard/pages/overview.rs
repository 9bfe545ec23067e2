use askama::Template;
use geass_app::doctor::{Cure, Finding, Level};
use geass_app::overview::{Overview, Show};
use geass_app::pools;
use geass_host::{Clock, SystemClock};

use super::pools::{PoolRow, resume};
use crate::dashboard::action::{Action, Link};
use crate::dashboard::chart::Chart;
use crate::dashboard::format::{self, Bar};
use crate::dashboard::visit::{Shown, Visit, page};

const FINDINGS_SHOWN: usize = 20;

#[derive(Template)]
#[template(path = "overview.html")]
struct Body {
    /// A label, a figure and a line below it.
    figures: [(&'static str, String, String); 4],
    chart: Option<Chart>,
    bars: [Bar; 3],
    attention: Vec<Attention>,
    more: usize,
    pools: Vec<PoolRow>,
    add: Link,
    rates_of: Option<String>,
    load: Option<u32>,
    is_admin: bool,
}

struct Attention {
    finding: Finding,
    is_problem: bool,
    address: Option<String>,
    action: Option<Action>,
}

pub async fn show(visit: Visit) -> Shown {
    let (overview, pools) = (visit.ask(Show {}).await?, visit.ask(pools::List {}).await?);
    let Overview { spending, highest_hourly_rate, hourly_cap, .. } = &overview;
    let currency = spending.currency.as_str();
    let cap =
        hourly_cap.map(|it| format!(", capped at {} an hour", format::hourly(Some(it), currency)));
    let unpriced = match overview.pools.values().filter(|it| it.hourly_rate.is_none()).count() {
        0 => String::new(),
        count => format!(", without {} of unknown cost", format::counted(count, "pool")),
    };
    let waiting = format!("{} waiting", format::counted(overview.pending_pods, "pod"));
    let attention = |finding: Finding| {
        let address = match &finding.cure {
            Some(Cure::LookAtNode(name)) => Some(format!("/nodes/{name}")),
            Some(
                Cure::UpdateCredentials(_) | Cure::ApproveConnection(_) | Cure::GrantPriceRights(_),
            ) => Some("/connections".to_owned()),
            Some(Cure::LookAtPool(name) | Cure::RollPool(name)) => Some(format!("/pools/{name}")),
            _ => finding.subject.strip_prefix("pool/").map(|name| format!("/pools/{name}")),
        };
        let pool = pools.iter().find(|it| finding.subject.strip_prefix("pool/") == Some(&it.name));
        let action =
            pool.filter(|it| it.status.paused_until.is_some()).map(|it| resume(&visit, it));
        Attention { is_problem: finding.level == Level::Problem, finding, address, action }
    };
    let body = Body {
        figures: [
            (
                "Per hour now",
                format::hourly(spending.hourly_rate, currency),
                format::a_month(spending.hourly_rate, currency) + &unpriced,
            ),
            (
                "Per hour at most",
                format::hourly(*highest_hourly_rate, currency),
                format::a_month(*highest_hourly_rate, currency) + &format::optional(cap),
            ),
            (
                "This month so far",
                format::sum(spending.estimated_sum, currency),
                "An estimate from list prices".to_owned(),
            ),
            ("Nodes ready", format!("{} / {}", overview.ready_nodes, overview.nodes), waiting),
        ],
        chart: Chart::new(&overview.rates, currency, SystemClock.now()),
        bars: Bar::all(&overview.usage),
        more: overview.attention.len().saturating_sub(FINDINGS_SHOWN),
        rates_of: spending.rates_of.clone(),
        pools: pools.iter().map(|it| PoolRow::new(it, &overview)).collect(),
        attention: overview.attention.into_iter().take(FINDINGS_SHOWN).map(attention).collect(),
        add: Link::new(&visit, "Add pool", "/new-pool").primary(),
        load: visit.shared.demo.as_ref().map(|it| it.load()),
        is_admin: visit.is_admin(),
    };
    page("Overview", &body)
}
