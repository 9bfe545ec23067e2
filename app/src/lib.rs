//! The operations that a user can ask for. Nothing here prints or prompts.

mod app;
pub mod catalogue;
mod error;
pub mod files;
pub mod kubernetes;
pub mod machines;
mod observer;
pub mod ssh;
pub mod store;

pub use app::App;
pub use error::{Error, Kind, Result};
pub use observer::{Log, Observer};
