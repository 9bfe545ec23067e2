//! Keys that Geass makes, and private keys that users bring.

use geass_host::Random;
use serde::{Deserialize, Serialize};
use ssh_key::private::Ed25519Keypair;
use ssh_key::{Algorithm, LineEnding, PrivateKey};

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

    if text.len() > MAX_KEY_BYTES {
        return Err(format!("it is larger than {MAX_KEY_BYTES} bytes, so it is not a key"));
    }
    let Some((label, rest)) = private_block(text) else { return Err(not_a_key(text).to_owned()) };
    let (body, _) = rest.split_once("-----END").ok_or(DAMAGED)?;
    if label.starts_with("ENCRYPTED") || body.contains("Proc-Type:") {
        return Err(PASSPHRASE.to_owned());
    }
    if label.starts_with("DSA") {
        return Err(OTHER_KIND.to_owned());
    }
    // However it was indented or wrapped on its way here, the decoder gets one plain form.
    let body: String = body.split_whitespace().collect();
    let plain = format!("-----BEGIN {label}-----\n{body}\n-----END {label}-----\n");
    let key = russh::keys::decode_secret_key(&plain, None).map_err(|error| match error {
        russh::keys::Error::KeyIsEncrypted => PASSPHRASE,
        russh::keys::Error::UnknownAlgorithm(_) => OTHER_KIND,
        _ => DAMAGED,
    })?;
    match key.algorithm() {
        Algorithm::Ed25519 | Algorithm::Ecdsa { .. } | Algorithm::Rsa { .. } => Ok(key),
        _ => Err(OTHER_KIND.to_owned()),
    }
}

/// The label of the first private key, and all that follows its BEGIN line.
fn private_block(text: &str) -> Option<(&str, &str)> {
    let blocks = text.split("-----BEGIN ").skip(1);
    blocks.filter_map(|block| block.split_once("-----")).find(|(label, _)| is_private(label))
}

pub(super) fn is_private(label: &str) -> bool {
    label.ends_with("PRIVATE KEY")
}

fn not_a_key(text: &str) -> &'static str {
    if text.contains("PuTTY-User-Key-File") {
        "it is in PuTTY's format; convert it with `puttygen FILE -O private-openssh -o NEW`"
    } else if ["ssh-", "ecdsa-", "PUBLIC KEY"].iter().any(|mark| text.contains(mark)) {
        "it is a public key; give the private one, whose name does not end in .pub"
    } else {
        "it holds no private key, which starts with a line such as -----BEGIN OPENSSH PRIVATE \
         KEY-----"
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
            ("-----BEGIN DSA PRIVATE KEY-----\nAA==\n-----END", "ssh-keygen -t ed25519"),
            ("-----BEGIN OPENSSH PRIVATE KEY-----\nreplace-me\n-----END", "damaged"),
            (&private.repeat(200), "larger than"),
        ] {
            assert!(check_private_key(text).unwrap_err().contains(cause), "{cause}");
        }
    }
}
