//! All that a Geass driver written in Rust imports.
//!
//! A driver is one type that implements [`Driver`], one call of [`export_driver!`], and a
//! `driver.toml` that lists the requests it may send. Its code is plain and blocking. The host adds
//! the credentials, retries reads, keeps to the cloud's rate limit, and hides secrets.
//!
//! ```
//! use geass_sdk::prelude::*;
//!
//! #[derive(serde::Deserialize)]
//! struct Server {
//!     id: String,
//!     on: bool,
//!     tags: Vec<String>,
//! }
//!
//! fn get(api: &Api, wanted: &MachineRef) -> Result<Option<Machine>> {
//!     let Some(server) = api.get(path!("/servers/{}", wanted.id)).optional::<Server>()? else {
//!         return Ok(None);
//!     };
//!     let state = if server.on { State::Running } else { State::Pending };
//!     wanted.claim(Machine::new(server.id, state, Labels::from_tags(&server.tags, '='))).map(Some)
//! }
//! ```
#![deny(missing_docs)]

#[cfg(target_arch = "wasm32")]
#[doc(hidden)]
pub mod bindings;
pub mod cache;
#[cfg(target_arch = "wasm32")]
#[doc(hidden)]
pub mod component;
pub mod de;
mod desired;
mod driver;
mod error;
mod export;
pub mod firewall;
pub mod host;
pub mod http;
#[cfg(target_arch = "wasm32")]
mod imports;
pub mod labels;
mod machine;
mod message;
pub mod offers;
mod port;
mod request;
mod rule;
#[cfg(not(target_arch = "wasm32"))]
pub mod testing;
pub mod text;
mod time;

pub use driver::Driver;
pub use error::{Error, ErrorKind, Result, if_exists, if_permitted};
#[cfg(target_arch = "wasm32")]
use imports as backend;
pub use labels::Labels;
pub use machine::{Account, Arch, Created, Deletion, Machine, Price, Size, State};
pub use request::{
    AccessRequest, Attempt, CreateRequest, FirewallRequest, ListRequest, MachineRef,
};
pub use serde_json::{Value, json};
#[cfg(not(target_arch = "wasm32"))]
use testing::backend;

/// The names that nearly every driver uses.
pub mod prelude {
    pub use std::time::Duration;

    pub use crate::http::{Api, Response, all_pages};
    pub use crate::{
        AccessRequest, Account, Arch, CreateRequest, Created, Deletion, Driver, Error, ErrorKind,
        FirewallRequest, Labels, ListRequest, Machine, MachineRef, Result, Size, State, Value,
        cache, de, export_driver, firewall, host, if_exists, if_permitted, json, labels, path,
        text,
    };
}
