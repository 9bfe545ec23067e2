//! The one place that says which drivers there are.

use std::collections::BTreeSet;
use std::path::Path;

use geass_host::{Catalogue, DriverFile};

use crate::context::Context;
use crate::error::Result;
use crate::output;
use crate::store::SavedConnection;

pub fn built_in() -> Result<Catalogue> {
    let files = geass_builtin::DRIVERS.iter().map(|(_, bytes)| DriverFile::parse(*bytes));
    Ok(files.collect::<Result<_, _>>()?)
}

impl Context {
    /// Every driver. An installed one that cannot be used is left out, with a warning.
    pub fn catalogue(&self) -> Result<Catalogue> {
        let mut catalogue = built_in()?;
        let Ok(installed) = self.home().map(|home| home.drivers()) else { return Ok(catalogue) };
        for id in installed.ids()? {
            match installed.load(&id) {
                Ok(file) => drop(file.map(|file| catalogue.insert(file))),
                Err(error) => output::warn(error),
            }
        }
        Ok(catalogue)
    }

    /// The driver with that id or display name. Given an id, it reads no other driver.
    pub fn provider(&self, name: &str) -> Result<DriverFile> {
        let id = name.to_ascii_lowercase();
        if let (Ok(id), Ok(home)) = (id.parse(), self.home())
            && let Some(installed) = home.drivers().load(&id)?
        {
            return Ok(installed);
        }
        match geass_builtin::component(&id) {
            Some(bytes) => Ok(DriverFile::parse(bytes)?),
            None => Ok(self.catalogue()?.find(name)?.clone()),
        }
    }

    /// What the connection allows its driver; `None`, for everything, where that is built in.
    pub fn approved(&self, saved: &SavedConnection) -> Result<Option<BTreeSet<String>>> {
        if self.home()?.drivers().get(&saved.provider.parse()?)?.is_none() {
            return Ok(None);
        }
        // A connection from before the built-in driver was replaced allowed what that one asks for.
        let replaced =
            geass_builtin::component(&saved.provider).map(DriverFile::parse).transpose()?;
        let of_replaced = || replaced.map(|file| file.manifest().permissions());
        Ok(Some(saved.approved.clone().or_else(of_replaced).unwrap_or_default()))
    }

    /// What the connection's driver asks for and does not have.
    pub fn awaiting_approval(&self, saved: &SavedConnection) -> Result<Vec<String>> {
        let Some(approved) = self.approved(saved)? else { return Ok(Vec::new()) };
        Ok(self
            .provider(&saved.provider)?
            .manifest()
            .permissions()
            .difference(&approved)
            .cloned()
            .collect())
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
