//! A connection's credentials, and the schemes that attach them to requests. Each scheme is one
//! file: it builds a [`Signer`], or a [`TokenSource`] whose tokens are signers.

mod basic;
mod google;
mod grant;
mod header;
mod hmac;
mod jwt;
mod login;
mod oauth2;
mod oci;
mod rsa;
mod scheme;
mod sigv4;
mod token;

use std::collections::BTreeMap;

use geass_model::manifest::Auth;
use geass_model::{Manifest, Result};
use secrecy::{ExposeSecret, SecretString};

use self::header::Headers;
pub(crate) use self::scheme::Scope;
use self::scheme::{Inputs, Signer, Values, unusable};
pub(crate) use self::token::{Token, TokenSource};
use crate::redact::Secrets;
use crate::transport::Request;

pub(crate) struct Credentials {
    /// Those that a driver may read.
    fields: BTreeMap<String, String>,
    secrets: Secrets,
    method: Method,
    /// The permission that sending them in this way needs.
    permission: Option<String>,
}

enum Method {
    Sign(Box<dyn Signer>),
    Fetch(Box<TokenSource>),
}

impl Method {
    fn new(auth: &Auth, inputs: &mut Inputs) -> Result<Self> {
        Ok(match auth {
            Auth::None(_) => Self::Sign(Box::new(Headers::default())),
            Auth::Header(it) => Self::Sign(Box::new(header::signer(it, inputs)?)),
            Auth::Basic(it) => Self::Sign(Box::new(basic::signer(it, inputs)?)),
            Auth::AwsSigv4(it) => Self::Sign(Box::new(sigv4::signer(it, inputs)?)),
            Auth::OciSignature(it) => Self::Sign(Box::new(oci::signer(it, inputs)?)),
            Auth::Hmac(it) => Self::Sign(Box::new(hmac::signer(it, inputs)?)),
            Auth::GoogleServiceAccount(it) => Self::Fetch(google::source(it, inputs)?.into()),
            Auth::Oauth2(it) => Self::Fetch(oauth2::source(it, inputs)?.into()),
            Auth::Login(it) => Self::Fetch(login::source(it, inputs)?.into()),
            _ => return Err(unusable(format!("this Geass lacks the scheme {}", auth.scheme()))),
        })
    }
}

impl Credentials {
    pub(crate) fn new(manifest: &Manifest, given: &BTreeMap<String, SecretString>) -> Result<Self> {
        let given = given.iter().map(|(key, value)| (key.as_str(), value.expose_secret()));
        let mut all = manifest.check_credentials(given)?;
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
        let values = Values(all.into_iter().map(|(key, value)| (key, value.into())).collect());
        let auth =
            manifest.auth.iter().find(|auth| auth.needs().all(|name| values.get(name).is_some()));
        let auth = auth.ok_or_else(|| unusable("credential fields are missing"))?;
        let mut inputs = Inputs { values, fields, secrets };
        let method = Method::new(auth, &mut inputs)?;
        let Inputs { fields, secrets, .. } = inputs;
        Ok(Self { fields, secrets, method, permission: Some(manifest.auth_permission(auth)) })
    }

    pub(crate) fn none(manifest: &Manifest, given: &BTreeMap<String, SecretString>) -> Self {
        let open = given
            .iter()
            .filter(|(key, _)| !manifest.find_credential(key).is_ok_and(|field| field.secret));
        let fields =
            open.map(|(key, value)| (key.clone(), value.expose_secret().to_owned())).collect();
        let method = Method::Sign(Box::new(Headers::default()));
        Self { fields, secrets: Secrets::default(), method, permission: None }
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

    pub(crate) fn token_source(&self) -> Option<&TokenSource> {
        match &self.method {
            Method::Sign(_) => None,
            Method::Fetch(source) => Some(source),
        }
    }

    pub(crate) fn depends_on_clock(&self) -> bool {
        match &self.method {
            Method::Sign(signer) => signer.depends_on_clock(),
            Method::Fetch(source) => source.depends_on_clock(),
        }
    }

    /// Adds the credentials, and gives the request's signature if it has one.
    pub(crate) fn attach(
        &self,
        request: &mut Request,
        scope: &Scope,
        token: Option<&Token>,
    ) -> Result<Option<String>> {
        match &self.method {
            Method::Sign(signer) => signer.sign(request, scope),
            Method::Fetch(_) => token.map_or(Ok(None), |token| token.headers.sign(request, scope)),
        }
    }
}
