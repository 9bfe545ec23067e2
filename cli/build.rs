//! Embeds what `geass drivers new` writes: the templates, the SDK and the WIT.

use std::collections::BTreeSet;
use std::error::Error;
use std::fmt::Write;
use std::path::{Path, PathBuf};
use std::{env, fs};

use toml::{Table, Value};

type Result<T> = std::result::Result<T, Box<dyn Error>>;

/// A path in the new project, and the file with its content.
type Entry = (String, PathBuf);

fn main() -> Result<()> {
    let root = PathBuf::from(env::var("CARGO_MANIFEST_DIR")?).join("..");
    let out = PathBuf::from(env::var("OUT_DIR")?);
    let input = |path: &str| {
        println!("cargo::rerun-if-changed={}", root.join(path).display());
        root.join(path)
    };
    let read = |path| -> Result<Table> { Ok(fs::read_to_string(input(path))?.parse()?) };
    let derived = |name: &str, table: Table| -> Result<PathBuf> {
        fs::write(out.join(name), table.to_string())?;
        Ok(out.join(name))
    };

    let mut common = files(&input("cli/templates/common"), "")?;
    common.extend(files(&input("wit"), "geass/wit/")?);
    common.push(("geass/LICENSE".into(), input("LICENSE")));

    let mut sdk = read("sdk/Cargo.toml")?;
    stand_alone(&mut sdk, &read("Cargo.toml")?["workspace"]);
    let mut rust = files(&input("cli/templates/rust"), "")?;
    rust.extend(files(&input("sdk/src"), "geass/sdk/src/")?);
    rust.push(("geass/sdk/Cargo.toml".into(), derived("sdk.toml", sdk)?));
    rust.push(("Cargo.lock".into(), derived("sdk.lock", lock_of_sdk(read("Cargo.lock")?))?));
    rust.push(("rustfmt.toml".into(), input("rustfmt.toml")));

    let python = files(&input("cli/templates/python"), "")?;

    let mut code = String::new();
    for (name, entries) in [("COMMON", common), ("RUST", rust), ("PYTHON", python)] {
        writeln!(code, "const {name}: &[(&str, &str)] = &[")?;
        for (path, source) in entries {
            writeln!(code, "({path:?}, {:?}),", fs::read_to_string(source)?)?;
        }
        writeln!(code, "];")?;
    }
    Ok(fs::write(out.join("templates.rs"), code)?)
}

/// Every file under `folder`, but for what tools and editors leave there.
fn files(folder: &Path, prefix: &str) -> Result<Vec<Entry>> {
    let mut found = Vec::new();
    for entry in fs::read_dir(folder)? {
        let entry = entry?;
        let name = entry.file_name().to_string_lossy().into_owned();
        if name.starts_with('.') || name == "__pycache__" {
            continue;
        }
        if entry.path().is_dir() {
            found.extend(files(&entry.path(), &format!("{prefix}{name}/"))?);
        } else {
            found.push((format!("{prefix}{name}"), entry.path()));
        }
    }
    found.sort();
    Ok(found)
}

/// Replaces each `workspace = true` in a crate's manifest by what it inherits.
fn stand_alone(manifest: &mut Table, workspace: &Value) {
    manifest.remove("lints");
    for (section, value) in manifest.iter_mut() {
        let Some(table) = value.as_table_mut() else { continue };
        let Some(shared) = workspace.get(section) else {
            stand_alone(table, workspace);
            continue;
        };
        for (key, value) in table.iter_mut().filter(|(_, value)| value.get("workspace").is_some()) {
            assert_eq!(value.as_table().map(Table::len), Some(1), "{key} adds to what it inherits");
            *value = shared[key.as_str()].clone();
        }
    }
}

/// The part of our lock file that the SDK can reach. Cargo keeps these versions, and on the first
/// build drops those that only our other crates' features need.
fn lock_of_sdk(mut lock: Table) -> Table {
    let Some(Value::Array(packages)) = lock.get_mut("package") else { return lock };
    let id = |package: &Value| {
        ["name", "version"].map(|key| package[key].as_str().unwrap_or_default().to_owned())
    };
    let (mut reached, mut wanted) = (BTreeSet::new(), vec!["geass-sdk"]);
    while let Some(reference) = wanted.pop() {
        // A reference is a name, with the version where the name alone is ambiguous.
        let fits = |package: &&Value| reference.split(' ').zip(id(package)).all(|(a, b)| a == b);
        if let Some(package) = packages.iter().find(fits).filter(|it| reached.insert(id(it))) {
            let dependencies = package.get("dependencies").and_then(Value::as_array);
            wanted.extend(dependencies.into_iter().flatten().filter_map(Value::as_str));
        }
    }
    packages.retain(|package| reached.contains(&id(package)));
    lock
}
