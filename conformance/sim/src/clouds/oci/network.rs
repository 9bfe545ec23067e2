//! The user's virtual network, which the API's caller only reads.

use serde_json::json;

use super::COMPARTMENT;
use super::api::timestamp;
use super::error::{Answer, Fault};
use super::regions::Region;
use crate::framework::{Direction, LONG_AGO, Packet, ok};

/// The two subnets of each region. The second allows no public address.
pub const PUBLIC: &str = "public";
pub const PRIVATE: &str = "private";

pub fn vcn(region: &Region) -> String {
    region.ocid("vcn", "user's")
}

/// What both subnets' security list lets through, whatever an instance's groups say.
pub fn security_list_admits(packet: &Packet) -> bool {
    packet.address.is_ipv4()
        && (packet.direction() == Direction::Out || (packet.protocol, packet.port) == ("tcp", 22))
}

pub fn find_subnet(region: &Region, id: &str) -> Option<&'static str> {
    [PUBLIC, PRIVATE].into_iter().find(|name| region.ocid("subnet", name) == id)
}

pub fn get(region: &Region, route: &[&str]) -> Answer {
    let list = region.ocid("securitylist", "default");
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
        _ => return Err(Fault::unknown()),
    };
    shown["id"] = json!(route.get(1));
    shown["compartmentId"] = json!(COMPARTMENT);
    shown["vcnId"] = json!(vcn(region));
    shown["lifecycleState"] = json!("AVAILABLE");
    shown["timeCreated"] = json!(timestamp(LONG_AGO));
    ok(shown)
}
