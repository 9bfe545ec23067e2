//! Internal: the Kubernetes operator of Geass.
