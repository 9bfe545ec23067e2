//! Runs steps on a server that Geass has logged in to.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};

use geass_host::transport::Boxed;
use russh::client::Handle;
use secrecy::{ExposeSecret, SecretString};
use tokio::net::UdpSocket;

use super::command::{self, Exit, Output};
use super::pins::Pins;
use super::redact::shown_end;
use super::{Failure, Session, Step, StepFailure, shell_quote};

/// Of each stream of a failed step.
const MESSAGE_BYTES: usize = 1024;

pub struct Login {
    connection: Handle<Pins>,
    is_root: bool,
    address: IpAddr,
    host_key: Option<String>,
}

/// How a step ended, and what it printed.
struct Outcome {
    end: End,
    output: Output,
}

enum End {
    Exited(Exit),
    TimedOut,
    Disconnected(russh::Error),
}

impl Login {
    pub(super) fn new(
        connection: Handle<Pins>,
        is_root: bool,
        address: IpAddr,
        host_key: Option<String>,
    ) -> Self {
        Self { connection, is_root, address, host_key }
    }

    async fn execute(&self, step: &Step) -> Outcome {
        tracing::debug!(address = %self.address, step = step.name, "running an SSH step");
        let sudo = if self.is_root { "" } else { "sudo -n " };
        let line = format!("{sudo}sh -c {}", shell_quote(&format!("set -e\n{}", step.script)));
        let input = step.input.as_ref().map(|it| it.expose_secret().as_bytes());
        let input = input.or(step.upload.as_deref());
        let (mut channel, mut output) = (None, Output::default());
        let work = async {
            let channel = channel.insert(self.connection.channel_open_session().await?);
            command::run(channel, &line, input, &mut output).await
        };
        let end = match tokio::time::timeout(step.limit, work).await {
            Ok(Ok(exit)) => End::Exited(exit),
            Ok(Err(error)) => End::Disconnected(error),
            Err(_) => End::TimedOut,
        };
        if let (End::TimedOut, Some(channel)) = (&end, channel) {
            // Not awaited: a server that has stopped reading would hold it up.
            tokio::spawn(async move { channel.close().await });
        }
        Outcome { end, output }
    }
}

impl Outcome {
    fn check(&self, step: &Step, secrets: &[SecretString]) -> Result<String, StepFailure> {
        let [stdout, stderr] = [&self.output.stdout, &self.output.stderr]
            .map(|stream| shown_end(&stream.text(), secrets, MESSAGE_BYTES));
        let what = match &self.end {
            End::Exited(Exit::Status(0)) => return Ok(self.output.stdout.text()),
            End::Exited(Exit::Status(_)) if needs_sudo(&stderr) => {
                "failed: the SSH user must be root or have passwordless sudo".to_owned()
            }
            End::Exited(Exit::Status(status)) => format!("failed: exit status {status}"),
            End::Exited(Exit::Signal(name)) => {
                format!("failed: ended by signal {}", shown_end(name, secrets, 32))
            }
            End::TimedOut => format!("failed: not done after {} s", step.limit.as_secs()),
            End::Disconnected(error) => format!("cancelled: the connection broke: {error}"),
        };
        let failure = Failure {
            message: format!("step {} {what}\nstdout: {stdout}\nstderr: {stderr}", step.name),
            unreachable: matches!(self.end, End::Disconnected(_)),
        };
        let status =
            if let End::Exited(Exit::Status(status)) = self.end { Some(status) } else { None };
        Err(StepFailure { status, stderr, failure })
    }
}

fn needs_sudo(stderr: &str) -> bool {
    let signs = ["sudo: a password", "sudo: command not found", "sudo: not found", "the sudoers"];
    signs.iter().any(|sign| stderr.contains(sign))
}

impl Session for Login {
    fn host_key(&self) -> Option<String> {
        self.host_key.clone()
    }

    fn address(&self) -> IpAddr {
        self.address
    }

    fn run<'a>(
        &'a self,
        step: &'a Step,
        secrets: &'a [SecretString],
    ) -> Boxed<'a, Result<String, StepFailure>> {
        Box::pin(async move { self.execute(step).await.check(step, secrets) })
    }

    fn send_datagram<'a>(&'a self, port: u16, payload: &'a [u8]) -> Boxed<'a, std::io::Result<()>> {
        Box::pin(async move {
            let any: IpAddr = match self.address {
                IpAddr::V4(_) => Ipv4Addr::UNSPECIFIED.into(),
                IpAddr::V6(_) => Ipv6Addr::UNSPECIFIED.into(),
            };
            UdpSocket::bind((any, 0)).await?.send_to(payload, (self.address, port)).await.map(drop)
        })
    }
}
