//! Internal: the life cycle of a machine.
