//! One folder for each cloud.

mod digitalocean;
mod hetzner;
mod vultr;
mod webhook;

use crate::framework::Constructor;

pub const ALL: &[(&str, Constructor)] = &[
    ("digitalocean", digitalocean::new),
    ("hetzner", hetzner::new),
    ("vultr", vultr::new),
    ("webhook", webhook::new),
];
