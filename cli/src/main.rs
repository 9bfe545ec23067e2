//! The `geass` command. `docs/command-line.md` is its manual.

mod advice;
mod commands;
mod consent;
mod context;
mod input;
mod output;
mod progress;
mod project;
mod serving;
mod usage;

use std::process::ExitCode;

use clap::{ArgAction, Parser};
use geass_app::{Error, Kind, Result};
use tracing::Level;
use tracing_subscriber::filter::Targets;
use tracing_subscriber::fmt::format::FmtSpan;
use tracing_subscriber::prelude::*;

use crate::commands::Command;
use crate::context::Context;
use crate::output::{Format, Output};

/// Creates and deletes cloud machines through sandboxed drivers
#[derive(Parser)]
#[command(name = "geass", version, max_term_width = 100)]
#[command(after_help = "Examples:
  geass demo
  geass connections add work --provider hetzner --credential-file token=./token.txt
  geass machines create web-1 --connection work --size cx23 --wait

Local state is in GEASS_HOME, or else in the XDG folders.")]
struct Cli {
    #[command(subcommand)]
    command: Command,

    /// The form of standard output
    #[arg(short, long, global = true, help_heading = "Global options", value_name = "FORMAT")]
    #[arg(default_value = "table", ignore_case = true)]
    output: Format,

    /// Log each call to a driver; twice, each request too
    #[arg(short, long, global = true, help_heading = "Global options", action = ArgAction::Count)]
    verbose: u8,

    #[command(flatten)]
    kubernetes: context::Flags,
}

fn main() -> ExitCode {
    let arguments: Vec<_> = std::env::args_os().collect();
    let cli = match Cli::try_parse_from(&arguments) {
        Ok(cli) => cli,
        Err(error) => return usage::report(error, &arguments),
    };
    // The suite provokes the drivers' warnings, and they would bury its own output.
    let is_suite = matches!(cli.command, Command::Conformance(_));
    start_logging(cli.verbose, if is_suite { Level::ERROR } else { Level::WARN });
    let output = Output::new(cli.output);
    match Context::new(output, cli.kubernetes).and_then(|context| run(cli.command, &context)) {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => output.fail(&error),
    }
}

fn run(command: Command, context: &Context) -> Result<()> {
    let runtime = tokio::runtime::Runtime::new()
        .map_err(|error| Error::new(Kind::System, format!("cannot start: {error}")))?;
    let result = runtime.block_on(command.run(context));
    // A name look-up that hangs must not hold up the exit.
    runtime.shutdown_background();
    result.map_err(|error| context.explain(error))
}

/// Only Geass's own targets are logged: a library's log may hold a header or a body.
fn start_logging(verbosity: u8, by_default: Level) {
    let level = match verbosity {
        0 => by_default,
        1 => Level::INFO,
        _ => Level::TRACE,
    };
    let lines = tracing_subscriber::fmt::layer()
        .with_writer(|| output::LogLine)
        .with_span_events(FmtSpan::CLOSE)
        .log_internal_errors(false);
    // The operator's log is its only output: what it does, and with -v its reasons too.
    let of_operator = if verbosity == 0 { Level::INFO } else { level.max(Level::DEBUG) };
    let ours =
        Targets::new().with_target("geass", level).with_target("geass_operator", of_operator);
    tracing_subscriber::registry().with(lines).with(ours).init();
}

#[cfg(test)]
mod tests {
    use clap::CommandFactory;

    use super::*;

    #[test]
    fn every_command_has_examples_that_parse() {
        Cli::command().debug_assert();
        let mut commands = vec![Cli::command()];
        while let Some(command) = commands.pop() {
            let help = command.get_after_help().map(ToString::to_string).unwrap_or_default();
            let examples: Vec<_> = help.lines().filter(|l| l.starts_with("  geass ")).collect();
            assert!(!examples.is_empty(), "{} has no example", command.get_name());
            for example in examples {
                let words =
                    example.split_whitespace().take_while(|word| !["<", "|"].contains(word));
                assert!(Cli::try_parse_from(words).is_ok(), "{example}");
            }
            commands.extend(command.get_subcommands().cloned());
        }
    }
}
