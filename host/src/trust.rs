use std::path::{Path, PathBuf};

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use geass_model::{Error, ErrorKind, Result, decode_text};
use ring::signature::{ECDSA_P256_SHA256_ASN1, UnparsedPublicKey};
use serde_json::Value;

use crate::{DriverFile, pem, sha256};

/// What every DER public key on P-256 starts with, before its uncompressed point.
const P256_PREFIX: &[u8] = b"\x30\x59\x30\x13\x06\x07\x2a\x86\x48\xce\x3d\x02\x01\x06\x08\x2a\x86\x48\xce\x3d\x03\x01\x07\x03\x42\x00";
const MAX_SIGNATURE_BYTES: usize = 72;
const BUNDLE_TYPE: &str = "application/vnd.dev.sigstore.bundle";

/// An ECDSA P-256 public key whose owner may sign drivers.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct TrustedKey(Vec<u8>);

impl TrustedKey {
    /// Reads a PEM `PUBLIC KEY`, as `cosign generate-key-pair` and `openssl pkey -pubout` write it.
    pub fn from_pem(pem: &str) -> Result<Self> {
        let blocks = pem::blocks(pem).unwrap_or_default();
        if blocks.iter().any(|block| block.tag().ends_with("PRIVATE KEY")) {
            return Err(Error::invalid(
                "it is a private key; give the public one: openssl pkey -in KEY -pubout",
            ));
        }
        let key = blocks.iter().find(|block| block.tag() == "PUBLIC KEY");
        let key =
            key.ok_or_else(|| Error::invalid("it is not PEM with a BEGIN PUBLIC KEY block"))?;
        match key.contents().strip_prefix(P256_PREFIX) {
            Some(point) if point.len() == 65 => Ok(Self(point.to_vec())),
            _ => Err(Error::invalid(
                "it is not an ECDSA P-256 key, the only kind that signs drivers",
            )),
        }
    }

    /// 16 hexadecimal digits that tell it from other keys.
    pub fn id(&self) -> String {
        hex::encode(sha256([P256_PREFIX, &self.0].concat())).chars().take(16).collect()
    }
}

/// A detached ECDSA P-256 signature over the SHA-256 of a whole component.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Signature(Vec<u8>);

impl Signature {
    /// How much of a signature's file to read. A bundle can hold certificates and a log's proofs.
    pub const MAX_FILE_BYTES: u64 = 256 * 1024;

    /// The signature's file beside a component's: `FILE.sig`, or else `FILE.sigstore.json`.
    pub fn file_beside(component: &Path) -> Option<PathBuf> {
        let candidates = ["sig", "sigstore.json"].map(|end| component.with_added_extension(end));
        candidates.into_iter().find(|path| path.exists())
    }

    /// Reads DER, as `openssl dgst -sha256 -sign` writes it, or what `cosign sign-blob` writes: base64
    /// or a bundle. Only the signature is taken from a bundle, never a key or a certificate.
    pub fn parse(bytes: &[u8]) -> Result<Self> {
        let is_der = |der: &[u8]| {
            der.len() <= MAX_SIGNATURE_BYTES
                && matches!(der, [0x30, length, rest @ ..] if rest.len() == usize::from(*length))
        };
        if is_der(bytes) {
            return Ok(Self(bytes.to_vec()));
        }
        let mut text = decode_text(bytes).unwrap_or_default();
        if text.trim_start().starts_with('{') {
            text = signature_of_bundle(&text)?;
        }
        text.retain(|c| !c.is_whitespace());
        STANDARD.decode(text).ok().filter(|der| is_der(der)).map(Self).ok_or_else(|| {
            Error::invalid("it is not an ECDSA P-256 signature, in DER, base64 or a bundle; sign with `openssl dgst -sha256 -sign` or `cosign sign-blob`")
        })
    }

    /// The form in which it is stored and published.
    pub fn to_base64(&self) -> String {
        STANDARD.encode(&self.0)
    }
}

/// The base64 signature in a Sigstore bundle, or in the one that cosign wrote before version 3.
fn signature_of_bundle(text: &str) -> Result<String> {
    let refuse = |why: &str| {
        Error::invalid(format!("{why}; sign with `cosign sign-blob --key KEY --bundle FILE`"))
    };
    let bundle: Value = serde_json::from_str(text)
        .map_err(|error| refuse(&format!("it is not a whole bundle ({error})")))?;
    let is_sigstore = bundle["mediaType"].as_str().is_some_and(|it| it.starts_with(BUNDLE_TYPE));
    let signature = match is_sigstore {
        true if bundle.get("dsseEnvelope").is_some() => {
            return Err(refuse("it is an attestation, not a signature of the component"));
        }
        true => &bundle["messageSignature"]["signature"],
        false => &bundle["base64Signature"],
    };
    signature
        .as_str()
        .map(str::to_owned)
        .ok_or_else(|| refuse("it is JSON that holds no signature"))
}

impl DriverFile {
    /// The key that signed it. With no keys, any driver passes and the answer is `None`; with some, a
    /// driver that is unsigned, altered or signed by another key is `denied`.
    pub fn check_signature<'a>(
        &self,
        signature: Option<&Signature>,
        keys: &'a [TrustedKey],
    ) -> Result<Option<&'a TrustedKey>> {
        let refuse = |why: &str| {
            Error::new(ErrorKind::Denied, format!("the {} driver {why}", self.manifest().id))
        };
        if keys.is_empty() {
            return Ok(None);
        }
        let signature = signature
            .ok_or_else(|| refuse("is not signed, and only signed drivers are trusted here"))?;
        let signed = |key: &&TrustedKey| {
            UnparsedPublicKey::new(&ECDSA_P256_SHA256_ASN1, &key.0)
                .verify(self.bytes(), &signature.0)
                .is_ok()
        };
        let key = keys.iter().find(signed);
        key.map(Some)
            .ok_or_else(|| refuse("was altered after it was signed, or no trusted key signed it"))
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    const DER: [u8; 8] = [0x30, 6, 2, 1, 1, 2, 1, 2];

    fn bundle(content: &str) -> String {
        let media_type = format!("{BUNDLE_TYPE}.v0.3+json");
        format!(
            "{:#}",
            json!({ "mediaType": media_type, content: { "signature": STANDARD.encode(DER) } })
        )
    }

    #[test]
    fn a_bundle_is_read_however_it_was_saved() {
        let text = format!("\u{feff}{}", bundle("messageSignature").replace('\n', "\r\n"));
        let utf16 = Vec::from_iter(text.encode_utf16().flat_map(u16::to_le_bytes));
        let older = json!({ "base64Signature": STANDARD.encode(DER) }).to_string();
        for bytes in [text.as_bytes(), &utf16, older.as_bytes()] {
            assert_eq!(Signature::parse(bytes).unwrap(), Signature(DER.into()));
        }
    }

    #[test]
    fn other_json_is_refused_with_the_reason() {
        for (text, why) in [
            (&*bundle("dsseEnvelope"), "an attestation"),
            (&*bundle("other"), "holds no signature"),
            (&bundle("messageSignature")[..40], "not a whole bundle"),
        ] {
            let error = Signature::parse(text.as_bytes()).unwrap_err();
            assert!(error.message.contains(why), "{error}");
        }
    }
}
