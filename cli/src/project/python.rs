//! Builds a driver with componentize-py.

use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::{fs, io};

use geass_app::{Error, Kind, Result};
use geass_model::Manifest;
use geass_model::manifest::Ability;
use ring::digest::{Context as Hasher, SHA256};

use super::{cannot_write, read_text, unusable};
use crate::output;

const TOOL: &str = "componentize-py";
const REQUIREMENTS: &str = "requirements-dev.txt";
const SOURCES: &str = "src";
const WIT: [&str; 3] = ["geass/wit/1.0.0", "geass/wit/firewall-1.0.0", "geass/wit/offers-1.0.0"];

/// The packages that hold what the manifest declares, and the text of one world with all of it. The
/// tool crashes when it merges several itself.
fn interfaces(manifest: &Manifest) -> (Vec<&'static str>, String) {
    let opens_control_plane = manifest.can(Ability::ControlPlaneFirewall);
    let (packages, world) = match (manifest.firewall.is_some(), opens_control_plane) {
        (false, false) => (&WIT[..1], "geass:driver/driver@1.0.0"),
        (false, true) => (&WIT[..1], "geass:driver/driver-with-control-plane-firewall@1.0.0"),
        (true, false) => (&WIT[..2], "geass:firewall/driver-with-firewalls@1.0.0"),
        (true, true) => (&WIT[..2], "geass:firewall/driver-with-all-firewalls@1.0.0"),
    };
    let (mut packages, mut worlds) = (packages.to_vec(), vec![world]);
    if manifest.offers.is_some() {
        packages.push(WIT[2]);
        worlds.push("geass:offers/with-offers@1.0.0");
    }
    let includes = String::from_iter(worlds.iter().map(|it| format!("    include {it};\n")));
    (packages, format!("package geass:project;\n\nworld driver {{\n{includes}}}\n"))
}

/// The component, and the folder for what is built.
pub fn build(folder: &Path, manifest: &Manifest) -> Result<(Vec<u8>, PathBuf)> {
    let (packages, world) = interfaces(manifest);
    let version = pinned_version(&folder.join(REQUIREMENTS))?;
    let target = folder.join("target");
    let [bindings, component, stamp, world_file] =
        ["bindings", "python.component", "python.inputs", "world.wit"]
            .map(|name| target.join(name));

    // No two builds are the same bytes, and the host takes seconds to compile each new one.
    let inputs = fingerprint(folder, &packages, &format!("{world} {version}"))?;
    let fresh = fs::read(&stamp).is_ok_and(|known| known == inputs);
    if !(fresh && bindings.is_dir() && component.is_file()) {
        let program = find_or_install(folder, &version)?;
        let tool = || {
            let mut command = Command::new(&program);
            command.current_dir(folder).args(packages.iter().flat_map(|it| ["--wit-path", it]));
            command.arg("--wit-path").arg(&world_file).args(["--world", "geass:project/driver"]);
            command
        };
        fs::create_dir_all(&target).map_err(cannot_write(&target))?;
        fs::write(&world_file, world).map_err(cannot_write(&world_file))?;
        let _ = (fs::remove_file(&stamp), fs::remove_dir_all(&bindings));
        // The bindings are for mypy and the unit tests.
        run(tool().arg("bindings").arg(&bindings))
            .and_then(|_| {
                run(tool().args(["componentize", "app", "-p", SOURCES, "-o"]).arg(&component))
            })
            .map_err(|log| Error::invalid(format!("{TOOL} could not build the driver:\n{log}")))?;
        fs::write(&stamp, inputs).map_err(cannot_write(&stamp))?;
    }
    Ok((fs::read(&component).map_err(|why| unusable(&component, why))?, target))
}

fn pinned_version(path: &Path) -> Result<String> {
    let text = read_text(path)?;
    let pins = text.lines().filter_map(|line| line.split_once("=="));
    let mut pins = pins.filter(|(name, _)| name.trim().eq_ignore_ascii_case(TOOL));
    let version = pins.find_map(|(_, rest)| rest.split_whitespace().next().map(str::to_owned));
    version.ok_or_else(|| unusable(path, format!("it needs a line `{TOOL}==VERSION`")))
}

fn find_or_install(folder: &Path, version: &str) -> Result<PathBuf> {
    let scripts = folder.join(".venv").join(if cfg!(windows) { "Scripts" } else { "bin" });
    let is_pinned = |program: &PathBuf| {
        let said = run(Command::new(program).arg("--version"));
        said.is_ok_and(|said| said.split_whitespace().any(|word| word == version))
    };
    if let Some(found) = [TOOL.into(), scripts.join(TOOL)].into_iter().find(is_pinned) {
        return Ok(found);
    }
    let pin = format!("{TOOL}=={version}");
    output::note(format!("Installing {pin} into .venv"));
    let failed = |log, cure: &str| {
        Error::new(Kind::System, format!("cannot install {TOOL}: {log}")).advise(cure)
    };
    run(Command::new("python3").current_dir(folder).args(["-m", "venv", ".venv"])).map_err(
        |log| {
            failed(log, "Install Python 3.11 or later; on Debian, run `apt install python3-venv`.")
        },
    )?;
    run(Command::new(scripts.join("python")).args(["-m", "pip", "install", "--quiet", &pin]))
        .map_err(|log| failed(log, &format!("Put it on PATH with `pipx install {pin}`.")))?;
    Ok(scripts.join(TOOL))
}

/// What the command printed, or why it failed.
fn run(command: &mut Command) -> Result<String, String> {
    let program = command.get_program().to_string_lossy().into_owned();
    let ran = command.stdin(Stdio::null()).output();
    let ran = ran.map_err(|error| format!("cannot run {program}: {error}"))?;
    let said = String::from_utf8_lossy(&[ran.stdout, ran.stderr].concat()).trim_end().to_owned();
    if ran.status.success() { Ok(said) } else { Err(said) }
}

fn fingerprint(folder: &Path, packages: &[&str], settings: &str) -> Result<Vec<u8>> {
    let mut hasher = Hasher::new(&SHA256);
    hasher.update(settings.as_bytes());
    for input in [SOURCES].iter().chain(packages).map(|input| folder.join(input)) {
        hash_tree(&input, &mut hasher).map_err(|why| unusable(&input, why))?;
    }
    Ok(hasher.finish().as_ref().to_vec())
}

fn hash_tree(folder: &Path, hasher: &mut Hasher) -> io::Result<()> {
    let paths = fs::read_dir(folder)?.map(|entry| Ok(entry?.path()));
    let mut paths = paths.collect::<io::Result<Vec<_>>>()?;
    paths.sort();
    for path in paths.iter().filter(|path| !path.ends_with("__pycache__")) {
        if path.is_dir() {
            hash_tree(path, hasher)?;
        } else if path.is_file() {
            let content = fs::read(path)?;
            hasher.update(format!("\0{}\0{}\0", path.display(), content.len()).as_bytes());
            hasher.update(&content);
        }
    }
    Ok(())
}
