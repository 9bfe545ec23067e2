//! All that a manifest asks for, as sentences that a person approves and a connection stores.
//!
//! A stored sentence must stay the same for the same manifest in every later release.

use std::collections::BTreeSet;

use super::{Access, Auth, Call, HostRule, Import, Manifest, Template, Tls, TokenExchange};

impl Manifest {
    /// Every call, way to authenticate, readable field and source of an import. If a new version's
    /// set holds nothing new, it can do nothing that the old one could not.
    pub fn permissions(&self) -> BTreeSet<String> {
        let calls = self.hosts.iter().flat_map(|host| {
            host.calls().map(|(access, call)| self.call_permission(host, access, call))
        });
        let ways = self.auth.iter().map(|auth| self.auth_permission(auth));
        let fields = self
            .credentials
            .iter()
            .filter(|field| !field.secret)
            .map(|field| Self::field_permission(&field.name));
        let tls = self.tls.iter().flat_map(Tls::fields);
        let tls = tls.map(|(name, role)| format!("tls: the credential {name} as {role}"));
        calls.chain(ways).chain(fields).chain(tls).chain(self.import_permissions()).collect()
    }

    /// The permissions to read the vendor's variables and files.
    #[doc(hidden)]
    pub fn import_permissions(&self) -> impl Iterator<Item = String> {
        let sources = self.import.iter().flat_map(Import::sources);
        sources.map(|(source, taken)| format!("import: {source}, for {taken}"))
    }

    /// The permission to make one call.
    #[doc(hidden)]
    pub fn call_permission(&self, host: &HostRule, access: Access, call: &Call) -> String {
        let call_text = call.to_string();
        let (method, path) = call_text.split_once(' ').unwrap_or_default();
        let mut sentence =
            format!("{access}: {method} {}{path}", host.url.as_str().trim_end_matches('/'));
        if !host.credentials {
            sentence += ", without the credentials";
        }
        sentence.extend(host.service.iter().map(|service| format!(", signed for {service}")));
        // A placeholder that stops naming a field would match any value.
        let bound = call
            .placeholder_names()
            .filter(|name| *name != "region" && self.field_names().any(|field| field == *name));
        sentence.extend(bound.map(|name| format!(", for this connection's {name}")));
        if let Some(service) = host.origin_field().and_then(|name| self.discovered.get(name)) {
            sentence += &format!(
                ", at what {} gives at {}{}",
                service.from.join(" or "),
                service.at,
                service.url
            );
        }
        sentence + &self.values_in(&host.url)
    }

    /// The permission to send the credentials in one way.
    #[doc(hidden)]
    pub fn auth_permission(&self, auth: &Auth) -> String {
        let exchanges = self.exchanges_for(auth).into_iter().map(|it| self.exchange_clause(it));
        format!("authenticate: {}{}", self.scheme_clause(auth), String::from_iter(exchanges))
    }

    fn exchange_clause(&self, exchange: &TokenExchange) -> String {
        let TokenExchange { name, url, .. } = exchange;
        let pair = |(key, value): (&String, &Template)| format!(" {key}={:?}", value.as_str());
        let mut clause = format!("; {name} comes from POST {url}");
        clause.extend(exchange.form.iter().chain(&exchange.optional_form).map(pair));
        clause.extend(exchange.json.iter().map(|json| format!(" {:?}", json.as_str())));
        clause += &self.values_in(url);
        clause.extend(exchange.auth.iter().map(|it| format!(", with {}", self.scheme_clause(it))));
        clause.extend(exchange.service.iter().map(|service| format!(", signed for {service}")));
        clause.extend(exchange.values.iter().map(|(key, at)| format!(", taking {key} from {at}")));
        clause.extend(exchange.fields.iter().map(|field| format!(", showing{}", pair(field))));
        for (service, it) in self.discovered.iter().filter(|(_, it)| it.from.contains(name)) {
            clause += &format!(", showing {service} from {}{}", it.at, it.url);
            clause.extend(it.region.iter().map(|region| format!(" and {region}")));
        }
        for name in BTreeSet::from_iter(exchange.names()) {
            if let Some(part) = self.part(name) {
                clause += &format!(", where {name} is at {}", part.at);
                clause.extend(part.pattern.iter().map(|it| format!(" and matches {it}")));
            }
            if self.is_token_file(name) {
                clause += &format!(", sending the file that {name} names");
            } else if self.is_secret(name) {
                clause += &format!(", keeping {name} secret");
            }
        }
        clause
    }

    fn scheme_clause(&self, auth: &Auth) -> String {
        let templates = auth.templates();
        let parts: Vec<String> = auth
            .header_names()
            .into_iter()
            .map(Into::into)
            .chain(templates.iter().map(|it| format!("{:?}", it.as_str())))
            .chain(auth.rules().expressions)
            .collect();
        let mut sentence = format!("{} {}", auth.scheme(), parts.join(" ")).trim_end().to_owned();
        sentence.extend(auth.rules().token_scope.map(|scope| format!(", with the scope {scope}")));
        let secret: BTreeSet<&str> = templates
            .iter()
            .flat_map(|it| it.names())
            .chain(auth.rules().fields)
            .filter(|name| self.is_secret(name))
            .collect();
        sentence.extend(secret.iter().map(|name| format!(", keeping {name} secret")));
        sentence + &auth.token_url().map(|url| self.values_in(url)).unwrap_or_default()
    }

    /// The permission to read a credential that is not secret.
    #[doc(hidden)]
    pub fn field_permission(name: &str) -> String {
        format!("see: the credential {name}")
    }

    /// What the manifest, not the user, can put into a URL.
    fn values_in(&self, url: &Template) -> String {
        let clauses = url.names().filter_map(|name| {
            let values: Vec<&String> = match (self.derived.get(name), self.credential(name)) {
                _ if name == "region" => {
                    return Some(format!(", where region matches {}", self.region.pattern));
                }
                (Some(derived), _) => derived.values.values().collect(),
                (_, Some(field)) => field.default.iter().collect(),
                _ => Vec::new(),
            };
            (!values.is_empty()).then(|| format!(", where {name} may be {values:?}"))
        });
        clauses.collect()
    }
}
