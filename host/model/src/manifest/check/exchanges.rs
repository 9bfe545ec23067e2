//! Checks exchanges, and the token files and parts of credentials that they send.

use super::{Checked, Mistake, UNSUGGEST, check_names, require};
use crate::manifest::{Auth, HEADER_PLACE, Manifest, Template, TokenExchange};
use crate::unknown_name;

/// The schemes' own placeholders start with these.
const RESERVED: [&str; 2] = ["login", "request"];
const MAX_EXCHANGES: usize = 16;

impl Manifest {
    /// Gives the placeholders of all their values.
    pub(super) fn check_exchanges(&self) -> Result<Vec<String>, Mistake> {
        let rule = format!("declare at most {MAX_EXCHANGES} exchanges");
        require(self.exchanges.len() <= MAX_EXCHANGES, "[[exchanges]]", rule)?;
        check_names(self.field_names().chain(self.exchanges.iter().map(|it| it.name.as_str())))?;
        let mut known = Vec::new();
        for field in &self.credentials {
            check_names(field.parts.keys().map(String::as_str))?;
            known.extend(field.parts.keys().map(|part| format!("{}.{part}", field.name)));
        }
        let parts = known.len();
        // Each sees only those above it, so there is no cycle.
        for exchange in &self.exchanges {
            self.check_exchange(exchange, &known)?;
            known.extend(exchange.values.keys().map(|key| format!("{}.{key}", exchange.name)));
        }
        Ok(known.split_off(parts))
    }

    fn check_exchange(&self, exchange: &TokenExchange, more: &[String]) -> Checked {
        let TokenExchange { name, values, .. } = exchange;
        require(!RESERVED.contains(&name.as_str()), name, "this name is taken; choose another")?;
        require(!values.is_empty(), name, "list the `values` to take from the reply")?;
        check_names(values.keys().map(String::as_str))?;
        let in_body = values.values().filter(|place| !place.starts_with(HEADER_PLACE));
        for place in in_body.chain(&exchange.expiry) {
            require(place.starts_with('/'), place, "start a place in the reply with /")?;
        }
        let has_form = !exchange.form.is_empty() || !exchange.optional_form.is_empty();
        require(!has_form || exchange.json.is_none(), name, "give either form or json")?;
        for optional in &exchange.optional_fields {
            let fits = exchange.json.as_ref().is_some_and(|json| {
                json.names().any(|it| it == optional)
                    && serde_json::from_str::<serde_json::Value>(json.as_str()).is_ok()
            });
            require(
                fits,
                optional,
                "an optional field must be in a string of `json`, which must be JSON as written",
            )?;
        }
        let known = || self.field_names().chain(more.iter().map(String::as_str));
        for used in exchange.body().chain(exchange.fields.values()).flat_map(Template::names) {
            if !known().any(|name| name == used) {
                let error = unknown_name("field", used, known());
                return require(false, &format!("{{{used}}}"), error.message);
            }
        }
        if let Some(auth) = &exchange.auth {
            self.check_auth(auth, more)?;
            self.check_signer(auth, true)?;
            let is_named = !auth.rules().signs_service || exchange.service.is_some();
            require(is_named, name, "name this exchange's `service`, which the signature covers")?;
        }
        check_names(self.field_names().chain(exchange.fields.keys().map(String::as_str)))?;
        for template in exchange.fields.values() {
            let rule = "the driver cannot be shown a secret, a token file or an exchange's value";
            require(template.names().all(|it| self.is_open(it)), template.as_str(), rule)?;
        }
        self.check_exchange_url(exchange.url.as_str())
    }

    pub(super) fn is_open(&self, name: &str) -> bool {
        let is_given = self.field_names().any(|it| it == name) || self.part(name).is_some();
        is_given && !self.is_secret(name) && !self.is_token_file(name)
    }

    /// A part may be in the path alone, so that a pasted file cannot choose the host.
    fn check_exchange_url(&self, url: &str) -> Checked {
        let host_at = url.find("://").map_or(0, |at| at + 3);
        let path_at = url.match_indices('/').map(|(at, _)| at).find(|at| *at >= host_at);
        let (origin, path) = url.split_at(path_at.unwrap_or(url.len()));
        let path = Template::from(path).fill(|name| self.is_open(name).then_some("value"));
        let rule = "a URL's path may name only fields and parts that are not secret";
        require(path.is_some(), url, rule)?;
        let checked =
            self.check_url(&(origin.to_owned() + &path.unwrap_or_default()).as_str().into(), true);
        checked.map_err(|mistake| Mistake { near: url.to_owned(), ..mistake })
    }

    /// Only a connection may say which file is read.
    pub(super) fn check_token_files(&self) -> Checked {
        for field in &self.credentials {
            let name = &field.name;
            let names_file = field.token_file || field.parts.values().any(|it| it.token_file);
            let rule = format!("only a connection may name a token file; {UNSUGGEST}");
            require(!(names_file && self.suggests_value(field)), name, rule)?;
            for part in field.parts.values() {
                require(part.at.starts_with('/'), &part.at, "start a JSON pointer with /")?;
                let has_key = part.token_key.iter().all(|key| field.parts.contains_key(key));
                require(has_key, &part.at, "token_key must name another part of the credential")?;
            }
        }
        let misplaced = self.auth.iter().flat_map(Auth::names).find(|it| self.is_token_file(it));
        misplaced.map_or(Ok(()), |name| {
            require(false, &format!("{{{name}}}"), "only an exchange can send a token file")
        })
    }
}
