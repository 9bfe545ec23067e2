//! Keys that Geass makes, and private keys that users bring.

use geass_host::Random;
use geass_host::pem::{self, KeyError};
use ring::hmac;
use serde::{Deserialize, Serialize};
use ssh_key::private::Ed25519Keypair;
use ssh_key::{Algorithm, Fingerprint, HashAlg, LineEnding, PrivateKey, PublicKey};

/// An RSA key of 16,384 bits takes 13 KB.
const MAX_KEY_BYTES: usize = 64 * 1024;

/// An Ed25519 key in OpenSSH's formats.
#[derive(Clone, Serialize, Deserialize)]
pub struct KeyPair {
    pub private: String,
    pub public: String,
}

impl KeyPair {
    pub fn generate(random: &dyn Random) -> Result<Self, String> {
        let mut seed = [0; 32];
        random.fill(&mut seed);
        Self::from_seed(seed)
    }

    /// The same key for the same `context`, which nobody can compute without this private key.
    pub(super) fn derive(&self, context: &str) -> Result<Self, String> {
        let key = hmac::Key::new(hmac::HMAC_SHA256, self.private.trim().as_bytes());
        let mut seed = [0; 32];
        seed.copy_from_slice(hmac::sign(&key, context.as_bytes()).as_ref());
        Self::from_seed(seed)
    }

    fn from_seed(seed: [u8; 32]) -> Result<Self, String> {
        Self::encode(&Ed25519Keypair::from_seed(&seed).into())
            .map_err(|error| format!("cannot make an SSH key: {error}"))
    }

    pub fn from_private(text: &str) -> Option<Self> {
        Self::encode(&parse_private_key(text).ok()?).ok()
    }

    fn encode(key: &PrivateKey) -> ssh_key::Result<Self> {
        let private = key.to_openssh(LineEnding::LF)?.to_string();
        Ok(Self { private, public: key.public_key().to_openssh()? })
    }
}

/// Of a public key in OpenSSH's format, as `ssh-keygen -l` prints it.
pub fn fingerprint(public: &str) -> Option<String> {
    Some(PublicKey::from_openssh(public.trim()).ok()?.fingerprint(HashAlg::Sha256).to_string())
}

/// Takes a whole line of `ssh-keygen -l` too.
pub fn parse_fingerprint(text: &str) -> Result<String, String> {
    let found = text.split_whitespace().find_map(|word| word.trim_end_matches('=').parse().ok());
    found.filter(|it: &Fingerprint| it.is_sha256()).map(|it| it.to_string()).ok_or_else(|| {
        "write the fingerprint as SHA256:..., as `ssh-keygen -lf /etc/ssh/ssh_host_ed25519_key.pub` \
         prints it on the server"
            .to_owned()
    })
}

/// Whether Geass can log in with the key in this file. The error never quotes it.
pub fn check_private_key(text: &str) -> Result<(), String> {
    parse_private_key(text).map(drop)
}

pub(super) fn parse_private_key(text: &str) -> Result<PrivateKey, String> {
    const PASSPHRASE: &str = "the key is passphrase protected; make one without, or take it off \
                              a copy with `ssh-keygen -p -N '' -f FILE`";
    const OTHER_KIND: &str =
        "it is not an Ed25519, ECDSA or RSA key; make one with `ssh-keygen -t ed25519`";
    const DAMAGED: &str = "the key is damaged; copy the whole file again, from BEGIN to END";
    const PUBLIC: &str =
        "it is a public key; give the private one, whose name does not end in .pub";
    const MISSING: &str = "it holds no private key in OpenSSH or PEM format; convert a PuTTY key \
                           with `puttygen FILE -O private-openssh -o NEW`";

    if text.len() > MAX_KEY_BYTES {
        return Err(format!("it is larger than {MAX_KEY_BYTES} bytes, so it is not a key"));
    }
    let block = pem::private_key(text).map_err(|error| match error {
        KeyError::Damaged => DAMAGED,
        KeyError::Encrypted => PASSPHRASE,
        KeyError::Missing if PublicKey::from_openssh(text.trim()).is_err() => MISSING,
        KeyError::Missing | KeyError::Public => PUBLIC,
    })?;
    // `ssh-key` reads only OpenSSH's own format; russh adds PKCS#1, PKCS#8 and SEC1 to it.
    let key =
        russh::keys::decode_secret_key(&block.to_string(), None).map_err(|error| match error {
            _ if block.tag() == "DSA PRIVATE KEY" => OTHER_KIND,
            russh::keys::Error::KeyIsEncrypted => PASSPHRASE,
            russh::keys::Error::UnknownAlgorithm(_) => OTHER_KIND,
            _ => DAMAGED,
        })?;
    match key.algorithm() {
        Algorithm::Ed25519 | Algorithm::Ecdsa { .. } | Algorithm::Rsa { .. } => Ok(key),
        _ => Err(OTHER_KIND.to_owned()),
    }
}

#[cfg(test)]
mod tests {
    use geass_host::SystemRandom;

    use super::*;

    #[test]
    fn a_key_is_read_however_it_was_saved() {
        let KeyPair { private, public } = KeyPair::generate(&SystemRandom).unwrap();
        for saved in [
            format!("\u{feff}{}", private.replace('\n', "\r\n")),
            private.trim_end().to_owned(),
            private.replace('\n', "\n    "),
            private.replace('\n', " "),
            private.replace('\n', "\n\n"),
            format!("my key\n\n{private}\n\n"),
        ] {
            assert_eq!(KeyPair::from_private(&saved).unwrap().public, public);
        }
    }

    #[test]
    fn what_is_no_key_is_refused_with_the_cure_and_never_quoted() {
        let KeyPair { private, public } = KeyPair::generate(&SystemRandom).unwrap();
        for length in 0..private.rfind("-----END").unwrap() {
            let why = check_private_key(&private[..length]).unwrap_err();
            assert!(why.contains("no private key") || why.contains("damaged"), "{why}");
        }
        for (text, cause) in [
            (public.as_str(), "it is a public key"),
            ("PuTTY-User-Key-File-3: ssh-ed25519", "puttygen"),
            (
                "-----BEGIN DSA PRIVATE KEY-----\nAA==\n-----END DSA PRIVATE KEY-----",
                "ssh-keygen -t ed25519",
            ),
            ("-----BEGIN OPENSSH PRIVATE KEY-----\nreplace-me\n-----END", "damaged"),
            (&private.repeat(200), "larger than"),
        ] {
            assert!(check_private_key(text).unwrap_err().contains(cause), "{cause}");
        }
    }
}
