//! The planner, through its public interface.

mod adding;
mod constraints;
mod fixed;
mod keeping;
mod limits;
mod objects;
mod properties;
mod quantities;
mod removing;
mod several_pools;
mod toy_cluster;
mod world;
