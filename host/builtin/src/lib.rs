//! Internal: the drivers that ship with Geass.
