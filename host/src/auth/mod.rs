//! A connection's credentials, and the schemes that attach them to requests. Each scheme is one
//! file: it builds a [`Signer`], or a [`TokenSource`] whose tokens are signers.

mod basic;
mod cache;
mod chain;
mod command;
mod discovery;
mod google;
mod grant;
mod header;
mod jwt;
mod login;
mod oauth2;
mod oci;
mod reply;
mod rsa;
mod scheme;
mod signer;
mod sigv4;
mod tls;
mod token;

use std::collections::BTreeMap;

use geass_model::manifest::Auth;
use geass_model::{Manifest, Result};
use secrecy::ExposeSecret;

pub(crate) use self::cache::{Token, TokenCache};
pub(crate) use self::chain::{Chain, Gathered, Step, TokenEndpoint};
use self::command::{Command, Issued};
pub(crate) use self::discovery::Services;
use self::header::Headers;
use self::scheme::{Inputs, Values, unusable};
pub(crate) use self::scheme::{Scope, Signer};
pub(crate) use self::token::TokenSource;
use crate::ConnectionConfig;
use crate::redact::Secrets;
use crate::transport::{Request, Tls};

pub(crate) struct Credentials {
    /// Those that a driver may read.
    fields: BTreeMap<String, String>,
    secrets: Secrets,
    method: Method,
    /// The permission that sending them in this way needs.
    permission: Option<String>,
    pub tls: Tls,
}

pub(crate) enum Method {
    Sign(Box<dyn Signer>),
    Fetch(Box<TokenSource>),
    Exchange(Box<Chain>),
}

impl Method {
    /// A scheme over what a chain has gathered so far.
    pub(crate) fn within(
        chain: &Chain,
        auth: &Auth,
        gathered: &mut Gathered,
        secrets: &Secrets,
    ) -> Result<Self> {
        let mut inputs = chain.inputs(gathered);
        let method = Self::new(auth, &mut inputs);
        gathered.hold(secrets.add_tokens_of(&inputs.secrets));
        method
    }

    fn new(auth: &Auth, inputs: &mut Inputs) -> Result<Self> {
        Ok(match auth {
            Auth::None(_) => Self::Sign(Box::new(Headers::default())),
            Auth::Header(it) => Self::Sign(Box::new(header::signer(it, inputs)?)),
            Auth::Basic(it) => Self::Sign(Box::new(basic::signer(it, inputs)?)),
            Auth::AwsSigv4(it) => Self::Sign(Box::new(sigv4::signer(it, inputs)?)),
            Auth::OciSignature(it) => Self::Sign(Box::new(oci::signer(it, inputs)?)),
            Auth::Hmac(it) => Self::Sign(Box::new(signer::signer(it.program(), inputs))),
            Auth::Signer(it) => {
                let program =
                    it.program().map_err(|(key, why)| unusable(format!("{key}: {why}")))?;
                Self::Sign(Box::new(signer::signer(program, inputs)))
            }
            Auth::GoogleServiceAccount(it) => Self::Fetch(google::source(it, inputs)?.into()),
            Auth::Oauth2(it) => Self::Fetch(oauth2::source(it, inputs)?.into()),
            Auth::Login(it) => Self::Fetch(login::source(it, inputs)?.into()),
            _ => return Err(unusable(format!("this Geass lacks the scheme {}", auth.scheme()))),
        })
    }
}

impl Credentials {
    pub(crate) fn new(manifest: &Manifest, config: &ConnectionConfig) -> Result<Self> {
        let given =
            config.credentials.iter().map(|(key, value)| (key.as_str(), value.expose_secret()));
        let command = Command::of(manifest, config);
        let Issued { values: mut all, validity } = match &command {
            Some(command) => command.issue()?,
            None => Issued { values: manifest.check_credentials(given)?, validity: None },
        };
        for (name, derived) in &manifest.derived {
            if let Some(value) = all.get(&derived.from).and_then(|from| derived.values.get(from)) {
                all.insert(name.clone(), value.clone());
            }
        }
        let secrets = Secrets::default();
        let mut fields = all.clone();
        for secret in manifest.credentials.iter().filter(|field| field.secret) {
            // Key files are never sent, so no reply can hold one.
            if let Some(value) = fields.remove(&secret.name).filter(|value| !value.contains('\n')) {
                secrets.add(&value);
            }
        }
        for field in &manifest.credentials {
            let Some(value) = all.get(&field.name) else { continue };
            for (name, value) in field.parts_of(value)? {
                if manifest.part(&name).is_some_and(|part| part.secret) {
                    secrets.add(&value);
                }
                all.insert(name, value);
            }
        }
        let values = Values(all.into_iter().map(|(key, value)| (key, value.into())).collect());
        let auth = manifest
            .auth
            .iter()
            .find(|auth| manifest.inputs_of(auth).all(|name| values.get(name).is_some()));
        let auth = auth.ok_or_else(|| unusable("credential fields are missing"))?;
        let tls = tls::of(manifest, &values, config)?;
        let mut inputs = Inputs { values, fields, secrets };
        let direct =
            manifest.exchanges_for(auth).is_empty().then(|| Method::new(auth, &mut inputs));
        let method = match (direct.transpose()?, command.filter(|_| validity.is_some())) {
            (Some(method), None) => method,
            (_, renewed_by) => Method::Exchange(
                Chain::new(manifest, auth, &mut inputs, config, renewed_by)?.into(),
            ),
        };
        let Inputs { fields, secrets, .. } = inputs;
        Ok(Self { fields, secrets, method, tls, permission: Some(manifest.auth_permission(auth)) })
    }

    pub(crate) fn none(manifest: &Manifest, config: &ConnectionConfig) -> Result<Self> {
        let open = config
            .credentials
            .iter()
            .filter(|(key, _)| !manifest.find_credential(key).is_ok_and(|field| field.secret));
        let fields =
            open.map(|(key, value)| (key.clone(), value.expose_secret().to_owned())).collect();
        let method = Method::Sign(Box::new(Headers::default()));
        let tls = Tls::new(config.ca_bundle.as_deref())?;
        Ok(Self { fields, secrets: Secrets::default(), method, tls, permission: None })
    }

    pub(crate) fn fields(&self) -> &BTreeMap<String, String> {
        &self.fields
    }

    pub(crate) fn permission(&self) -> Option<&String> {
        self.permission.as_ref()
    }

    pub(crate) fn secrets(&self) -> &Secrets {
        &self.secrets
    }

    pub(crate) fn method(&self) -> &Method {
        &self.method
    }

    pub(crate) fn token_cache(&self) -> Option<&TokenCache> {
        match &self.method {
            Method::Sign(_) => None,
            Method::Fetch(source) => Some(&source.cache),
            Method::Exchange(chain) => Some(&chain.cache),
        }
    }

    pub(crate) fn token_endpoints(&self) -> Vec<TokenEndpoint> {
        match &self.method {
            Method::Sign(_) => Vec::new(),
            Method::Fetch(source) => vec![source.url().clone().into()],
            Method::Exchange(chain) => chain.endpoints.clone(),
        }
    }

    pub(crate) fn depends_on_clock(&self) -> bool {
        match &self.method {
            Method::Sign(signer) => signer.depends_on_clock(),
            Method::Fetch(source) => source.depends_on_clock(),
            Method::Exchange(chain) => chain.depends_on_clock(),
        }
    }

    /// Adds the credentials, and gives the request's signature and derived keys.
    pub(crate) fn attach(
        &self,
        request: &mut Request,
        scope: &Scope,
        token: Option<&Token>,
    ) -> Result<Vec<String>> {
        match &self.method {
            Method::Sign(signer) => signer.sign(request, scope),
            _ => token.map_or(Ok(Vec::new()), |token| token.signer.sign(request, scope)),
        }
    }
}
