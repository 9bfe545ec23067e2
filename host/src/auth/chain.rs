//! The exchanges that lead to a scheme's credentials. It writes their requests and reads their
//! replies, and sends nothing.

use std::collections::BTreeMap;
use std::time::Duration;

use geass_model::manifest::{Auth, Discovered, HEADER_PLACE, ReplyFormat, Template, TokenExchange};
use geass_model::{Error, ErrorKind, Manifest, Result, Timestamp};
use serde_json::Value;
use url::Url;

use super::cache::{RENEWAL_MARGIN, Token, TokenCache, Validity};
use super::command::Command;
use super::discovery::Services;
use super::grant::{DEFAULT_LIFETIME, FORM, form, json_escaped, lifetime_until};
use super::reply::{Document, error_words};
use super::scheme::{Inputs, Signer, Values, missing};
use super::token::TokenSource;
use crate::ConnectionConfig;
use crate::origin::{REGION_MARK, fill_url};
use crate::redact::{Held, Secrets};
use crate::token_file::TokenFile;
use crate::transport::{Draft, Response};

pub(crate) struct Chain {
    pub steps: Vec<Step>,
    pub auth: Auth,
    pub(super) cache: TokenCache,
    /// Where the driver must not send the same requests.
    pub(super) endpoints: Vec<TokenEndpoint>,
    values: Values,
    fields: BTreeMap<String, String>,
    files: BTreeMap<String, TokenFile>,
    command: Option<Command>,
}

pub(crate) struct Step {
    pub exchange: TokenExchange,
    pub url: Url,
    /// The region in the host's name.
    pub region: Option<String>,
    discovers: Vec<(String, Discovered)>,
}

/// A URL that only the host may call.
#[derive(Clone)]
pub(crate) struct TokenEndpoint {
    /// Its host name may have the region's mark.
    pub url: Url,
    /// The fixed parameters of the host's request. A call that fixes one otherwise is another action.
    pub parameters: BTreeMap<String, String>,
}

impl From<Url> for TokenEndpoint {
    fn from(url: Url) -> Self {
        Self { url, parameters: BTreeMap::new() }
    }
}

/// What one run of a chain has gathered.
pub(crate) struct Gathered {
    values: Values,
    validity: Validity,
    held: Vec<Held>,
    services: Services,
}

impl Chain {
    pub(super) fn new(
        manifest: &Manifest,
        auth: &Auth,
        inputs: &mut Inputs,
        config: &ConnectionConfig,
        command: Option<Command>,
    ) -> Result<Self> {
        let Inputs { values, fields, .. } = inputs;
        let exchanges = manifest.exchanges_for(auth);
        let (mut steps, mut endpoints, mut files) = (Vec::new(), Vec::new(), BTreeMap::new());
        for exchange in &exchanges {
            let template = &exchange.url;
            let named = template.names().filter_map(|it| Some((it.into(), values.get(it)?.into())));
            let marked = fill_url(template, &named.collect())?.ok_or_else(|| missing(template))?;
            let (mut url, mut region) = (marked.clone(), None);
            if template.names().any(|name| name == "region") {
                let given = config.region.as_deref().or(values.get("region"));
                let name = manifest.choose_region(given)?.ok_or_else(|| missing(template))?;
                let host = marked.host_str().map(|host| host.replace(REGION_MARK, &name));
                url.set_host(host.as_deref()).map_err(|_| missing(template))?;
                region = Some(name);
            }
            let fixed = exchange.form.iter().filter(|(_, value)| value.names().next().is_none());
            let parameters = fixed.map(|(key, value)| (key.clone(), value.to_string())).collect();
            endpoints.push(TokenEndpoint { url: marked, parameters });
            let mut discovers = Vec::from_iter(manifest.discovered.clone());
            discovers.retain(|(_, service)| service.from.contains(&exchange.name));
            steps.push(Step { exchange: (*exchange).clone(), url, region, discovers });

            for name in exchange.names().filter(|name| manifest.is_token_file(name)) {
                let Some(path) = values.get(name) else { continue };
                let key = manifest.part(name).and_then(|part| {
                    let (credential, _) = name.split_once('.')?;
                    Some(values.get(&format!("{credential}.{}", part.token_key.as_ref()?))?.into())
                });
                let allowed = config.token_files.clone();
                files.insert(name.to_owned(), TokenFile { path: path.into(), key, allowed });
            }
            for (name, template) in &exchange.fields {
                fields.insert(name.clone(), values.fill(template)?);
            }
        }
        let schemes = exchanges.iter().flat_map(|exchange| &exchange.auth).chain([auth]);
        for url in schemes.filter_map(Auth::token_url) {
            endpoints.extend(fill_url(url, fields)?.map(TokenEndpoint::from));
        }
        let (auth, values, fields) = (auth.clone(), values.clone(), fields.clone());
        Ok(Self {
            steps,
            auth,
            cache: TokenCache::default(),
            endpoints,
            values,
            fields,
            files,
            command,
        })
    }

    pub(super) fn depends_on_clock(&self) -> bool {
        let mut all = self.steps.iter().flat_map(|step| &step.exchange.auth).chain([&self.auth]);
        use Auth::{Basic, Header, Login, Oauth2};
        !all.all(|it| matches!(it, Auth::None(_) | Basic(_) | Header(_) | Login(_) | Oauth2(_)))
    }

    /// Begins a run, with what the command prints and the token files hold now.
    pub(crate) async fn start(&self, secrets: &Secrets) -> Result<Gathered> {
        let values = self.values.clone();
        let (held, services) = Default::default();
        let mut gathered = Gathered { values, validity: Validity::endless(), held, services };
        if let Some(command) = &self.command {
            let issued = command.renew().await?;
            gathered.validity = issued.validity.unwrap_or(gathered.validity);
            for (name, value) in issued.values {
                if command.is_secret(&name) {
                    gathered.add(name, value, secrets);
                } else {
                    gathered.values.0.insert(name, value.into());
                }
            }
        }
        for (name, file) in &self.files {
            gathered.add(name.clone(), file.token().await?, secrets);
        }
        Ok(gathered)
    }

    /// For building a scheme from what has been gathered.
    pub(super) fn inputs(&self, gathered: &Gathered) -> Inputs {
        let (values, fields) = (gathered.values.clone(), self.fields.clone());
        Inputs { values, fields, secrets: Secrets::default() }
    }
}

impl Gathered {
    fn add(&mut self, name: String, value: String, secrets: &Secrets) {
        self.held.push(secrets.add_token(&value));
        self.values.0.insert(name, value.into());
    }

    pub(super) fn hold(&mut self, held: Vec<Held>) {
        self.held.extend(held);
    }

    /// Makes the run last no longer than a token that was fetched in it.
    pub(crate) fn absorb(&mut self, token: Token) -> Box<dyn Signer> {
        self.validity.shorten_to(token.validity);
        self.hold(token.held);
        token.signer
    }

    pub(crate) fn finish(self, signer: Box<dyn Signer>) -> Token {
        Token { signer, validity: self.validity, held: self.held, services: self.services.into() }
    }
}

impl Step {
    pub(crate) fn request(&self, Gathered { values, .. }: &Gathered) -> Result<Draft> {
        let exchange = &self.exchange;
        let (content_type, body) = match &exchange.json {
            Some(json) => {
                let is_left_out =
                    |name: &str| exchange.is_optional(name) && values.get(name).is_none();
                let json = &without(json, &is_left_out);
                let body = json.fill(|name| values.get(name).map(json_escaped));
                ("application/json", body.ok_or_else(|| missing(json))?)
            }
            None => {
                let fill =
                    |(key, value): (&String, &Template)| Ok((key.clone(), values.fill(value)?));
                let mut pairs: Vec<_> = exchange.form.iter().map(fill).collect::<Result<_>>()?;
                pairs.extend(exchange.optional_form.iter().flat_map(fill));
                (FORM, form(pairs.iter().map(|(key, value)| (key.as_str(), value.as_str()))))
            }
        };
        // AWS answers in JSON if that is accepted.
        let accept =
            if exchange.reply == ReplyFormat::Xml { "text/xml" } else { "application/json" };
        Ok(Draft {
            method: "POST".into(),
            url: self.url.to_string(),
            headers: vec![
                ("content-type".into(), content_type.into()),
                ("accept".into(), accept.into()),
            ],
            body: body.into_bytes(),
        })
    }

    /// Gathers the reply's values and hosts, or gives `None` unless it has all the values.
    pub(crate) fn read(
        &self,
        reply: &Response,
        asked_at: Timestamp,
        (chain, gathered): (&Chain, &mut Gathered),
        secrets: &Secrets,
    ) -> Option<Result<()>> {
        let exchange = &self.exchange;
        if !(200..300).contains(&reply.status) {
            return None;
        }
        let document = Document::parse(exchange.reply, &reply.body);
        let at = |place: &str| match place.strip_prefix(HEADER_PLACE) {
            Some(name) => reply
                .header(&name.to_ascii_lowercase())
                .filter(|it| !it.is_empty())
                .map(str::to_owned),
            None => document.as_ref()?.at(place),
        };
        for (name, place) in &exchange.values {
            gathered.add(format!("{}.{name}", exchange.name), at(place)?, secrets);
        }
        let seconds = |seconds: u32| Duration::from_secs(seconds.into());
        let stated = exchange.expiry.as_deref().and_then(at);
        let lifetime = (stated.and_then(|expiry| lifetime_until(&expiry, asked_at)))
            .or(exchange.lifetime_seconds.map(seconds))
            .unwrap_or(DEFAULT_LIFETIME);
        let margin = exchange.renew_early_seconds.map_or(RENEWAL_MARGIN, seconds);
        gathered.validity.shorten_to(Validity::new(asked_at, lifetime, margin));
        if self.discovers.is_empty() {
            return Some(Ok(()));
        }
        let Some(Document::Json(json)) = &document else { return None };
        gathered.services.login = self.url.origin().ascii_serialization();
        Some(self.discovers.iter().try_for_each(|(name, service)| {
            gathered.services.read((name, service), json, &chain.fields, secrets)
        }))
    }

    /// The error for a reply without the values.
    pub(crate) fn refusal(&self, reply: &Response, retry_after: Option<Duration>) -> Error {
        let mut error = TokenSource::refusal(reply, retry_after);
        if error_words(&reply.body).iter().any(|it| self.exchange.transient_errors.contains(it)) {
            error.kind = ErrorKind::Unavailable;
        }
        error
    }
}

/// A JSON template without the members that name a field that is left out, and the objects that
/// held nothing else.
fn without(json: &Template, is_left_out: &dyn Fn(&str) -> bool) -> Template {
    fn stays(value: &mut Value, is_left_out: &dyn Fn(&str) -> bool) -> bool {
        match value {
            Value::String(text) => !Template::from(text.as_str()).names().any(is_left_out),
            Value::Object(members) if !members.is_empty() => {
                members.retain(|_, member| stays(member, is_left_out));
                !members.is_empty()
            }
            Value::Array(items) => {
                items.retain_mut(|item| stays(item, is_left_out));
                true
            }
            _ => true,
        }
    }
    match serde_json::from_str(json.as_str()) {
        Ok(mut value) if json.names().any(is_left_out) => {
            stays(&mut value, is_left_out);
            value.to_string().as_str().into()
        }
        _ => json.clone(),
    }
}
