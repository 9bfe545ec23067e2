//! HTTP over the operations of Geass.

pub mod webhook;
