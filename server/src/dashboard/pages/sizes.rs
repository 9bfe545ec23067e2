use askama::Template;
use geass_app::Notice;
use geass_app::offers::{Filter, ListAll};
use geass_model::Offer;

use crate::dashboard::action::command;
use crate::dashboard::format::{self, joined, optional};
use crate::dashboard::listing::{Pager, paged};
use crate::dashboard::visit::{Shown, Visit, page};

#[derive(Template)]
#[template(path = "sizes.html")]
struct Listing<'a> {
    visit: &'a Visit,
    rows: Vec<Row>,
    pager: Pager,
    notices: Vec<Notice>,
    command: String,
}

struct Row {
    offer: Offer,
    region: String,
    memory: f64,
    hourly: String,
    monthly: String,
    notes: String,
    pool: String,
}

impl Row {
    fn new(offer: Offer) -> Self {
        let (size, region) = (&offer.size, optional(offer.region.as_ref()));
        let (price, currency) =
            (size.full_hourly_price(), size.currency.as_deref().unwrap_or_default());
        let gpus = format!("{} × {}", size.gpus, size.gpu_model.as_deref().unwrap_or("GPU"));
        let notes = [
            (offer.spot, "spot"),
            (size.dedicated_cpu == Some(true), "dedicated CPU"),
            (size.gpus > 0, &gpus),
            (size.retiring, "retiring"),
            (!size.available, "sold out"),
        ];
        let chosen = [("connection", &offer.connection), ("region", &region), ("size", &size.id)];
        Self {
            memory: (size.memory_mib as f64 / 1024.0 * 10.0).round() / 10.0,
            hourly: format::hourly(price, currency),
            monthly: format::monthly(price, currency),
            notes: joined(notes.into_iter().filter(|it| it.0).map(|it| it.1)),
            pool: form_urlencoded::Serializer::new(String::new()).extend_pairs(chosen).finish(),
            region,
            offer,
        }
    }
}

pub async fn list(visit: Visit) -> Shown {
    visit.require_admin()?;
    let filter = Filter {
        min_vcpus: visit.get("min-vcpus").parse().ok(),
        min_memory: visit.get("min-memory").parse().ok(),
        arch: visit.get("arch").parse().ok(),
        gpus: visit.get("gpus").parse().ok(),
        dedicated_cpu: !visit.get("dedicated-cpu").is_empty(),
        ..Filter::default()
    };
    let flags = ["min-vcpus", "min-memory", "arch", "gpus"]
        .into_iter()
        .filter(|key| !visit.get(key).is_empty());
    let flags = Vec::from_iter(flags.map(|key| (format!("--{key}"), visit.get(key))));
    let flags = flags.iter().flat_map(|(flag, value)| [flag.as_str(), value]);
    let words = ["sizes", "--all"]
        .into_iter()
        .chain(flags)
        .chain(filter.dedicated_cpu.then_some("--dedicated-cpu"));
    let command = command(&Vec::from_iter(words));
    let request = ListAll { connection: None, region: None, filter, refresh: false, rates: None };
    let (all, notices) = visit.ask_with_notices(request).await?;
    let (shown, pager) = paged(&visit, all, |it| {
        format!("{} {} {}", it.connection, it.size.id, optional(it.region.as_ref()))
    });
    page(
        "Sizes",
        &Listing {
            visit: &visit,
            rows: shown.into_iter().map(Row::new).collect(),
            pager,
            notices,
            command,
        },
    )
}
