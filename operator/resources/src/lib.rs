//! Internal: the Kubernetes resources of Geass, `geass.geass.dev/v1alpha1`.
//!
//! The doc comments on fields become the descriptions in the CRDs. Each status is atomic, so
//! that one apply replaces all of it, whoever restored it from a backup.

mod calendar;
mod cluster;
mod condition;
mod connection;
mod disruption;
pub mod marks;
mod network;
mod node;
mod options;
mod placement;
mod pool;
mod pool_check;
mod pool_status;
mod reference;
mod requester;
pub mod reserved;
mod sources;
mod spending;
mod time;
mod timeouts;

pub use calendar::*;
pub use cluster::*;
pub use condition::*;
pub use connection::*;
pub use disruption::*;
pub use network::*;
pub use node::*;
pub use options::*;
pub use placement::*;
pub use pool::*;
pub use pool_status::*;
pub use reference::*;
pub use requester::Requester;
pub use sources::*;
pub use spending::*;
pub use time::timestamp;
pub use timeouts::Timeouts;

use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition;
use kube::CustomResourceExt;

/// Where the resources and the operator live, unless the user says otherwise.
pub const NAMESPACE: &str = "geass-system";

/// The definitions of all four kinds.
pub fn definitions() -> [CustomResourceDefinition; 4] {
    [GeassCloudConnection::crd(), GeassCluster::crd(), GeassNode::crd(), GeassNodePool::crd()]
}

const DNS_LABEL: &str = "^[a-z0-9]([-a-z0-9]*[a-z0-9])?$";

fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}
