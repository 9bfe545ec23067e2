//! RSA keys as people have them. All private-key work is ring's, which runs in constant time.

use geass_model::Result;
use ring::rand::SystemRandom;
use ring::signature::{RSA_PKCS1_SHA256, RsaKeyPair};
use rustls::pki_types::alg_id;

use super::scheme::unusable;
use crate::pem::{self, KeyError};

pub(super) struct RsaKey(RsaKeyPair);

impl RsaKey {
    /// Reads PKCS#1 or PKCS#8, with any text around the PEM block.
    pub(super) fn parse(what: &str, pem: &str) -> Result<Self> {
        let refuse = |why: &str| unusable(format!("{what} {why}"));
        let key = pem::private_key(pem).map_err(|error| {
            refuse(match error {
                KeyError::Damaged => "is cut off or damaged; copy the whole file again",
                KeyError::Encrypted => {
                    "has a passphrase; make a copy without one: openssl pkey -in KEY -out COPY"
                }
                KeyError::Public => "is a public key; give the private key of the pair",
                KeyError::Missing => {
                    "is not a PEM private key; give the file's contents, from its BEGIN line to its END line"
                }
            })
        })?;
        let pair = match key.tag() {
            "RSA PRIVATE KEY" => RsaKeyPair::from_der(key.contents()),
            "PRIVATE KEY" => RsaKeyPair::from_pkcs8(key.contents()),
            "OPENSSH PRIVATE KEY" => {
                return Err(refuse("is an SSH key; give the API signing key, which is PEM"));
            }
            _ => return Err(refuse("is not an RSA key; make one of 2048 to 4096 bits")),
        };
        pair.map(Self)
            .map_err(|why| refuse(&format!("is not an RSA key of 2048 to 4096 bits ({why})")))
    }

    /// The public key as a DER SubjectPublicKeyInfo.
    pub(super) fn public_der(&self) -> Vec<u8> {
        rustls::sign::public_key_to_spki(&alg_id::RSA_ENCRYPTION, self.0.public()).to_vec()
    }

    /// PKCS#1 v1.5 with SHA-256.
    pub(super) fn signature(&self, message: impl AsRef<[u8]>) -> Result<Vec<u8>> {
        let mut signature = vec![0; self.0.public().modulus_len()];
        self.0
            .sign(&RSA_PKCS1_SHA256, &SystemRandom::new(), message.as_ref(), &mut signature)
            .map_err(|_| unusable("the private key is damaged: it cannot sign"))?;
        Ok(signature)
    }
}
