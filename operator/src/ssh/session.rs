//! Runs steps on a server that Geass has logged in to.

use std::net::IpAddr;

use geass_host::transport::Boxed;
use geass_resources::Logs;
use russh::client::Handle;
use secrecy::{ExposeSecret, SecretString};

use super::command::{self, Exit, Output};
use super::k3s_config::Facts;
use super::pins::Pins;
use super::redact::shown_end;
use super::steps::{self, Step, shell_quote};
use super::{Failure, Join, KeyPair, Session};

const LOG_BYTES: usize = 4096;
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

    async fn run(&self, step: &Step) -> Outcome {
        tracing::debug!(address = %self.address, step = step.name, "running an SSH step");
        let sudo = if self.is_root { "" } else { "sudo -n " };
        let line = format!("{sudo}sh -c {}", shell_quote(&format!("set -e\n{}", step.script)));
        let input = step.input.as_ref().map(ExposeSecret::expose_secret);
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

    async fn run_all(&self, steps: Vec<Step>, join: &Join) -> Result<(), Failure> {
        for step in steps {
            match self.run(&step).await.check_for(&step, join) {
                Err(failure) if step.optional && !failure.unreachable => {
                    let (node, why) = (&join.node_name, &failure.message);
                    tracing::warn!(node, why, "an optional step failed");
                }
                result => result?,
            }
        }
        Ok(())
    }

    async fn log(&self, step: Step, token: Option<&str>) -> String {
        let outcome = self.run(&step).await;
        match outcome.check(&step, token) {
            Ok(()) => shown_end(&outcome.output.stdout.text(), token, LOG_BYTES),
            Err(failure) => failure.message,
        }
    }
}

impl Outcome {
    fn check(&self, step: &Step, token: Option<&str>) -> Result<(), Failure> {
        let [stdout, stderr] = [&self.output.stdout, &self.output.stderr]
            .map(|stream| shown_end(&stream.text(), token, MESSAGE_BYTES));
        let what = match &self.end {
            End::Exited(Exit::Status(0)) => return Ok(()),
            End::Exited(Exit::Status(_)) if needs_sudo(&stderr) => {
                "failed: the SSH user must be root or have passwordless sudo".to_owned()
            }
            End::Exited(Exit::Status(status)) => format!("failed: exit status {status}"),
            End::Exited(Exit::Signal(name)) => {
                format!("failed: ended by signal {}", shown_end(name, token, 32))
            }
            End::TimedOut => format!("failed: not done after {} s", step.limit.as_secs()),
            End::Disconnected(error) => format!("cancelled: the connection broke: {error}"),
        };
        Err(Failure {
            message: format!("step {} {what}\nstdout: {stdout}\nstderr: {stderr}", step.name),
            unreachable: matches!(self.end, End::Disconnected(_)),
        })
    }

    /// The same, with the cause in words where the cluster could not be reached.
    fn check_for(&self, step: &Step, join: &Join) -> Result<(), Failure> {
        let token = Some(join.token.expose_secret());
        match self.end {
            End::Exited(Exit::Status(status @ 1..)) if step.name == steps::CHECK_CLUSTER => {
                let said = shown_end(&self.output.stderr.text(), token, MESSAGE_BYTES);
                let why = steps::why_unreachable(&join.server_url, status, &said);
                let message = format!("step {} failed: {why}", step.name);
                Err(Failure { message, unreachable: false })
            }
            _ => self.check(step, token),
        }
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

    fn replace_host_key<'a>(&'a mut self, key: &'a KeyPair) -> Boxed<'a, Result<(), Failure>> {
        Box::pin(async move {
            let step = steps::replace_host_key(&key.private);
            self.run(&step).await.check(&step, None)
        })
    }

    fn install<'a>(&'a mut self, join: &'a Join) -> Boxed<'a, Result<(), Failure>> {
        Box::pin(async move {
            self.run_all(steps::prepare(join), join).await?;
            let step = steps::read_facts(join);
            let outcome = self.run(&step).await;
            outcome.check_for(&step, join)?;
            let facts = Facts::parse(&outcome.output.stdout.text(), self.address);
            self.run_all(steps::install(join, &facts), join).await
        })
    }

    fn uninstall(&mut self) -> Boxed<'_, Result<(), Failure>> {
        Box::pin(async move {
            let step = steps::uninstall();
            self.run(&step).await.check(&step, None)
        })
    }

    fn logs<'a>(&'a mut self, token: Option<&'a SecretString>) -> Boxed<'a, Logs> {
        Box::pin(async move {
            let token = token.map(ExposeSecret::expose_secret);
            Logs {
                cloud_init: self.log(steps::cloud_init_log(), token).await,
                k3s: self.log(steps::k3s_log(), token).await,
            }
        })
    }
}
