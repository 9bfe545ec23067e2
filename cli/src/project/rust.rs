//! Builds a driver with cargo.

use std::io::ErrorKind::NotFound;
use std::path::{Path, PathBuf};

use geass_app::{Error, Kind, Result};
use geass_pack::{Build, TARGET};

use super::{read_text, unusable};

/// The component, and the folder for what is built.
pub fn build(folder: &Path) -> Result<(Vec<u8>, PathBuf)> {
    let target = match std::env::var_os("CARGO_TARGET_DIR").filter(|given| !given.is_empty()) {
        Some(given) => std::path::absolute(&given).map_err(|why| unusable(given.as_ref(), why))?,
        None => folder.join("target"),
    };
    let build = Build {
        workspace: folder.to_owned(),
        target_directory: target.clone(),
        profile: "release",
        packages: vec![package_name(&folder.join("Cargo.toml"))?],
    };
    let module = build.run().map_err(explain)?.concat();
    Ok((geass_pack::componentize(&module).map_err(explain)?, target))
}

fn package_name(path: &Path) -> Result<String> {
    let manifest: toml::Table = read_text(path)?.parse().map_err(|why| unusable(path, why))?;
    let name = manifest.get("package").and_then(|package| package.get("name")?.as_str());
    name.map(str::to_owned).ok_or_else(|| unusable(path, "it needs a [package] with a name"))
}

fn explain(error: geass_pack::Error) -> Error {
    use geass_pack::Error::{Io, NoTarget};
    let add_target = format!("run `rustup target add {TARGET}`");
    match error {
        NoTarget => Error::new(Kind::System, format!("Rust has no {TARGET} target; {add_target}")),
        Io { path, source } if source.kind() == NotFound && path == Path::new("cargo") => {
            Error::new(
                Kind::System,
                format!(
                    "cargo is not on PATH; install Rust from https://rustup.rs, and {add_target}"
                ),
            )
        }
        Io { path, source } if source.kind() == NotFound => Error::invalid(format!(
            "cargo did not make {}; in Cargo.toml, [lib] needs `crate-type = [\"cdylib\"]` and no name",
            path.display()
        )),
        Io { .. } => Error::new(Kind::System, error.to_string()),
        _ => Error::invalid(error.to_string().trim_end()),
    }
}
