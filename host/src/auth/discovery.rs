//! The hosts that a login's reply names.

use std::collections::{BTreeMap, BTreeSet};

use geass_model::manifest::{Discovered, Template, trim_suffixes};
use geass_model::{Error, Manifest, Result};
use serde_json::Value;
use url::Url;

use crate::origin::parse_origin;
use crate::redact::Secrets;

const MAX_ENDPOINTS: usize = 256;
const MAX_REGION_BYTES: usize = 64;

#[derive(Clone, Debug)]
pub(crate) struct Endpoint {
    /// Empty where the reply has none.
    region: String,
    pub url: Url,
}

/// The endpoints of each service that was found.
#[derive(Clone, Debug, Default)]
pub(crate) struct Services {
    /// The origin that named them.
    pub login: String,
    endpoints: BTreeMap<String, Vec<Endpoint>>,
}

impl Services {
    /// From what [`field`](Self::field) gave, for a replay.
    pub(crate) fn of_fields(manifest: &Manifest, fields: &BTreeMap<String, String>) -> Self {
        let parse = |line: &str| {
            let (region, url) = line.rsplit_once(' ')?;
            Some(Endpoint { region: region.into(), url: url.parse().ok()? })
        };
        let given = fields.iter().filter(|(name, _)| manifest.discovered.contains_key(*name));
        let endpoints =
            given.map(|(name, text)| (name.clone(), text.lines().filter_map(parse).collect()));
        Self { login: String::new(), endpoints: endpoints.collect() }
    }

    /// Takes a service from a reply.
    pub(super) fn read(
        &mut self,
        (name, service): (&str, &Discovered),
        reply: &Value,
        fields: &BTreeMap<String, String>,
        secrets: &Secrets,
    ) -> Result<()> {
        let refuse = |why: &str| Error::invalid(format!("the login's reply {why}"));
        let mut endpoints = Vec::new();
        for entry in select(reply, &service.at, fields) {
            let text_at = |place: &str| entry.pointer(place).and_then(Value::as_str);
            let Some(url) = text_at(&service.url) else { continue };
            let region = service.region.as_deref().and_then(text_at).unwrap_or_default();
            if secrets.are_in(url) || secrets.are_in(region) {
                return Err(refuse(&format!("has a secret in the address of {name}")));
            }
            if region.len() > MAX_REGION_BYTES || region.contains(char::is_control) {
                return Err(refuse(&format!("has a malformed region for {name}")));
            }
            let what = format!("the address of {name} in the login's reply");
            let url = parse_origin(&what, trim_suffixes(url, &service.trim_suffixes))?;
            endpoints.push(Endpoint { region: region.into(), url });
        }
        if endpoints.len() > MAX_ENDPOINTS {
            return Err(refuse(&format!("has more than {MAX_ENDPOINTS} addresses of {name}")));
        }
        if endpoints.is_empty() && !service.optional {
            let at = service.at.fill(|name| fields.get(name));
            let at = at.as_deref().unwrap_or(service.at.as_str());
            return Err(refuse(&format!(
                "has no address of {name} (at {at}); check that the account can use that service"
            )));
        }
        self.endpoints.insert(name.to_owned(), endpoints);
        Ok(())
    }

    pub(crate) fn of(&self, name: &str) -> &[Endpoint] {
        self.endpoints.get(name).map_or(&[], Vec::as_slice)
    }

    /// What a driver reads of a service: a line `REGION URL` for each endpoint.
    pub(crate) fn field(&self, name: &str) -> Option<String> {
        let line =
            |it: &Endpoint| format!("{} {}", it.region, it.url.as_str().trim_end_matches('/'));
        let lines = Vec::from_iter(self.of(name).iter().map(line));
        (!lines.is_empty()).then(|| lines.join("\n"))
    }

    pub(crate) fn origins(&self) -> BTreeSet<String> {
        let all = self.endpoints.values().flatten();
        all.map(|endpoint| endpoint.url.origin().ascii_serialization()).collect()
    }
}

/// The values at a place. It is split before fields are put in, so that a field stays one value.
fn select<'a>(root: &'a Value, at: &Template, fields: &BTreeMap<String, String>) -> Vec<&'a Value> {
    let fill = |text: &str| Template::from(text).fill(|name| fields.get(name));
    let items = |value: &'a Value| value.as_array().map_or(std::slice::from_ref(value), |it| it);
    let steps = at.as_str().split('/').filter(|step| !step.is_empty());
    let found = steps.fold(vec![root], |values, step| match step.split_once('=') {
        Some((key, choices)) => {
            let choices = Vec::from_iter(choices.split('|').filter_map(fill));
            let is_chosen = |item: &&Value| choices.iter().any(|choice| item[key] == **choice);
            values.into_iter().flat_map(items).filter(is_chosen).collect()
        }
        None => values.into_iter().filter_map(|value| value.get(fill(step)?)).collect(),
    });
    found.into_iter().flat_map(items).collect()
}
