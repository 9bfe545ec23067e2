/// Who wants a node's server destroyed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Requester {
    /// A person deleted the node or its pool.
    User,
    /// Its pool does not need it.
    Pool,
    /// A time limit, a failed join, or a machine that the cloud reports as failed.
    Operator,
    /// Kubernetes collected it, as after a restore.
    GarbageCollector,
}

impl Requester {
    /// The value of the annotation `geass.dev/removed-by`.
    pub fn as_str(self) -> &'static str {
        match self {
            Self::User => "user",
            Self::Pool => "pool",
            Self::Operator => "operator",
            Self::GarbageCollector => "garbage-collector",
        }
    }
}
