//! Internal: the Kubernetes operator of Geass.

pub mod ssh;
