//! Internal: the examples and the drivers that misbehave, for tests.

static GUESTS: &[(&str, &[u8])] = include!(concat!(env!("OUT_DIR"), "/drivers.rs"));

/// The component built from the folder of that name.
pub fn component(name: &str) -> Option<&'static [u8]> {
    GUESTS.iter().find(|(folder, _)| *folder == name).map(|(_, component)| *component)
}
