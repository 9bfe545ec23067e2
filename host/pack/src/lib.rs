//! Internal: builds driver crates into components that carry their manifests.

mod cargo;
mod component;
pub mod embed;

use std::path::PathBuf;

pub use cargo::{Build, TARGET};
pub use component::{componentize, with_manifest};

/// Why a driver could not be built.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(
        "this Rust toolchain has no {TARGET} target; add it with `rustup target add {TARGET}`, \
         or build with `make`, which finds or installs one"
    )]
    NoTarget,
    #[error("cargo could not build the driver:\n{0}")]
    Cargo(String),
    #[error("{path}: {source}")]
    Io { path: PathBuf, source: std::io::Error },
    #[error(transparent)]
    Manifest(#[from] geass_model::Error),
    #[error("the module cannot become a component; does it call `export_driver!`? ({0})")]
    Component(String),
}

fn at(path: impl Into<PathBuf>) -> impl FnOnce(std::io::Error) -> Error {
    move |source| Error::Io { path: path.into(), source }
}
