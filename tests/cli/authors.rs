//! A driver's author, in a folder outside the checkout.

use std::io::{BufRead, BufReader, Read};
use std::net::TcpListener;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::{env, fs};

use crate::user::{Ran, User, finish, kill, text, walk};

const TUTORIAL: &str = include_str!("../../docs/tutorial.md");
const PYTHON_HEADING: &str = "\n## In Python\n";

fn folder_of(user: &User) -> PathBuf {
    user.home().parent().unwrap().to_owned()
}

/// Runs a script with this computer's tools, and `geass` first among them.
fn shell(user: &User, folder: &Path, script: &str) -> Command {
    let geass = Path::new(env!("CARGO_BIN_EXE_geass")).parent().unwrap().to_owned();
    let path = env::var_os("PATH").unwrap();
    let mut command = Command::new("sh");
    command.args(["-euc", script]).current_dir(folder).env("GEASS_HOME", user.home());
    command
        .env("PATH", env::join_paths([geass].into_iter().chain(env::split_paths(&path))).unwrap());
    command.env("CARGO_TARGET_DIR", Path::new(env!("CARGO_TARGET_TMPDIR")).join("authors"));
    command.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::piped());
    command
}

fn run(user: &User, folder: &Path, script: &str) -> Ran {
    finish(shell(user, folder, script).spawn().unwrap())
}

fn has_python() -> bool {
    let check = "import ensurepip, sys; assert sys.version_info >= (3, 11)";
    let found = Command::new("python3").args(["-c", check]).output();
    let found = found.is_ok_and(|ran| ran.status.success());
    if !found {
        assert!(env::var_os("CI").is_none(), "CI needs Python 3.11 or later, with venv");
        println!("skipped: there is no Python 3.11 or later with venv");
    }
    found
}

/// Shell commands that provide componentize-py. In CI there are none, so that the build installs it.
fn python_set_up() -> Option<String> {
    if env::var_os("CI").is_some() {
        return Some(String::new());
    }
    let script = concat!(env!("CARGO_MANIFEST_DIR"), "/../scripts/install-python-tools");
    let ran = Command::new(script).output().unwrap();
    let [folder, why] = [&ran.stdout, &ran.stderr].map(|bytes| String::from_utf8_lossy(bytes));
    if !ran.status.success() {
        println!("skipped: componentize-py cannot be installed: {why}");
        return None;
    }
    Some(format!("PATH=$PATH:{}\n", geass_model::cloud_init::shell_quote(folder.trim_end())))
}

/// Runs each `sh` block where the last one ended. One marked `fails` must exit with 1, and a `text`
/// block's lines must be in the output before it. Gives each block's output.
fn follow(user: &User, mut folder: PathBuf, set_up: &str, page: &str) -> Vec<Ran> {
    let mut outputs: Vec<Ran> = Vec::new();
    let place = folder_of(user).join("place");
    for block in page.split("```").skip(1).step_by(2) {
        let (kind, body) = block.split_once('\n').unwrap();
        if kind == "text" {
            let said = outputs.last().unwrap().all();
            body.lines().for_each(|line| assert!(said.contains(line), "no {line:?} in {said}"));
            continue;
        }
        assert!(["sh", "sh fails"].contains(&kind), "a block of {kind:?} would not be run");
        let script = format!("{set_up}trap 'printf %s \"$PWD\" >\"$PLACE\"' EXIT\nset -x\n{body}");
        let ran = finish(shell(user, &folder, &script).env("PLACE", &place).spawn().unwrap());
        outputs.push(ran.exits((kind == "sh fails").into()));
        folder = fs::read_to_string(&place).unwrap().into();
    }
    outputs
}

/// A suite that skipped these would pass too.
fn assert_thorough(ran: &Ran) {
    for check in ["life-cycle", "error-quota", "many-pages", "faults-create", "faults-random"] {
        let passed = |line: &str| line.split_whitespace().take(2).eq([check, "passed"]);
        assert!(ran.out.lines().any(passed), "{check} did not pass in:\n{}", ran.out);
    }
}

#[test]
fn the_tutorial_leads_to_a_clean_rust_driver_that_passes() {
    if !has_python() {
        return;
    }
    let user = User::new();
    let (page, _) = TUTORIAL.split_once(PYTHON_HEADING).unwrap();
    assert_thorough(&follow(&user, folder_of(&user), "", page)[0]);

    let project = folder_of(&user).join("acme");
    let run = |script| run(&user, &project, script).ok();
    run("cargo fmt --check && cargo clippy --locked --all-targets -- -D warnings");
    run("geass conformance --only recordings --require recordings").says("Using the recordings");
    let built = run("cd .. && geass drivers build acme -o json").json();
    let file = geass_host::DriverFile::read(text(&built["path"]).as_ref()).unwrap();
    assert_eq!([&built["id"], &built["digest"]], ["acme", file.digest()]);

    let ours = include_str!("../../Cargo.lock");
    let lock = fs::read_to_string(project.join("Cargo.lock")).unwrap();
    let sums: Vec<_> = lock.lines().filter(|line| line.starts_with("checksum")).collect();
    assert!(!sums.is_empty() && sums.iter().all(|sum| ours.contains(sum)), "{lock}");
}

#[test]
fn the_tutorial_leads_to_a_python_driver_that_imports_wasi_and_passes() {
    if !has_python() {
        return;
    }
    let Some(set_up) = python_set_up() else { return };
    // No two builds are alike, so this one stays out of the shared compile cache.
    let user = User::alone();
    let start = folder_of(&user).join("acme");
    fs::create_dir(&start).unwrap();
    let (_, page) = TUTORIAL.split_once(PYTHON_HEADING).unwrap();
    assert_thorough(&follow(&user, start, &set_up, page)[0]);

    let project = folder_of(&user).join("adder");
    let read = || geass_host::DriverFile::read(&project.join("target/adder.wasm")).unwrap();
    let tested = read();
    assert!(tested.imports().iter().any(|name| name.starts_with("wasi:")));
    run(&user, &project, "geass drivers build").ok();
    assert_eq!(read().digest(), tested.digest(), "nothing changed, so nothing is built");
    let with_offers = set_up.clone() + "printf '\\n[offers]\\n' >>driver.toml; geass drivers build";
    run(&user, &project, &with_offers).exits(1).says("Offers");
    let calls = ["offers", "prices", "regions", "images", "interruptions"];
    let methods = calls.map(|name| format!("    def {name}(self, request):\n        return []\n"));
    let source = fs::read_to_string(project.join("src/app.py")).unwrap();
    let source = format!("{source}\n\nclass Offers(exports.Offers):\n{}", methods.concat());
    fs::write(project.join("src/app.py"), source).unwrap();
    run(&user, &project, &format!("{set_up}geass drivers build")).ok();
    assert!(read().exports().contains(&"geass:offers/offers@1.0.0".to_owned()));
    let broken = set_up + "echo 'import no_such_module' >>src/api.py; geass drivers build";
    run(&user, &project, &broken).exits(1).says("no_such_module");
}

#[test]
fn new_refuses_what_it_cannot_use_and_leaves_nothing() {
    let user = User::alone();
    let folder = folder_of(&user);
    fs::create_dir(folder.join("full")).unwrap();
    user.write("full/notes", "mine");
    user.write("file", "mine");
    let before = walk(&folder);
    user.run("drivers new ../Up").exits(2).says("not a valid name");
    user.run("drivers new acme --lang cobol").exits(2).says("python");
    user.run("drivers new hetzner").exits(1).says("built-in");
    user.run("drivers new full").exits(1).says("not an empty folder");
    user.run("drivers new file").exits(1).says("not an empty folder");
    assert_eq!(walk(&folder), before);

    fs::create_dir(folder.join("7-empty")).unwrap();
    assert_eq!(user.json("drivers new 7-empty")["path"], "7-empty");
    assert!(folder.join("7-empty/.github/workflows/ci.yml").is_file());
    for file in walk(&folder).iter().filter(|path| path.is_file()) {
        assert!(!fs::read_to_string(file).unwrap().contains("@name@"), "{file:?}");
    }
}

#[test]
fn build_names_the_cause_and_the_cure() {
    let user = User::alone();
    let build = |project: &str| {
        let mut command = user.command(&format!("drivers build {project}"));
        finish(command.env("PATH", folder_of(&user)).spawn().unwrap()).exits(1)
    };
    build(".").says("geass drivers new");
    user.run("drivers new acme").ok();
    user.run("drivers new adder --lang Python").ok();
    build("acme").says("rustup.rs");
    build("adder").says("Install Python");
    fake_cargo(&user, "echo 'error[E0463]: the target may not be installed' >&2; exit 101");
    build("acme").says("rustup target add wasm32-unknown-unknown");

    user.write("acme/geass-project.toml", "\u{feff}format = 1\r\nlanguage = \"rust\"\r\n");
    user.write("acme/driver.toml", "format = 1\n\nabilitys = []\n");
    build("acme").says("line 3").says("abilities");
    user.write("acme/geass-project.toml", "format = 2\nnovelty = true\n");
    build("acme").says("upgrade Geass");
}

fn fake_cargo(user: &User, script: &str) {
    // Copied by another process: a file that this one has had open for writing may be busy.
    user.write("cargo.txt", format!("#!/bin/sh\n{script}\n"));
    run(user, &folder_of(user), "cp cargo.txt cargo").ok();
    fs::set_permissions(folder_of(user).join("cargo"), fs::Permissions::from_mode(0o755)).unwrap();
}

#[test]
fn the_simulation_and_its_children_end_with_geass() {
    let user = User::new();
    user.run("drivers new lingering").ok();
    let project = folder_of(&user).join("lingering");
    let simulate = |script: &str| {
        let command = serde_json::json!(["sh", "-c", format!("sleep 1000 & {script}; wait")]);
        let settings = format!("format = 1\nlanguage = \"rust\"\nsimulation = {command}");
        user.write("lingering/geass-project.toml", settings);
        shell(&user, &project, "exec geass conformance").spawn().unwrap()
    };
    // The sleeper holds standard error open, so that ends only when the sleeper has.
    finish(simulate("echo hello")).exits(1).says("gives no \"url\"");

    let silent = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = silent.local_addr().unwrap();
    let mut geass = simulate(&format!(r#"echo '{{"url":"http://{address}"}}'"#));
    let mut notes = BufReader::new(geass.stderr.take().unwrap());
    assert!(notes.by_ref().lines().any(|line| line.unwrap().starts_with("Running the suite")));
    kill(geass);
    notes.read_to_end(&mut Vec::new()).unwrap();
}
