//! Internal: HTTP over the operations of Geass.
