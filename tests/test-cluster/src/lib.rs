//! Internal: a real control plane and SSH machines for tests and demos.
//!
//! `docs/testing.md` says what is real and what stands in. All calls block, and panic when they fail.
//!
//! ```no_run
//! use geass_test_cluster::{kind, test};
//!
//! test(|cluster| {
//!     cluster.api.apply("{apiVersion: v1, kind: Namespace, metadata: {name: shop}}").unwrap();
//!     assert_eq!(cluster.api.list(kind::NODE).len(), 1);
//! });
//! ```

mod admission;
mod api;
mod cloud;
mod cloud_config;
mod cluster;
mod control_plane;
mod distribution;
mod https;
mod isolation;
mod k3s;
mod k3s_config;
mod k3s_servers;
mod kubelet;
mod machine;
mod operator;
mod process;
mod real;
mod shell;
mod wait;

pub use api::{Api, Kind, kind, text};
pub use cloud::{Call, Cloud, Moment};
pub use cloud_config::validate_cloud_config;
pub use cluster::{TestCluster, test};
pub use distribution::{Distribution, K3S_VERSION};
pub use https::IDENTITY;
pub use isolation::{is_isolated, isolated_command};
pub use k3s::{K3s, SERVER_URL, join_token, token_prefix};
pub use kubelet::is_ready;
pub use machine::Machine;
pub use operator::{Geass, Operator, Ran};
pub use real::{IMAGE, Packet, RealNodes, test_with_real_nodes};
pub use shell::Shell;
pub use wait::{holds_for, wait_for, wait_until};

/// The address of the control plane's node.
pub const CONTROL_PLANE_ADDRESS: &str = "192.0.2.1";
/// Its address on the private network, among [`RealNodes`].
pub const CONTROL_PLANE_PRIVATE_ADDRESS: &str = "10.0.0.2";
/// The name of that node. It is tainted, so that pods wait for other nodes.
pub const CONTROL_PLANE: &str = "control-plane-1";

/// A lock stays usable after a panic, which has already failed the test.
fn lock<T>(mutex: &std::sync::Mutex<T>) -> std::sync::MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(std::sync::PoisonError::into_inner)
}
