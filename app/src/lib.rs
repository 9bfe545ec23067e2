//! Internal: the operations that a user can ask for.
