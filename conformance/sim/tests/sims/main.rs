//! Direct tests of the simulations: that they refuse, lag and bill as their vendors do.

mod account;
mod aws;
mod azure;
mod digitalocean;
mod every_cloud;
mod exoscale;
mod gcp;
mod hetzner;
mod linode;
mod oci;
mod openstack;
mod ovhcloud;
mod proxmox;
mod scaleway;
mod signer;
mod upcloud;
mod vectors;
mod vultr;
mod webhook;
