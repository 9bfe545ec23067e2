//! A driver author's folder: writing it, building it, and running its simulation.

mod python;
mod rust;
mod simulation;
mod template;

use std::fmt::Display;
use std::fs;
use std::path::{Path, PathBuf};

use geass_app::{Error, Kind, Result};
use geass_host::DriverFile;
use geass_model::Manifest;
use serde::{Deserialize, Serialize};
pub use simulation::Simulation;
pub use template::create;

use crate::{input, output};

const FILE: &str = "geass-project.toml";
const FORMAT: i64 = 1;
const MAX_TEXT_BYTES: u64 = 256 * 1024;

#[derive(Clone, Copy, Deserialize, Serialize, clap::ValueEnum)]
#[serde(rename_all = "lowercase")]
pub enum Language {
    Rust,
    Python,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Settings {
    #[serde(rename = "format")]
    _format: i64,
    language: Language,
    #[serde(default)]
    simulation: Vec<String>,
}

pub struct Project {
    /// Absolute, because tools are run inside it.
    folder: PathBuf,
    settings: Settings,
}

pub struct Built {
    pub path: PathBuf,
    pub file: DriverFile,
}

impl Project {
    /// The project in the current folder. Folders above are not searched, since a project's
    /// commands are run and those folders may be somebody else's.
    pub fn here() -> Result<Option<Self>> {
        Path::new(FILE).exists().then(|| Self::open(Path::new("."))).transpose()
    }

    pub fn open(folder: &Path) -> Result<Self> {
        let path = folder.join(FILE);
        if !path.exists() {
            return Err(Error::invalid(format!(
                "there is no {}; go to a driver's folder, or make one with `geass drivers new NAME`",
                path.display()
            )));
        }
        let text = read_text(&path)?;
        let table: toml::Table = text.parse().map_err(|error| unusable(&path, error))?;
        // A newer format has keys that are unknown here, and the version is the better message.
        match table.get("format").and_then(toml::Value::as_integer) {
            Some(FORMAT) => {}
            Some(newer) if newer > FORMAT => {
                return Err(unusable(&path, format!("it has format {newer}; upgrade Geass")));
            }
            _ => return Err(unusable(&path, format!("it needs the line `format = {FORMAT}`"))),
        }
        let settings = toml::from_str(&text).map_err(|error| unusable(&path, error))?;
        let folder = std::path::absolute(folder).map_err(|error| unusable(folder, error))?;
        Ok(Self { folder, settings })
    }

    pub fn build(&self) -> Result<Built> {
        let text = read_text(&self.folder.join("driver.toml"))?;
        let manifest = Manifest::parse(text.as_bytes())?;
        output::note(format!("Building {}", manifest.id));
        let (component, target) = match self.settings.language {
            Language::Rust => rust::build(&self.folder)?,
            Language::Python => python::build(&self.folder, &manifest)?,
        };
        let bytes = geass_pack::with_manifest(component, text.as_bytes())
            .map_err(|error| Error::invalid(error.to_string()))?;
        let file = DriverFile::parse(bytes)?;
        let path = target.join(format!("{}.wasm", manifest.id));
        replace(&path, file.bytes())?;
        Ok(Built { path, file })
    }

    pub fn recordings(&self) -> Option<PathBuf> {
        Some(self.folder.join("recordings")).filter(|folder| folder.is_dir())
    }

    pub fn start_simulation(&self) -> Result<Simulation> {
        let Some((program, arguments)) = self.settings.simulation.split_first() else {
            return Err(Error::invalid(format!(
                "{FILE} names no simulation; add `simulation = [\"PROGRAM\", \"ARGUMENT\"]`, \
                 or give --sim, --replay or --connection"
            )));
        };
        output::note(format!("Starting the simulation: {}", self.settings.simulation.join(" ")));
        Simulation::start(&self.folder, program, arguments)
    }
}

fn read_text(path: &Path) -> Result<String> {
    input::read_text(path, MAX_TEXT_BYTES).map_err(|why| unusable(path, why))
}

fn unusable(path: &Path, why: impl Display) -> Error {
    Error::invalid(format!("cannot use {}: {}", path.display(), why.to_string().trim_end()))
}

fn cannot_write(path: &Path) -> impl Fn(std::io::Error) -> Error {
    move |error| Error::new(Kind::System, format!("cannot write {}: {error}", path.display()))
}

/// A reader sees the old file or the new one, never a part.
fn replace(path: &Path, bytes: &[u8]) -> Result<()> {
    let draft = path.with_extension(format!("{}.part", std::process::id()));
    fs::write(&draft, bytes).and_then(|()| fs::rename(&draft, path)).map_err(|error| {
        let _ = fs::remove_file(&draft);
        cannot_write(path)(error)
    })
}
