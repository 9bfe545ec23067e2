//! One folder for each cloud.

mod digitalocean;
mod hetzner;
mod linode;
mod scaleway;
mod upcloud;
mod vultr;
mod webhook;

use crate::framework::Constructor;

pub const ALL: &[(&str, Constructor)] = &[
    ("digitalocean", digitalocean::new),
    ("hetzner", hetzner::new),
    ("linode", linode::new),
    ("scaleway", scaleway::new),
    ("upcloud", upcloud::new),
    ("vultr", vultr::new),
    ("webhook", webhook::new),
];
