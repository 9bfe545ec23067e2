//! Internal: builds driver crates into components.
