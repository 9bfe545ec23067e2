//! What the operator remembers of firewalls between passes.

mod group;
mod tracker;

use std::collections::BTreeMap;

use geass_model::Timestamp;
use geass_model::firewall::FirewallRequest;

pub(crate) use self::group::Group;
use self::tracker::Tracker;
pub(crate) use self::tracker::Wanted;
use crate::join::HostFirewall;

/// What is known of each firewall. After a start, each is compared with the cloud once.
#[derive(Default)]
pub(crate) struct Firewalls {
    pub clouds: Tracker<Group, FirewallRequest>,
    /// By node.
    pub servers: Tracker<String, ServerRules>,
    /// By attempt, when its machine was found to be gone. The watch may show its node for longer.
    pub released: BTreeMap<String, Timestamp>,
}

/// What Geass keeps on a server itself.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct ServerRules {
    pub nftables: Option<String>,
    pub host_firewall: Option<HostFirewall>,
}
