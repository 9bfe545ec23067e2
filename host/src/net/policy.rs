//! The allow-list: whether a driver may send a request. It does no I/O.

use std::borrow::Cow;
use std::collections::{BTreeMap, BTreeSet};

use geass_model::manifest::{Access, Call, HostRule};
use geass_model::{Error, Manifest, Result};
use percent_encoding::percent_decode_str;
use url::Url;

use crate::auth::{Services, TokenEndpoint};
use crate::origin::{REGION_MARK, fill_url};
use crate::transport::{Draft, is_form};

/// Headers that authenticate, that frame or route the request, that change its method or action, or
/// that would get a reply in which an echoed secret cannot be recognised.
const RESERVED_HEADERS: &[&str] = &[
    "accept-encoding",
    "authorization",
    "connection",
    "content-encoding",
    "content-length",
    "cookie",
    "date",
    "expect",
    "forwarded",
    "host",
    "range",
    "te",
    "transfer-encoding",
    "upgrade",
    "x-amz-date",
    "x-amz-security-token",
    "x-content-sha256",
    "x-date",
    "x-method-override",
    "x-original-url",
    "x-rewrite-url",
];
const RESERVED_PREFIXES: &[&str] = &["proxy-", "x-forwarded-", "x-http-method"];
/// Names an action at AWS, whether or not the manifest matches on it.
const AWS_ACTION_HEADER: &str = "x-amz-target";
const METHOD_OVERRIDES: &[&str] = &["_method", "$httpMethod"];

pub(super) struct Policy {
    /// Where each host of the manifest is, unless it is discovered or the connection lacks it.
    bases: Vec<Option<Url>>,
    auth_headers: Vec<String>,
    auth_parameters: Vec<String>,
    /// A request may have one of these only as its call says.
    action_headers: BTreeSet<String>,
    token_endpoints: Vec<TokenEndpoint>,
}

/// A request that may be sent.
pub(super) struct Admitted<'a> {
    pub url: Url,
    pub host: &'a HostRule,
    pub call: &'a Call,
    pub access: Access,
    /// The region in the host's name.
    pub region: Option<String>,
}

impl Policy {
    pub(super) fn new(
        manifest: &Manifest,
        fields: &BTreeMap<String, String>,
        token_endpoints: Vec<TokenEndpoint>,
    ) -> Result<Self> {
        let bases = manifest.hosts.iter().map(|host| {
            if host.origin_field().is_some_and(|name| manifest.discovered.contains_key(name)) {
                return Ok(None);
            }
            match fill_url(&host.url, fields)? {
                None if !host.optional => Err(Error::invalid(format!(
                    "the host {} needs a credential that was not given",
                    host.url
                ))),
                url => Ok(url),
            }
        });
        let auth_headers = manifest.auth.iter().flat_map(|auth| auth.header_names());
        let auth_parameters = manifest.auth.iter().flat_map(|auth| auth.parameter_names());
        let calls = manifest.hosts.iter().flat_map(HostRule::calls);
        let matched = calls.flat_map(|(_, call)| call.headers()).map(|(name, _)| name.clone());
        Ok(Self {
            auth_parameters: auth_parameters.map(str::to_owned).collect(),
            action_headers: matched.chain([AWS_ACTION_HEADER.to_owned()]).collect(),
            bases: bases.collect::<Result<_>>()?,
            auth_headers: auth_headers
                .map(|name| name.to_ascii_lowercase().replace('_', "-"))
                .collect(),
            token_endpoints,
        })
    }

    /// The error completes the sentence "the driver was stopped:". Header names must be lower case.
    pub(super) fn admit<'a>(
        &self,
        manifest: &'a Manifest,
        fields: &BTreeMap<String, String>,
        services: Option<&Services>,
        draft: &Draft,
    ) -> Result<Admitted<'a>, String> {
        let url = parse_strictly(&draft.url)?;
        self.check_headers(&draft.headers)?;
        if let Some(name) = self.auth_parameters.iter().find(|it| may_have(it, &url, draft)) {
            return Err(format!(
                "it may have set the parameter {name}, which only the host may set"
            ));
        }
        let actions = draft.headers.iter();
        let actions: Vec<_> = actions
            .filter(|(name, _)| self.action_headers.contains(&name.replace('_', "-")))
            .collect();
        if url.query_pairs().any(|(key, _)| METHOD_OVERRIDES.contains(&&*key)) {
            return Err("it tried to override the method in a query".into());
        }
        let path: Vec<Cow<str>> = url.path().split('/').skip(1).map(decode).collect();
        let has_encoded_slash = path.iter().any(|segment| segment.contains(['/', '\\']));

        let mut host_is_declared = false;
        let mut best: Option<(_, Access, &HostRule, &Call, Option<String>)> = None;
        let bases = manifest.hosts.iter().zip(&self.bases).flat_map(|(host, fixed)| {
            let found =
                services.zip(host.origin_field()).map_or(&[][..], |(all, name)| all.of(name));
            fixed.iter().chain(found.iter().map(|it| &it.url)).map(move |base| (host, base))
        });
        for (host, base) in bases {
            let Some(region) = match_origin(manifest, base, &url) else { continue };
            host_is_declared = true;
            // A cloud may route on the decoded path. A user's own service chose its own ids.
            if has_encoded_slash && host.origin_field().is_none() {
                return Err(format!("it put an encoded slash in the path {}", url.path()));
            }
            let Some(rest) = strip_base(&path, base, host.ignore_case) else { continue };
            let field =
                |name: &str| fields.get(name).filter(|_| name != "region").map(String::as_str);
            for (access, call) in host.calls() {
                let fits = call.method() == draft.method
                    && call.matches_path(rest, host.ignore_case, field)
                    && has_parameters(call, &url, draft)
                    && has_headers(call, &actions, &url, draft);
                // Of two calls that fit equally well, the write counts.
                let rank = (call.specificity(), access);
                if fits && best.as_ref().is_none_or(|(best, ..)| *best < rank) {
                    best = Some((rank, access, host, call, region.clone()));
                }
            }
        }
        let call = best.as_ref().map(|(_, _, _, call, _)| *call);
        if self.token_endpoints.iter().any(|endpoint| is_at(endpoint, manifest, &url, call)) {
            return Err("it called the token endpoint, which only the host may do".into());
        }
        match best {
            Some((_, access, host, call, region)) => {
                Ok(Admitted { url, host, call, access, region })
            }
            None if host_is_declared => Err(format!(
                "its manifest does not declare the call {} {}{}{}",
                draft.method,
                url.path(),
                action_of(&url, draft)
                    .map(|action| format!(" Action={action}"))
                    .unwrap_or_default(),
                actions.iter().map(|(name, value)| format!(" {name}:{value}")).collect::<String>()
            )),
            None => Err(format!(
                "its manifest does not declare the host {}",
                url.origin().ascii_serialization()
            )),
        }
    }

    fn check_headers(&self, headers: &[(String, String)]) -> Result<(), String> {
        for (name, value) in headers {
            if http::HeaderName::from_lowercase(name.as_bytes()).is_err()
                || http::HeaderValue::from_str(value).is_err()
            {
                return Err(format!("it set a malformed header, {name:?}"));
            }
            // Some servers read an underscore as a hyphen.
            let name = name.replace('_', "-");
            if RESERVED_HEADERS.contains(&name.as_str())
                || RESERVED_PREFIXES.iter().any(|prefix| name.starts_with(prefix))
                || self.auth_headers.contains(&name)
            {
                return Err(format!("it set the header {name}, which only the host may set"));
            }
        }
        Ok(())
    }
}

/// Whether a request, which fits `call` if any, is the one that the host sends to `endpoint`.
fn is_at(endpoint: &TokenEndpoint, manifest: &Manifest, url: &Url, call: Option<&Call>) -> bool {
    let mut fixed = call.into_iter().flat_map(|call| call.parameters());
    match_origin(manifest, &endpoint.url, url).is_some()
        && decode(endpoint.url.path()).eq_ignore_ascii_case(&decode(url.path()))
        && !fixed.any(|(name, value)| endpoint.parameters.get(name).is_some_and(|it| it != value))
}

fn decode(text: &str) -> Cow<'_, str> {
    percent_decode_str(text).decode_utf8_lossy()
}

/// Refuses all that a URL parser would quietly mend, since a server might mend it differently.
fn parse_strictly(text: &str) -> Result<Url, String> {
    if text.contains(|c: char| c.is_control() || matches!(c, ' ' | '\\' | '#')) {
        return Err("it sent a URL with a blank, a control character, \\ or #".into());
    }
    let before_query = text.split('?').next().unwrap_or(text);
    if has_dot_segment(&decode(before_query)) {
        return Err("it sent a path with a . or .. segment".into());
    }
    let url = Url::parse(text).map_err(|error| format!("it sent a malformed URL ({error})"))?;
    if !url.username().is_empty() || url.password().is_some() {
        return Err("it put a user or a password in a URL".into());
    }
    Ok(url)
}

/// Whether a server that decodes this path once more could find `.` or `..` in it.
pub(crate) fn has_dot_segment(path: &str) -> bool {
    decode(path).split(['/', '\\']).any(|part| matches!(part.split(';').next(), Some("." | "..")))
}

/// `Some` if `url` is at the base's origin, with the region that stands in its host name.
fn match_origin(manifest: &Manifest, base: &Url, url: &Url) -> Option<Option<String>> {
    if (base.scheme(), base.port()) != (url.scheme(), url.port()) {
        return None;
    }
    let (pattern, host) = (base.host_str()?, url.host_str()?);
    let Some((before, after)) = pattern.split_once(REGION_MARK) else {
        return (pattern == host).then_some(None);
    };
    let region = host.strip_prefix(before)?.strip_suffix(after)?;
    let one_label = !region.is_empty() && !region.contains('.');
    (one_label && manifest.check_region(region).is_ok()).then(|| Some(region.to_owned()))
}

fn strip_base<'a>(
    path: &'a [Cow<'a, str>],
    base: &Url,
    ignore_case: bool,
) -> Option<&'a [Cow<'a, str>]> {
    let mut segments = base.path().split('/').filter(|segment| !segment.is_empty()).map(decode);
    segments.try_fold(path, |path, wanted| {
        let (first, rest) = path.split_first()?;
        (*first == wanted || (ignore_case && first.eq_ignore_ascii_case(&wanted))).then_some(rest)
    })
}

/// The parameters, if there is only one way for a server to read them.
fn unambiguous_parameters<'a>(
    url: &'a Url,
    draft: &'a Draft,
) -> Option<form_urlencoded::Parse<'a>> {
    let encoded = match url.query() {
        query if draft.body.is_empty() => query?.as_bytes(),
        None if is_form(&draft.method, &draft.headers) => &draft.body,
        _ => return None,
    };
    (!encoded.contains(&b';')).then(|| form_urlencoded::parse(encoded))
}

fn has_parameters(call: &Call, url: &Url, draft: &Draft) -> bool {
    call.parameters().iter().all(|(name, wanted)| {
        unambiguous_parameters(url, draft).is_some_and(|parameters| {
            let mut given = parameters.filter(|(key, _)| key.trim().eq_ignore_ascii_case(name));
            given.next().is_some_and(|(key, value)| key == *name && value == *wanted)
                && given.next().is_none()
        })
    })
}

/// Whether `given` is exactly the call's headers, and no parameter could overrule one of them, as
/// `Action` might overrule `X-Cloud-Action`.
fn has_headers(call: &Call, given: &[&(String, String)], url: &Url, draft: &Draft) -> bool {
    let is_declared =
        |name: &str| call.parameters().iter().any(|(it, _)| it.eq_ignore_ascii_case(name));
    given.len() == call.headers().len()
        && call.headers().iter().all(|header| given.contains(&header))
        && call.headers().iter().all(|(name, _)| {
            let rivals = [name.as_str(), name.rsplit('-').next().unwrap_or(name)];
            rivals.iter().all(|rival| is_declared(rival) || !may_have(rival, url, draft))
        })
}

/// Whether some server could find this parameter in the request.
fn may_have(parameter: &str, url: &Url, draft: &Draft) -> bool {
    let types = draft.headers.iter().filter(|(name, _)| name.replace('_', "-") == "content-type");
    let types: Vec<_> = types.map(|(_, value)| value.trim().to_ascii_lowercase()).collect();
    if types.iter().any(|it| it.contains("multipart/")) {
        return true;
    }
    let is_json = |it: &String| it.split(';').next().is_some_and(|it| it.contains("json"));
    let is_json = matches!(&types[..], [only] if is_json(only) && !only.contains("urlencoded"));
    let body = if is_json { &[] } else { draft.body.as_slice() };
    [url.query().unwrap_or_default().as_bytes(), body]
        .into_iter()
        .flat_map(|encoded| encoded.split(|byte| *byte == b';'))
        .flat_map(form_urlencoded::parse)
        .any(|(name, _)| name.trim().eq_ignore_ascii_case(parameter))
}

fn action_of(url: &Url, draft: &Draft) -> Option<String> {
    let (_, action) = unambiguous_parameters(url, draft)?.find(|(key, _)| key == "Action")?;
    Some(action.into_owned())
}

#[cfg(test)]
mod tests;
