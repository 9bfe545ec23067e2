//! The network between real nodes. Each site, such as a cloud, is a router in a namespace of its own,
//! with a private network. One more router joins the sites, and has no uplink.

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Mutex};

use super::packet_filter::{Endpoint, Filter, Packet, PathFilter, ruleset};
use crate::wait::keep_doing;
use crate::{Shell, lock};

/// Every site's router has this address on each of its links.
const GATEWAY: &str = "192.0.2.254";
const BACKBONE: &str = "192.0.2.253";
/// What the simulations use. The pod and Service networks are in none of them.
const PRIVATE_NETWORKS: &str = "10.0.0.0/16 10.128.0.0/16 172.16.0.0/12 192.168.0.0/16";

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Site(usize);

/// How a host is connected.
pub struct Wiring<'a> {
    pub site: Site,
    pub public: &'a str,
    pub private: Option<&'a str>,
    /// The host has only its private address, and the site translates the public one.
    pub is_behind_nat: bool,
    pub filter: Filter,
}

pub struct Network {
    backbone: Shell,
    links: AtomicUsize,
    state: Mutex<State>,
}

struct State {
    /// Each site's router, and the rules that it has now.
    sites: BTreeMap<Site, (Shell, String)>,
    endpoints: Vec<(Site, Endpoint)>,
    path_filter: PathFilter,
}

impl Network {
    pub fn new() -> Arc<Self> {
        let state = State {
            sites: BTreeMap::new(),
            endpoints: Vec::new(),
            path_filter: Box::new(|_| true),
        };
        let network = Arc::new(Self {
            backbone: router("backbone"),
            links: AtomicUsize::new(0),
            state: Mutex::new(state),
        });
        keep_doing(&network, Self::enforce);
        network
    }

    pub fn add_site(&self) -> Site {
        let mut state = lock(&self.state);
        let site = Site(state.sites.len());
        let name = site.name();
        let shell = router(&name);
        self.backbone.run(&format!(
            "ip link add {name} up type veth peer name uplink netns {name}
            ip address add {BACKBONE} dev {name}"
        ));
        shell.run(&format!(
            "ip address add {GATEWAY} dev uplink; ip link set uplink up
            ip route add default via {BACKBONE} dev uplink onlink"
        ));
        state.sites.insert(site, (shell, String::new()));
        site
    }

    /// Gives the network namespace of process `id` its interfaces. `eth0` has the default route.
    pub fn connect(&self, id: u32, host: &Shell, wiring: &Wiring) {
        let Wiring { site, public, private, is_behind_nat, ref filter } = *wiring;
        let translated = private.filter(|_| is_behind_nat);
        let first = translated.unwrap_or(public);
        let mut interfaces =
            vec![(if translated.is_some() { "nat" } else { "public" }, first, "default")];
        interfaces
            .extend(private.filter(|_| !is_behind_nat).map(|it| ("private", it, PRIVATE_NETWORKS)));
        let router = lock(&self.state).sites[&site].0.clone();
        for (number, (kind, address, networks)) in interfaces.into_iter().enumerate() {
            let link = format!("{kind}{}", self.links.fetch_add(1, Ordering::Relaxed));
            router.run(&format!(
                "ip link add {link} up type veth peer name eth{number} netns {id}
                ip address add {GATEWAY} dev {link}; ip route replace {address} dev {link}"
            ));
            host.run(&format!(
                "ip address add {address} dev eth{number}; ip link set eth{number} up
                for network in {networks}; do ip route add $network via {GATEWAY} dev eth{number} onlink; done"
            ));
        }
        self.announce(site, public);
        let endpoint = |address: &str, on_wire: &str, is_private| {
            let (address, on_wire) = (address.to_owned(), on_wire.to_owned());
            (site, Endpoint { address, on_wire, is_private, filter: filter.clone() })
        };
        let mut state = lock(&self.state);
        state.endpoints.push(endpoint(public, first, false));
        state.endpoints.extend(private.map(|address| endpoint(address, address, true)));
        drop(state);
        self.enforce();
    }

    /// Gives the host at `public` a second public address, which no cloud's firewall guards.
    pub fn add_alias(&self, site: Site, public: &str, alias: &str) {
        let router = lock(&self.state).sites[&site].0.clone();
        router.run(&format!("ip route add {alias} via {public}"));
        self.announce(site, alias);
        let (address, on_wire) = (alias.to_owned(), alias.to_owned());
        lock(&self.state)
            .endpoints
            .push((site, Endpoint { address, on_wire, is_private: false, filter: Filter::None }));
    }

    pub fn set_path_filter(&self, passes: impl Fn(&Packet) -> bool + Send + 'static) {
        lock(&self.state).path_filter = Box::new(passes);
        self.enforce();
    }

    /// Brings every router's rules up to date, and forgets the hosts that are gone.
    fn enforce(&self) {
        let State { sites, endpoints, path_filter } = &mut *lock(&self.state);
        endpoints.retain(|(_, endpoint)| endpoint.exists());
        for (site, (router, current)) in sites {
            let (local, remote): (Vec<_>, Vec<_>) =
                endpoints.iter().partition(|(at, _)| at == site);
            let [local, remote] =
                [local, remote].map(|it| Vec::from_iter(it.into_iter().map(|(_, it)| it)));
            let rules = ruleset(&local, &remote, path_filter);
            if rules != *current {
                router.feed("nft -f -", &rules).expect("rules that nft takes");
                *current = rules;
            }
        }
    }

    fn announce(&self, site: Site, public: &str) {
        let link = site.name();
        self.backbone.run(&format!("ip route replace {public} via {GATEWAY} dev {link} onlink"));
    }
}

impl Site {
    fn name(self) -> String {
        format!("site{}", self.0)
    }
}

fn router(name: &str) -> Shell {
    Shell::default().run(&format!("ip netns add {name}"));
    let shell = Shell::new(&format!("nsenter --net=/run/netns/{name}"));
    shell.run("sysctl -q net.ipv4.ip_forward=1 net.ipv4.conf.all.rp_filter=0 net.ipv4.conf.default.rp_filter=0");
    shell
}
