//! The servers of an inventory pool.

use geass_model::Name;
use geass_operator::ssh::parse_fingerprint;
use geass_resources::{InventoryHost, Reference};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::edit::unless_empty;
use crate::login;

const MAX_SERVERS: usize = 200;

#[derive(Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields, expecting = "a server")]
#[schemars(rename = "InventoryServer")]
pub struct Server {
    #[serde(alias = "Name")]
    name: String,
    #[serde(alias = "Address")]
    address: String,
    #[serde(alias = "SshUser", alias = "SSHUser", alias = "ssh_user")]
    ssh_user: String,
    /// Tables that become JSON give numbers as text, and an empty cell as "".
    #[serde(default, alias = "SshPort", alias = "SSHPort", alias = "ssh_port")]
    ssh_port: Value,
    #[serde(alias = "SshKeySecret", alias = "SSHKeySecret", alias = "ssh_key_secret")]
    ssh_key_secret: Option<String>,
    /// As a pool's manifest has it.
    ssh_key_secret_ref: Option<Reference>,
    #[serde(alias = "HostKeyFingerprint", alias = "host_key_fingerprint")]
    host_key_fingerprint: Option<String>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Wrapped {
    #[serde(alias = "servers")]
    hosts: Vec<Server>,
}

/// The servers in a JSON file.
pub fn parse(text: &str) -> Result<Vec<Server>, String> {
    let servers = match text.trim_start().starts_with('{') {
        true => serde_json::from_str(text).map(|Wrapped { hosts }| hosts),
        false => serde_json::from_str(text),
    };
    servers.map_err(|error| {
        format!(
            r#"{error}; write it as [{{"name": "a", "address": "192.0.2.1", "sshUser": "root"}}]"#
        )
    })
}

pub(super) fn hosts(servers: &[Server], usual_secret: &str) -> Result<Vec<InventoryHost>, String> {
    if !(1..=MAX_SERVERS).contains(&servers.len()) {
        return Err(format!("it lists {} servers; a pool takes 1 to {MAX_SERVERS}", servers.len()));
    }
    let host = |(server, number): (&Server, usize)| {
        server.to_host(usual_secret).map_err(|why| format!("server {number}: {why}"))
    };
    servers.iter().zip(1..).map(host).collect()
}

impl Server {
    fn to_host(&self, usual_secret: &str) -> Result<InventoryHost, String> {
        let named = self.ssh_key_secret.as_deref().and_then(unless_empty).map(Reference::to);
        if named.is_some() && self.ssh_key_secret_ref.is_some() {
            return Err("give sshKeySecret or sshKeySecretRef, not both".to_owned());
        }
        let fingerprint = self.host_key_fingerprint.as_deref().and_then(unless_empty);
        Ok(InventoryHost {
            host_key_fingerprint: fingerprint.as_deref().map(parse_fingerprint).transpose()?,
            name: self.name.trim().parse::<Name>().map_err(|error| error.message)?.into(),
            address: login::address(&self.address).map_err(|why| format!("address: {why}"))?,
            ssh_port: port(&self.ssh_port).ok_or("sshPort must be a number from 1 to 65535")?,
            ssh_user: login::user(&self.ssh_user).map_err(|why| format!("sshUser: {why}"))?,
            ssh_key_secret_ref: named
                .or(self.ssh_key_secret_ref.clone())
                .unwrap_or_else(|| Reference::to(usual_secret)),
        })
    }
}

fn port(given: &Value) -> Option<u16> {
    let text = match given {
        Value::Null => String::new(),
        Value::String(text) => text.trim().to_owned(),
        other => other.to_string(),
    };
    if text.is_empty() {
        return Some(22);
    }
    text.strip_suffix(".0").unwrap_or(&text).parse().ok().filter(|port| *port != 0)
}

#[cfg(test)]
mod tests {
    use super::*;

    const CLEAN: &str = r#"[{"name":"a","address":"192.0.2.1","sshUser":"root","sshPort":2222}]"#;

    #[test]
    fn a_list_is_the_same_however_a_tool_wrote_it() {
        let expected = [InventoryHost {
            name: "a".into(),
            address: "192.0.2.1".into(),
            ssh_port: 2222,
            ssh_user: "root".into(),
            ssh_key_secret_ref: Reference::to("usual"),
            host_key_fingerprint: None,
        }];
        for text in [
            CLEAN.to_owned(),
            format!(r#"{{"hosts":{CLEAN}}}"#),
            CLEAN.replace("2222", r#"" 2222","sshKeySecret":"""#),
            CLEAN.replace("2222", r#"2222.0,"sshKeySecret":null"#),
            CLEAN.replace("sshUser", "ssh_user").replace("192.0.2.1", " 192.0.2.1 "),
        ] {
            assert_eq!(
                parse(&text).and_then(|it| hosts(&it, "usual")).unwrap(),
                expected,
                "{text}"
            );
        }
    }

    #[test]
    fn a_fault_is_named_with_its_place() {
        for (text, cause) in [
            (CLEAN.replace("sshPort", "port"), "unknown field `port`"),
            (CLEAN.replace("2222", "70000"), "server 1: sshPort"),
            (CLEAN.replace("2222", r#"22,"sshPort":23"#), "duplicate field `sshPort`"),
            (CLEAN.replace("192.0.2.1", "root@a"), "server 1: address"),
            (CLEAN.replace(r#""a""#, r#""A b""#), "server 1: \"A b\" is not a valid name"),
            (CLEAN.replace("2222", &"[".repeat(100_000)), "recursion limit"),
            ("[]".to_owned(), "it lists 0 servers"),
        ] {
            let why = parse(&text).and_then(|it| hosts(&it, "usual")).unwrap_err();
            assert!(why.contains(cause), "{why}");
        }
    }
}
