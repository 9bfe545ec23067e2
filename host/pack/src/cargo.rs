use std::path::PathBuf;
use std::process::Command;
use std::{env, fs};

use crate::{Error, at};

/// Drivers import nothing but the host's interface, so they need no WASI target.
pub const TARGET: &str = "wasm32-unknown-unknown";

/// Settings of an outer build, which are for the host's target or for its linter.
const NOT_INHERITED: [&str; 6] = [
    "RUSTFLAGS",
    "CARGO_ENCODED_RUSTFLAGS",
    "RUSTC_WORKSPACE_WRAPPER",
    "CARGO_BUILD_TARGET",
    "CARGO_BUILD_BUILD_DIR",
    "CLIPPY_ARGS",
];

/// One cargo call that builds crates for WebAssembly.
pub struct Build {
    /// The folder to run cargo in.
    pub workspace: PathBuf,
    /// It must not be that of a running build, whose lock would never come free.
    pub target_directory: PathBuf,
    pub profile: &'static str,
    pub packages: Vec<String>,
}

impl Build {
    /// The core module of each package, in order.
    pub fn run(&self) -> Result<Vec<Vec<u8>>, Error> {
        let mut cargo = Command::new(env::var_os("CARGO").unwrap_or_else(|| "cargo".into()));
        cargo.current_dir(&self.workspace);
        cargo.args(["build", "--lib", "--target", TARGET, "--profile", self.profile]);
        cargo.arg("--target-dir").arg(&self.target_directory);
        for package in &self.packages {
            cargo.args(["--package", package]);
        }
        for variable in NOT_INHERITED {
            cargo.env_remove(variable);
        }
        let output = cargo.output().map_err(at("cargo"))?;
        if !output.status.success() {
            let log = String::from_utf8_lossy(&output.stderr).into_owned();
            let no_target = log.contains("E0463") && log.contains("may not be installed");
            return Err(if no_target { Error::NoTarget } else { Error::Cargo(log) });
        }
        let built = self.target_directory.join(TARGET).join(self.profile);
        let modules = self.packages.iter().map(|package| {
            let path = built.join(format!("{}.wasm", package.replace('-', "_")));
            fs::read(&path).map_err(at(&path))
        });
        modules.collect()
    }
}
