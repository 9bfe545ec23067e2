//! The `known_hosts` format, as `ssh-keyscan` prints it.

use std::net::IpAddr;

use geass_model::clean_text;
use ring::hmac;
use ssh_key::PublicKey;
use ssh_key::known_hosts::{self, HostPatterns};

/// As much as a Secret holds.
const MAX_BYTES: usize = 1024 * 1024;
const MAX_NAME_BYTES: usize = 300;
/// Of SHA-1 in base64.
const HASH_CHARS: usize = 28;

/// Whether Geass can use this file. A line that it cannot honour is an error, never skipped.
pub fn check_known_hosts(text: &str) -> Result<(), String> {
    KnownHosts::parse(text).map(drop)
}

/// Whether the file has a key for that address.
pub fn is_known_host(text: &str, host: &str, port: u16) -> bool {
    KnownHosts::parse(text).is_ok_and(|file| !file.keys_of(host, port).is_empty())
}

pub(super) struct KnownHosts(Vec<Entry>);

struct Entry {
    /// Patterns are in lower case, with OpenSSH's `*`, `?` and `!`.
    hosts: HostPatterns,
    key: PublicKey,
}

impl KnownHosts {
    /// An error never quotes the text, which may be a private key in the wrong place.
    pub fn parse(text: &str) -> Result<Self, String> {
        if text.len() > MAX_BYTES {
            return Err(format!("known_hosts is larger than {MAX_BYTES} bytes"));
        }
        let entries = (text.lines().map(clean_text).zip(1_usize..))
            .filter(|(line, _)| !line.is_empty() && !line.starts_with('#'))
            .map(|(line, number)| {
                Entry::parse(&line).map_err(|why| format!("known_hosts line {number} {why}"))
            })
            .collect::<Result<Vec<_>, _>>()?;
        if entries.is_empty() {
            return Err("known_hosts has no host keys; fill it with `ssh-keyscan HOST`".to_owned());
        }
        Ok(Self(entries))
    }

    pub fn keys_of(&self, host: &str, port: u16) -> Vec<PublicKey> {
        let name = plain_name(&format!("[{host}]:{port}"));
        self.0.iter().filter(|entry| entry.covers(&name)).map(|entry| entry.key.clone()).collect()
    }
}

impl Entry {
    fn parse(line: &str) -> Result<Self, &'static str> {
        const INVALID: &str =
            "is not valid: it must be a host, a key type and the key, as `ssh-keyscan HOST` prints";
        let entry: known_hosts::Entry = line.parse().map_err(|_| INVALID)?;
        if entry.marker().is_some() {
            return Err("has an @ marker, which is not supported; list each host's own key");
        }
        let mut hosts = entry.host_patterns().clone();
        if let HostPatterns::Patterns(names) = &mut hosts {
            if names.iter().any(|name| name.is_empty() || name.len() > MAX_NAME_BYTES) {
                return Err(INVALID);
            }
            names.iter_mut().for_each(|name| *name = plain_name(name));
        } else if line.split(['|', ' ', '\t']).nth(3).is_none_or(|hash| hash.len() != HASH_CHARS) {
            // The parser pads a hash that was cut short, and that would match no host.
            return Err(INVALID);
        }
        Ok(Self { hosts, key: entry.into() })
    }

    fn covers(&self, name: &str) -> bool {
        match &self.hosts {
            HostPatterns::Patterns(patterns) => {
                let mut denials = patterns.iter().filter_map(|pattern| pattern.strip_prefix('!'));
                !denials.any(|pattern| matches(&plain_name(pattern), name))
                    && patterns.iter().any(|pattern| matches(pattern, name))
            }
            HostPatterns::HashedName { salt, hash } => {
                let key = hmac::Key::new(hmac::HMAC_SHA1_FOR_LEGACY_USE_ONLY, salt);
                hmac::verify(&key, name.as_bytes(), hash).is_ok()
            }
        }
    }
}

/// One spelling for each address: `host` on port 22, and `[host]:port` on any other.
fn plain_name(name: &str) -> String {
    let bracketed = name.strip_prefix('[').and_then(|rest| rest.rsplit_once("]:"));
    let (host, port) = bracketed.unwrap_or((name, "22"));
    let host = host.parse::<IpAddr>().map_or_else(|_| host.to_lowercase(), |ip| ip.to_string());
    if port == "22" { host } else { format!("[{host}]:{port}") }
}

fn matches(pattern: &str, name: &str) -> bool {
    let (mut pattern, mut name) = (pattern.as_bytes(), name.as_bytes());
    // Only the last star ever needs to take more, so there is no deep backtracking.
    let mut after_star: Option<(&[u8], &[u8])> = None;
    loop {
        (pattern, name) = match (pattern, name, after_star) {
            ([], [], _) => return true,
            ([b'*', rest @ ..], _, _) => {
                after_star = Some((rest, name));
                (rest, name)
            }
            ([wanted, rest @ ..], [got, more @ ..], _) if wanted == got || *wanted == b'?' => {
                (rest, more)
            }
            (_, _, Some((rest, [_, more @ ..]))) => {
                after_star = Some((rest, more));
                (rest, more)
            }
            _ => return false,
        };
    }
}

#[cfg(test)]
mod tests {
    use geass_host::SystemRandom;

    use super::*;
    use crate::ssh::KeyPair;

    fn key() -> String {
        KeyPair::generate(&SystemRandom).unwrap().public
    }

    #[test]
    fn a_line_covers_the_addresses_that_it_names() {
        for (hosts, host, port, covered) in [
            ("192.0.2.1", "192.0.2.1", 22, true),
            ("192.0.2.1", "192.0.2.10", 22, false),
            ("192.0.2.1", "192.0.2.1", 2222, false),
            ("[192.0.2.1]:2222", "192.0.2.1", 2222, true),
            ("[192.0.2.1]:2222", "192.0.2.1", 22, false),
            ("[192.0.2.1]:22", "192.0.2.1", 22, true),
            ("a.test,Web.Test", "WEB.test", 22, true),
            ("2001:db8:0::1", "2001:DB8::1", 22, true),
            ("*.test", "a.b.test", 22, true),
            ("*.test", "a.tests", 22, false),
            ("192.0.2.?", "192.0.2.7", 22, true),
            ("*.test,!db.test", "db.test", 22, false),
            ("!db.test", "web.test", 22, false),
        ] {
            let file = KnownHosts::parse(&format!("{hosts} {}", key())).unwrap();
            assert_eq!(file.keys_of(host, port).len(), usize::from(covered), "{hosts} {host}");
        }
    }

    #[test]
    fn a_file_is_read_however_it_was_saved() {
        let text = format!("\u{feff}# a:22 SSH-2.0\r\n\r\n a\t{} mine\r\na {}", key(), key());
        assert_eq!(KnownHosts::parse(&text).unwrap().keys_of("a", 22).len(), 2);
    }

    #[test]
    fn a_line_that_cannot_be_honoured_is_refused_by_number() {
        let key = key();
        for (line, cause) in [
            (format!("|1|c2FsdA==|c2hvcnQ= {key}"), "line 2 is not valid"),
            (format!("@cert-authority * {key}"), "line 2 has an @ marker"),
            (format!("@revoked a {key}"), "line 2 has an @ marker"),
            (format!("{key} comment"), "line 2 is not valid"),
            (format!("a {}", &key[..40]), "line 2 is not valid"),
            (format!("a,,b {key}"), "line 2 is not valid"),
            ("#".repeat(MAX_BYTES), "is larger than"),
        ] {
            let why = check_known_hosts(&format!("a {key}\n{line}")).unwrap_err();
            assert!(why.starts_with(&format!("known_hosts {cause}")), "{why}");
        }
        assert!(check_known_hosts("# a:22\n").unwrap_err().contains("no host keys"));
    }
}
