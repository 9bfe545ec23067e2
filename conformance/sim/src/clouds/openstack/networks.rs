//! The networks of a region, its router, and ports.

use serde_json::{Value, json};

use super::api::{Call, Reply, resource};
use super::{OPERATOR, OpenStack, PROJECT};
use crate::clouds::fixtures::stable_uuid;
use crate::framework::{LONG_AGO, World};

pub struct Network {
    pub name: &'static str,
    pub owner: &'static str,
    pub shared: bool,
    pub external: bool,
    /// The router joins it to `public`.
    pub routed: bool,
    cidr: &'static str,
}

const fn network(name: &'static str, owner: &'static str, cidr: &'static str) -> Network {
    Network { name, owner, shared: false, external: false, routed: false, cidr }
}

pub static PRIVATE: Network =
    Network { routed: true, ..network("private", PROJECT, "10.0.0.0/16") };
pub static PUBLIC: Network =
    Network { external: true, ..network("public", OPERATOR, "198.18.0.0/15") };
/// External too, and behind no router of the project's.
static PARTNER: Network =
    Network { external: true, ..network("partner", OPERATOR, "100.64.0.0/16") };
static ISOLATED: Network = network("storage", PROJECT, "10.0.0.0/16");
static SECOND: Network = Network { routed: true, ..network("second", PROJECT, "10.0.0.0/16") };
static SHARED: Network =
    Network { shared: true, routed: true, ..network("campus", OPERATOR, "10.0.0.0/16") };
static PROVIDER: Network =
    Network { shared: true, external: true, ..network("provider", OPERATOR, "198.18.0.0/15") };
static PROVIDER_V6: Network =
    Network { shared: true, external: true, ..network("provider-v6", OPERATOR, "2001:db8::/64") };

pub fn all(world: &World) -> Vec<&'static Network> {
    if world.has_quirk("provider-network") {
        return vec![&PROVIDER_V6, &ISOLATED, &PROVIDER];
    }
    let mut all = vec![&PARTNER, &ISOLATED, &SHARED, &PUBLIC, &PRIVATE];
    all.extend(world.has_quirk("two-networks").then_some(&SECOND));
    all
}

pub fn find(world: &World, region: &str, id: &str) -> Option<&'static Network> {
    all(world).into_iter().find(|network| network.id(region) == id)
}

impl Network {
    pub fn id(&self, region: &str) -> String {
        stable_uuid(&["network", region, self.name])
    }

    fn subnet_id(&self, region: &str) -> String {
        stable_uuid(&["subnet", region, self.name])
    }

    pub fn is_usable(&self) -> bool {
        self.owner == PROJECT || self.shared
    }
}

pub fn router_id(region: &str) -> String {
    stable_uuid(&["router", region])
}

pub fn list_networks(world: &World, call: &Call) -> Reply {
    let show = |it: &Network| {
        resource(
            &it.id(call.region),
            it.owner,
            LONG_AGO,
            json!({
                "name": it.name, "status": "ACTIVE", "admin_state_up": true, "mtu": 1450, "shared": it.shared,
                "router:external": it.external, "subnets": [it.subnet_id(call.region)], "port_security_enabled": true,
                "availability_zones": [], "availability_zone_hints": [], "ipv4_address_scope": null, "ipv6_address_scope": null,
            }),
        )
    };
    call.filtered(
        world,
        ("networks", "name project_id"),
        all(world).into_iter().map(show).collect(),
    )
}

pub fn list_subnets(world: &World, call: &Call) -> Reply {
    let show = |it: &Network| {
        resource(
            &it.subnet_id(call.region),
            it.owner,
            LONG_AGO,
            json!({
                "name": "", "network_id": it.id(call.region), "cidr": it.cidr, "enable_dhcp": true,
                "ip_version": if it.cidr.contains(':') { 6 } else { 4 }, "dns_nameservers": [], "host_routes": [],
            }),
        )
    };
    let visible = all(world).into_iter().filter(|it| it.is_usable());
    call.filtered(world, ("subnets", "ip_version network_id"), visible.map(show).collect())
}

pub fn list_routers(world: &World, call: &Call) -> Reply {
    let router = resource(
        &router_id(call.region),
        PROJECT,
        LONG_AGO,
        json!({
            "name": "router", "status": "ACTIVE", "admin_state_up": true, "routes": [],
            "external_gateway_info": {"network_id": PUBLIC.id(call.region), "enable_snat": true, "external_fixed_ips": []},
        }),
    );
    call.filtered(world, ("routers", "project_id"), vec![router])
}

/// `device` is the kind of its owner, and the owner's id.
fn port(
    region: &str,
    id: &str,
    network: &Network,
    address: &str,
    device: (&str, &str),
    groups: &[String],
) -> Value {
    resource(
        id,
        PROJECT,
        LONG_AGO,
        json!({
            "name": "", "network_id": network.id(region), "status": "ACTIVE", "admin_state_up": true,
            "device_owner": device.0, "device_id": device.1, "mac_address": MAC_ADDRESS,
            "fixed_ips": [{"subnet_id": network.subnet_id(region), "ip_address": address}],
            "security_groups": groups, "port_security_enabled": !groups.is_empty(),
        }),
    )
}

pub const MAC_ADDRESS: &str = "fa:16:3e:00:00:01";

impl OpenStack {
    pub fn list_ports(&self, world: &World, call: &Call) -> Reply {
        let (region, router) = (call.region, router_id(call.region));
        let of_router = all(world).into_iter().filter(|it| it.routed).map(|it| {
            let id = stable_uuid(&["port", region, it.name]);
            port(
                region,
                &id,
                it,
                "10.0.0.1",
                ("network:router_interface_distributed", &router),
                &[],
            )
        });
        let servers = self.servers.iter().filter(|it| {
            it.region == region
                && call.request.admits("device_id", &it.id)
                && call.request.admits("device_owner", "compute:nova")
        });
        let of_servers = servers.filter(|it| it.has_port(world)).map(|it| {
            let detail = &it.detail;
            port(
                region,
                &detail.port,
                detail.network,
                it.fixed_address(),
                ("compute:nova", &it.id),
                &detail.groups,
            )
        });
        call.filtered(
            world,
            ("ports", "device_id device_owner network_id"),
            of_router.chain(of_servers).collect(),
        )
    }
}
