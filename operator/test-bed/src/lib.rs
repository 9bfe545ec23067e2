//! Internal: a real control plane and SSH machines for tests and demos.
