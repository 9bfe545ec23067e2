//! The `geass` command. `docs/command-line.md` is its manual.

// The future of a command holds those of all that it calls.
#![recursion_limit = "256"]

mod advice;
mod commands;
mod consent;
mod context;
mod dry_run;
mod input;
mod output;
mod process;
mod progress;
mod project;
mod refresh;
mod remote;
mod serving;
mod usage;

use std::process::ExitCode;

use clap::{ArgAction, CommandFactory, FromArgMatches, Parser};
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
  geass demo --dashboard
  geass connections add work --provider hetzner --credential-file token=./token.txt
  geass clusters create prod --connection work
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
    if arguments.len() == 1 && geass_opentofu::is_started_as_plugin() {
        return commands::opentofu::serve();
    }
    let matches = Cli::command().try_get_matches_from(&arguments);
    let parsed = matches.and_then(|it| Ok((Cli::from_arg_matches(&it)?, dry_run::is_given(&it))));
    let (cli, is_dry_run) = match parsed {
        Ok(parsed) => parsed,
        Err(error) => return usage::report(error, &arguments),
    };
    // The suite provokes the drivers' warnings, and they would bury its own output.
    let is_suite = matches!(cli.command, Command::Conformance(_));
    let is_demo = matches!(cli.command, Command::Demo(_));
    start_logging(cli.verbose, if is_suite { Level::ERROR } else { Level::WARN }, is_demo);
    let output = Output::new(cli.output);
    let context = Context::new(output, cli.kubernetes, is_dry_run);
    match context.and_then(|context| run(cli.command, &context)) {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) if is_dry_run => output.fail(&error.advise(dry_run::NOTHING_CHANGED)),
        Err(error) => output.fail(&error),
    }
}

fn run(command: Command, context: &Context) -> Result<()> {
    if matches!(command, Command::Operator(_)) {
        process::use_one_heap();
        process::raise_open_file_limit();
    }
    let runtime = tokio::runtime::Runtime::new()
        .map_err(|error| Error::new(Kind::System, format!("cannot start: {error}")))?;
    let result = runtime.block_on(command.run(context));
    // A name look-up that hangs must not hold up the exit.
    runtime.shutdown_background();
    result.map_err(|error| context.explain(error))
}

/// Only Geass's own targets are logged: a library's log may hold a header or a body.
fn start_logging(verbosity: u8, by_default: Level, is_demo: bool) {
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
    let of_operator = match verbosity {
        0 if is_demo => level,
        0 => Level::INFO,
        _ => level.max(Level::DEBUG),
    };
    let ours = Targets::new()
        .with_target("geass", level)
        .with_target("geass_operator", of_operator)
        .with_target("geass_audit", Level::INFO);
    tracing_subscriber::registry().with(lines).with(ours).init();
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_command_that_writes_takes_dry_run() {
        const READ_ONLY: &str = "providers, sizes, regions, images, completions, connections list, connections show, \
            machines get, machines list, machines inventory, drivers inspect, drivers list, operator manifests, \
            pools list, pools show, pools plan, pools spending, doctor, clusters list, clusters show, \
            clusters kubeconfig, nodes list, nodes show, users list, tokens list, projects list, projects show, \
            projects usage, environments show, services list, services show, services logs, compliance show";
        // They serve, test or generate files until they end, and ask for no change to preview.
        const TOOLS: &str = "serve, operator run, sim serve, demo, conformance, drivers build, man, operator image, \
            dashboard, login, mcp, machines ssh, machines exec, opentofu mirror";
        let mut without = Vec::new();
        let mut commands = vec![(String::new(), Cli::command())];
        while let Some((path, command)) = commands.pop() {
            let takes_it = command.get_arguments().any(|it| it.get_long() == Some("dry-run"));
            if !takes_it && !command.has_subcommands() {
                without.push(path.trim().to_owned());
            }
            let inner = command.get_subcommands();
            commands.extend(inner.map(|it| (format!("{path} {}", it.get_name()), it.clone())));
        }
        let mut listed = Vec::from_iter(READ_ONLY.split(", ").chain(TOOLS.split(", ")));
        listed.sort_unstable();
        without.sort();
        assert_eq!(without, listed);
    }

    fn assert_parses(example: &str) {
        let words = shlex::split(example).unwrap_or_else(|| panic!("{example}")).into_iter();
        let words = words.take_while(|word| !["<", ">", "|"].contains(&word.as_str()));
        Cli::try_parse_from(words).unwrap_or_else(|error| panic!("{example}\n{error}"));
    }

    #[test]
    fn the_commands_in_the_manual_parse() {
        let root = std::path::Path::new(concat!(env!("CARGO_MANIFEST_DIR"), "/.."));
        let files = ["", "docs", "docs/clouds"].map(|it| root.join(it).read_dir().unwrap());
        let files = files.into_iter().flatten().map(|it| it.unwrap().path());
        let pages = files.filter(|it| it.extension().is_some_and(|it| it == "md"));
        let text = String::from_iter(pages.map(|it| std::fs::read_to_string(it).unwrap()));
        // Fenced blocks hold other languages.
        let text = String::from_iter(text.split("```").step_by(2)).replace("\\\n", " ");
        let code = text.lines().filter_map(|it| it.strip_prefix("    "));
        let examples =
            code.map(|it| it.trim_start_matches("$ ")).filter(|it| it.starts_with("geass "));
        assert!(examples.inspect(|it| assert_parses(it)).count() > 100);
    }

    #[test]
    fn every_command_has_examples_that_parse() {
        Cli::command().debug_assert();
        let mut commands = vec![Cli::command()];
        while let Some(command) = commands.pop() {
            let help = command.get_after_help().map(ToString::to_string).unwrap_or_default();
            let examples: Vec<_> = help.lines().filter(|l| l.starts_with("  geass ")).collect();
            assert!(!examples.is_empty(), "{} has no example", command.get_name());
            examples.into_iter().for_each(assert_parses);
            commands.extend(command.get_subcommands().cloned());
        }
    }
}
