use std::collections::BTreeMap;

use geass_model::{Result, unknown_name};

use crate::DriverFile;

/// The drivers that a program offers, by id.
#[derive(Clone, Debug, Default)]
pub struct Catalogue(BTreeMap<String, DriverFile>);

impl Catalogue {
    /// Adds a driver, and gives back the one of the same id that it replaces.
    pub fn insert(&mut self, file: DriverFile) -> Option<DriverFile> {
        self.0.insert(file.manifest().id.clone(), file)
    }

    /// The driver with that id or display name, in any letter case; or an error with the nearest id.
    pub fn find(&self, name: &str) -> Result<&DriverFile> {
        // An id comes first, so that no driver can take another's place by its display name.
        self.0
            .get(&name.to_ascii_lowercase())
            .or_else(|| self.iter().find(|file| file.manifest().is_called(name)))
            .ok_or_else(|| unknown_name("provider", name, self.0.keys().map(String::as_str)))
    }

    /// Every driver, in the order of their ids.
    pub fn iter(&self) -> impl Iterator<Item = &DriverFile> {
        self.0.values()
    }
}

impl FromIterator<DriverFile> for Catalogue {
    fn from_iter<I: IntoIterator<Item = DriverFile>>(files: I) -> Self {
        Self(files.into_iter().map(|file| (file.manifest().id.clone(), file)).collect())
    }
}
