//! Direct tests of the simulations: that they refuse, lag and bill as their vendors do.

mod account;
mod digitalocean;
mod every_cloud;
mod hetzner;
mod linode;
mod scaleway;
mod upcloud;
mod vultr;
mod webhook;
