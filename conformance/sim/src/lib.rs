//! Internal: strict simulations of the clouds.
