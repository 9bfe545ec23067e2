//! Internal: the drivers that ship with Geass.

/// The id and the component of every folder in `drivers/`, in the order of their ids.
pub static DRIVERS: &[(&str, &[u8])] = include!(concat!(env!("OUT_DIR"), "/drivers.rs"));

/// The component of the driver with that id.
pub fn component(id: &str) -> Option<&'static [u8]> {
    DRIVERS.iter().find(|(name, _)| *name == id).map(|(_, component)| *component)
}
