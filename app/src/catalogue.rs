//! The one place that says which drivers there are.

use std::collections::BTreeSet;
use std::path::Path;

use geass_host::{Catalogue, DriverFile};

use crate::app::App;
use crate::error::{Error, Result};
use crate::store::SavedConnection;

pub fn built_in() -> Result<Catalogue> {
    let files = geass_builtin::DRIVERS.iter().map(|(_, bytes)| DriverFile::parse(*bytes));
    Ok(files.collect::<Result<_, _>>()?)
}

fn built_in_driver(id: &str) -> Result<Option<DriverFile>> {
    Ok(geass_builtin::component(id).map(DriverFile::parse).transpose()?)
}

enum Origin {
    BuiltIn,
    Installed,
}

/// A connection's driver, with what the connection allows it.
pub struct ConnectionDriver {
    pub file: DriverFile,
    /// `None`, for everything, where the driver is built in.
    pub approved: Option<BTreeSet<String>>,
}

impl ConnectionDriver {
    /// What it asks for and does not have.
    pub fn awaiting_approval(&self) -> Vec<String> {
        let Some(approved) = &self.approved else { return Vec::new() };
        self.file.manifest().permissions().difference(approved).cloned().collect()
    }
}

impl App {
    /// Every driver. An installed one that cannot be used is left out, with a warning.
    pub fn catalogue(&self) -> Result<Catalogue> {
        let mut catalogue = built_in()?;
        let Ok(installed) = self.home().map(|home| home.drivers()) else { return Ok(catalogue) };
        for id in installed.ids()? {
            match installed.load(&id) {
                Ok(file) => drop(file.map(|file| catalogue.insert(file))),
                Err(error) => self.observer.warn(&error.message),
            }
        }
        Ok(catalogue)
    }

    /// The driver with that id or display name. Given an id, it reads no other driver.
    pub fn provider(&self, name: &str) -> Result<DriverFile> {
        Ok(self.resolve(name)?.0)
    }

    fn resolve(&self, name: &str) -> Result<(DriverFile, Origin)> {
        let by_id = |id: &str| -> Result<_> {
            if let (Ok(id), Ok(home)) = (id.parse(), self.home())
                && let Some(installed) = home.drivers().load(&id)?
            {
                return Ok(Some((installed, Origin::Installed)));
            }
            Ok(built_in_driver(id)?.map(|file| (file, Origin::BuiltIn)))
        };
        if let Some(found) = by_id(&name.to_ascii_lowercase())? {
            return Ok(found);
        }
        let id = self.catalogue()?.find(name)?.manifest().id.clone();
        by_id(&id)?.ok_or_else(|| Error::conflict(format!("the driver {id} was removed meanwhile")))
    }

    /// Both come from one read: an install in between could pair a driver with another's approval.
    pub fn driver_of(&self, saved: &SavedConnection) -> Result<ConnectionDriver> {
        let (file, origin) = self.resolve(&saved.provider)?;
        let approved = match (origin, &saved.approved) {
            (Origin::BuiltIn, _) => None,
            (Origin::Installed, Some(approved)) => Some(approved.clone()),
            // A connection from before the built-in driver was replaced allowed what that one asks for.
            (Origin::Installed, None) => {
                let replaced = built_in_driver(&file.manifest().id)?;
                Some(replaced.map(|file| file.manifest().permissions()).unwrap_or_default())
            }
        };
        Ok(ConnectionDriver { file, approved })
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
