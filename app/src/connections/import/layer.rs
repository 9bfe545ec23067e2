//! One source of fields: the variables, or one profile of one file.

use std::path::Path;

use geass_model::manifest::{Credential, FieldSources, FileFormat, Import, UnsupportedLogin};
use geass_model::{Manifest, clean_text};
use serde_json::Value;

use super::document::{Document, MAX_FILE_BYTES};
use super::place::{self, PROFILE};
use crate::{Error, Result, files};

/// The fields that make a login: secrets, and the paths of token files.
pub fn proofs(manifest: &Manifest) -> impl Iterator<Item = &Credential> {
    manifest.credentials.iter().filter(|field| field.secret || field.token_file)
}

pub struct Layer<'a> {
    /// For messages: "the environment".
    pub origin: String,
    keys: &'a FieldSources,
    /// The profile's own table, then the one that it inherits from.
    tables: Vec<&'a Value>,
    /// `None` for variables.
    document: Option<&'a Document<'a>>,
    profile: Option<String>,
    /// Fields that the vendor's tools would not take from here.
    hidden: Vec<String>,
}

impl<'a> Layer<'a> {
    pub fn of_variables(import: &'a Import, variables: &'a Value, origin: String) -> Self {
        let (keys, tables) = (&import.variables, vec![variables]);
        Self { origin, keys, tables, document: None, profile: None, hidden: Vec::new() }
    }

    pub fn of_file(document: &'a Document, tables: Vec<&'a Value>, profile: Option<&str>) -> Self {
        let path = document.path.display();
        let origin = match profile {
            Some(name) => format!("the profile {name:?} of {path}"),
            None => path.to_string(),
        };
        let (keys, profile) = (&document.kind.keys, profile.map(str::to_owned));
        Self { origin, keys, tables, document: Some(document), profile, hidden: Vec::new() }
    }

    pub fn is_variables(&self) -> bool {
        self.document.is_none()
    }

    pub fn is_overlay(&self) -> bool {
        self.document.is_some_and(|file| file.kind.overlay)
    }

    fn get(&self, key: &str) -> Option<Value> {
        let value = match (key, self.document) {
            (PROFILE, _) => self.profile.as_deref()?.into(),
            (".", Some(file)) if file.kind.format == FileFormat::Json && file.tree.is_object() => {
                file.text.as_str().into()
            }
            (".", _) => (*self.tables.first()?).clone(),
            _ => self.tables.iter().find_map(|table| place::find(table, key))?.clone(),
        };
        match value {
            Value::String(text) => {
                Some(clean_text(&text)).filter(|it| !it.is_empty()).map(Into::into)
            }
            Value::Bool(_) | Value::Number(_) => Some(value),
            _ => None,
        }
    }

    pub fn text(&self, key: &str) -> Option<String> {
        Some(self.get(key)?.as_str()?.to_owned())
    }

    pub fn hide(&mut self, unwanted: impl Fn(&String) -> bool) {
        self.hidden.extend(self.keys.keys().filter(|field| unwanted(field)).cloned());
    }

    /// The first of the field's keys that is set.
    fn entry(&self, field: &str) -> Option<(&'a str, Value)> {
        let mut conditions = self.document.iter().flat_map(|file| &file.kind.only_if);
        let fits = conditions.all(|(key, text)| self.text(key).as_ref() == Some(text));
        let counts = fits && !self.hidden.iter().any(|hidden| hidden == field);
        let mut keys = self.keys.get(field).filter(|_| counts)?.iter();
        keys.find_map(|key| Some((key.as_str(), self.get(key.trim_start_matches('@'))?)))
    }

    pub fn has(&self, field: &str) -> bool {
        self.entry(field).is_some()
    }

    pub fn has_secret(&self, manifest: &Manifest) -> bool {
        proofs(manifest).any(|field| self.has(&field.name))
    }

    /// Whether it holds anything that the manifest knows.
    pub fn is_relevant(&self, import: &Import) -> bool {
        let mut entries = self.keys.keys().filter_map(|field| self.entry(field));
        entries.any(|(key, _)| key != PROFILE)
            || import.unsupported.iter().any(|login| self.shows(login).is_some())
    }

    /// The variable or key which shows that kind of login.
    pub fn shows<'k>(&self, login: &'k UnsupportedLogin) -> Option<&'k String> {
        let keys = if self.is_variables() { &login.variables } else { &login.keys };
        // A command can be a list of words.
        let list = |key| {
            let value = self.tables.iter().find_map(|table| place::find(table, key))?;
            value.as_array()?.first().cloned()
        };
        keys.iter().find(|key| {
            self.get(key).or_else(|| list(key)).is_some_and(|value| {
                let text = value.as_str().unwrap_or_default();
                login.matches.as_ref().is_none_or(|pattern| pattern.matches(text))
            })
        })
    }

    /// The field's value, and for messages the name that it was under.
    pub fn read(&self, field: &str) -> Result<Option<(String, String)>> {
        let Some((key, value)) = self.entry(field) else { return Ok(None) };
        let name = match key {
            "." => "its whole value",
            PROFILE => "the profile's name",
            key => key.trim_start_matches('@'),
        };
        let fail =
            |why: &str| Error::invalid(format!("cannot use {name} in {}: {why}", self.origin));
        // As a number, 0123 or 1e5 has already lost its spelling.
        let Value::String(text) = value else {
            return Err(fail("it is not text; put it in quotes"));
        };
        if !key.starts_with('@') {
            return Ok(Some((text, name.to_owned())));
        }
        // Vendors' tools start from the working folder; a copied folder has its key beside the file.
        let path = files::expand_home(Path::new(&text));
        let beside = self.document.and_then(|file| Some(file.path.parent()?.join(&path)));
        let beside = beside.map(|path| files::expand_home(&path));
        // Until it is known to be a path, it may be the key itself.
        let path = ([path].into_iter().chain(beside).find(|path| path.exists()))
            .ok_or_else(|| fail("the file that it names does not exist; correct the path"))?;
        let content = files::read_text(&path, MAX_FILE_BYTES)
            .map_err(|why| fail(&format!("cannot read {}: {why}", path.display())))?;
        Ok(Some((clean_text(&content), format!("{name}: {}", path.display()))))
    }
}
