//! The Geass driver for a service of your own.
