//! The machines, errors and manifests of Geass.
