//! Holds Geass drivers to the rules of the interface, offline.
