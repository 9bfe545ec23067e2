//! A connection's credentials, and the schemes that attach them to requests.

mod google;
mod hmac;
mod login;
mod oci;
mod rsa;
mod sigv4;
mod token;

use std::collections::BTreeMap;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use geass_model::manifest::{Auth, Template};
use geass_model::{Error, ErrorKind, Manifest, Result, Timestamp};
use secrecy::{ExposeSecret, SecretString};
use url::Url;

pub(crate) use self::token::{Token, TokenSource};
use crate::Random;
use crate::redact::Secrets;
use crate::transport::Request;

pub(crate) struct Credentials {
    /// Those that a driver may read.
    fields: BTreeMap<String, String>,
    secrets: Secrets,
    scheme: Scheme,
    /// The permission that sending them in this way needs.
    permission: Option<String>,
}

enum Scheme {
    None,
    Header(String, SecretString),
    Sigv4(sigv4::Signer),
    Oci(oci::Signer),
    Hmac(hmac::Signer),
    Token(Box<TokenSource>),
}

/// What a signature covers beyond the request.
pub(crate) struct Scope<'a> {
    pub url: &'a Url,
    pub region: Option<&'a str>,
    pub service: Option<&'a str>,
    pub now: Timestamp,
    pub random: &'a dyn Random,
}

/// Every field of a connection, the secret ones too.
#[derive(Clone)]
struct Values(BTreeMap<String, SecretString>);

impl Values {
    fn get(&self, name: &str) -> Option<&str> {
        self.0.get(name).map(ExposeSecret::expose_secret)
    }

    fn fill(&self, template: &Template) -> Result<String> {
        template.fill(|name| self.get(name)).ok_or_else(|| missing(template))
    }
}

fn missing(template: &Template) -> Error {
    unusable(format!("a field of {template} is missing"))
}

fn unusable(message: impl Into<String>) -> Error {
    Error::new(ErrorKind::Credentials, message)
}

fn set_header(request: &mut Request, name: &str, value: String) -> Result<()> {
    check_header(name, &value)?;
    request.headers.push((name.to_ascii_lowercase(), value));
    Ok(())
}

fn check_header(name: &str, value: &str) -> Result<()> {
    if value.chars().all(|c| c.is_ascii() && !c.is_ascii_control()) {
        return Ok(());
    }
    Err(unusable(format!(
        "the credentials hold a character that the {name} header cannot carry; copy them again as plain text"
    )))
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
        let auth = auth.ok_or_else(|| unusable("the credentials fit no way to authenticate"))?;
        let scheme = Scheme::new(auth, &values, &mut fields, &secrets)?;
        Ok(Self { fields, secrets, scheme, permission: Some(manifest.auth_permission(auth)) })
    }

    pub(crate) fn none(manifest: &Manifest, given: &BTreeMap<String, SecretString>) -> Self {
        let open = given
            .iter()
            .filter(|(key, _)| !manifest.find_credential(key).is_ok_and(|field| field.secret));
        let fields =
            open.map(|(key, value)| (key.clone(), value.expose_secret().to_owned())).collect();
        Self { fields, secrets: Secrets::default(), scheme: Scheme::None, permission: None }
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
        match &self.scheme {
            Scheme::Token(source) => Some(source),
            _ => None,
        }
    }

    pub(crate) fn depends_on_clock(&self) -> bool {
        match &self.scheme {
            Scheme::None | Scheme::Header(..) => false,
            Scheme::Sigv4(_) | Scheme::Oci(_) | Scheme::Hmac(_) => true,
            Scheme::Token(source) => source.depends_on_clock(),
        }
    }

    /// Adds the credentials. It gives the request's signature, if it has one, which no reply may
    /// show the driver either.
    pub(crate) fn attach(
        &self,
        request: &mut Request,
        scope: &Scope,
        token: Option<&Token>,
    ) -> Result<Option<String>> {
        match &self.scheme {
            Scheme::None => {}
            Scheme::Header(name, value) => set_header(request, name, value.expose_secret().into())?,
            Scheme::Sigv4(signer) => return signer.sign(request, scope).map(Some),
            Scheme::Oci(signer) => return signer.sign(request, scope).map(Some),
            Scheme::Hmac(signer) => return signer.sign(request, scope).map(Some),
            Scheme::Token(_) => token.iter().try_for_each(|token| token.attach(request))?,
        }
        Ok(None)
    }
}

impl Scheme {
    fn new(
        auth: &Auth,
        values: &Values,
        fields: &mut BTreeMap<String, String>,
        secrets: &Secrets,
    ) -> Result<Self> {
        let token = |source| Self::Token(Box::new(source));
        Ok(match auth {
            Auth::None { .. } => Self::None,
            Auth::Header { name, value, .. } => {
                let value = values.fill(value)?;
                check_header(name, &value)?;
                Self::Header(name.clone(), value.into())
            }
            Auth::Basic { username, password, .. } => {
                let username = values.fill(username)?;
                if username.contains(':') {
                    return Err(unusable(
                        "the user name must not hold a colon; give the password apart",
                    ));
                }
                let pair = STANDARD.encode(format!("{username}:{}", values.fill(password)?));
                secrets.add(&pair);
                Self::Header("authorization".into(), format!("Basic {pair}").into())
            }
            Auth::AwsSigv4 { access_key_id, secret_access_key, session_token, .. } => {
                Self::Sigv4(sigv4::Signer::new(
                    values.fill(access_key_id)?,
                    values.fill(secret_access_key)?,
                    session_token.as_ref().and_then(|token| values.fill(token).ok()),
                )?)
            }
            Auth::OciSignature { tenancy, user, fingerprint, private_key, .. } => {
                Self::Oci(oci::Signer::new(
                    &values.fill(tenancy)?,
                    &values.fill(user)?,
                    &values.fill(fingerprint)?,
                    &values.fill(private_key)?,
                )?)
            }
            Auth::Hmac { key, message, digest, encoding, headers, .. } => {
                Self::Hmac(hmac::Signer {
                    key: hmac::key(*digest, &values.fill(key)?),
                    message: message.clone(),
                    encoding: *encoding,
                    headers: headers.clone(),
                    values: values.clone(),
                })
            }
            Auth::GoogleServiceAccount { key, scope, .. } => {
                let account = google::ServiceAccount::parse(&values.fill(key)?, scope)?;
                fields.extend(account.fields());
                token(TokenSource::google(account)?)
            }
            Auth::Oauth2 { token_url, client_id, client_secret, scope, .. } => {
                let login = login::Login::oauth2(
                    &values.fill(client_id)?,
                    &values.fill(client_secret)?,
                    scope.as_deref(),
                );
                token(TokenSource::login(token_url, fields, login)?)
            }
            Auth::Login { url, .. } => {
                token(TokenSource::login(url, fields, login::Login::custom(auth, values)?)?)
            }
            _ => return Err(unusable(format!("this Geass lacks the scheme {}", auth.scheme()))),
        })
    }
}
