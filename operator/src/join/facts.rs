//! What a node's settings depend on, of the server itself.

use std::net::IpAddr;

use crate::ssh::Step;

pub struct Facts {
    /// The address that answered SSH.
    pub reached_at: IpAddr,
    pub memory_mib: Option<u64>,
    /// The interface that holds the private address.
    pub interface: Option<String>,
}

impl Facts {
    /// Its output is for [`Self::parse`].
    pub(super) fn step(private_address: Option<IpAddr>) -> Step {
        let interface = private_address.map(|address| {
            format!(
                r#"ip -o address show to {address} | awk '{{print "Interface:", $2}}' | grep . ||
  {{ echo 'no interface has the private address {address}: use addressType Public' >&2; exit 1; }}"#
            )
        });
        let script = format!("grep ^MemTotal: /proc/meminfo\n{}", interface.unwrap_or_default());
        Step::new("read-facts", 1, script)
    }

    /// A login script may have printed other lines.
    pub(super) fn parse(output: &str, reached_at: IpAddr) -> Self {
        let value =
            |key| output.lines().find_map(|it| it.strip_prefix(key)?.split_whitespace().next());
        let memory_kib = value("MemTotal:").and_then(|kib| kib.parse::<u64>().ok());
        let interface = value("Interface:").map(str::to_owned);
        Self { reached_at, memory_mib: memory_kib.map(|kib| kib / 1024), interface }
    }
}
