use geass_model::Manifest;
use geass_model::manifest::SECTION;

use crate::Error;

/// Wraps a core module that was built against the interface.
pub fn componentize(module: &[u8]) -> Result<Vec<u8>, Error> {
    wit_component::ComponentEncoder::default()
        .validate(true)
        .module(module)
        .and_then(|mut encoder| encoder.encode())
        .map_err(|error| Error::Component(format!("{error:#}")))
}

/// Checks a `driver.toml`, and appends it to a component as a custom section.
pub fn with_manifest(mut component: Vec<u8>, manifest: &[u8]) -> Result<Vec<u8>, Error> {
    Manifest::parse(manifest)?;
    let mut section = Vec::new();
    push_length(&mut section, SECTION.len());
    section.extend(SECTION.as_bytes());
    section.extend(manifest);
    component.push(0);
    push_length(&mut component, section.len());
    component.extend(section);
    Ok(component)
}

/// Unsigned LEB128.
fn push_length(bytes: &mut Vec<u8>, mut length: usize) {
    while length >= 0x80 {
        bytes.push(length.to_le_bytes()[0] | 0x80);
        length >>= 7;
    }
    bytes.push(length.to_le_bytes()[0]);
}
