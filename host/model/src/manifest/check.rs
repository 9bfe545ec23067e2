//! Reads a manifest, and says on which line a mistake is and how to mend it.

mod discovery;
mod exchanges;

use std::collections::BTreeSet;

use serde::Deserialize;

use super::auth::BODY;
use super::{Ability, Auth, Credential, FORMAT, HostRule, Import, MAX_BYTES, Manifest, Template};
use crate::{Error, Name, Result, decode_text, unknown_name};

/// A mistake, with text by which to find its line.
struct Mistake {
    near: String,
    message: String,
}

type Checked = Result<(), Mistake>;

fn require(holds: bool, near: &str, message: impl Into<String>) -> Checked {
    if holds { Ok(()) } else { Err(Mistake { near: near.to_owned(), message: message.into() }) }
}

fn at_offset(text: &str, offset: Option<usize>, message: &str) -> Error {
    Error::invalid(match offset.and_then(|offset| text.get(..offset)) {
        Some(before) => format!("driver.toml line {}: {message}", before.split('\n').count()),
        None => format!("driver.toml: {message}"),
    })
}

/// serde lists every valid key; the nearest, or the right place, is more use.
fn with_cure(message: &str) -> String {
    const TOP_LEVEL: [&str; 5] = [
        "abilities",
        "any_settings",
        "billing_step_seconds",
        "sensitive_fields",
        "visibility_lag_seconds",
    ];
    let mut keys = message.split('`').skip(1).step_by(2);
    match keys.next().filter(|_| message.starts_with("unknown field")) {
        Some(key) if TOP_LEVEL.contains(&key) => {
            format!("{key} is a top-level key; move it above the first table")
        }
        Some(key) => unknown_name("key", key, keys).message,
        None => message.to_owned(),
    }
}

fn from_toml<'a, T: Deserialize<'a>>(text: &'a str) -> Result<T> {
    toml::from_str(text).map_err(|error| {
        let offset = error.span().map(|span| span.start);
        let before = offset.and_then(|offset| text.get(..offset));
        let line = before.and_then(|before| text.lines().nth(before.matches('\n').count()));
        // It comes with text copied from a web page, and cannot be seen.
        let has_odd_space = line.is_some_and(|line| line.contains('\u{a0}'));
        let hint = if has_odd_space { "; the line has a no-break space" } else { "" };
        at_offset(text, offset, &(with_cure(error.message()) + hint))
    })
}

impl Manifest {
    /// Reads and checks the bytes of a `driver.toml`.
    pub fn parse(bytes: &[u8]) -> Result<Self> {
        #[derive(Deserialize)]
        struct Versioned {
            format: Option<u32>,
        }

        if bytes.len() > MAX_BYTES {
            return Err(Error::invalid(format!(
                "driver.toml is over the limit of {MAX_BYTES} bytes"
            )));
        }
        let text = decode_text(bytes).map_err(|error| at_offset("", None, &error.message))?;
        let manifest: Self = from_toml(&text).map_err(|error| {
            // A newer format has keys that are unknown here, and the version is the better message.
            match from_toml(&text) {
                Ok(Versioned { format: Some(format) }) if format != FORMAT => {
                    at_offset(&text, text.find("format"), &wrong_format(format))
                }
                _ => error,
            }
        })?;
        manifest.check().map_err(|mistake| {
            let quoted = text.rfind(&format!("\"{}\"", mistake.near));
            let in_word = |c: char| c.is_ascii_alphanumeric() || matches!(c, '_' | '-');
            let found = || text.match_indices(&mistake.near).map(|(at, _)| at);
            let whole = found().find(|at| !text.split_at(*at).0.ends_with(in_word));
            at_offset(&text, quoted.or(whole).or(found().next()), &mistake.message)
        })?;
        Ok(manifest)
    }

    fn check(&self) -> Checked {
        require(self.format == FORMAT, "format", wrong_format(self.format))?;
        if let Err(error) = self.id.parse::<Name>() {
            return require(false, &self.id, error.message);
        }
        self.check_fields()?;
        self.check_declared_settings()?;
        self.import.iter().try_for_each(|import| self.check_import(import))?;
        if let Some(default) = &self.region.default {
            let fits = self.region.pattern.matches(default);
            require(fits, default, "the default region must match the region's pattern")?;
        }
        if let Some(limit) = &self.rate_limit {
            let sound = limit.burst > 0 && (0.001..=1e6).contains(&limit.per_second);
            require(
                sound,
                "[rate_limit]",
                "give a burst above 0, and 0.001 to 1000000 per_second",
            )?;
        }
        if let Some(limits) = &self.firewall {
            let is_listed = self.can(Ability::Firewall);
            require(is_listed, "[firewall]", "add \"firewall\" to the abilities")?;
            let has_room = limits.max_rules > 0 && limits.max_port_ranges != Some(0);
            require(has_room, "[firewall]", "give max_rules and max_port_ranges above 0")?;
        }
        if let Some(offers) = &self.offers {
            let has_spot = !offers.interruptions || self.can(Ability::Spot);
            require(has_spot, "interruptions", "add \"spot\" to the abilities")?;
            if let Some(seconds) = offers.price_list_seconds {
                let key = "price_list_seconds";
                require(self.can(Ability::Prices), key, "add \"prices\" to the abilities")?;
                require(seconds >= 60, key, "give at least 60")?;
            }
        }
        for path in self.user_data.append_files.keys() {
            require(path.starts_with('/'), path, "a path in append_files must start with /")?;
        }
        require(!self.auth.is_empty(), "auth", "add an [[auth]]; its scheme may be \"none\"")?;
        let exchanged = self.check_exchanges()?;
        self.auth.iter().try_for_each(|auth| self.check_auth(auth, &exchanged))?;
        self.check_token_files()?;
        self.auth.iter().try_for_each(|auth| self.check_signer(auth, false))?;
        self.discovered.iter().try_for_each(|(name, it)| self.check_discovered(name, it))?;
        self.tls.iter().try_for_each(|tls| self.check_tls(tls))?;
        require(!self.hosts.is_empty(), "hosts", "add at least one [[hosts]]")?;
        self.hosts.iter().try_for_each(|host| self.check_host(host))
    }

    pub(super) fn credential(&self, name: &str) -> Option<&Credential> {
        self.credentials.iter().find(|credential| credential.name == name)
    }

    /// Whether the manifest can give the credential a value that the user did not.
    fn suggests_value(&self, field: &Credential) -> bool {
        let is_mapped = self.import.iter().any(|import| import.values.contains_key(&field.name));
        field.default.is_some() || !field.choices.is_empty() || is_mapped
    }

    pub(super) fn field_names(&self) -> impl Iterator<Item = &str> {
        let given = self.credentials.iter().map(|credential| credential.name.as_str());
        given.chain(self.derived.keys().map(String::as_str))
    }

    fn check_fields(&self) -> Checked {
        check_names(self.field_names())?;
        for credential in &self.credentials {
            let Some(default) = &credential.default else { continue };
            require(!credential.secret, default, "a secret cannot have a default; remove it")?;
            if let Err(error) = credential.check(default) {
                return require(false, default, error.message);
            }
        }
        self.derived.iter().try_for_each(|(name, derived)| {
            let covered = self.credential(&derived.from).is_some_and(|from| {
                let listed = |choice| derived.values.contains_key(choice);
                !from.secret && !from.choices.is_empty() && from.choices.iter().all(listed)
            });
            require(
                covered,
                &format!("derived.{name}"),
                "derive it from a credential that has choices and is not secret, and give a value \
                 for every choice",
            )
        })
    }

    /// What a person reads in the permissions must be what is opened.
    fn check_import(&self, import: &Import) -> Checked {
        let known = || self.credentials.iter().map(|it| it.name.as_str()).chain(["region"]);
        let keys = import.files.iter().flat_map(|file| file.keys.keys());
        let fields = import
            .variables
            .keys()
            .chain(import.values.keys())
            .chain(keys)
            .chain(&import.role_fields);
        let shared = import.files.iter().flat_map(|file| &file.shared_at).flat_map(Template::names);
        for field in fields.map(String::as_str).chain(shared) {
            if !known().any(|name| name == field) {
                return require(false, field, unknown_name("field", field, known()).message);
            }
        }
        for name in import.variable_names() {
            let plain = name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_');
            let rule = "a variable's name has only letters, digits and _";
            require(plain && !name.is_empty(), name, rule)?;
        }
        for file in &import.files {
            for path in &file.paths {
                let rooted =
                    ["~/", "{config}/", "./", "/", "$"].iter().any(|it| path.starts_with(it));
                let plain = path.chars().all(|c| c == ' ' || c.is_ascii_graphic() && c != '\\');
                let rule =
                    "start a path with ~/, {config}/, ./, / or $VARIABLE, in ASCII with no ..";
                require(rooted && plain && !path.contains(".."), path, rule)?;
            }
            for place in file.profiles.iter().chain(&file.paths) {
                let (parent, last) = place.rsplit_once('/').unwrap_or(("", place));
                let sound = last.contains("{profile}") || !file.profiles.contains(place);
                let rule = "put {profile} after the last /";
                require(sound && !parent.contains("{profile}"), place, rule)?;
            }
        }
        Ok(())
    }

    fn check_declared_settings(&self) -> Checked {
        check_names(self.settings.iter().map(|setting| setting.name.as_str()))?;
        self.settings.iter().try_for_each(|setting| {
            match setting.default.as_ref().map(|default| setting.check(default)) {
                Some(Err(error)) => require(false, &setting.name, format!("its default: {error}")),
                _ => Ok(()),
            }
        })
    }

    /// `more` is what it may name beside the connection's fields.
    fn check_auth(&self, auth: &Auth, more: &[String]) -> Checked {
        let fields = self.field_names().chain(more.iter().map(String::as_str));
        let known: Vec<&str> = fields.chain(auth.rules().own_names.iter().copied()).collect();
        for template in auth.templates() {
            if let Some(name) = template.names().find(|name| !known.contains(name)) {
                let error = unknown_name("field", name, known.iter().copied());
                return require(false, &format!("{{{name}}}"), error.message);
            }
        }
        if let Auth::Signer(signer) = auth
            && let Some(name) = auth.rules().fields.into_iter().find(|name| !known.contains(name))
        {
            let known = known.iter().copied().chain(signer.values.keys().map(String::as_str));
            return require(false, name, unknown_name("field or value", name, known).message);
        }
        for name in auth.header_names() {
            let token = |c: char| c.is_ascii_alphanumeric() || c == '-' || c == '_';
            let sound = !name.is_empty() && name.chars().all(token);
            require(sound, name, "a header's name has only letters, digits, - and _")?;
        }
        if let Some(problem) = auth.rules().problem {
            return require(false, auth.scheme(), problem);
        }
        auth.token_url().map_or(Ok(()), |url| self.check_url(url, false))
    }

    /// An exchange's body holds credentials, and a driver's does not.
    fn check_signer(&self, auth: &Auth, body_is_secret: bool) -> Checked {
        let Auth::Signer(signer) = auth else { return Ok(()) };
        let fields: Vec<&str> = self.field_names().collect();
        let is_secret =
            |name: &str| if name == BODY { body_is_secret } else { !self.is_open(name) };
        signer.check(&fields, &is_secret).or_else(|(key, why)| {
            require(false, &format!("{key} ="), format!("the signer's {key}: {why}"))
        })
    }

    fn check_host(&self, host: &HostRule) -> Checked {
        let url = host.url.as_str();
        match host.origin_field().filter(|name| self.discovered.contains_key(*name)) {
            Some(_) => require(host.url.sole_name().is_some(), url, "put the path in the calls")?,
            None => self.check_url(&host.url, true)?,
        }
        require(host.calls().next().is_some(), url, "list this host's reads or writes")?;
        let signs = self.auth.iter().any(|auth| auth.rules().signs_service);
        let unnamed = signs && host.credentials && host.service.is_none();
        require(!unnamed, url, "name this host's `service`, which the signature covers")?;
        let written = |names: fn(&Auth) -> Vec<&str>| self.auth.iter().flat_map(names).collect();
        let written: [Vec<&str>; 2] = [written(Auth::header_names), written(Auth::parameter_names)];
        host.calls().try_for_each(|(_, call)| {
            for (matched, written) in [call.headers(), call.parameters()].into_iter().zip(&written)
            {
                for (name, _) in matched {
                    require(
                        !written.iter().any(|it| it.eq_ignore_ascii_case(name)),
                        &call.to_string(),
                        format!("[[auth]] writes {name}, so a call cannot match on it"),
                    )?;
                }
            }
            let secret = call.placeholder_names().any(|name| self.is_secret(name));
            require(
                !secret,
                &call.to_string(),
                "a secret cannot go into a path; send it by [[auth]]",
            )
        })
    }

    pub(super) fn is_secret(&self, name: &str) -> bool {
        self.credential(name).is_some_and(|credential| credential.secret)
            || self.part(name).is_some_and(|part| part.secret)
    }

    fn check_url(&self, template: &Template, may_have_region: bool) -> Checked {
        let url = template.as_str();
        for name in template.names().filter(|name| !(may_have_region && *name == "region")) {
            if !self.field_names().any(|known| known == name) {
                return require(
                    false,
                    url,
                    unknown_name("field", name, self.field_names()).message,
                );
            }
            require(
                !self.is_secret(name),
                url,
                "a secret cannot go into a URL; send it by [[auth]]",
            )?;
        }
        require(!url.contains(['*', '?', '#', '@', '\\', ' ']), url, PLAIN_URL)?;
        if url.starts_with('{') {
            let origin = Template::from(url.split('/').next().unwrap_or(url));
            let from_user = origin.sole_name().and_then(|name| self.credential(name));
            let chosen =
                from_user.is_some_and(|field| field.default.is_none() && field.choices.is_empty());
            return require(
                chosen,
                url,
                "take the whole origin from one credential with no default or choices: \"{url}\"",
            );
        }
        let Some(rest) = url.strip_prefix("https://") else {
            return require(false, url, "start the URL with https://, or take it from a field");
        };
        let (authority, path) = rest.split_once('/').unwrap_or((rest, ""));
        require(
            !path.contains("{region}"),
            url,
            "put {region} in the calls, not in the base path",
        )?;
        self.check_authority(url, authority)
    }

    /// No value may turn a declared host into any host.
    fn check_authority(&self, url: &str, authority: &str) -> Checked {
        let authority = Template::from(authority);
        let regions = authority.names().filter(|name| *name == "region").count();
        require(regions <= 1, url, "use {region} once in a host name")?;
        let fixed_labels = authority.as_str().rsplit('.').take_while(|label| !label.contains('}'));
        let under_fixed_domain = fixed_labels.filter(|label| !label.is_empty()).count() >= 2;
        for name in authority.names() {
            let credential = self.credential(name).filter(|_| name != "region");
            let listed = self.derived.contains_key(name)
                || credential.is_some_and(|field| !field.choices.is_empty());
            let patterned = credential.is_none_or(|field| field.pattern.is_some());
            require(
                listed || (patterned && under_fixed_domain),
                url,
                format!(
                    "{{{name}}} could make this any host: give the field choices, or give it a \
                     pattern and put it before a fixed domain"
                ),
            )?;
        }
        require(!authority.as_str().is_empty(), url, PLAIN_URL)
    }
}

const UNSUGGEST: &str = "remove the default, the choices and the import's values";
const PLAIN_URL: &str = "write one host and a path, with no wildcard, query, user or blank";

fn wrong_format(format: u32) -> String {
    format!("it has format {format}, and this Geass reads format {FORMAT}; upgrade Geass")
}

/// Names are matched in any letter case and become environment variables, so they must be plain and
/// differ in more than case.
fn check_names<'a>(names: impl Iterator<Item = &'a str>) -> Checked {
    let mut seen = BTreeSet::new();
    for name in names {
        let plain = name.starts_with(|c: char| c.is_ascii_alphabetic())
            && name.chars().all(|c| c.is_ascii_alphanumeric());
        require(plain, name, format!("write {name:?} in camel case: letters and digits only"))?;
        let fresh = seen.insert(name.to_ascii_lowercase());
        require(fresh, name, format!("{name:?} is declared twice; remove one"))?;
    }
    Ok(())
}
