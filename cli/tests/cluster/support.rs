//! What the scenarios share.

use std::path::Path;

use geass_test_bed::{Bed, Geass, JOIN_TOKEN};

/// The part of the join token that is enough to join.
pub fn join_secret() -> &'static str {
    JOIN_TOKEN.rsplit(':').next().unwrap()
}

/// The command line, on a cluster where nothing is installed yet.
#[allow(dead_code)]
pub fn geass(bed: &Bed) -> Geass {
    let cache = Path::new(env!("CARGO_TARGET_TMPDIR")).join("cache");
    Geass::new(bed, Path::new(env!("CARGO_BIN_EXE_geass")), &cache)
}

#[track_caller]
pub fn assert_has(text: &str, part: &str) {
    assert!(text.contains(part), "{part:?} is not in:\n{text}");
}
