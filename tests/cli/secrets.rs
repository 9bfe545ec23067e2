use std::fs;
use std::os::unix::fs::PermissionsExt;

use geass_host::DriverFile;
use serde_json::{Value, json};

use crate::cloud::Cloud;
use crate::user::{User, create_line, text, walk};

#[test]
fn the_most_verbose_output_holds_no_secret_and_the_store_is_private() {
    for (id, component) in geass_builtin::DRIVERS {
        let (cloud, user) = (Cloud::start(id), User::new());
        let create = format!("{} --cluster c --wait", create_line("web", &cloud));
        let mut shown = user.run(&format!("{} -vvv", user.add_line("work", &cloud))).ok().all();
        for line in [&create, "connections show work", "machines list -c work --cluster c"] {
            for format in ["table", "json"] {
                shown += &user.run(&format!("{line} -vvv -o {format}")).ok().all();
            }
        }
        cloud.control("revoke", json!({"on": true}));
        shown += &user.run("connections verify work -vvv").exits(1).all();
        assert!(shown.contains("answered"), "requests are logged");

        let manifest = DriverFile::parse(*component).unwrap().manifest().clone();
        let mut secrets = cloud.pairs("credentials");
        secrets.retain(|(key, _)| manifest.find_credential(key).unwrap().secret);
        assert!(!secrets.is_empty());
        let read = |path: &str| fs::read_to_string(user.home().join(path)).unwrap();
        let entry: Value =
            serde_json::from_str(&read(&format!("journal/{id}/work/c/web.json"))).unwrap();
        secrets.push(("host key".into(), text(&entry["hostKey"]["private"])));
        secrets.push(("login key".into(), read("ssh/id_ed25519")));
        for (name, secret) in secrets {
            for line in secret.lines().filter(|line| line.len() >= 8) {
                assert!(!shown.contains(line), "{id}: the {name} is shown");
            }
        }

        // The drivers' lock files are empty.
        for path in walk(&user.home()) {
            let found = fs::metadata(&path).unwrap();
            let mode = found.permissions().mode() & 0o777;
            let private = if found.is_dir() { 0o700 } else { 0o600 };
            assert!(mode == private || found.len() == 0, "{} is {mode:o}", path.display());
        }
    }
}

#[test]
fn a_secret_in_the_wrong_place_is_not_repeated() {
    let (cloud, user) = (Cloud::start("hetzner"), User::new());
    let add = format!("connections add --provider hetzner --endpoint {}", cloud.url);
    for secret in ["S3cr3t/Value+9xQ", "s3cr3t0value0in0lower0case"] {
        for line in [
            format!("{add} work --credential {secret}"),
            format!("{add} work --credential {secret}=="),
            format!("{add} work --credential token {secret}"),
            format!("{add} work --credential token= {secret}"),
            format!("{add} work --credential tokn={secret}"),
            format!("{add} work --credential-file {secret}"),
            format!("{add} work --credential-file token={secret}"),
            format!("{add} work --token={secret}"),
            format!("{add} work {secret}"),
            format!("{add} --credential token {secret}"),
            format!("connections update --credential token {secret}"),
        ] {
            for format in ["table", "json"] {
                let ran = user.run(&format!("{line} -vv -o {format}"));
                assert!(matches!(ran.code, Some(1 | 2)), "{ran:?}");
                assert!(!ran.all().contains(secret), "{line}: {ran:?}");
            }
        }
    }
}
