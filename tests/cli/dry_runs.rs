//! `--dry-run` says what would change, and changes nothing.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use serde_json::{Value, json};

use crate::cloud::{Cloud, OTHER_PROJECT};
use crate::drivers::{acme, make_key};
use crate::user::{Ran, User, create_line, text, walk};

/// A file that is written again with the same content shows by its time.
pub fn files(folder: &Path) -> BTreeMap<PathBuf, (SystemTime, Option<Vec<u8>>)> {
    let state = |path: &Path| (path.metadata().unwrap().modified().unwrap(), fs::read(path).ok());
    walk(folder).into_iter().map(|path| (path.clone(), state(&path))).collect()
}

/// Holds the store, the folder where commands run, and the cloud's ledger to what they were.
#[track_caller]
pub fn dry_run(user: &User, cloud: &Cloud, line: &str) -> Ran {
    let state = || (files(user.home().parent().unwrap()), cloud.billing_and_writes());
    let before = state();
    let ran = user.run(&format!("{line} --dry-run -vv"));
    assert!(state() == before, "{line} changed something");
    assert!(!ran.all().contains(&cloud.token()) && !ran.all().contains("PRIVATE KEY"), "{ran:?}");
    ran
}

/// The preview of a command, which must include a change that starts and ends with those words.
#[track_caller]
fn would(user: &User, cloud: &Cloud, line: &str, start: &str, end: &str) -> Value {
    let preview = dry_run(user, cloud, &format!("{line} -o json")).ok().json();
    assert_eq!(preview["dryRun"], true);
    let found = preview["changes"].as_array().unwrap().iter().any(|it| {
        format!("{} {}", text(&it["action"]), text(&it["kind"])) == start
            && text(&it["name"]).ends_with(end)
    });
    assert!(found, "{line}: {preview:#}");
    preview
}

#[test]
fn connections_and_machines() {
    let (cloud, user) = (Cloud::start("hetzner"), User::alone());
    let (add, create) = (user.add_line("work", &cloud), create_line("web", &cloud));
    user.write("wrong", "w".repeat(64));
    user.write("other", OTHER_PROJECT);
    would(&user, &cloud, &add, "create file", "connections/work.json");
    would(&user, &cloud, "connections store kubernetes", "create file", "settings.json");
    let refused = dry_run(&user, &cloud, &add.replace("token=token", "token=wrong")).exits(1);
    assert!(!refused.says("nothing was changed").err.contains("is saved"));
    assert!(!user.home().exists());

    user.run(&add).ok();
    dry_run(&user, &cloud, &add).exits(1).says("already exists");
    would(&user, &cloud, "connections update work --region nbg1", "update file", "work.json");
    would(&user, &cloud, "connections verify work", "update file", "work.json");
    would(&user, &cloud, "connections remove work", "delete file", "work.json");
    let preview = would(&user, &cloud, &format!("{create} --wait"), "create machine", "web");
    for made_once in ["identity.json", "id_ed25519"] {
        assert!(preview.to_string().contains(made_once), "{preview}");
    }
    dry_run(&user, &cloud, &format!("{create} --setting nonesuch=1")).exits(1).says("nonesuch");
    dry_run(&user, &cloud, "machines create a -c work --size cx0").ok().says("unknown size");

    let id = text(&user.json(&create)["id"]);
    let again = dry_run(&user, &cloud, &create).ok().says("already exists");
    assert!(!again.out.contains("Would create"), "{again:?}");
    dry_run(&user, &cloud, &format!("{create} --label a=b")).exits(1).says("other options");
    let delete = "machines delete web -c work";
    let preview = would(&user, &cloud, delete, "delete machine", &format!("web ({id})"));
    assert_eq!(preview["effect"]["action"], "delete-machine");
    let shown = dry_run(&user, &cloud, delete).ok().out;
    assert!(
        shown.contains("with its disk") && shown.ends_with("nothing was changed.\n"),
        "{shown}"
    );
    dry_run(&user, &cloud, "machines delete wbe -c work").exits(1).says("no machine");
    dry_run(&user, &cloud, "connections remove work").exits(1).says("still has machines");
    would(&user, &cloud, "connections remove work --force", "delete file", "work.json");

    user.run("connections update work --credential-file token=other").ok();
    would(&user, &cloud, "connections confirm work", "update file", "places.json");
    assert_eq!(cloud.billing().len(), 1);
}

#[test]
fn drivers() {
    let (cloud, user) = (Cloud::start("hetzner"), User::new());
    user.write("old.wasm", acme(&[("    \"GET /pricing\",\n", "")]));
    user.write("new.wasm", acme(&[]));
    make_key(&user, "author");
    would(&user, &cloud, "drivers new acme", "create file", "acme/driver.toml");
    dry_run(&user, &cloud, "drivers new hetzner").exits(1).says("built-in");
    would(&user, &cloud, "drivers install old.wasm", "create file", "acme.json");
    would(&user, &cloud, "drivers trust author.pub", "create file", ".pem");

    user.run("drivers install old.wasm --yes").ok();
    would(&user, &cloud, "drivers remove acme", "delete file", "acme.json");
    user.run(&user.add_line("work", &cloud).replace("--provider hetzner", "--provider acme")).ok();
    dry_run(&user, &cloud, "drivers remove acme").exits(1).says("could not be deleted");
    let preview = would(&user, &cloud, "drivers install new.wasm", "delete file", ".wasm");
    let added = json!(["read: GET https://api.hetzner.cloud/v1/pricing"]);
    assert_eq!(preview["effect"]["upgrade"]["added"], added);

    user.run("drivers install new.wasm --yes").ok();
    let preview = would(&user, &cloud, "connections approve work", "update file", "work.json");
    assert_eq!(preview["effect"]["permissions"], added);
    let key = text(&user.json("drivers trust author.pub")[0]["id"]);
    would(&user, &cloud, &format!("drivers trust --remove {key}"), "delete file", ".pem");
}
