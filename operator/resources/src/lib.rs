//! Internal: the Kubernetes resources of Geass.
