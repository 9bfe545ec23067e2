//! How the operator logs in to servers that users bring.

use std::collections::BTreeMap;
use std::net::IpAddr;

use geass_model::clean_text;
use geass_operator::ssh::{check_known_hosts, check_private_key, is_known_host};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{App, Code, Error, Result};

const KEY: &str = "ssh-privatekey";
const KNOWN_HOSTS: &str = "known_hosts";

/// The content of a Secret.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase", deny_unknown_fields)]
pub struct Login {
    /// A private key without a passphrase.
    pub ssh_key: Option<String>,
    /// The servers' host keys, as ssh-keyscan prints them.
    pub known_hosts: Option<String>,
}

impl Login {
    pub(crate) fn is_empty(&self) -> bool {
        *self == Self::default()
    }

    pub(crate) fn check(&self) -> Result<()> {
        let key = self.ssh_key.as_deref().map(check_private_key).transpose();
        key.map_err(|why| Error::invalid(why).in_field(&["sshKey"]))?;
        let hosts = self.known_hosts.as_deref().map(check_known_hosts).transpose();
        hosts.map(drop).map_err(|why| Error::invalid(why).in_field(&["knownHosts"]))
    }

    /// Takes what was not given from the values of a Secret.
    pub(crate) fn or_saved(self, saved: &BTreeMap<String, String>) -> Self {
        let ssh_key = self.ssh_key.or_else(|| saved.get(KEY).cloned());
        Self { ssh_key, known_hosts: self.known_hosts.or_else(|| saved.get(KNOWN_HOSTS).cloned()) }
    }

    /// Fails for a server that the operator would refuse.
    pub(crate) fn check_pinned(&self, address: &str, port: u16) -> Result<()> {
        match &self.known_hosts {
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

    /// `others` are the Secret's further values, which stay.
    pub(crate) async fn save(
        &self,
        app: &App,
        secret: &str,
        mut others: BTreeMap<String, String>,
    ) -> Result<()> {
        for (key, text) in [(KEY, &self.ssh_key), (KNOWN_HOSTS, &self.known_hosts)] {
            // OpenSSH refuses a key with blanks around its lines, and people read the Secret back.
            let lines = |text: &str| {
                clean_text(text).lines().map(|it| format!("{}\n", it.trim())).collect()
            };
            others.extend(text.as_deref().map(|text| (key.to_owned(), lines(text))));
        }
        app.kubernetes().await?.save_secret(secret, &others).await.map(drop)
    }

    /// For a server that has no fingerprint either.
    pub(crate) fn warn_if_unpinned(&self, app: &App) {
        if self.known_hosts.is_none() && !self.is_empty() {
            let text = "a server joins only once you approve its host key, as its node's message \
                        says; `knownHosts` gives the key in advance";
            app.warn_of(Code::Fields(vec!["knownHosts".into()]), text);
        }
    }
}

/// An IP address or a host name, in one spelling.
pub(crate) fn address(text: &str) -> Result<String, String> {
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

pub(crate) fn user(text: &str) -> Result<String, String> {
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
