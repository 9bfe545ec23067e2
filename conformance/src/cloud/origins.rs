//! Points every origin of a manifest at an outside simulation.

use std::collections::{BTreeMap, BTreeSet};

use geass_model::Manifest;
use geass_model::manifest::Template;
use url::Url;

/// Fills in the credentials that hold origins, and gives the endpoint if the connection needs one.
///
/// A driver with one origin, which the connection chooses, is given the simulation's address. Any
/// other keeps its origins, so that the `Host` header tells them apart, and an endpoint takes all
/// of its requests.
pub(crate) fn redirect<'a>(
    manifest: &Manifest,
    credentials: &mut BTreeMap<String, String>,
    simulation: &'a str,
) -> Option<&'a str> {
    let is_credential = |field: &&str| manifest.credentials.iter().any(|it| it.name == *field);
    let of_hosts = || manifest.hosts.iter().map(|host| &host.url);
    for field in of_hosts().filter_map(Template::origin_field).filter(is_credential) {
        credentials.entry(field.into()).or_insert_with(|| simulation.into());
    }
    let urls = of_hosts().chain(manifest.token_urls());
    let fields: Option<BTreeSet<&str>> =
        urls.map(|url| url.origin_field().filter(is_credential)).collect();
    let Some(fields) = fields else { return Some(simulation) };
    let given = fields
        .into_iter()
        .filter_map(|field| Some((field, Url::parse(credentials.get(field)?.trim()).ok())));
    let given = Vec::from_iter(given);
    let origins =
        given.iter().flat_map(|(_, url)| url).map(|url| url.origin().ascii_serialization());
    if origins.collect::<BTreeSet<_>>().len() > 1 {
        return Some(simulation);
    }
    // The simulation knows its paths, and may be wrong about its address.
    let paths = Vec::from_iter(given.iter().map(|(field, url)| {
        (*field, url.as_ref().map_or("", |url| url.path().trim_end_matches('/')))
    }));
    let bases = paths.iter().filter_map(|(_, path)| simulation.strip_suffix(path));
    let base = bases.min_by_key(|base| base.len()).unwrap_or(simulation);
    credentials
        .extend(paths.iter().map(|(field, path)| ((*field).into(), format!("{base}{path}"))));
    None
}
