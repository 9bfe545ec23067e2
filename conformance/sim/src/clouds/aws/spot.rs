//! The history of spot prices, and the request behind each spot instance.

use super::Aws;
use super::api::Call;
use super::catalogue::INSTANCE_TYPES;
use super::error::{Answer, Fault};
use super::instances::{Instance, SPOT_TERMINATION};
use super::xml::Xml;
use crate::clouds::cursor::numbered;
use crate::framework::{LONG_AGO, Labels, MINUTE, Machine, format_time};

/// Each system's price, as a multiple of Linux's.
const PRODUCTS: [(&str, f64); 2] = [("Windows", 3.0), ("Linux/UNIX", 1.0)];
/// A zone, the minutes after `LONG_AGO` at which its price changed, and that as a share of on demand.
const CHANGES: [(char, u64, f64); 4] =
    [('a', 9, 0.3), ('b', 8, 0.4), ('c', 7, 0.35), ('a', 0, 0.9)];

fn time(ms: u64) -> String {
    format_time(ms, "%Y-%m-%dT%H:%M:%S.000Z")
}

pub fn describe_price_history(call: &Call) -> Answer {
    call.params
        .only("StartTime EndTime InstanceType.N ProductDescription.N MaxResults NextToken")?;
    if call.world.switches.prices_denied {
        return Err(Fault::unauthorized(call.action));
    }
    // With a start, only the last change before it is given.
    let has_start = call.params.typed::<jiff::Timestamp>("StartTime")?.is_some();
    let changes = &CHANGES[..if has_start { 3 } else { 4 }];
    let (types, systems) =
        (call.params.strings("InstanceType"), call.params.strings("ProductDescription"));
    let mut rows = Vec::new();
    for kind in INSTANCE_TYPES.iter().filter(|it| types.is_empty() || types.contains(&it.name)) {
        for (system, factor) in
            PRODUCTS.iter().filter(|it| systems.is_empty() || systems.contains(&it.0))
        {
            rows.extend(changes.iter().map(|(zone, minutes, share)| {
                Xml::new()
                    .text("instanceType", kind.name)
                    .text("productDescription", system)
                    .text("spotPrice", format!("{:.6}", kind.dollars_an_hour() * share * factor))
                    .text("timestamp", time(LONG_AGO + minutes * MINUTE))
                    .text("availabilityZone", format!("{}{zone}", call.region))
            }));
        }
    }
    let page = call.page("spotPriceHistorySet", numbered(rows), (1000, Some(20)), |row| row)?;
    // The last page has a token too, which is empty.
    Ok(if page.has("nextToken") { page } else { page.text("nextToken", "") })
}

/// The state, the code and the message, and since when.
fn status(machine: &Machine<Instance>) -> (&str, &str, &str, u64) {
    let was_taken = machine.detail.state_reason == Some(SPOT_TERMINATION);
    match (machine.detail.interrupted_at.or(machine.gone_at.filter(|_| was_taken)), machine.gone_at)
    {
        (Some(at), _) => {
            let message = "Your Spot instance was terminated because there is no Spot capacity.";
            ("closed", "instance-terminated-no-capacity", message, at)
        }
        (None, Some(at)) => ("closed", "instance-terminated-by-user", "You terminated it.", at),
        (None, None) => {
            ("active", "fulfilled", "Your spot request is fulfilled.", machine.created_at)
        }
    }
}

impl Aws {
    pub fn describe_spot_requests(&self, call: &Call) -> Answer {
        call.params.only("Filter.N.Name Filter.N.Value.N MaxResults NextToken")?;
        let filters = call.params.filters("instance-id")?;
        let spot = self.visible(call).into_iter().filter(|machine| {
            machine.detail.spot && filters.pass(&Labels::new(), |_| vec![machine.id.clone()])
        });
        let spot = spot.map(|machine| (machine.detail.position, machine));
        call.page("spotInstanceRequestSet", spot, (1000, None), |machine| {
            let (state, code, message, since) = status(machine);
            let status = Xml::new().text("code", code).text("updateTime", time(since));
            Xml::new()
                .text("spotInstanceRequestId", format!("sir-{:08x}", machine.detail.position))
                .text("type", "one-time")
                .text("state", state)
                .child("status", status.text("message", message))
                .text("instanceId", &machine.id)
                .text("createTime", time(machine.created_at))
        })
    }
}
