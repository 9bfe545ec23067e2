//! All that a Geass driver written in Rust imports.
