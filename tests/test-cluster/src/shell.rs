//! Runs shell text on a host of the test cluster.

use std::process::Command;

use crate::process::outcome;

/// A root shell, not through SSH. The default one is on the control plane's host.
#[derive(Clone, Debug, Default)]
pub struct Shell {
    /// The command that enters the host's namespaces.
    enter: Vec<String>,
}

impl Shell {
    /// `enter` is split at blanks.
    pub(crate) fn new(enter: &str) -> Self {
        Self { enter: enter.split_whitespace().map(str::to_owned).collect() }
    }

    /// What the script printed; on failure, its errors too.
    pub fn try_run(&self, script: &str) -> Result<String, String> {
        self.feed(script, "")
    }

    #[track_caller]
    pub fn run(&self, script: &str) -> String {
        self.try_run(script).unwrap_or_else(|why| panic!("{script} failed: {why}"))
    }

    pub(crate) fn feed(&self, script: &str, input: &str) -> Result<String, String> {
        outcome(Command::new("env").args(&self.enter).args(["sh", "-ec", script]), input)
    }
}

/// One shell word. It is not the product's function, which the cluster is there to check.
pub(crate) fn quote(text: &str) -> String {
    format!("'{}'", text.replace('\'', r#"'"'"'"#))
}
