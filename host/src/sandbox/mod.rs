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

use std::collections::HashMap;
use std::sync::{Arc, Mutex};

pub(crate) use cache::Cache;
pub(crate) use call::Call;
use geass_model::Timestamp;
pub(crate) use locks::Locks;
pub(crate) use runtime::{Program, Runtime};

use crate::net::Network;
use crate::{Clock, DriverFile, Limits, Random};

/// What lasts between the calls of one connection.
pub(crate) struct Shared {
    pub name: String,
    pub file: DriverFile,
    pub program: Arc<Program>,
    pub region: Option<String>,
    pub limits: Limits,
    pub clock: Arc<dyn Clock>,
    pub random: Arc<dyn Random>,
    pub network: Network,
    pub cache: Cache,
    pub locks: Locks,
    /// When this process last sent a create for each name, whatever the attempt. It keeps two callers
    /// with one name from both finding nothing at a cloud whose listings lag.
    pub recent_creates: Mutex<HashMap<String, Timestamp>>,
}
