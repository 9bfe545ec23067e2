//! The servers of an inventory pool, from a JSON file.

use std::path::PathBuf;

use geass_app::Result;
use geass_model::Name;
use geass_resources::{Inventory, InventoryHost, Reference};
use serde::Deserialize;
use serde_json::Value;

use crate::commands::login::{self, Login};
use crate::input::{self, unless_empty};

const MAX_FILE_BYTES: u64 = 1 << 20;
const MAX_SERVERS: usize = 200;
pub const KNOWN_HOSTS_FLAG: &str = "--inventory-known-hosts-file";

#[derive(Default, PartialEq, clap::Args)]
#[command(next_help_heading = "Servers that you own")]
pub struct InventoryFlags {
    /// A JSON list of servers: name, address, sshUser, and optionally sshPort and sshKeySecret
    #[arg(long, value_name = "PATH")]
    inventory_file: Option<PathBuf>,
    /// The private key of the servers that name no sshKeySecret
    #[arg(long, value_name = "PATH")]
    inventory_key_file: Option<PathBuf>,
    /// Their host keys, as ssh-keyscan prints them
    #[arg(long, value_name = "PATH", alias = "known-hosts-file")]
    inventory_known_hosts_file: Option<PathBuf>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields, expecting = "a server")]
struct Server {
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
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Wrapped {
    #[serde(alias = "servers")]
    hosts: Vec<Server>,
}

/// The Secret that holds a pool's one key.
pub fn secret_name(pool: &Name) -> String {
    format!("pool-{pool}-ssh")
}

impl InventoryFlags {
    pub fn is_empty(&self) -> bool {
        *self == Self::default()
    }

    pub fn gives_login(&self) -> bool {
        self.inventory_key_file.is_some() || self.inventory_known_hosts_file.is_some()
    }

    pub fn read_login(&self) -> Result<Login> {
        Login::read(
            ("--inventory-key-file", self.inventory_key_file.as_deref()),
            (KNOWN_HOSTS_FLAG, self.inventory_known_hosts_file.as_deref()),
        )
    }

    pub fn read_servers(&self, pool: &Name) -> Result<Option<Inventory>> {
        let Some(path) = &self.inventory_file else { return Ok(None) };
        let text = input::read_text(path, MAX_FILE_BYTES);
        let hosts = text.and_then(|text| parse(&text, &secret_name(pool)));
        let hosts = hosts.map_err(|why| input::unusable("--inventory-file", path, why))?;
        Ok(Some(Inventory { hosts }))
    }
}

fn parse(text: &str, usual_secret: &str) -> Result<Vec<InventoryHost>, String> {
    let servers = match text.trim_start().starts_with('{') {
        true => serde_json::from_str(text).map(|Wrapped { hosts }| hosts),
        false => serde_json::from_str(text),
    };
    let servers: Vec<Server> = servers.map_err(|error| {
        format!(
            r#"{error}; write it as [{{"name": "a", "address": "192.0.2.1", "sshUser": "root"}}]"#
        )
    })?;
    if !(1..=MAX_SERVERS).contains(&servers.len()) {
        return Err(format!("it lists {} servers; a pool takes 1 to {MAX_SERVERS}", servers.len()));
    }
    let host = |(server, number): (Server, usize)| {
        server.into_host(usual_secret).map_err(|why| format!("server {number}: {why}"))
    };
    servers.into_iter().zip(1..).map(host).collect()
}

impl Server {
    fn into_host(self, usual_secret: &str) -> Result<InventoryHost, String> {
        let named = self.ssh_key_secret.as_deref().and_then(unless_empty).map(Reference::to);
        if named.is_some() && self.ssh_key_secret_ref.is_some() {
            return Err("give sshKeySecret or sshKeySecretRef, not both".to_owned());
        }
        Ok(InventoryHost {
            name: self.name.trim().parse::<Name>().map_err(|error| error.message)?.into(),
            address: login::address(&self.address).map_err(|why| format!("address: {why}"))?,
            ssh_port: port(&self.ssh_port).ok_or("sshPort must be a number from 1 to 65535")?,
            ssh_user: login::user(&self.ssh_user).map_err(|why| format!("sshUser: {why}"))?,
            ssh_key_secret_ref: named
                .or(self.ssh_key_secret_ref)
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
        }];
        for text in [
            CLEAN.to_owned(),
            format!(r#"{{"hosts":{CLEAN}}}"#),
            CLEAN.replace("2222", r#"" 2222","sshKeySecret":"""#),
            CLEAN.replace("2222", r#"2222.0,"sshKeySecret":null"#),
            CLEAN.replace("sshUser", "ssh_user").replace("192.0.2.1", " 192.0.2.1 "),
        ] {
            assert_eq!(parse(&text, "usual").unwrap(), expected, "{text}");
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
            let why = parse(&text, "usual").unwrap_err();
            assert!(why.contains(cause), "{why}");
        }
    }
}
