use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::Template;

/// How the host proves who is calling. Each template names credential fields: `Bearer {token}`.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(
    tag = "scheme",
    rename_all = "kebab-case",
    rename_all_fields(serialize = "camelCase"),
    deny_unknown_fields
)]
#[non_exhaustive]
pub enum Auth {
    /// Nothing is sent. Last in the list, it makes the other ways optional.
    #[non_exhaustive]
    None {},
    /// One header.
    #[non_exhaustive]
    Header {
        /// Its name.
        name: String,
        /// Its value.
        value: Template,
    },
    /// HTTP basic authentication.
    #[non_exhaustive]
    Basic {
        /// The user.
        username: Template,
        /// The password.
        password: Template,
    },
    /// AWS Signature Version 4. Each host names its `service`.
    #[non_exhaustive]
    AwsSigv4 {
        /// The key's id.
        access_key_id: Template,
        /// The key.
        secret_access_key: Template,
        /// Sent when its field is given.
        session_token: Option<Template>,
    },
    /// A bearer token from the OAuth2 client credentials grant.
    #[non_exhaustive]
    Oauth2 {
        /// Where the token comes from.
        token_url: Template,
        /// The client.
        client_id: Template,
        /// Its secret.
        client_secret: Template,
        /// The scope to ask for.
        scope: Option<String>,
    },
    /// A bearer token for a Google service account. It offers the driver the key's `projectId` and
    /// `clientEmail` as fields.
    #[non_exhaustive]
    GoogleServiceAccount {
        /// The JSON key file.
        key: Template,
        /// The scope to ask for.
        scope: String,
    },
    /// Oracle Cloud's request signature.
    #[non_exhaustive]
    OciSignature {
        /// The tenancy's OCID.
        tenancy: Template,
        /// The user's OCID.
        user: Template,
        /// The key's fingerprint.
        fingerprint: Template,
        /// The RSA key, as PEM.
        private_key: Template,
    },
    /// Headers that carry an HMAC over parts of the request.
    #[non_exhaustive]
    Hmac {
        /// The key.
        key: Template,
        /// What is signed. It may name `request.*` parts.
        message: Template,
        /// The hash function.
        #[serde(default)]
        digest: Digest,
        /// How the signature is written.
        #[serde(default)]
        encoding: Encoding,
        /// The headers to send. They may name `request.*` parts and `request.signature`.
        headers: BTreeMap<String, Template>,
    },
    /// A token from a login request.
    #[non_exhaustive]
    Login {
        /// Where the login is posted.
        url: Template,
        /// Its body. Values are escaped for JSON if it starts with a brace, else for a form.
        body: Template,
        /// The reply header that holds the token.
        token_header: Option<String>,
        /// Or the JSON pointer to the token in the reply.
        token_pointer: Option<String>,
        /// The JSON pointer to its lifetime in seconds, or to its end as RFC 3339.
        expiry_pointer: Option<String>,
        /// Its lifetime where the reply does not say.
        lifetime_seconds: Option<u32>,
        /// The headers to send. They may name `login.token`.
        headers: BTreeMap<String, Template>,
    },
}

/// The hash function of an HMAC.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum Digest {
    /// SHA-1, for APIs that know nothing newer.
    Sha1,
    /// SHA-256.
    #[default]
    Sha256,
    /// SHA-512.
    Sha512,
}

/// How a signature is written.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum Encoding {
    /// Lower-case hexadecimal.
    #[default]
    Hex,
    /// Standard base64, padded.
    Base64,
}

const REQUEST_PARTS: &[&str] = &[
    "request.method",
    "request.host",
    "request.path",
    "request.query",
    "request.body",
    "request.bodySha256",
    "request.unixTime",
    "request.date",
    "request.nonce",
    "request.signature",
];

impl Auth {
    /// The scheme's name in a manifest.
    pub fn scheme(&self) -> &'static str {
        match self {
            Self::None {} => "none",
            Self::Header { .. } => "header",
            Self::Basic { .. } => "basic",
            Self::AwsSigv4 { .. } => "aws-sigv4",
            Self::Oauth2 { .. } => "oauth2",
            Self::GoogleServiceAccount { .. } => "google-service-account",
            Self::OciSignature { .. } => "oci-signature",
            Self::Hmac { .. } => "hmac",
            Self::Login { .. } => "login",
        }
    }

    /// The connection's fields that this way cannot do without.
    pub fn needs(&self) -> impl Iterator<Item = &str> {
        let names = self.required_templates().into_iter().flat_map(Template::names);
        names.filter(|name| !self.own_names().contains(name))
    }

    /// Where the credentials are traded for a token, if the manifest chooses that.
    pub fn token_url(&self) -> Option<&Template> {
        match self {
            Self::Oauth2 { token_url: url, .. } | Self::Login { url, .. } => Some(url),
            _ => None,
        }
    }

    /// The names of the headers that the manifest has the host set.
    #[doc(hidden)]
    pub fn header_names(&self) -> Vec<&str> {
        match self {
            Self::Header { name, .. } => vec![name],
            Self::Hmac { headers, .. } | Self::Login { headers, .. } => {
                headers.keys().map(String::as_str).collect()
            }
            _ => Vec::new(),
        }
    }

    /// The placeholders that the scheme fills itself.
    pub(super) fn own_names(&self) -> &'static [&'static str] {
        match self {
            Self::Hmac { .. } => REQUEST_PARTS,
            Self::Login { .. } => &["login.token"],
            _ => &[],
        }
    }

    pub(super) fn templates(&self) -> Vec<&Template> {
        let mut templates = self.required_templates();
        if let Self::AwsSigv4 { session_token, .. } = self {
            templates.extend(session_token);
        }
        templates
    }

    fn required_templates(&self) -> Vec<&Template> {
        match self {
            Self::None {} => Vec::new(),
            Self::Header { value, .. } => vec![value],
            Self::Basic { username, password } => vec![username, password],
            Self::AwsSigv4 { access_key_id, secret_access_key, .. } => {
                vec![access_key_id, secret_access_key]
            }
            Self::Oauth2 { token_url, client_id, client_secret, .. } => {
                vec![token_url, client_id, client_secret]
            }
            Self::GoogleServiceAccount { key, .. } => vec![key],
            Self::OciSignature { tenancy, user, fingerprint, private_key } => {
                vec![tenancy, user, fingerprint, private_key]
            }
            Self::Hmac { key, message, headers, .. } => {
                [key, message].into_iter().chain(headers.values()).collect()
            }
            Self::Login { url, body, headers, .. } => {
                [url, body].into_iter().chain(headers.values()).collect()
            }
        }
    }
}
