//! Internal: HTTP over the operations of `geass-app`. `docs/dashboard.md` and `docs/api.md` are its manual.

pub mod api;
pub mod client;
mod dashboard;
mod gate;
pub mod mcp;
mod rest;
mod service;
mod shared;
pub mod tls;
pub mod webhook;

pub use service::router;
pub use shared::{Demo, Options};
