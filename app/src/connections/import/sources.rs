//! The variables and files that one import reads, and the profile that they select.

use std::collections::BTreeSet;
use std::path::Path;

use geass_model::manifest::{FileFormat, Import};
use geass_model::{Manifest, unknown_name};
use serde_json::{Map, Value};

use super::document::{Document, Search, has_usual_name, unusable};
use super::layer::Layer;
use super::{place, syntax};
use crate::connections::credentials::Values;
use crate::{Error, Result};

pub struct Sources<'a> {
    import: &'a Import,
    variables: Value,
    /// Where the variables are from; `None` if they only name the profile.
    variables_origin: Option<String>,
    pub files: Search<'a>,
}

pub struct Profile {
    pub name: String,
    /// For messages: the variable or the file that names it.
    pub chosen_by: Option<String>,
}

fn environment<'a>(names: impl Iterator<Item = &'a str>) -> Result<Value> {
    let mut values = Map::new();
    for (name, value) in names.filter_map(|name| Some((name, std::env::var_os(name)?))) {
        let text = value.to_str().ok_or_else(|| Error::invalid(format!("{name} is not text")))?;
        values.insert(name.to_owned(), text.into());
    }
    Ok(values.into())
}

impl<'a> Sources<'a> {
    pub fn of_environment(import: &'a Import) -> Result<Self> {
        let variables = environment(import.variable_names())?;
        let files = Search::usual_places(import, &variables, true);
        Ok(Self { import, variables, variables_origin: Some("the environment".into()), files })
    }

    /// A file is known by what it holds. Its name only decides between kinds that both fit.
    pub fn of_file(import: &'a Import, path: &Path, text: &str) -> Result<Self> {
        let parsed = Vec::from_iter(import.files.iter().map(|it| Document::parse(it, path, text)));
        let problems =
            BTreeSet::from_iter(parsed.iter().filter_map(|it| it.as_ref().err().cloned()));
        let mut found = Vec::from_iter(parsed.into_iter().flatten());
        found.retain(|document| document.is_relevant(import));
        if found.is_empty() {
            return Self::of_dotenv(import, path, text, problems);
        }
        let mut files = Search::default();
        if found.iter().any(|document| has_usual_name(document.kind, path)) {
            found.retain(|document| has_usual_name(document.kind, path));
            files = Search::beside(import, path);
        }
        // An overlay's keys are among those of the file beneath it.
        if found.iter().any(|document| !document.kind.overlay) {
            found.retain(|document| !document.kind.overlay);
        }
        files.found.splice(..0, found);
        files.found.sort_by_key(|document| !document.kind.overlay);
        let variables = environment(import.profile_variable.as_deref().into_iter())?;
        Ok(Self { import, variables, variables_origin: None, files })
    }

    fn of_dotenv(
        import: &'a Import,
        path: &Path,
        text: &str,
        problems: BTreeSet<String>,
    ) -> Result<Self> {
        // The keys of a damaged INI file must not be read as one set of variables.
        let has_sections = text.lines().any(|line| line.starts_with('['));
        let names = import.variable_names().filter(|_| !has_sections);
        let variables = syntax::dotenv(text, names).map_err(|why| unusable(path, why))?;
        if variables.is_empty() {
            let kinds = import.files.iter().filter(|it| it.format != FileFormat::Text);
            let kinds = kinds.map(|kind| {
                let keys = kind.keys.values().filter_map(|keys| keys.first());
                let keys = keys.map(|key| key.trim_start_matches('@'));
                let keys = keys.filter(|key| ![".", place::PROFILE].contains(key));
                let with = format!("{} with {}", kind.format, Vec::from_iter(keys).join(", "));
                with.trim_end_matches(" with ").to_owned()
            });
            let lines = format!("NAME=VALUE lines with {}", list(import.variable_names()));
            let kinds = BTreeSet::from_iter(kinds).into_iter().chain([lines]);
            let problems = problems.iter().map(|problem| format!("{problem}, and "));
            let why = format!("{}it is none of these:", String::from_iter(problems));
            return Err(
                kinds.fold(unusable(path, why), |error, it| error.advise(format!("  {it}")))
            );
        }
        let variables = Value::from(variables);
        // The usual files may be another account's, unless this file names a profile in them.
        let named =
            import.profile_variable.iter().any(|it| place::name_of(&variables, it).is_some());
        let files = Search::usual_places(import, &variables, named);
        Ok(Self { import, variables, variables_origin: Some(path.display().to_string()), files })
    }

    pub fn variables(&self) -> Option<Layer<'_>> {
        Some(Layer::of_variables(self.import, &self.variables, self.variables_origin.clone()?))
    }

    fn profile_names(&self) -> BTreeSet<String> {
        self.files.found.iter().flat_map(|file| file.profile_names(self.import)).collect()
    }

    pub fn has_profile(&self, name: &str) -> bool {
        self.files.found.iter().any(|file| file.has_profile(self.import, name))
    }

    /// The profile that the vendor's tools would use; or the only one of a file that the user named.
    pub fn active_profile(&self) -> Option<Profile> {
        let by_variable = self.import.profile_variable.iter().filter_map(|variable| {
            Some((place::name_of(&self.variables, variable)?, Some(variable.clone())))
        });
        let by_file = (self.files.found.iter())
            .filter_map(|it| Some((it.active_profile()?, Some(it.path.display().to_string()))));
        let mut only = self.profile_names();
        let only = only.pop_first().filter(|_| only.is_empty() && self.variables_origin.is_none());
        let unnamed = only.or(self.import.default_profile.clone()).map(|name| (name, None));
        let (name, chosen_by) = by_variable.chain(by_file).chain(unnamed).next()?;
        Some(Profile { name, chosen_by })
    }

    /// Adds the layers that the files have for that profile.
    pub fn add_layers<'s>(
        &'s self,
        layers: &mut Vec<Layer<'s>>,
        profile: Option<&str>,
        given: &Values,
    ) -> Result<()> {
        for file in &self.files.found {
            let earlier = |field: &str| {
                let found = || layers.iter().find_map(|layer| Some(layer.read(field).ok()??.0));
                given.get(field).cloned().or_else(found)
            };
            let layer = file.layer(self.import, profile, earlier)?;
            layers.extend(layer);
        }
        Ok(())
    }

    pub fn unknown_profile(&self, profile: &Profile) -> Error {
        let names = self.profile_names();
        let error = unknown_name("profile", &profile.name, names.iter().map(String::as_str));
        let chosen_by = profile.chosen_by.iter().map(|it| format!("The name is from {it}."));
        chosen_by.chain(self.places()).fold(error.into(), Error::advise)
    }

    /// Why no secret was found.
    pub fn no_login(&self, manifest: &Manifest, profile: Option<&Profile>, unset: bool) -> Error {
        let names = self.profile_names();
        match profile {
            Some(it)
                if !self.has_profile(&it.name) && (it.chosen_by.is_some() || !names.is_empty()) =>
            {
                return self.unknown_profile(it);
            }
            None if !names.is_empty() => {
                let names = list(names.iter().map(String::as_str));
                let message = format!("no profile is active; give `profile`, one of: {names}");
                let error = Error::invalid(message).fields(&["profile"]);
                return self.places().fold(error, Error::advise);
            }
            _ => {}
        }
        let secrets = Vec::from_iter(manifest.credentials.iter().filter(|field| field.secret));
        let variables =
            secrets.iter().filter_map(|it| self.import.variables.get(&it.name)).flatten();
        let paths = self.import.files.iter().flat_map(|kind| {
            let has_secret = secrets.iter().any(|field| kind.keys.contains_key(&field.name));
            kind.paths
                .first()
                .and_then(|it| it.strip_prefix('$'))
                .filter(|it| has_secret && !it.contains('/'))
        });
        let paths = paths.filter(|name| place::name_of(&self.variables, name).is_none());
        let variables = list(variables.map(|name| name.trim_start_matches('@')).chain(paths));
        let unset = (self.variables_origin.as_ref().filter(|_| unset && !variables.is_empty()))
            .map(|origin| format!("Not set in {origin}: {variables}."));
        let profile = profile.filter(|it| self.has_profile(&it.name));
        let within = profile.map(|it| format!(" in the profile {:?}", it.name)).unwrap_or_default();
        let message = format!("found no secret for {}{within}", manifest.name);
        unset.into_iter().chain(self.places()).fold(Error::invalid(message), Error::advise)
    }

    /// Lines that say where the search went.
    fn places(&self) -> impl Iterator<Item = String> {
        let read = Vec::from_iter(self.files.found.iter().map(|it| it.path.display().to_string()));
        let lines = [("Read", &read), ("No file at", &self.files.absent)].map(|(verb, paths)| {
            (!paths.is_empty())
                .then(|| format!("{verb}: {}.", list(paths.iter().map(String::as_str))))
        });
        lines.into_iter().flatten()
    }
}

fn list<'a>(names: impl Iterator<Item = &'a str>) -> String {
    Vec::from_iter(BTreeSet::from_iter(names)).join(", ")
}
