//! What a node keeps from its pods. The kubelet is given these amounts, and the planner takes them
//! off a size until a real node shows its allocatable.

/// For Kubernetes and the system.
pub const CPU_MILLIS: u64 = 250;
/// For Kubernetes and the system, with [`EVICTION_MIB`].
pub const MEMORY_MIB: u64 = 700;
/// The kubelet evicts pods when less memory than this is free.
pub const EVICTION_MIB: u64 = 100;
