//! The machines, sizes, requests, errors and manifests of Geass. Nothing here does any I/O.
#![deny(missing_docs)]

mod attempt;
mod cloud_config;
pub mod cloud_init;
mod create_request;
mod error;
pub mod firewall;
pub mod labels;
mod machine;
pub mod manifest;
mod name;
#[doc(hidden)]
pub mod nftables;
mod offer;
mod rates;
mod request;
mod suggest;
mod text;
mod time;

pub use attempt::{Attempt, Unanswered};
pub use create_request::CreateRequest;
pub use error::{Error, ErrorKind, Result};
pub use machine::{Account, Arch, Created, Deletion, Failure, Machine, Size, State};
pub use manifest::Manifest;
pub use name::Name;
pub use offer::{Image, Interruption, Offer, Offers, Region};
pub use rates::Rates;
pub use request::{AccessRequest, Cidr, ListRequest, MachineRef, Port, Protocol};
#[doc(hidden)]
pub use suggest::unknown_name;
#[doc(hidden)]
pub use text::{clean_text, decode_text};
pub use time::Timestamp;
