//! RSA keys as people have them. All private-key work is ring's, which runs in constant time.

use geass_model::Result;
use ring::rand::SystemRandom;
use ring::signature::{RSA_PKCS1_SHA256, RsaKeyPair};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{PrivateKeyDer, alg_id};

use super::unusable;

pub(super) struct RsaKey(RsaKeyPair);

impl RsaKey {
    /// Reads PKCS#1 or PKCS#8, with any text around the PEM block.
    pub(super) fn parse(what: &str, pem: &str) -> Result<Self> {
        let refuse = |why: &str| unusable(format!("{what} {why}"));
        if pem.contains("ENCRYPTED PRIVATE KEY-----") || pem.contains("Proc-Type: 4,ENCRYPTED") {
            return Err(refuse(
                "has a passphrase; make a copy without one: openssl pkey -in KEY -out COPY",
            ));
        }
        if pem.contains("OPENSSH PRIVATE KEY-----") {
            return Err(refuse("is an SSH key; give the API signing key, which is PEM"));
        }
        if !pem.contains("PRIVATE KEY-----") {
            return Err(refuse(if pem.contains("PUBLIC KEY-----") || pem.starts_with("ssh-") {
                "is a public key; give the private key of the pair"
            } else {
                "is not a PEM private key; give the file's contents, from its BEGIN line to its END line"
            }));
        }
        // A key pasted into YAML or a shell may be indented, or have its line ends written as \n.
        let lines: Vec<&str> =
            pem.lines().flat_map(|line| line.split("\\n")).map(str::trim).collect();
        let pair = match PrivateKeyDer::from_pem_slice(lines.join("\n").as_bytes()) {
            Ok(PrivateKeyDer::Pkcs1(der)) => RsaKeyPair::from_der(der.secret_pkcs1_der()),
            Ok(PrivateKeyDer::Pkcs8(der)) => RsaKeyPair::from_pkcs8(der.secret_pkcs8_der()),
            Ok(_) => return Err(refuse("is not an RSA key; make one of 2048 to 4096 bits")),
            Err(_) => return Err(refuse("is cut off or damaged; copy the whole file again")),
        };
        pair.map(Self)
            .map_err(|why| refuse(&format!("is not an RSA key of 2048 to 4096 bits ({why})")))
    }

    /// The public key as a DER SubjectPublicKeyInfo.
    pub(super) fn public_der(&self) -> Vec<u8> {
        rustls::sign::public_key_to_spki(&alg_id::RSA_ENCRYPTION, self.0.public()).to_vec()
    }

    /// PKCS#1 v1.5 with SHA-256.
    pub(super) fn sign(&self, message: &str) -> Result<Vec<u8>> {
        let mut signature = vec![0; self.0.public().modulus_len()];
        self.0
            .sign(&RSA_PKCS1_SHA256, &SystemRandom::new(), message.as_bytes(), &mut signature)
            .map_err(|_| unusable("the private key is damaged: it cannot sign"))?;
        Ok(signature)
    }
}
