//! SSH keys, and the command that logs in.

use std::net::Ipv4Addr;
use std::path::Path;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use geass_host::SystemRandom;
use geass_model::cloud_init::{USER, shell_quote};
pub use geass_operator::ssh::KeyPair;

use crate::error::{Error, Kind, Result};

pub fn new_key_pair() -> Result<KeyPair> {
    KeyPair::generate(&SystemRandom).map_err(|why| Error::new(Kind::System, why))
}

/// The keys of a `.pub` file, or of a file with one on each line, without their comments. The error
/// never quotes the text, which may be a private key.
pub fn public_keys(text: &str) -> Result<Vec<String>, String> {
    if text.contains("PRIVATE KEY-----") || text.contains("PuTTY-User-Key-File") {
        return Err("it is a private key; give the public one, which ends in .pub".to_owned());
    }
    if text.contains("BEGIN SSH2 PUBLIC KEY") {
        return Err("it is in the SSH2 format; convert it with `ssh-keygen -i -f FILE`".to_owned());
    }
    let lines = text.lines().map(|line| line.trim_start_matches('\u{feff}').trim()).zip(1_usize..);
    let mut keys = Vec::new();
    for (line, number) in lines.filter(|(line, _)| !line.is_empty() && !line.starts_with('#')) {
        keys.push(public_key(line).ok_or_else(|| {
            format!(
                "line {number} is not a whole OpenSSH public key, such as `ssh-ed25519 AAAA...`"
            )
        })?);
    }
    if keys.is_empty() { Err("it holds no key".to_owned()) } else { Ok(keys) }
}

/// Checks the framing that keys of all algorithms share, so that one which was cut is noticed.
fn public_key(line: &str) -> Option<String> {
    let mut words = line.split_whitespace();
    let (algorithm, encoded) = (words.next()?, words.next()?);
    let blob = STANDARD.decode(encoded).ok()?;
    let (mut rest, mut fields) = (blob.as_slice(), Vec::new());
    while !rest.is_empty() {
        let (length, after) = rest.split_first_chunk()?;
        let (field, after) = after.split_at_checked(u32::from_be_bytes(*length) as usize)?;
        fields.push(field);
        rest = after;
    }
    let least_fields = if algorithm == "ssh-rsa" || algorithm.contains("ecdsa") { 3 } else { 2 };
    (fields.len() >= least_fields && fields.first() == Some(&algorithm.as_bytes()))
        .then(|| format!("{algorithm} {encoded}"))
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
        assert_eq!(why, "it is a private key; give the public one, which ends in .pub");
    }

    #[test]
    fn a_path_is_quoted_for_ssh_and_for_the_shell() {
        assert_eq!(
            command([192, 0, 2, 1].into(), None, Some(Path::new("/o'b 100%/k"))),
            r#"ssh -o 'UserKnownHostsFile="/o'\''b 100%%/k"' -o StrictHostKeyChecking=yes geass@192.0.2.1"#
        );
    }
}
