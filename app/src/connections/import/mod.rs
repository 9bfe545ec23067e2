//! Reads credentials from a vendor's own variables and files, as the driver's manifest maps them.
//!
//! This is no [`Operation`](crate::Operation): it reads this process's environment and files, which a
//! remote caller must not reach. No message shows a value.

mod document;
mod layer;
mod login;
mod place;
mod profile;
mod sources;
mod syntax;

use std::collections::BTreeSet;
use std::path::Path;

use geass_host::CatalogueEntry;
use geass_model::manifest::Import as Mapping;
use geass_model::{ErrorKind, Manifest, Name};

pub use self::document::MAX_FILE_BYTES;
use self::layer::{Layer, proofs};
use self::sources::{Profile, Sources};
use super::Settings;
use super::credentials::Values;
use crate::store::SavedConnection;
use crate::{App, Code, Error, Result};

const REGION: &str = "region";

/// What to read.
pub struct Import<'a> {
    /// The path and the text of a file. With none, whatever the vendor's tools would use.
    pub file: Option<(&'a Path, &'a str)>,
    pub profile: Option<&'a str>,
    /// The connection, if it exists.
    pub existing: Option<(&'a Name, &'a SavedConnection)>,
}

impl Import<'_> {
    /// Adds to `settings` what it does not give, and notes where each field is from.
    pub fn fill(&self, app: &App, provider: &str, settings: &mut Settings) -> Result<()> {
        let driver = app.driver(provider)?;
        let (manifest, mapping) = (driver.file.manifest(), self.approved_mapping(&driver)?);
        let mut sources = match self.file {
            Some((path, text)) => Sources::of_file(mapping, path, text)?,
            None => Sources::of_environment(mapping)?,
        };
        let needs_no_file = self.profile.is_none()
            && sources.variables().is_some_and(|layer| layer.has_secret(manifest));
        for error in std::mem::take(&mut sources.files.failed) {
            if !needs_no_file {
                return Err(error);
            }
            app.warn(error.message);
        }

        let profile = self.choose_profile(&sources)?;
        let name = profile.as_ref().map(|profile| profile.name.as_str());
        let is_default = name == mapping.default_profile.as_deref();
        let mut layers = Vec::from_iter(sources.variables());
        if self.profile.is_some() || mapping.variables_need_default_profile && !is_default {
            for ignored in layers.drain(..).filter(|layer| layer.has_secret(manifest)) {
                let (origin, name) = (ignored.origin, name.unwrap_or_default());
                app.note(format!("Not using the login in {origin}: the profile is {name:?}."));
            }
        }
        let reads_variables = !layers.is_empty();
        sources.add_layers(&mut layers, name, &settings.credentials)?;

        let login =
            login::choose(manifest, mapping, &sources, &mut layers, name, &settings.credentials)?;
        let is_given =
            |name: &String| settings.credentials.get(name).is_some_and(|it| !it.is_empty());
        let has_own_secret = proofs(manifest).any(|it| is_given(&it.name));
        if !has_own_secret {
            refuse_unsupported(mapping, &layers, login)?;
        }
        if login.is_none() && !(has_own_secret && layers.iter().any(|it| it.is_relevant(mapping))) {
            return Err(sources.no_login(manifest, profile.as_ref(), reads_variables));
        }
        self.take_fields(app, manifest, mapping, &layers, login, settings)
    }

    fn approved_mapping<'d>(&self, driver: &'d CatalogueEntry) -> Result<&'d Mapping> {
        let manifest = driver.file.manifest();
        if let Some((name, saved)) = self.existing {
            let awaited = driver.awaiting_approval(saved.approved.clone());
            if let Some(permission) = manifest.import_permissions().find(|it| awaited.contains(it))
            {
                let message = format!("the connection {name} has not approved this: {permission}");
                let error = Error::new(ErrorKind::Denied, message);
                return Err(error.code(Code::ApprovalNeeded(name.to_string())));
            }
        }
        manifest.import.as_ref().ok_or_else(|| {
            let message = format!("the {} driver maps no variables or files", manifest.id);
            Error::invalid(message).code(Code::CredentialsMissing(manifest.credentials.clone()))
        })
    }

    fn choose_profile(&self, sources: &Sources) -> Result<Option<Profile>> {
        let Some(name) = self.profile else { return Ok(sources.active_profile()) };
        let profile = Profile { name: name.to_owned(), chosen_by: None };
        if sources.has_profile(name) {
            Ok(Some(profile))
        } else {
            Err(sources.unknown_profile(&profile))
        }
    }

    /// `login` is the first layer with a secret. No part of a login comes from another such layer,
    /// except the one beneath an overlay.
    fn take_fields(
        &self,
        app: &App,
        manifest: &Manifest,
        mapping: &Mapping,
        layers: &[Layer],
        login: Option<usize>,
        settings: &mut Settings,
    ) -> Result<()> {
        let secrets = proofs(manifest).map(|it| it.name.as_str());
        let login_fields =
            BTreeSet::from_iter(manifest.auth.iter().flat_map(|auth| auth.needs()).chain(secrets));
        let beneath = login.and_then(|at| (at..layers.len()).find(|at| !layers[*at].is_overlay()));
        let given = present(&settings.credentials, &settings.region);
        let saved = self.existing.map(|(_, saved)| present(&saved.credentials, &saved.region));
        let saved = saved.unwrap_or_default();
        let fields = manifest.credentials.iter().map(|field| field.name.as_str());
        let (mut taken, mut kept) = (vec![Vec::new(); layers.len()], Vec::new());
        for field in fields.filter(|field| *field != REGION).chain([REGION]) {
            if given.contains(field) {
                continue;
            }
            let is_login = login_fields.contains(field);
            let fits = |at: &usize| {
                !(is_login && layers[*at].has_secret(manifest)) || beneath == Some(*at)
            };
            let mut order =
                login.filter(|_| is_login).into_iter().chain((0..layers.len()).filter(fits));
            let Some(at) = order.find(|at| layers[*at].has(field)) else {
                // An old session token or password must not outlive its login.
                if is_login && login.is_some() && saved.contains(field) {
                    settings.credentials.insert(field.to_owned(), String::new());
                }
                continue;
            };
            // A new key must not move a connection to the vendor's default project or region.
            if !is_login
                && saved.contains(field)
                && !mapping.role_fields.iter().any(|it| it == field)
            {
                kept.push(field);
                continue;
            }
            let Some((value, key)) = layers[at].read(field)? else { continue };
            if is_login && login == Some(at) {
                refuse_half_login(&layers[..at], field, &value)?;
            }
            let spelled = mapping.values.get(field).and_then(|values| values.get(&value));
            let value = spelled.cloned().unwrap_or(value);
            if field == REGION {
                settings.region = Some(check_region(manifest, &value, &key, &layers[at])?);
            } else {
                settings.credentials.insert(field.to_owned(), value);
            }
            taken[at].push(format!("{field} ({key})"));
        }
        for (layer, fields) in layers.iter().zip(taken).filter(|(_, fields)| !fields.is_empty()) {
            app.note(format!("From {}: {}.", layer.origin, fields.join(", ")));
        }
        if !kept.is_empty() {
            app.note(format!("Keeping the connection's own {}.", kept.join(", ")));
        }
        Ok(())
    }
}

fn present(credentials: &Values, region: &Option<String>) -> BTreeSet<String> {
    credentials.keys().cloned().chain(region.as_ref().map(|_| REGION.to_owned())).collect()
}

/// The manifest's own message quotes the value, which may be a misplaced secret.
fn check_region(manifest: &Manifest, value: &str, key: &str, layer: &Layer) -> Result<String> {
    manifest.check_region(value).map_err(|_| {
        let (origin, cloud, meaning) = (&layer.origin, &manifest.name, &manifest.region.meaning);
        let why =
            format!("{key} in {origin} is not a region of {cloud}; correct it, or give `region`");
        Error::invalid(format!("{why}. {meaning}")).fields(&[REGION])
    })
}

/// An id without its secret, as after a mistyped variable, must not lead on to another account.
fn refuse_half_login(earlier: &[Layer], field: &str, value: &str) -> Result<()> {
    for layer in earlier {
        if let Some((_, key)) = layer.read(field)?.filter(|(other, _)| other != value) {
            let origin = &layer.origin;
            return Err(Error::invalid(format!(
                "{origin} has {key} but no secret for it; add the secret there, or remove {key}"
            )));
        }
    }
    Ok(())
}

/// Fails if the vendor's tools would log in some other way than with the secret in `login`.
fn refuse_unsupported(mapping: &Mapping, layers: &[Layer], login: Option<usize>) -> Result<()> {
    let files_count = !login.is_some_and(|at| layers[at].is_variables());
    for (at, layer) in layers.iter().enumerate() {
        for kind in &mapping.unsupported {
            let wins = login.is_none_or(|login| at < login)
                || kind.overrides && (files_count || layer.is_variables());
            if let Some(key) = layer.shows(kind).filter(|_| wins) {
                let (origin, cause) = (&layer.origin, &kind.cause);
                return Err(Error::invalid(format!(
                    "cannot use {origin}, because of {key}. {cause}"
                )));
            }
        }
    }
    Ok(())
}
