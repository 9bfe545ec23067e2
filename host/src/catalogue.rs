use std::collections::{BTreeMap, BTreeSet};

use geass_model::{Manifest, Result, unknown_name};

use crate::DriverFile;

/// The drivers that a program offers, by id.
#[derive(Clone, Debug, Default)]
pub struct Catalogue {
    built_in: BTreeMap<String, DriverFile>,
    /// Each hides the built-in driver of its id.
    installed: BTreeMap<String, DriverFile>,
}

/// A driver, with its origin.
#[doc(hidden)]
#[derive(Clone, Debug)]
pub struct CatalogueEntry {
    pub file: DriverFile,
    pub built_in: bool,
    replaced: Option<DriverFile>,
}

impl Catalogue {
    /// Adds a driver, and gives back the one of the same id that it replaces.
    pub fn insert(&mut self, file: DriverFile) -> Option<DriverFile> {
        self.built_in.insert(file.manifest().id.clone(), file)
    }

    /// Adds a driver that is not part of the program, and so needs approval.
    #[doc(hidden)]
    pub fn install(&mut self, file: DriverFile) {
        self.installed.insert(file.manifest().id.clone(), file);
    }

    /// The driver with that id or display name, in any letter case; or an error with the nearest id.
    pub fn find(&self, name: &str) -> Result<&DriverFile> {
        let id = name.to_ascii_lowercase();
        let ids = self.iter().map(|file| file.manifest().id.as_str());
        // An id comes first, so that no driver can take another's place by its display name.
        (self.installed.get(&id).or_else(|| self.built_in.get(&id)))
            .or_else(|| self.iter().find(|file| file.manifest().is_called(name)))
            .ok_or_else(|| unknown_name("provider", name, ids))
    }

    /// Like [`find`](Self::find), with the driver's origin.
    #[doc(hidden)]
    pub fn entry(&self, name: &str) -> Result<CatalogueEntry> {
        let file = self.find(name)?.clone();
        let built_in = !self.installed.contains_key(&file.manifest().id);
        let replaced = self.built_in.get(&file.manifest().id).filter(|_| !built_in).cloned();
        Ok(CatalogueEntry { file, built_in, replaced })
    }

    /// The id of another driver that `new` could pass for, and so get the credentials of.
    #[doc(hidden)]
    pub fn lookalike(&self, new: &Manifest) -> Option<&str> {
        let all = self.installed.values().chain(self.built_in.values()).map(DriverFile::manifest);
        let mut others = all.filter(|other| other.id != new.id);
        Some(&others.find(|other| other.is_called(&new.name) || other.is_called(&new.id))?.id)
    }

    /// Every driver, in the order of their ids.
    pub fn iter(&self) -> impl Iterator<Item = &DriverFile> {
        self.built_in.iter().chain(&self.installed).collect::<BTreeMap<_, _>>().into_values()
    }
}

impl CatalogueEntry {
    /// What a connection allows the driver; `None`, for everything, if it is built in. A connection
    /// that recorded no approval was made for a built-in driver, and allows what that asks for.
    pub fn approved(&self, recorded: Option<BTreeSet<String>>) -> Option<BTreeSet<String>> {
        let inherited = || Some(self.replaced.as_ref()?.manifest().permissions());
        (!self.built_in).then(|| recorded.or_else(inherited).unwrap_or_default())
    }

    /// What the driver asks for beyond [`approved`](Self::approved).
    pub fn awaiting_approval(&self, recorded: Option<BTreeSet<String>>) -> Vec<String> {
        let Some(approved) = self.approved(recorded) else { return Vec::new() };
        self.file.manifest().permissions().difference(&approved).cloned().collect()
    }
}

impl FromIterator<DriverFile> for Catalogue {
    fn from_iter<I: IntoIterator<Item = DriverFile>>(files: I) -> Self {
        let built_in = files.into_iter().map(|file| (file.manifest().id.clone(), file)).collect();
        Self { built_in, installed: BTreeMap::new() }
    }
}
