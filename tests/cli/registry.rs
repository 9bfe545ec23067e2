//! Publishing and installing through a real OCI registry on loopback.

use std::fs;
use std::io::{BufRead, BufReader};
use std::os::unix::fs::PermissionsExt;
use std::process::{Child, Command, Stdio};

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use serde_json::{Value, json};
use tempfile::TempDir;

use crate::drivers::{acme, make_key, openssl};
use crate::dry_runs::files;
use crate::user::{User, finish, text, walk};

const PASSWORD: &str = "registry-password";
const HTPASSWD: &str = "author:$2b$04$ILbpFohummX8biR9Limw0emMJefaT00rzpO8vqE9mA3/qKR92.n8m";

struct Registry {
    child: Child,
    address: String,
    folder: TempDir,
}

impl Registry {
    fn start() -> Option<Self> {
        let Some(program) = std::env::var_os("GEASS_REGISTRY") else {
            println!(
                "skipped: GEASS_REGISTRY is not set; `make test` installs a registry on Debian"
            );
            return None;
        };
        let folder = tempfile::tempdir().unwrap();
        let config = json!({
            "version": "0.1",
            "log": { "accesslog": { "disabled": true } },
            "storage": { "filesystem": { "rootdirectory": folder.path().join("data") } },
            "http": { "addr": "127.0.0.1:0", "secret": "for-the-test" },
            "auth": { "htpasswd": { "realm": "test", "path": folder.path().join("htpasswd") } },
        });
        fs::write(folder.path().join("htpasswd"), HTPASSWD).unwrap();
        fs::write(folder.path().join("config.yml"), config.to_string()).unwrap();
        let mut command = Command::new(program);
        let mut child = command
            .arg("serve")
            .arg(folder.path().join("config.yml"))
            .env_clear()
            .stderr(Stdio::piped())
            .spawn()
            .unwrap();
        let mut lines = BufReader::new(child.stderr.take().unwrap()).lines().map_while(Result::ok);
        let address = lines.find_map(|line| {
            Some(line.split_once("listening on ")?.1.split('"').next()?.to_owned())
        });
        std::thread::spawn(move || lines.count());
        Some(Self { child, address: address.unwrap(), folder })
    }

    fn log_in(&self, user: &User, password: &str) {
        let auth = STANDARD.encode(format!("author:{password}"));
        docker_config(
            user,
            json!({ "auths": { format!("http://{}/v2/", self.address): { "auth": auth } } }),
        );
    }

    fn blob(&self, digest: &str) -> std::path::PathBuf {
        let blobs = walk(&self.folder.path().join("data/docker/registry/v2/blobs"));
        blobs.into_iter().find(|path| path.ends_with(format!("{}/data", &digest[7..]))).unwrap()
    }

    fn json(&self, digest: &str) -> Value {
        serde_json::from_slice(&fs::read(self.blob(digest)).unwrap()).unwrap()
    }
}

impl Drop for Registry {
    fn drop(&mut self) {
        let _ = self.child.kill().and_then(|()| self.child.wait());
    }
}

fn docker_config(user: &User, config: Value) {
    fs::create_dir_all(user.home().with_file_name(".docker")).unwrap();
    user.write(".docker/config.json", format!("\u{feff}{config}\r\n"));
}

#[test]
fn a_signed_driver_goes_through_a_registry_in_the_wasm_layout() {
    let Some(registry) = Registry::start() else { return };
    let (author, operator) = (User::new(), User::new());
    let tagged = format!("{}/drivers/acme:1.0.0", registry.address);
    author.write("acme.wasm", acme(&[]));
    make_key(&author, "author");
    openssl(&author, "dgst -sha256 -sign author.key -out acme.wasm.sig acme.wasm");

    let push = format!("drivers push acme.wasm {tagged}");
    author.run(&push).exits(1).says("docker login");
    author.run(&format!("{push} --dry-run")).exits(1).says("docker login");
    registry.log_in(&author, "wrong-password");
    assert!(
        !author
            .run(&format!("{push} -vv"))
            .exits(1)
            .says("docker login")
            .all()
            .contains("wrong-password")
    );
    registry.log_in(&author, PASSWORD);
    let dry_run = |line: &str| {
        let before = files(registry.folder.path());
        let change = author.json(&format!("{line} --dry-run"))["changes"][0].take();
        assert!(files(registry.folder.path()) == before);
        change
    };
    assert_eq!(dry_run(&push)["action"], "create");
    let pushed = author.json(&push);
    let (pinned, digest) = (text(&pushed["reference"]), text(&pushed["digest"]));

    let manifest = registry.json(pinned.split_once('@').unwrap().1);
    assert_eq!(
        manifest["layers"],
        json!([{ "mediaType": "application/wasm", "digest": digest, "size": acme(&[]).len() }])
    );
    assert_eq!(manifest["config"]["mediaType"], "application/vnd.wasm.config.v0+json");
    let config = registry.json(&text(&manifest["config"]["digest"]));
    assert_eq!(
        [&config["architecture"], &config["os"], &config["layerDigests"][0]],
        ["wasm", "wasip2", &digest]
    );
    assert!(config["component"]["exports"].to_string().contains("geass:driver/machines@1.0.0"));

    registry.log_in(&operator, PASSWORD);
    operator.write("author.pub", fs::read(author.home().with_file_name("author.pub")).unwrap());
    operator.run("drivers trust author.pub").ok();
    let installed = operator.json(&format!("drivers install {tagged} --yes"));
    assert_eq!([&installed["source"], &installed["digest"]], [&pinned, &digest]);
    assert!(installed["signedBy"].is_string());

    // The tag moves to an unsigned driver, and the digest does not.
    author.write("other.wasm", acme(&[("1.0.0", "6.6.6")]));
    assert_eq!(dry_run(&format!("drivers push other.wasm {tagged}"))["fields"]["replaces"], digest);
    author.run(&format!("drivers push other.wasm {tagged}")).ok();
    operator.run(&format!("drivers install {tagged} --yes")).exits(1).says("is not signed");
    operator.run(&format!("drivers install {pinned} --yes")).ok();
    operator
        .run(&format!("drivers install {tagged}x --yes"))
        .exits(1)
        .says("check the repository and the tag");

    fs::write(registry.blob(&digest), acme(&[("1.0.0", "6.6.6")])).unwrap();
    operator.run(&format!("drivers install {pinned} --yes")).exits(1).says("was altered");
}

#[test]
fn a_login_can_come_from_dockers_credential_helper() {
    let Some(registry) = Registry::start() else { return };
    let user = User::new();
    user.write("acme.wasm", acme(&[]));
    docker_config(
        &user,
        json!({ "credsStore": "nonesuch", "credHelpers": { &registry.address: "test" } }),
    );
    let login = json!({ "Username": "author", "Secret": PASSWORD });
    user.write(
        "docker-credential-test",
        format!(
            "#!/bin/sh\nread -r asked\n[ \"$asked\" = {} ] && echo '{login}'\n",
            registry.address
        ),
    );
    let helper = user.home().with_file_name("docker-credential-test");
    fs::set_permissions(&helper, fs::Permissions::from_mode(0o755)).unwrap();
    let mut push = user.command(&format!("drivers push acme.wasm {}/acme", registry.address));
    finish(push.env("PATH", helper.parent().unwrap()).spawn().unwrap()).ok();
}

#[cfg(target_os = "linux")]
#[test]
fn an_image_is_pushed_with_the_digest_of_its_archive() {
    let Some(registry) = Registry::start() else { return };
    let user = User::new();
    registry.log_in(&user, PASSWORD);
    let build = "operator image --binary /bin/true";
    let pushed = user.json(&format!("{build} --push {}/geass:1", registry.address));
    let digest = user.json(&format!("{build} --file image.tar"))["digest"].take();
    let manifest = registry.json(digest.as_str().unwrap());
    assert_eq!(
        pushed["image"],
        format!("{}/geass:1@{}", registry.address, digest.as_str().unwrap())
    );
    assert_eq!(registry.json(manifest["config"]["digest"].as_str().unwrap())["os"], "linux");
}
