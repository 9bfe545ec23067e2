//! Drives the real binary against a real control plane and real sshds. Each test has its own bed.
#![cfg(target_os = "linux")]

mod commands;
mod ssh;
mod support;
