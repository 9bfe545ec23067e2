//! SSH keys, and the command that logs in.

use std::net::Ipv4Addr;
use std::path::Path;

use geass_host::SystemRandom;
use geass_model::clean_text;
use geass_model::cloud_init::{USER, shell_quote};
pub use geass_operator::ssh::KeyPair;
use ssh_key::Algorithm::{Dsa, Ecdsa, Ed25519, Rsa, SkEcdsaSha2NistP256, SkEd25519};
use ssh_key::encoding::{self, Decode, Decoder};
use ssh_key::{Certificate, PublicKey};

use crate::error::{Error, Kind, Result};

pub fn new_key_pair() -> Result<KeyPair> {
    KeyPair::generate(&SystemRandom).map_err(|why| Error::new(Kind::System, why))
}

/// The keys of a `.pub` file, or of a file with one on each line, without their comments. The error
/// never quotes the text, which may be a private key.
pub fn public_keys(text: &str) -> Result<Vec<String>, String> {
    let lines = text.lines().map(clean_text).zip(1_usize..);
    let mut keys = Vec::new();
    for (line, number) in lines.filter(|(line, _)| !line.is_empty() && !line.starts_with('#')) {
        keys.push(public_key(&line).ok_or_else(|| {
            format!(
                "line {number} is not a whole OpenSSH public key, such as `ssh-ed25519 AAAA...`. \
                 Give the .pub file, not the private key; `ssh-keygen -i -f FILE` converts the SSH2 format"
            )
        })?);
    }
    if keys.is_empty() { Err("it holds no key".to_owned()) } else { Ok(keys) }
}

fn public_key(line: &str) -> Option<String> {
    let mut words = line.split_whitespace();
    let (algorithm, encoded) = (words.next()?, words.next()?);
    let key = format!("{algorithm} {encoded}");
    let is_whole = match algorithm.parse() {
        Ok(Dsa | Rsa { .. } | Ecdsa { .. } | Ed25519 | SkEcdsaSha2NistP256 | SkEd25519) => {
            PublicKey::from_openssh(&key).is_ok()
        }
        _ => {
            Certificate::from_openssh(&key).is_ok()
                || is_framed(algorithm, encoded).unwrap_or(false)
        }
    };
    is_whole.then_some(key)
}

/// The library lacks some algorithms. Every key is its algorithm's name and then whole fields.
fn is_framed(algorithm: &str, encoded: &str) -> encoding::Result<bool> {
    let mut fields = Decoder::from_base64(encoded)?;
    let is_named = String::decode(&mut fields)? == algorithm && !fields.is_finished();
    while !fields.is_finished() {
        fields.drain_prefixed()?;
    }
    Ok(is_named)
}

/// The `ssh` command for a machine, ready to paste into a shell.
pub fn command(address: Ipv4Addr, identity: Option<&Path>, known_hosts: Option<&Path>) -> String {
    let mut options = Vec::new();
    if let Some(path) = identity {
        options.extend([file_option("IdentityFile", path), "IdentitiesOnly=yes".to_owned()]);
    }
    if let Some(path) = known_hosts {
        options.push(file_option("UserKnownHostsFile", path));
        options.push("StrictHostKeyChecking=yes".to_owned());
    }
    let options = options.iter().map(|option| format!("-o {} ", shell_quote(option)));
    format!("ssh {}{USER}@{address}", options.collect::<String>())
}

/// After the shell, ssh splits a value at blanks and expands its `%`.
fn file_option(name: &str, path: &Path) -> String {
    let path = path.to_string_lossy().replace('%', "%%");
    if !path.contains([' ', '\t', '"', '\'', '\\', '#']) {
        return format!("{name}={path}");
    }
    format!("{name}=\"{}\"", path.replace('\\', "\\\\").replace('"', "\\\""))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_key_that_was_cut_anywhere_is_refused() {
        let key = new_key_pair().unwrap().public;
        assert_eq!(public_keys(&format!("# mine\n\n  {key}\tme@é \n")), Ok(vec![key.clone()]));
        for length in 0..key.len() {
            assert!(public_keys(&key[..length]).is_err(), "{length}");
        }
    }

    #[test]
    fn a_private_key_is_refused_unquoted() {
        let why = public_keys(&new_key_pair().unwrap().private).unwrap_err();
        assert!(why.contains("not the private key") && !why.contains("BEGIN"), "{why}");
    }

    #[test]
    fn a_path_is_quoted_for_ssh_and_for_the_shell() {
        assert_eq!(
            command([192, 0, 2, 1].into(), None, Some(Path::new("/o'b 100%/k"))),
            r#"ssh -o 'UserKnownHostsFile="/o'\''b 100%%/k"' -o StrictHostKeyChecking=yes geass@192.0.2.1"#
        );
    }
}
