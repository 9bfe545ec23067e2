//! Which network a new machine joins, and how it is reached from outside.

use geass_sdk::prelude::*;
use serde::{Deserialize, Serialize};

use crate::api::{self, Region};

const ROUTER_PORTS: [&str; 3] = [
    "network:router_interface",
    "network:router_interface_distributed",
    "network:ha_router_replicated_interface",
];

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum PublicAddress {
    None,
    /// The address of its own interface.
    Fixed,
    /// A floating IP from the external network with this id.
    Floating(String),
}

#[derive(Debug, PartialEq, Serialize, Deserialize)]
pub struct Attachment {
    pub network: String,
    pub public: PublicAddress,
}

#[derive(Deserialize)]
struct Network {
    id: String,
    name: String,
    project_id: String,
    #[serde(default)]
    shared: bool,
    #[serde(default, rename = "router:external")]
    external: bool,
    #[serde(skip)]
    is_own: bool,
    #[serde(skip)]
    has_ipv4: bool,
    /// The external network behind its router.
    #[serde(skip)]
    gateway: Option<String>,
}

impl Network {
    fn public_address(&self) -> PublicAddress {
        match &self.gateway {
            Some(external) => PublicAddress::Floating(external.clone()),
            None if self.shared || self.external => PublicAddress::Fixed,
            None => PublicAddress::None,
        }
    }

    /// The project's own come first, then the provider's inner ones, then the external ones.
    fn rank(&self) -> (bool, bool, bool) {
        (self.external, !self.is_own, self.gateway.is_none())
    }
}

/// The networks that the project can use, with what its subnets and routers say of them.
fn survey(region: &Region) -> Result<Vec<Network>> {
    let (neutron, project) = (&region.neutron, region.project()?);
    let mut networks: Vec<Network> = api::every(neutron.get("/networks"), "networks")?;
    networks.retain(|it| it.project_id == project || it.shared || it.external);
    let subnets: Vec<Value> =
        api::every(neutron.get("/subnets").query("ip_version", 4), "subnets")?;
    let routers: Vec<Value> = api::every_routed(neutron.get("/routers"), "routers")?;
    let ports = ROUTER_PORTS
        .iter()
        .fold(neutron.get("/ports"), |it, owner| it.query("device_owner", owner));
    let ports: Vec<Value> = api::every(ports, "ports")?;
    for network in &mut networks {
        network.is_own = network.project_id == project;
        network.has_ipv4 = subnets.iter().any(|subnet| subnet["network_id"] == network.id);
        network.gateway =
            ports.iter().filter(|port| port["network_id"] == network.id).find_map(|port| {
                let router = routers.iter().find(|router| router["id"] == port["device_id"])?;
                router["external_gateway_info"]["network_id"].as_str().map(str::to_owned)
            });
    }
    Ok(networks)
}

fn names<'a>(networks: impl IntoIterator<Item = &'a Network>) -> String {
    let names = Vec::from_iter(networks.into_iter().map(|it| format!("{} ({})", it.name, it.id)));
    if names.is_empty() { "none".into() } else { names.join(", ") }
}

fn named<'a>(among: &[&'a Network], setting: &str, name: &str) -> Result<&'a Network> {
    let fitting = among.iter().copied().filter(|it| it.id == name || it.name == name);
    match Vec::from_iter(fitting)[..] {
        [only] => Ok(only),
        [] => Err(Error::invalid(format!(
            "the setting {setting} names {name}, which this project cannot use; it can use: {}",
            names(among.iter().copied())
        ))),
        ref several => Err(Error::invalid(format!(
            "several networks are called {name}: {}; set {setting} to one's ID",
            names(several.iter().copied())
        ))),
    }
}

fn choose(
    all: &[Network],
    network: Option<&str>,
    floating: Option<&str>,
    is_private: bool,
) -> Result<Attachment> {
    let external = Vec::from_iter(all.iter().filter(|it| it.external));
    let chosen = match floating {
        Some("none") => Some(PublicAddress::Fixed),
        Some(name) => {
            Some(PublicAddress::Floating(named(&external, "floatingNetwork", name)?.id.clone()))
        }
        None => is_private.then_some(PublicAddress::None),
    };
    let mut usable = Vec::from_iter(all.iter().filter(|it| it.is_own || it.shared));
    let network = match network {
        Some(name) => named(&usable, "network", name)?,
        None => {
            usable.retain(|it| it.has_ipv4);
            let is_reached =
                |it: &Network| chosen.is_some() || it.public_address() != PublicAddress::None;
            let rank = |it: &Network| (!is_reached(it), it.rank());
            let best = usable.iter().map(|it| rank(it)).min();
            usable.retain(|it| Some(rank(it)) == best);
            match usable[..] {
                [only] => only,
                [] => {
                    return Err(Error::invalid(
                        "the project has no network with an IPv4 subnet; make one",
                    ));
                }
                _ => {
                    let names = names(usable);
                    return Err(Error::invalid(format!(
                        "several networks fit: {names}; choose one with the setting network"
                    )));
                }
            }
        }
    };
    if chosen.is_none() && network.public_address() == PublicAddress::None {
        return Err(Error::invalid(format!(
            "no router joins the network {} to an external one, so a machine there gets no floating \
             IP; add a router, or use the machine's private address",
            network.name
        )));
    }
    let public = chosen.unwrap_or_else(|| network.public_address());
    Ok(Attachment { network: network.id.clone(), public })
}

pub fn attachment(region: &Region, request: &CreateRequest) -> Result<Attachment> {
    let (network, floating) = (request.setting("network"), request.setting("floatingNetwork"));
    let key =
        format!("network/{}/{network:?}/{floating:?}/{}", region.name, request.private_address);
    cache::remember(&key, api::BURST, || {
        choose(&survey(region)?, network, floating, request.private_address)
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Its traits are words of its name.
    fn network(name: &str) -> Network {
        Network {
            id: name.into(),
            name: name.into(),
            project_id: String::new(),
            shared: name.contains("shared"),
            external: name.contains("external"),
            is_own: name.contains("own"),
            has_ipv4: !name.contains("v6"),
            gateway: name.contains("routed").then(|| "external".into()),
        }
    }

    #[test]
    fn the_default_network_is_the_one_that_can_be_reached() {
        use PublicAddress::{Fixed, Floating, None as Private};
        let floating = || Floating("external".into());
        for (names, is_private, expected) in [
            ("external,own routed,shared,own", false, Ok(("own routed", floating()))),
            ("external,own routed,shared", true, Ok(("own routed", Private))),
            ("shared external,shared external v6,own", false, Ok(("shared external", Fixed))),
            ("shared external,own", true, Ok(("own", Private))),
            ("shared", false, Ok(("shared", Fixed))),
            ("external,own routed 1,own routed 2", false, Err("several networks fit")),
            ("external,own", false, Err("no router")),
            ("external", false, Err("no network")),
        ] {
            let all = Vec::from_iter(names.split(',').map(network));
            match (choose(&all, None, None, is_private), expected) {
                (Ok(got), Ok((id, public))) => {
                    assert_eq!((&*got.network, got.public), (id, public))
                }
                (Err(error), Err(words)) => assert!(error.mentions(words), "{names}: {error}"),
                (got, _) => panic!("{names}: {got:?}"),
            }
        }
    }
}
