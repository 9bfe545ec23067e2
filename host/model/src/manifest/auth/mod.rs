//! The `[[auth]]` tables of a manifest, one struct for each scheme.

mod basic;
mod digest;
#[allow(missing_docs, reason = "only the host uses it")]
mod expression;
mod google;
mod header;
mod hmac;
mod login;
mod none;
mod oauth2;
mod oci;
mod scheme;
mod signer;
mod sigv4;

/// Signers as the host runs them.
#[doc(hidden)]
pub mod program {
    pub use super::expression::{Expression, Function, Items, Part, format_time};
    pub use super::signer::{Output, Place, Program};
}

use serde::{Deserialize, Serialize};

pub use self::digest::{Digest, Encoding};
use self::scheme::{Rules, Scheme};
pub use self::signer::Additions;
pub(super) use self::signer::BODY;
use super::Template;

macro_rules! schemes {
    ($($name:literal => $variant:ident($module:ident::$scheme:ident),)*) => {
        $(pub use self::$module::$scheme;)*

        /// How the host proves who is calling. Each template names credential fields: `Bearer {token}`.
        #[derive(Clone, Debug, Serialize, Deserialize)]
        #[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
        #[serde(tag = "scheme")]
        #[non_exhaustive]
        pub enum Auth {
            $(#[doc = concat!("The scheme `", $name, "`.")] #[serde(rename = $name)] $variant($scheme),)*
        }

        impl Auth {
            /// The scheme's name in a manifest.
            pub fn scheme(&self) -> &'static str {
                match self { $(Self::$variant(_) => $name,)* }
            }

            pub(super) fn rules(&self) -> Rules<'_> {
                match self { $(Self::$variant(scheme) => scheme.rules(),)* }
            }
        }
    };
}

schemes! {
    "none" => None(none::NoAuth),
    "header" => Header(header::Header),
    "basic" => Basic(basic::Basic),
    "aws-sigv4" => AwsSigv4(sigv4::AwsSigv4),
    "oauth2" => Oauth2(oauth2::Oauth2),
    "google-service-account" => GoogleServiceAccount(google::GoogleServiceAccount),
    "oci-signature" => OciSignature(oci::OciSignature),
    "hmac" => Hmac(hmac::Hmac),
    "signer" => Signer(signer::Signer),
    "login" => Login(login::Login),
}

impl Auth {
    /// The connection's fields that this way cannot do without.
    pub fn needs(&self) -> impl Iterator<Item = &str> {
        let Rules { required, own_names, fields, .. } = self.rules();
        required
            .into_iter()
            .flat_map(Template::names)
            .chain(fields)
            .filter(|name| !own_names.contains(name))
    }

    /// Where the credentials are traded for a token, if the manifest chooses that.
    pub fn token_url(&self) -> Option<&Template> {
        self.rules().token_url
    }

    /// The names of the headers that the manifest has the host set.
    #[doc(hidden)]
    pub fn header_names(&self) -> Vec<&str> {
        self.rules().headers
    }

    /// Every placeholder that the scheme does not fill itself.
    #[doc(hidden)]
    pub fn names(&self) -> impl Iterator<Item = &str> {
        self.needs().chain(self.rules().optional.into_iter().flat_map(Template::names))
    }

    /// The names of the query and form parameters that the manifest has the host set.
    #[doc(hidden)]
    pub fn parameter_names(&self) -> Vec<&str> {
        self.rules().parameters
    }

    pub(super) fn templates(&self) -> Vec<&Template> {
        [self.rules().required, self.rules().optional].concat()
    }
}
