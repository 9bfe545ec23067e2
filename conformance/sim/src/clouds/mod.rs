//! One folder for each cloud.

mod aws;
mod azure;
mod cursor;
mod digitalocean;
mod exoscale;
mod fixtures;
mod gcp;
mod hetzner;
mod linode;
mod oci;
mod openstack;
mod ovhcloud;
mod proxmox;
mod scaleway;
mod upcloud;
mod vultr;
mod webhook;

use crate::framework::Constructor;

/// A cloud's place fixes its addresses, which recordings hold, so a new one goes last.
pub const ALL: &[(&str, Constructor)] = &[
    ("aws", aws::new),
    ("azure", azure::new),
    ("digitalocean", digitalocean::new),
    ("gcp", gcp::new),
    ("hetzner", hetzner::new),
    ("linode", linode::new),
    ("oci", oci::new),
    ("ovhcloud", ovhcloud::new),
    ("scaleway", scaleway::new),
    ("upcloud", upcloud::new),
    ("vultr", vultr::new),
    ("webhook", webhook::new),
    ("openstack", openstack::new),
    ("exoscale", exoscale::new),
    ("proxmox", proxmox::new),
];
