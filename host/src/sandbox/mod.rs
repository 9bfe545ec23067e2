//! One call to a driver: a fresh instance, its imports and its limits.

mod bindings;
mod cache;
mod call;
mod convert;
mod imports;
mod locks;
mod runtime;
mod slots;
mod state;
mod ticker;
mod wasi;

pub(crate) use cache::Cache;
pub(crate) use call::{Call, Operation};
pub(crate) use locks::Locks;
pub(crate) use runtime::{Program, Runtime};
