//! Spot prices and interruptions.

use std::collections::BTreeMap;

use geass_sdk::offers::Interruption;
use geass_sdk::prelude::*;
use serde::Deserialize;

use crate::api::{ec2, needing};

const NOTICE_MS: u64 = 2 * 60 * 1000;
const MAX_FILTER_VALUES: usize = 200;

/// Each type's price now in its dearest zone, since a launch may go to any.
pub fn prices(region: &str) -> Result<BTreeMap<String, f64>> {
    #[derive(Deserialize)]
    #[serde(rename_all = "camelCase")]
    struct Change {
        instance_type: String,
        availability_zone: String,
        #[serde(deserialize_with = "de::number")]
        spot_price: f64,
        timestamp: String,
    }

    let mut changes: Vec<Change> = ec2(region, "DescribeSpotPriceHistory")
        .with("StartTime", text::format_time(host::now()))
        .with("ProductDescription.1", "Linux/UNIX")
        .with("ProductDescription.2", "Linux/UNIX (Amazon VPC)")
        .every("spotPriceHistorySet")
        .map_err(needing("ec2:DescribeSpotPriceHistory"))?;
    changes.sort_by_cached_key(|change| text::parse_time(&change.timestamp));
    let latest: BTreeMap<_, _> = changes
        .into_iter()
        .map(|it| ((it.instance_type, it.availability_zone), it.spot_price))
        .collect();
    let mut dearest = BTreeMap::new();
    for ((size, _), price) in latest {
        dearest.entry(size).and_modify(|known| *known = price.max(*known)).or_insert(price);
    }
    Ok(dearest)
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct SpotRequest {
    instance_id: String,
    status: Status,
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase", default)]
struct Status {
    code: String,
    message: String,
    update_time: String,
}

/// When EC2 wants capacity back, the code says "terminated" while the instance has two minutes left.
fn is_interruption(code: &str) -> bool {
    let starts = ["marked-for-", "instance-terminated-", "instance-stopped-"];
    starts.iter().any(|start| code.starts_with(start)) && !code.ends_with("-by-user")
}

pub fn interruptions(machines: &[MachineRef]) -> Result<Vec<Interruption>> {
    let mut by_region = BTreeMap::<_, Vec<_>>::new();
    let ids = machines.iter().filter_map(MachineRef::region_and_id);
    for (region, id) in ids.filter(|(_, id)| text::is_plain(id)) {
        by_region.entry(region).or_default().push(id);
    }
    let mut notices = Vec::new();
    for (region, ids) in by_region {
        for ids in ids.chunks(MAX_FILTER_VALUES) {
            let requests: Vec<SpotRequest> = ec2(region, "DescribeSpotInstanceRequests")
                .filter_any("instance-id", ids)
                .every("spotInstanceRequestSet")
                .map_err(needing("ec2:DescribeSpotInstanceRequests"))?;
            let interrupted = requests.into_iter().filter(|it| is_interruption(&it.status.code));
            notices.extend(interrupted.map(|SpotRequest { instance_id, status }| {
                let message = format!("{} ({})", status.message, status.code);
                let mut notice = Interruption::new(format!("{region}/{instance_id}"), message);
                notice.at = text::parse_time(&status.update_time).map(|given| given + NOTICE_MS);
                notice
            }));
        }
    }
    Ok(notices)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_what_ec2_decided_is_an_interruption() {
        for code in ["marked-for-termination", "instance-terminated-no-capacity"] {
            assert!(is_interruption(code), "{code}");
        }
        for code in ["fulfilled", "instance-terminated-by-user", "spot-instance-terminated-by-user"]
        {
            assert!(!is_interruption(code), "{code}");
        }
    }
}
