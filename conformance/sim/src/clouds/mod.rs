//! One folder for each cloud.

mod hetzner;

use crate::framework::Constructor;

pub const ALL: &[(&str, Constructor)] = &[
    ("hetzner", hetzner::new), //
];
