//! Runs Geass drivers in a WebAssembly sandbox.
