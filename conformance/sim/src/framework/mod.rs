//! What the simulated clouds share, so that each one's folder only describes its vendor.

mod cloud;
pub mod controls;
mod fields;
mod firewall;
mod fleet;
mod ids;
mod labels;
mod ledger;
mod paging;
mod rate;
mod wire;
mod world;

pub use cloud::{AnyFleet, Cloud, Constructor, Inspection, Outcome, Subject};
pub use fields::{Fields, Invalid};
pub use firewall::{
    ALL_PORTS, Direction, Identified, PLANTED_PORT, PLANTED_SOURCE, Packet, Rule, Rules, Traffic,
    parse_cidr, parse_ports,
};
pub use fleet::{Fleet, Machine};
pub use ids::Ids;
pub use labels::{
    CLUSTER, Labels, Lookalike, NODE, geass_labels, is_hostname, labels_from_tags, lookalikes,
    tags_from_labels,
};
pub use ledger::{Bill, Foreign};
pub use paging::Page;
pub use rate::{Allowance, Allowances};
pub use wire::{Request, Response, WithHeader, empty_reply, json_reply, ok, reply, text_reply};
pub use world::{LONG_AGO, MINUTE, Pace, SECOND, World, format_time, rfc3339};
