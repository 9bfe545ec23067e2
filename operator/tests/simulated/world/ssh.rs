//! What a server does with each step that it is sent.

use std::future::ready;
use std::net::IpAddr;
use std::sync::Mutex;
use std::time::Duration;

use geass_host::transport::Boxed;
use geass_operator::ssh::{Failure, KeyPair, Session, Ssh, Step, StepFailure, Target};
use secrecy::{ExposeSecret, SecretString};
use serde_json::Value;
use tokio::time::sleep;

use super::cluster::Server;
use super::process::Wires;

const INSTALL_TIME: Duration = Duration::from_secs(20);

struct Login {
    wires: Wires,
    server: Server,
    /// The agent's settings and its token.
    written: Mutex<(Value, String)>,
}

impl Ssh for Wires {
    fn connect<'a>(&'a self, target: &'a Target) -> Boxed<'a, Result<Box<dyn Session>, Failure>> {
        let server = self.shared.cluster().dial(&self.shared, target);
        let login = |server| Login { wires: self.clone(), server, written: Mutex::default() };
        Box::pin(ready(server.map(|server| Box::new(login(server)) as Box<dyn Session>)))
    }
}

impl Login {
    async fn answer(&self, step: &Step) -> String {
        let (shared, server) = (&self.wires.shared, &self.server);
        let input = step.input.as_ref().map_or("", ExposeSecret::expose_secret);
        let mut changes_the_world = false;
        let printed = match step.name {
            "read-facts" => "Interface: eth1",
            "open-host-firewall" | "find-host-firewall" if !shared.cluster().runs_ufw => {
                "no host firewall is active"
            }
            "read-cloud-init-log" => "finished",
            "read-agent-log" => "cannot reach the server",
            "check-overlay" => shared.cluster().cross_overlay(shared, server, &step.script),
            "read-probes" if shared.cluster().gets_probes(shared, server) => "packets 3 bytes 99",
            "read-probes" => "packets 0 bytes 0",
            "install-agent" => {
                sleep(INSTALL_TIME).await;
                ""
            }
            name => {
                let (mut cluster, mut written) = (shared.cluster(), self.written.lock().unwrap());
                changes_the_world =
                    ["replace-host-key", "start-agent", "uninstall"].contains(&name);
                match name {
                    "write-config" => written.0 = serde_saphyr::from_str(input).unwrap(),
                    "write-token" => written.1 = input.to_owned(),
                    "replace-host-key" => cluster
                        .replace_host_key(server, &KeyPair::from_private(input).unwrap().public),
                    "start-agent" => cluster.install(server, &written.0, &written.1),
                    "uninstall" => cluster.uninstall(server),
                    _ => drop(cluster.inputs.insert((server.host.clone(), name), input.to_owned())),
                }
                ""
            }
        };
        if changes_the_world {
            self.wires.step().await;
        }
        printed.to_owned()
    }
}

impl Session for Login {
    fn host_key(&self) -> Option<String> {
        Some(self.server.host_key.clone())
    }

    fn address(&self) -> IpAddr {
        self.server.host.parse().unwrap_or([198, 51, 100, 250].into())
    }

    fn run<'a>(
        &'a self,
        step: &'a Step,
        _: &'a [SecretString],
    ) -> Boxed<'a, Result<String, StepFailure>> {
        Box::pin(async move { Ok(self.answer(step).await) })
    }

    fn send_datagram<'a>(&'a self, _: u16, _: &'a [u8]) -> Boxed<'a, std::io::Result<()>> {
        Box::pin(ready(Ok(())))
    }
}
