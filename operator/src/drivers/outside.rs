//! Drivers that are not built in: from a folder, or from a registry by digest.

use std::collections::{BTreeMap, BTreeSet};
use std::io::Read;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::{fs, io};

use geass_host::registry::{self, Login, Reference};
use geass_host::transport::Transport;
use geass_host::{DriverFile, Signature, TrustedKey};
use geass_model::{Error, Result, clean_text, decode_text};

use super::Drivers;
use crate::locked;

const MAX_SMALL_FILE_BYTES: u64 = Signature::MAX_FILE_BYTES;

pub struct OutsideDrivers {
    /// Holds `NAME.wasm` with its signature, and `NAME.ref` with an OCI reference.
    pub folder: Option<PathBuf>,
    pub references: Vec<String>,
    /// With any, a driver that none of them signed is refused.
    pub trusted_keys: Vec<TrustedKey>,
    /// The ids of the built-in drivers that may be replaced.
    pub replace_built_in: Vec<String>,
    pub registry: Arc<dyn Transport>,
}

/// What each source held when it was last loaded, so that an unchanged one is not read again.
pub(crate) type Loaded = BTreeMap<String, String>;

enum Source {
    File(PathBuf),
    Registry(String),
}

fn unreadable(error: io::Error) -> Error {
    Error::invalid(format!("cannot read it: {error}"))
}

fn read_small(path: &Path) -> Result<Vec<u8>> {
    let mut bytes = Vec::new();
    let file = fs::File::open(path).map_err(unreadable)?;
    file.take(MAX_SMALL_FILE_BYTES).read_to_end(&mut bytes).map_err(unreadable)?;
    Ok(bytes)
}

impl Source {
    fn stamp(&self) -> String {
        let of = |path: &Path| fs::metadata(path).ok().map(|it| (it.len(), it.modified().ok()));
        match self {
            Self::File(path) => {
                format!("{:?}", [of(path), Signature::file_beside(path).and_then(|it| of(&it))])
            }
            Self::Registry(reference) => reference.clone(),
        }
    }
}

impl OutsideDrivers {
    /// Loads what is new or changed, and drops what is gone. A source that cannot be used keeps its
    /// earlier driver. Gives what went wrong, and whether any driver changed.
    pub async fn refresh(&self, drivers: &Drivers, loaded: &mut Loaded) -> (Vec<String>, bool) {
        let sources = match self.sources() {
            Ok(sources) => sources,
            Err(error) => return (vec![format!("the driver folder: {error}")], false),
        };
        let before = digests(drivers);
        locked(&drivers.outside).retain(|name, _| sources.contains_key(name));
        loaded.retain(|name, _| sources.contains_key(name));
        let mut faults = Vec::new();
        for (name, source) in sources {
            let load = async {
                let source = source?;
                let stamp = source.stamp();
                if loaded.get(&name) != Some(&stamp) {
                    let file = self.load(drivers, &name, &source).await?;
                    locked(&drivers.outside).insert(name.clone(), file);
                    loaded.insert(name.clone(), stamp);
                }
                Ok::<_, Error>(())
            };
            faults.extend(
                load.await.err().map(|why| format!("the driver {name} is not loaded: {why}")),
            );
        }
        let after = digests(drivers);
        locked(&drivers.compiled).retain(|it, _| after.contains(it) || !before.contains(it));
        (faults, after != before)
    }

    fn sources(&self) -> Result<BTreeMap<String, Result<Source>>> {
        let named = self.references.iter().map(|it| (it.clone(), Ok(Source::Registry(it.clone()))));
        let mut sources: BTreeMap<_, _> = named.collect();
        let Some(folder) = &self.folder else { return Ok(sources) };
        for entry in fs::read_dir(folder).map_err(unreadable)? {
            let path = entry.map_err(unreadable)?.path();
            let extension = path.extension().map(|it| it.to_string_lossy().to_ascii_lowercase());
            let source = match extension.as_deref() {
                Some("wasm") => Ok(Source::File(path.clone())),
                Some("ref") => read_small(&path)
                    .and_then(|bytes| decode_text(&bytes))
                    .map(|text| Source::Registry(clean_text(&text))),
                _ => continue,
            };
            sources.insert(path.display().to_string(), source);
        }
        Ok(sources)
    }

    async fn load(&self, drivers: &Drivers, name: &str, source: &Source) -> Result<DriverFile> {
        let (file, signature) = match source {
            Source::File(path) => {
                let beside = Signature::file_beside(path);
                let signature = beside.map(|path| Signature::parse(&read_small(&path)?));
                (DriverFile::read(path)?, signature.transpose()?)
            }
            Source::Registry(text) => {
                let reference = Self::check_reference(text)?;
                let login = Login::from_docker(reference.registry())?;
                let pulled = registry::pull(&*self.registry, &reference, login.as_ref()).await?;
                (pulled.file, pulled.signature)
            }
        };
        file.check_signature(signature.as_ref(), &self.trusted_keys)?;
        self.check_name(drivers, name, &file)?;
        drivers.compiled(&file).await?;
        tracing::info!("loaded the driver {} ({})", file.manifest().id, file.digest());
        Ok(file)
    }

    /// A tag can be moved, and nobody is here to see what it moved to.
    pub fn check_reference(text: &str) -> Result<Reference> {
        let reference = text.parse()?;
        if text.contains("@sha256:") {
            return Ok(reference);
        }
        Err(Error::invalid(format!(
            "{text} has no digest: end it with the @sha256:... that `geass drivers push` printed"
        )))
    }

    /// A driver gets the credentials of whoever names it, so it must not pass for another.
    fn check_name(&self, drivers: &Drivers, source: &str, file: &DriverFile) -> Result<()> {
        let (id, others) = (&file.manifest().id, drivers.catalogue(Some(source)));
        let same_id = others.entry(id).ok().filter(|other| other.file.manifest().id == *id);
        let is_taken = same_id.as_ref().is_some_and(|other| !other.built_in);
        if let Some(other) = others.lookalike(file.manifest()).or(is_taken.then_some(id)) {
            return Err(Error::invalid(format!(
                "its id or name is that of the driver {other}; remove one of the two"
            )));
        }
        if same_id.is_some() && !self.replace_built_in.iter().any(|it| it.eq_ignore_ascii_case(id))
        {
            return Err(Error::invalid(format!(
                "{id} is a built-in driver; add --replace-built-in {id} if you mean to replace it"
            )));
        }
        Ok(())
    }
}

fn digests(drivers: &Drivers) -> BTreeSet<String> {
    locked(&drivers.outside).values().map(|driver| driver.digest().to_owned()).collect()
}
