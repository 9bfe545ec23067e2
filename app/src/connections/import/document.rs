//! Finds and opens the files that a manifest maps.

use std::path::{Path, PathBuf};

use geass_model::manifest::{Import, ImportFile};
use serde_json::Value;

use super::place::{self, PROFILE};
use super::syntax;
use crate::{Error, Result, files};

/// The size of the largest file that is read.
pub const MAX_FILE_BYTES: u64 = 1 << 20;

pub struct Document<'a> {
    pub kind: &'a ImportFile,
    pub path: PathBuf,
    pub text: String,
    pub tree: Value,
    /// Where each profile has a file of its own.
    pub profile: Option<String>,
}

pub fn unusable(path: &Path, why: impl std::fmt::Display) -> Error {
    Error::invalid(format!("cannot use {}: {why}", path.display()))
}

impl<'a> Document<'a> {
    /// The error is the reason, without the path.
    pub fn parse(kind: &'a ImportFile, path: &Path, text: &str) -> Result<Self, String> {
        let tree = if text.trim().is_empty() { Value::Null } else { syntax::parse(kind, text)? };
        Ok(Self { kind, path: path.to_owned(), text: text.to_owned(), tree, profile: None })
    }

    fn open(kind: &'a ImportFile, path: &Path) -> Result<Self> {
        files::read_text_or_nothing(path, MAX_FILE_BYTES)
            .and_then(|text| Self::parse(kind, path, &text))
            .map_err(|why| unusable(path, why))
    }
}

/// The files of a search, and the places that had none.
#[derive(Default)]
pub struct Search<'a> {
    pub found: Vec<Document<'a>>,
    pub failed: Vec<Error>,
    pub absent: Vec<String>,
}

impl<'a> Search<'a> {
    /// A path whose variable is set is the last one tried. Without `defaults`, only those are.
    pub fn usual_places(import: &'a Import, variables: &Value, defaults: bool) -> Self {
        let mut search = Self::default();
        for kind in &import.files {
            for written in &kind.paths {
                let Some((variable, rest)) = ImportFile::path_variable(written) else {
                    if defaults {
                        let path = expand(written);
                        search.look(kind, &path, path.display().to_string());
                    }
                    continue;
                };
                if let Some(start) = place::name_of(variables, variable) {
                    let mut path = files::expand_home(Path::new(&start));
                    path.extend(Path::new(rest));
                    // Not the variable's value: people put the key itself there.
                    search.look(kind, &path, written.clone());
                    break;
                }
            }
        }
        search
    }

    /// The other files of the vendor's folder, beside a file that has the vendor's name for it.
    pub fn beside(import: &'a Import, path: &Path) -> Self {
        let mut search = Self::default();
        let is_named = |name: &str| path.file_name().is_some_and(|own| own == name);
        let all = import.files.iter().flat_map(folders_and_names);
        let folders = Vec::from_iter(all.filter(|(_, name)| is_named(name)).map(|it| it.0));
        for kind in import.files.iter().filter(|kind| !has_usual_name(kind, path)) {
            if let Some((_, name)) = folders_and_names(kind).find(|it| folders.contains(&it.0)) {
                let sibling = files::expand_home(path).with_file_name(name);
                search.look(kind, &sibling, sibling.display().to_string());
            }
        }
        search
    }

    fn look(&mut self, kind: &'a ImportFile, path: &Path, shown: String) {
        let paths = existing(path);
        if paths.is_empty() && !self.absent.contains(&shown) {
            self.absent.push(shown);
        }
        for (path, profile) in paths {
            match Document::open(kind, &path) {
                Ok(document) => self.found.push(Document { profile, ..document }),
                Err(error) => self.failed.push(error),
            }
        }
    }
}

pub fn has_usual_name(kind: &ImportFile, path: &Path) -> bool {
    folders_and_names(kind).any(|(_, name)| path.file_name().is_some_and(|own| own == name))
}

fn folders_and_names(kind: &ImportFile) -> impl Iterator<Item = (&str, &str)> {
    kind.paths.iter().filter_map(|path| path.rsplit_once('/'))
}

fn expand(written: &str) -> PathBuf {
    let Some(rest) = written.strip_prefix("{config}/") else {
        return files::expand_home(Path::new(written));
    };
    let folder = std::env::var_os("XDG_CONFIG_HOME").filter(|folder| !folder.is_empty());
    files::expand_home(&folder.map_or_else(|| "~/.config".into(), PathBuf::from)).join(rest)
}

/// The file at `path`; or, if its name holds `{profile}`, that of each profile.
fn existing(path: &Path) -> Vec<(PathBuf, Option<String>)> {
    let pattern = path.file_name().and_then(|it| it.to_str()).filter(|it| it.contains(PROFILE));
    let mut paths = match pattern.zip(path.parent()) {
        None => vec![(path.to_owned(), None)],
        Some((pattern, folder)) => (folder.read_dir().into_iter().flatten().flatten())
            .filter_map(|entry| {
                Some((entry.path(), Some(place::profile_in(pattern, entry.file_name().to_str()?)?)))
            })
            .collect(),
    };
    paths.retain(|(path, _)| path.exists() && !path.is_dir());
    paths.sort();
    paths
}
