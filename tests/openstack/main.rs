//! The real binary against OpenStack's own services (docs/testing.md). The tests share one cloud,
//! and each has a project of its own. `GEASS_OPENSTACK` is what `scripts/install-openstack` prints.
#![cfg(target_os = "linux")]

mod cloud;
mod conformance;
mod logins;
mod machines;
mod project;
mod refusals;
