//! Switches for tests and benchmarks. They turn off what a real connection relies on.

use geass_model::{Result, Size};

use crate::net::Operation;
use crate::{Connection, ConnectionConfig};

/// Ignores the manifest's rate limit, as a benchmark must. The cloud's own "slow down" still holds.
pub fn without_budget(config: ConnectionConfig) -> ConnectionConfig {
    ConnectionConfig { budgeted: false, ..config }
}

/// Sends no credentials and checks none, as replaying a recording must. The fields that are set
/// should be those of [`Connection::fields`](crate::Connection::fields).
pub fn unauthenticated(config: ConnectionConfig) -> ConnectionConfig {
    ConnectionConfig { authenticated: false, ..config }
}

/// What the driver's `sizes` answers in the default region, even if it has the offers interface.
pub async fn plain_sizes(connection: &Connection) -> Result<Vec<Size>> {
    connection.call(Operation::Sizes).sizes(connection.choose_region(None)?).await
}
