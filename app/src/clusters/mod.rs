//! Whole K3s clusters, made through a local connection. Each operation can be cut off and run again.

mod create;
mod delete;
mod kubeconfig;
mod operator;
mod plan;
mod record;
mod rotate;
mod servers;
mod spec;
mod sweep;
mod upgrade;
mod view;

pub use self::create::Create;
pub use self::delete::{Delete, Deleted};
pub use self::kubeconfig::{GetKubeconfig, Kubeconfig};
pub use self::operator::OperatorSource;
pub use self::record::State;
pub use self::rotate::RotateSshKey;
pub use self::spec::{ExistingServer, PoolSettings, ServerSettings, Spec};
pub use self::upgrade::Upgrade;
pub use self::view::{ClusterView, List, ServerView, Show};
