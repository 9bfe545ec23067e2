//! Internal: decides which nodes a pool adds and removes.
