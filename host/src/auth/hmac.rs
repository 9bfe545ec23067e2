use std::borrow::Cow;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use geass_model::Result;
use geass_model::manifest::auth::Hmac;
use geass_model::manifest::{Digest, Encoding, Template};
use ring::hmac::{self, Key};

use super::scheme::{Inputs, Scope, Signer, Values, missing, set_header};
use crate::dates::http_date;
use crate::sha256;
use crate::sources::random_array;
use crate::transport::Request;

pub(super) struct HmacKey {
    key: Key,
    scheme: Hmac,
    values: Values,
}

pub(super) fn signer(scheme: &Hmac, Inputs { values, .. }: &Inputs) -> Result<HmacKey> {
    let algorithm = match scheme.digest {
        Digest::Sha1 => hmac::HMAC_SHA1_FOR_LEGACY_USE_ONLY,
        Digest::Sha512 => hmac::HMAC_SHA512,
        _ => hmac::HMAC_SHA256,
    };
    let key = Key::new(algorithm, values.fill(&scheme.key)?.as_bytes());
    Ok(HmacKey { key, scheme: scheme.clone(), values: values.clone() })
}

impl Signer for HmacKey {
    fn sign(&self, request: &mut Request, scope: &Scope) -> Result<Option<String>> {
        let Hmac { message, encoding, headers, .. } = &self.scheme;
        let nonce = hex::encode(random_array::<16>(scope.random));
        let fill = |template: &Template, signature: Option<&str>| {
            let filled = template.fill(|name| {
                Some(match name {
                    "request.method" => Cow::from(request.method.as_str()),
                    "request.host" => request.header("host")?.into(),
                    "request.path" => scope.url.path().into(),
                    "request.query" => scope.url.query().unwrap_or_default().into(),
                    "request.body" => String::from_utf8_lossy(&request.body),
                    "request.bodySha256" => hex::encode(sha256(&request.body)).into(),
                    "request.unixTime" => (scope.now.as_millis() / 1000).to_string().into(),
                    "request.date" => http_date(scope.now).into(),
                    "request.nonce" => nonce.as_str().into(),
                    "request.signature" => signature?.to_owned().into(),
                    field => self.values.get(field)?.into(),
                })
            });
            filled.ok_or_else(|| missing(template))
        };
        let tag = hmac::sign(&self.key, fill(message, None)?.as_bytes());
        let signature =
            if *encoding == Encoding::Base64 { STANDARD.encode(tag) } else { hex::encode(tag) };
        let headers =
            headers.iter().map(|(name, value)| Ok((name, fill(value, Some(&signature))?)));
        for (name, value) in headers.collect::<Result<Vec<_>>>()? {
            set_header(request, name, value)?;
        }
        Ok(Some(signature))
    }
}
