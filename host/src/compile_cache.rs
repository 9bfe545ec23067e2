//! Compiled components on disk. An entry is a checksum and then machine code.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::io::Write;
use std::path::{Path, PathBuf};
use std::{fs, io};

use ring::digest::{Context, Digest, SHA256, SHA256_OUTPUT_LEN};
use wasmtime::Engine;
use wasmtime::component::Component;

use crate::DriverFile;

pub(crate) struct Entry {
    directory: PathBuf,
    name: String,
}

impl Entry {
    pub(crate) fn new(directory: &Path, engine: &Engine, file: &DriverFile) -> Self {
        let mut settings = DefaultHasher::new();
        engine.precompile_compatibility_hash().hash(&mut settings);
        let digest = file.digest().trim_start_matches("sha256:");
        Self {
            directory: directory.into(),
            name: format!("{digest}-{:016x}.cwasm", settings.finish()),
        }
    }

    /// It covers the name too, so that one driver's code is never taken for another's.
    fn checksum(&self, code: &[u8]) -> Digest {
        let mut context = Context::new(&SHA256);
        context.update(self.name.as_bytes());
        context.update(code);
        context.finish()
    }

    /// `None` if the entry is missing, damaged or for another engine.
    #[allow(unsafe_code)]
    pub(crate) fn read(&self, engine: &Engine) -> Option<Component> {
        if !is_private(&self.directory) {
            return None;
        }
        let bytes = fs::read(self.directory.join(&self.name)).ok()?;
        let sound = |(checksum, code): &(&[u8], &[u8])| *checksum == self.checksum(code).as_ref();
        let Some((_, code)) = bytes.split_at_checked(SHA256_OUTPUT_LEN).filter(sound) else {
            tracing::info!(entry = self.name, "the compile cache is damaged; compiling again");
            return None;
        };
        // SAFETY: wasmtime runs these bytes unchecked, so they must be its own output. The checksum
        // shows that they are what `write` stored, in a folder that no other user can write to.
        unsafe { Component::deserialize(engine, code) }.ok()
    }

    pub(crate) fn write(&self, component: &Component) -> io::Result<()> {
        let code = component.serialize().map_err(|error| io::Error::other(error.to_string()))?;
        let mut builder = fs::DirBuilder::new();
        #[cfg(unix)]
        std::os::unix::fs::DirBuilderExt::mode(&mut builder, 0o700);
        builder.recursive(true).create(&self.directory)?;
        if !is_private(&self.directory) {
            return Err(io::Error::other("other users can write to it; run chmod 700 on it"));
        }
        let mut file = tempfile::NamedTempFile::new_in(&self.directory)?;
        file.write_all(self.checksum(&code).as_ref())?;
        file.write_all(&code)?;
        file.persist(self.directory.join(&self.name))?;
        Ok(())
    }
}

#[cfg(unix)]
fn is_private(directory: &Path) -> bool {
    use std::os::unix::fs::PermissionsExt;
    fs::metadata(directory).is_ok_and(|found| found.permissions().mode() & 0o022 == 0)
}

#[cfg(not(unix))]
fn is_private(directory: &Path) -> bool {
    directory.is_dir()
}
