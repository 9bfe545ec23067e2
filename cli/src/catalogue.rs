//! The one place that says which drivers there are.

use std::path::Path;

use geass_host::{Catalogue, DriverFile};

use crate::context::Context;
use crate::error::Result;

impl Context {
    /// Every driver.
    pub fn catalogue(&self) -> Result<Catalogue> {
        let files = geass_builtin::DRIVERS.iter().map(|(_, bytes)| DriverFile::parse(*bytes));
        Ok(files.collect::<Result<_, _>>()?)
    }

    /// The driver with that id or display name. Given an id, it reads no other driver.
    pub fn provider(&self, name: &str) -> Result<DriverFile> {
        match geass_builtin::component(&name.to_ascii_lowercase()) {
            Some(bytes) => Ok(DriverFile::parse(bytes)?),
            None => Ok(self.catalogue()?.find(name)?.clone()),
        }
    }

    /// A provider, or a component's file. A provider's name comes first: `./name` means the file.
    pub fn provider_or_file(&self, given: &Path) -> Result<DriverFile> {
        let like_a_path = given.extension().is_some() || given.components().count() > 1;
        match self.provider(&given.to_string_lossy()) {
            Err(_) if like_a_path || given.exists() => Ok(DriverFile::read(given)?),
            found => found,
        }
    }
}
