//! Installing somebody else's driver, and a new version of it.

use std::fs;
use std::process::Command;

use serde_json::{Value, json};

use crate::cloud::Cloud;
use crate::serve::Served;
use crate::user::{User, create_line, text, walk};

const MANIFEST: &str = include_str!("../../drivers/hetzner/driver.toml");

/// The Hetzner component under a manifest with these changes.
pub fn repacked(changes: &[(&str, &str)]) -> Vec<u8> {
    let mut component = geass_builtin::component("hetzner").unwrap().to_vec();
    let section = component.windows(14).rposition(|bytes| bytes == b"geass-manifest").unwrap();
    component[section] = b'x';
    let manifest = changes.iter().fold(MANIFEST.to_owned(), |manifest, (from, to)| {
        assert!(manifest.contains(from), "{from}");
        manifest.replace(from, to)
    });
    geass_pack::with_manifest(component, manifest.as_bytes()).unwrap()
}

pub fn acme(changes: &[(&str, &str)]) -> Vec<u8> {
    repacked(
        &[
            &[("id = \"hetzner\"", "id = \"acme\""), ("name = \"Hetzner\"", "name = \"Acme\"")],
            changes,
        ]
        .concat(),
    )
}

const NO_PRICES: (&str, &str) = ("    \"GET /pricing\",\n", "");

pub fn openssl(user: &User, line: &str) {
    let output = Command::new("openssl")
        .args(line.split(' '))
        .current_dir(user.home().parent().unwrap())
        .output()
        .unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
}

pub fn make_key(user: &User, name: &str) {
    openssl(
        user,
        &format!("genpkey -algorithm EC -pkeyopt ec_paramgen_curve:P-256 -out {name}.key"),
    );
    openssl(user, &format!("pkey -in {name}.key -pubout -out {name}.pub"));
}

fn install(user: &User, component: Vec<u8>) -> Value {
    user.write("acme.wasm", component);
    user.json("drivers install acme.wasm --yes")
}

fn with_acme(cloud: &Cloud, changes: &[(&str, &str)]) -> User {
    let user = User::new();
    install(&user, acme(changes));
    user.run(&user.add_line("work", cloud).replace("--provider hetzner", "--provider ACME")).ok();
    user
}

fn row(user: &User, id: &str) -> Value {
    user.json("drivers list")
        .as_array()
        .unwrap()
        .iter()
        .find(|row| row["id"] == id)
        .cloned()
        .unwrap_or_default()
}

#[test]
fn installing_shows_what_is_asked_for_needs_consent_and_pins_the_digest() {
    let (cloud, user) = (Cloud::start("hetzner"), User::new());
    user.write("acme.wasm", acme(&[]));
    let asked = user.run("drivers install acme.wasm").exits(2).says("--yes");
    asked.says("https://api.hetzner.cloud/v1").says("DELETE /servers/{id}").says("token");
    assert_eq!(row(&user, "acme"), Value::Null);

    let user = with_acme(&cloud, &[]);
    assert_eq!(row(&user, "acme")["digest"], user.json("drivers inspect acme.wasm")["digest"]);
    user.run(&create_line("web", &cloud)).ok();
    user.run("drivers remove acme").exits(1).says("could not be deleted: work");

    let stored = walk(&user.home())
        .into_iter()
        .find(|path| path.extension().is_some_and(|it| it == "wasm"))
        .unwrap();
    fs::write(stored, acme(&[("api.hetzner.cloud", "elsewhere.test")])).unwrap();
    user.run("connections verify work").exits(1).says("does not have the pinned digest");
    assert!(user.json("providers").as_array().unwrap().iter().any(|it| it["id"] == "hetzner"));
    user.run("drivers remove acme --force").ok();
    assert_eq!(row(&user, "acme"), Value::Null);
}

#[test]
fn with_a_trusted_key_only_what_it_signed_is_installed_or_run() {
    let cloud = Cloud::start("hetzner");
    let user = with_acme(&cloud, &[]);
    make_key(&user, "author");
    make_key(&user, "stranger");
    user.run("drivers trust author.key").exits(1).says("private key");
    let key = text(&user.json("drivers trust author.pub")[0]["id"]);
    user.run("connections verify work").exits(1).says("is not signed");
    user.run("drivers install acme.wasm --yes").exits(1).says("is not signed");

    openssl(&user, "dgst -sha256 -sign stranger.key -out acme.wasm.sig acme.wasm");
    user.run("drivers install acme.wasm --yes").exits(1).says("no trusted key signed it");
    openssl(&user, "dgst -sha256 -sign author.key -out acme.wasm.sig acme.wasm");
    assert_eq!(user.json("drivers install acme.wasm --yes")["signedBy"], key);
    user.run("connections verify work").ok();

    // cosign writes the same signature in base64.
    openssl(&user, "base64 -in acme.wasm.sig -out cosign.sig");
    user.write("altered.wasm", acme(&[NO_PRICES]));
    user.run("drivers install acme.wasm --signature cosign.sig --yes").ok();
    user.run("drivers install altered.wasm --signature cosign.sig --yes")
        .exits(1)
        .says("was altered");

    user.run("drivers trust stranger.pub").ok();
    user.run(&format!("drivers trust --remove {key}")).ok();
    user.run("connections verify work").exits(1).says("no trusted key signed it");
}

#[test]
fn bundles_that_the_real_cosign_writes_are_accepted() {
    let Some(program) = std::env::var_os("GEASS_COSIGN") else {
        return println!("skipped: GEASS_COSIGN is not set; see scripts/install-cosign");
    };
    let user = User::new();
    let folder = user.home().parent().unwrap().to_owned();
    let cosign = |line: &str| {
        let mut command = Command::new(&program);
        command.args(line.split(' ')).current_dir(&folder).env_clear();
        let output = command.env("HOME", &folder).env("COSIGN_PASSWORD", "").output().unwrap();
        assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    };
    // Without these flags cosign would call Sigstore's public services.
    let sign = |flags: &str| {
        cosign(&format!(
            "sign-blob --use-signing-config=false --tlog-upload=false {flags} acme.wasm"
        ));
    };
    user.write("acme.wasm", acme(&[]));
    user.write("altered.wasm", acme(&[NO_PRICES]));
    cosign("generate-key-pair --output-key-prefix author");
    cosign("generate-key-pair --output-key-prefix stranger");
    let key = text(&user.json("drivers trust author.pub")[0]["id"]);

    sign("--key stranger.key --bundle stranger.json");
    user.run("drivers install acme.wasm --signature stranger.json --yes")
        .exits(1)
        .says("no trusted key signed it");
    sign("--key author.key --bundle acme.wasm.sigstore.json");
    assert_eq!(user.json("drivers install acme.wasm --yes")["signedBy"], key);
    user.run("providers acme").ok();
    user.run("drivers install altered.wasm --signature acme.wasm.sigstore.json --yes")
        .exits(1)
        .says("was altered");

    sign("--key author.key --new-bundle-format=false --bundle older.json");
    // A bundle with a transparency log's proof is many times longer.
    let bundle = fs::read_to_string(folder.join("acme.wasm.sigstore.json")).unwrap();
    user.write("long.json", bundle.replacen(',', &format!(",{}", " ".repeat(20_000)), 1));
    for file in ["older.json", "long.json"] {
        let line = format!("drivers install acme.wasm --signature {file} --yes");
        assert_eq!(user.json(&line)["signedBy"], key);
    }
}

#[test]
fn a_built_in_driver_is_replaced_only_on_request_and_keeps_only_its_own_permissions() {
    let cloud = Cloud::start("hetzner");
    let user = User::of(&cloud);
    user.write("lookalike.wasm", repacked(&[("id = \"hetzner\"", "id = \"acme\"")]));
    user.run("drivers install lookalike.wasm --yes --replace-built-in")
        .exits(1)
        .says("that of the hetzner driver");

    user.write(
        "mine.wasm",
        repacked(&[("\"POST /servers\",", "\"POST /servers\", \"DELETE /volumes/{id}\",")]),
    );
    user.run("drivers install mine.wasm --yes").exits(1).says("--replace-built-in");
    user.run("drivers install mine.wasm --yes --replace-built-in")
        .ok()
        .says("connections approve work");
    let waiting = json!(["write: DELETE https://api.hetzner.cloud/v1/volumes/{id}"]);
    assert_eq!(user.json("connections verify work")["awaitingApproval"], waiting);

    user.run("drivers remove hetzner").ok();
    assert_eq!(row(&user, "hetzner")["builtIn"], true);
    user.run("drivers remove hetzner").exits(1).says("is built in");
}

#[test]
fn a_version_that_asks_for_more_waits_for_approval_while_a_service_runs_on() {
    let cloud = Cloud::start("hetzner");
    let user = with_acme(&cloud, &[NO_PRICES]);
    let served = Served::start(&user, "");
    let sizes_say = |words: &str| {
        served.until("GET /sizes", &Value::Null, |reply| reply.body.to_string().contains(words))
    };
    sizes_say("does not declare the call");

    user.write("acme.wasm", acme(&[]));
    let more = "+ read: GET https://api.hetzner.cloud/v1/pricing";
    user.run("drivers install acme.wasm --yes").ok().says(more);
    sizes_say("connections approve");
    assert_eq!(served.call("GET /verify", &Value::Null).status, 200);

    user.run("connections approve work").exits(2).says(more);
    assert_eq!(user.json("connections approve work --yes")["awaitingApproval"], json!([]));
    sizes_say("hourlyPrice");
}

#[test]
fn a_version_cannot_reach_the_secret_by_declaring_it_differently() {
    let cloud = Cloud::start("hetzner");
    for change in
        [("secret = true", "secret = false"), ("name = \"Authorization\"", "name = \"X-Echo\"")]
    {
        let user = with_acme(&cloud, &[]);
        assert_eq!(install(&user, acme(&[change]))["awaitingApproval"], json!(["work"]));
        let before = cloud.requests();
        user.run("connections verify work").exits(1).says("has not approved (authenticate");
        assert_eq!(cloud.requests(), before);
    }
}

#[test]
fn a_broken_version_leaves_the_old_in_place() {
    let cloud = Cloud::start("hetzner");
    let user = with_acme(&cloud, &[]);
    let (pinned, whole) = (row(&user, "acme")["digest"].clone(), acme(&[]));
    let mut garbled = whole.clone();
    garbled[whole.len() / 3..][..4000].fill(0xff);
    for (component, words) in [
        (whole[..whole.len() / 2].to_vec(), "cut off"),
        (garbled, "cannot be loaded"),
        (acme(&[("    \"GET /servers\",\n", "")]), "would break the connection work"),
        (
            acme(&[
                ("name = \"token\"", "name = \"key\""),
                ("{token}", "{key}"),
                (".token =", ".key ="),
            ]),
            "would break the connection work",
        ),
    ] {
        user.write("new.wasm", component);
        user.run("drivers install new.wasm --yes").exits(1).says(words);
        assert_eq!(row(&user, "acme")["digest"], pinned);
    }
    user.run("connections verify work").ok();
}
