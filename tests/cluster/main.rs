//! Drives the real binary against a real control plane and real sshds.
//! Each test has its own cluster. They start in the order of their names, so give a long one an early name.
#![cfg(target_os = "linux")]

mod autoscaling;
mod backups;
mod clusters;
mod commands;
mod connections;
mod crashes;
mod dashboard;
mod distributions;
mod every_cloud;
mod fleets;
mod machines;
mod pools;
mod projects;
mod real_nodes;
mod replicas;

mod rotation;
mod servers;
mod ssh;
mod support;
mod user;
#[path = "../docs/walkthrough.rs"]
mod walkthrough;
