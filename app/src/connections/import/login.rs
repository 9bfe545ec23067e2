//! Chooses among a key, a role with a source profile and a token file, in the order of AWS's tools.

use geass_model::Manifest;
use geass_model::manifest::Import;

use super::layer::{Layer, proofs};
use super::sources::Sources;
use crate::connections::credentials::Values;
use crate::{Error, Result};

/// Hides the fields of the logins that lose, and gives the layer with the winner's secret or token file.
pub fn choose<'s>(
    manifest: &Manifest,
    mapping: &Import,
    sources: &'s Sources,
    layers: &mut Vec<Layer<'s>>,
    profile: Option<&str>,
    given: &Values,
) -> Result<Option<usize>> {
    let is_role = |field: &String| mapping.role_fields.contains(field);
    let is_token_file = |field: &String| manifest.is_token_file(field);
    let is_login = |field: &String| {
        proofs(manifest).any(|it| it.name == *field)
            || manifest.auth.iter().flat_map(|auth| auth.needs()).any(|it| it == field)
    };
    let has_role = |layer: &Layer| mapping.role_fields.iter().any(|field| layer.has(field));
    let has = |layer: &Layer, token_file: bool| {
        proofs(manifest).any(|it| it.token_file == token_file && layer.has(&it.name))
    };

    if layers.iter().any(|layer| layer.is_variables() && has(layer, false)) {
        layers.iter_mut().for_each(|layer| layer.hide(|it| is_role(it) || is_token_file(it)));
        return Ok(Some(0));
    }
    let source = layers.iter().filter(|it| !it.is_variables() && has_role(it));
    let source = source.filter_map(|layer| layer.text(mapping.source_profile_at.as_ref()?)).next();
    let token_file = layers.iter().position(|layer| has(layer, true));
    if source.is_none() && token_file.is_some() {
        return Ok(token_file);
    }
    layers.iter_mut().filter(|it| it.is_variables()).for_each(|layer| layer.hide(is_role));
    if let Some(source) = source {
        let profile = profile.unwrap_or_default();
        let refuse = |why: &str| {
            Err(Error::invalid(format!("the source profile {source:?} of {profile:?} {why}")))
        };
        let mut of_source = Vec::new();
        sources.add_layers(&mut of_source, Some(&source), given)?;
        if source != profile && of_source.iter().any(has_role) {
            return refuse(
                "has a role too, and Geass assumes only one; trust the first login directly",
            );
        }
        if !of_source.iter().any(|layer| has(layer, false)) {
            return refuse("has no key, or does not exist; give it one");
        }
        layers.iter_mut().for_each(|layer| layer.hide(is_login));
        of_source.iter_mut().for_each(|layer| layer.hide(|it| !is_login(it) || is_token_file(it)));
        layers.extend(of_source);
    }
    Ok(layers.iter().position(|layer| layer.has_secret(manifest)))
}
