//! The user's virtual network, which the API's caller only reads.

use serde_json::json;

use super::COMPARTMENT;
use super::api::timestamp;
use super::error::{Answer, Fault};
use super::regions::Region;
use crate::framework::{LONG_AGO, ok};

/// The two subnets of each region. The second allows no public address.
pub const PUBLIC: &str = "public";
pub const PRIVATE: &str = "private";

pub fn security_groups(region: &Region) -> [String; 2] {
    ["first", "second"].map(|name| region.ocid("networksecuritygroup", name))
}

pub fn find_subnet(region: &Region, id: &str) -> Option<&'static str> {
    [PUBLIC, PRIVATE].into_iter().find(|name| region.ocid("subnet", name) == id)
}

pub fn get(region: &Region, route: &[&str]) -> Answer {
    let list = region.ocid("securitylist", "default");
    let is_group = |id: &str| security_groups(region).iter().any(|known| known == id);
    let tcp = |port: u16| json!({"destinationPortRange": {"min": port, "max": port}});
    let mut shown = match route {
        ["subnets", id] => {
            let name = find_subnet(region, id).ok_or_else(Fault::unknown)?;
            json!({
                "displayName": name, "cidrBlock": "10.0.0.0/16", "availabilityDomain": null,
                "prohibitPublicIpOnVnic": name == PRIVATE, "prohibitInternetIngress": name == PRIVATE,
                "routeTableId": region.ocid("routetable", name), "securityListIds": [list],
                "virtualRouterMac": "00:00:17:00:00:01",
            })
        }
        // As a new network's: SSH, and nothing else that a node needs.
        ["securityLists", id] if *id == list => json!({
            "displayName": "Default Security List",
            "ingressSecurityRules": [{"protocol": "6", "source": "0.0.0.0/0", "tcpOptions": tcp(22)}],
            "egressSecurityRules": [{"protocol": "all", "destination": "0.0.0.0/0"}],
        }),
        ["networkSecurityGroups", id] if is_group(id) => json!({"displayName": "my-nsg"}),
        ["networkSecurityGroups", id, "securityRules"] if is_group(id) => {
            return ok(json!([
                {"direction": "INGRESS", "protocol": "6", "source": "0.0.0.0/0", "tcpOptions": tcp(10_250)},
            ]));
        }
        _ => return Err(Fault::unknown()),
    };
    shown["id"] = json!(route.get(1));
    shown["compartmentId"] = json!(COMPARTMENT);
    shown["vcnId"] = json!(region.ocid("vcn", "user's"));
    shown["lifecycleState"] = json!("AVAILABLE");
    shown["timeCreated"] = json!(timestamp(LONG_AGO));
    ok(shown)
}
