//! Writes a new project from `cli/templates`.
//!
//! There, `dot-` stands for a leading dot. A file that ends in `.in` loses that ending, and has
//! `@name@` replaced. So git and cargo take none of the templates for their own files.

use std::path::Path;
use std::{fs, io};

use geass_app::changes::{Action, Changes};
use geass_app::{Error, Result};
use geass_model::Name;

use super::{Language, cannot_write};

include!(concat!(env!("OUT_DIR"), "/templates.rs"));

/// The project is written beside `folder` and then renamed, so it appears whole or not at all.
pub fn create(folder: &Path, name: &Name, language: Language, changes: &Changes) -> Result<()> {
    let is_empty = || fs::read_dir(folder).is_ok_and(|mut entries| entries.next().is_none());
    if folder.symlink_metadata().is_ok_and(|found| !found.is_dir() || !is_empty()) {
        return Err(Error::conflict(format!(
            "{} exists and is not an empty folder; move it away, or choose another name",
            folder.display()
        )));
    }
    if changes.is_dry_run() {
        for (path, _) in files(name, language) {
            changes.note(
                Action::Create,
                "file",
                folder.join(path).display(),
                serde_json::Value::Null,
            );
        }
        return Ok(());
    }
    let write = || -> io::Result<()> {
        let scratch = tempfile::Builder::new().prefix(".geass-new-").tempdir_in(".")?;
        let draft = scratch.path().join("project");
        for (path, content) in files(name, language) {
            let path = draft.join(path);
            path.parent().map_or(Ok(()), fs::create_dir_all)?;
            fs::write(path, content)?;
        }
        fs::rename(draft, folder)
    };
    write().map_err(cannot_write(folder))
}

fn files(name: &Name, language: Language) -> impl Iterator<Item = (String, String)> {
    let own = match language {
        Language::Rust => RUST,
        Language::Python => PYTHON,
    };
    COMMON.iter().chain(own).map(|(path, content)| {
        let path = path.strip_prefix("dot-").map_or(path.to_string(), |rest| format!(".{rest}"));
        match path.strip_suffix(".in") {
            Some(path) => (path.to_owned(), content.replace("@name@", name.as_str())),
            None => (path, content.to_string()),
        }
    })
}
