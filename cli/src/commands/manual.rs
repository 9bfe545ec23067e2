//! Shell completions and manual pages, made from the same definitions as `--help`.

use std::path::PathBuf;

use clap::CommandFactory;
use geass_app::{Error, Kind, Result};

use crate::{Cli, output};

/// Print a shell's completions
#[derive(clap::Args)]
#[command(after_help = "Examples:
  geass completions bash")]
pub struct Completions {
    /// The shell
    #[arg(ignore_case = true)]
    shell: clap_complete::Shell,
}

impl Completions {
    pub fn run(self) -> Result<()> {
        let mut script = Vec::new();
        clap_complete::generate(self.shell, &mut Cli::command(), "geass", &mut script);
        output::print(String::from_utf8_lossy(&script).trim_end())
    }
}

/// Write a manual page for each command
#[derive(clap::Args)]
#[command(after_help = "Examples:
  geass man ~/.local/share/man/man1")]
pub struct Man {
    /// The folder to write them to
    #[arg(value_name = "DIR")]
    folder: PathBuf,
}

impl Man {
    pub fn run(self) -> Result<()> {
        std::fs::create_dir_all(&self.folder)
            .and_then(|()| clap_mangen::generate_to(Cli::command(), &self.folder))
            .map_err(|error| {
                Error::new(
                    Kind::System,
                    format!("cannot write to {}: {error}", self.folder.display()),
                )
            })
    }
}
