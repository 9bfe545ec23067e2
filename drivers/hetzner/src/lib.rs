//! The Geass driver for Hetzner Cloud.
