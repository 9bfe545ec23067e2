//! Embeds the tables of every folder in `vendor/`.

use std::fmt::Write;
use std::path::PathBuf;
use std::{env, fs, io};

fn main() -> io::Result<()> {
    let variable = |name| PathBuf::from(env::var_os(name).unwrap_or_default());
    println!("cargo::rerun-if-changed=vendor");
    let mut rows = Vec::new();
    for folder in fs::read_dir(variable("CARGO_MANIFEST_DIR").join("vendor"))? {
        let folder = folder?;
        for name in ["cases.toml", "exceptions.toml"] {
            let path = folder.path().join(name);
            if path.is_file() {
                rows.push((folder.file_name().to_string_lossy().into_owned(), name, path));
            }
        }
    }
    rows.sort();
    let mut table = String::new();
    for (driver, name, path) in rows {
        // Not its path, which is stale once the checkout has moved.
        let _ = writeln!(table, "({driver:?}, {name:?}, {:?}),", fs::read_to_string(path)?);
    }
    fs::write(variable("OUT_DIR").join("vendor.rs"), format!("&[\n{table}]"))
}
