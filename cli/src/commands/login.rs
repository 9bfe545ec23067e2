//! The files with which the operator logs in to servers that users bring.

use std::collections::BTreeMap;
use std::net::IpAddr;
use std::path::Path;

use geass_app::kubernetes::{Kubernetes, secrets};
use geass_app::{Error, Result};
use geass_model::clean_text;
use geass_operator::ssh::{check_known_hosts, check_private_key, is_known_host};

use crate::{input, output};

const KEY: &str = "ssh-privatekey";
const KNOWN_HOSTS: &str = "known_hosts";
const MAX_KEY_BYTES: u64 = 64 * 1024;
/// With the key, it fits in a Secret.
const MAX_KNOWN_HOSTS_BYTES: u64 = 900 * 1024;

/// The content of the Secret.
#[derive(Default)]
pub struct Login(BTreeMap<String, String>);

impl Login {
    /// Each file is given with its flag.
    pub fn read(key: (&str, Option<&Path>), known_hosts: (&str, Option<&Path>)) -> Result<Self> {
        let mut login = Self::default();
        login.read_file(KEY, key, MAX_KEY_BYTES, check_private_key)?;
        login.read_file(KNOWN_HOSTS, known_hosts, MAX_KNOWN_HOSTS_BYTES, check_known_hosts)?;
        Ok(login)
    }

    fn read_file(
        &mut self,
        key: &str,
        (flag, path): (&str, Option<&Path>),
        max_bytes: u64,
        check: fn(&str) -> Result<(), String>,
    ) -> Result<()> {
        let Some(path) = path else { return Ok(()) };
        let text = input::read_text(path, max_bytes).and_then(|text| check(&text).map(|()| text));
        let text = text.map_err(|why| input::unusable(flag, path, why))?;
        // OpenSSH refuses a key with blanks around its lines, and people read the Secret back.
        let lines = clean_text(&text).lines().map(|line| format!("{}\n", line.trim())).collect();
        self.0.insert(key.to_owned(), lines);
        Ok(())
    }

    pub fn has_key(&self) -> bool {
        self.0.contains_key(KEY)
    }

    /// Takes what was not given from that Secret, if it exists.
    pub async fn complete_from(&mut self, kubernetes: &Kubernetes, secret: &str) -> Result<()> {
        let saved = kubernetes.find(secret).await?;
        for (key, value) in saved.iter().flat_map(secrets::values) {
            self.0.entry(key).or_insert(value);
        }
        Ok(())
    }

    /// Fails for a server that the operator would refuse.
    pub fn check_pinned(&self, address: &str, port: u16) -> Result<()> {
        match self.0.get(KNOWN_HOSTS) {
            Some(file) if !is_known_host(file, address, port) => {
                let port = if port == 22 { String::new() } else { format!("-p {port} ") };
                Err(Error::invalid(format!(
                    "{address} is not listed in known_hosts; add what `ssh-keyscan {port}{address}` \
                     prints, once you have compared its fingerprint"
                )))
            }
            _ => Ok(()),
        }
    }

    pub async fn save(&self, kubernetes: &Kubernetes, secret: &str, pin_flag: &str) -> Result<()> {
        kubernetes.save_secret(secret, &self.0).await?;
        if !self.0.contains_key(KNOWN_HOSTS) {
            output::warn(format!(
                "no host key is pinned, so the join token goes to whoever answers at the address; \
                 {pin_flag} pins it"
            ));
        }
        Ok(())
    }
}

/// An IP address or a host name, in one spelling.
pub fn address(text: &str) -> Result<String, String> {
    let text = text.trim();
    if let Ok(ip) = text.trim_start_matches('[').trim_end_matches(']').parse::<IpAddr>() {
        return Ok(ip.to_string());
    }
    let is_label = |label: &str| {
        label.starts_with(|c: char| c.is_ascii_alphanumeric())
            && label.chars().all(|c| c.is_ascii_alphanumeric() || c == '-' || c == '_')
    };
    // A resolver reads 010.0.0.1 as 8.0.0.1, and 10.1 as 10.0.0.1.
    let is_numeric = text.chars().all(|c| c.is_ascii_digit() || c == '.');
    if text.len() <= 253 && !is_numeric && text.trim_end_matches('.').split('.').all(is_label) {
        return Ok(text.to_ascii_lowercase());
    }
    Err("give an IP address or a host name alone, with no user, port or leading zeros".to_owned())
}

pub fn user(text: &str) -> Result<String, String> {
    let text = text.trim();
    if text.is_empty() || text.contains(|c: char| c.is_whitespace() || c.is_control()) {
        return Err("give a user's name, such as root".to_owned());
    }
    Ok(text.to_owned())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_address_has_one_spelling() {
        for (given, plain) in
            [(" 192.0.2.1 ", "192.0.2.1"), ("[2001:DB8:0::1]", "2001:db8::1"), ("A.Test", "a.test")]
        {
            assert_eq!(address(given).unwrap(), plain);
        }
        for bad in ["", "root@a", "a:22", "192.0.2.01", "192.0.2", "-oX", "a b", "a..b", "a/24"] {
            assert!(address(bad).is_err(), "{bad}");
        }
    }
}
