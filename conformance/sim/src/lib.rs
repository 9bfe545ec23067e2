//! Internal: strict simulations of the clouds.
//!
//! Each one is written from its vendor's API description and shares no code with the host or a
//! driver. `docs/simulations.md` describes the `/_sim` routes that they all answer.

mod clouds;
mod framework;
mod gateway;
mod serve;
#[doc(hidden)]
pub mod signing;
mod simulation;

pub use framework::{Bill, Pace};
pub use gateway::GATEWAY_BODIES;
pub use serve::serve;
pub use simulation::Simulation;

/// The ids of the simulated clouds, in alphabetical order.
pub fn ids() -> Vec<&'static str> {
    let mut ids: Vec<_> = clouds::ALL.iter().map(|(id, _)| *id).collect();
    ids.sort_unstable();
    ids
}
