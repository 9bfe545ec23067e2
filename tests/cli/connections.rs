use std::fs;

use serde_json::json;

use crate::cloud::Cloud;
use crate::user::{User, create_line, finish, text};

fn add(name: &str, cloud: &Cloud, flags: &str) -> String {
    format!("connections add {name} --provider hetzner --endpoint {} {flags}", cloud.url)
}

#[test]
fn a_token_works_however_it_is_given() {
    let (cloud, user) = (Cloud::start("hetzner"), User::new());
    let token = cloud.token();
    let utf16 = format!("\u{feff}{token}\r\n").encode_utf16().flat_map(u16::to_le_bytes).collect();
    let files = [format!("\u{feff}{token}\r\n").into(), format!(" {token} \t\n\n").into(), utf16];
    for (number, content) in files.iter().enumerate() {
        user.write("saved", content as &Vec<u8>);
        user.run(&add(&format!("file-{number}"), &cloud, "--credential-file token=~/saved")).ok();
    }
    user.pipe(&token, &add("piped", &cloud, "--credential-file TOKEN=-")).ok().says("local store");
    user.run(&add("flag", &cloud, &format!("--credential token={token}"))).ok().says("is a secret");
    let mut command = user.command(&add("variable", &cloud, ""));
    finish(command.env("GEASS_CREDENTIAL_TOKEN", &token).spawn().unwrap()).ok();

    let listed = user.json("connections list");
    assert_eq!(listed.as_array().unwrap().len(), 6);
    assert!(listed.as_array().unwrap().iter().all(|one| one["status"] == "accepted"));
}

#[test]
fn malformed_input_stores_nothing_and_names_the_cure() {
    let (cloud, user) = (Cloud::start("hetzner"), User::new());
    user.write("token", cloud.token());
    user.write("empty", "\r\n");
    user.write("two-lines", "a\nb\n");
    user.write("huge", "x".repeat(1 << 20));
    for (flags, cure) in [
        ("", "GEASS_CREDENTIAL_TOKEN"),
        ("--credential-file tokn=token", "did you mean \"token\""),
        ("--credential-file token=nowhere.txt", "nowhere.txt"),
        ("--credential-file token=empty", "it is empty"),
        ("--credential-file token=two-lines", "one line"),
        ("--credential-file token=huge", "over the limit"),
        ("--credential-file token=token --region ../x", "not a region"),
        ("--credential-file token=token --ca-bundle two-lines", "no certificate"),
    ] {
        user.run(&add("work", &cloud, flags)).exits(1).says(cure);
    }
    user.run("connections add work --provider hetzer").exits(1).says("did you mean \"hetzner\"");
    let mut command = user.command(&add("work", &cloud, ""));
    let mistyped = finish(command.env("GEASS_CREDENTIAL_TOKN", "x").spawn().unwrap());
    mistyped.exits(1).says("did you mean \"GEASS_CREDENTIAL_TOKEN\"");
    assert_eq!(user.json("connections list"), json!([]));
    assert_eq!(cloud.requests(), 0);
}

#[test]
fn a_refused_connection_is_kept_and_can_be_mended() {
    let cloud = Cloud::start("hetzner");
    let user = User::new();
    user.write("wrong", "w".repeat(64));
    user.write("right", cloud.token());
    let (kind, _) = user.error(&add("work", &cloud, "--credential-file token=wrong"));
    assert_eq!(kind, "credentials");
    let shown = user.json("connections show work");
    assert_eq!((&shown["status"], &shown["verifiedAt"]), (&json!("not accepted"), &json!(null)));

    assert_eq!(user.error(&add("work", &cloud, "--credential-file token=right")).0, "conflict");
    let accepted = user.json("connections update work --credential-file token=right");
    assert_eq!(accepted["available"], true);

    cloud.control("revoke", json!({"on": true}));
    assert_eq!(user.error("connections verify work").0, "credentials");
    let shown = user.json("connections show work");
    assert_eq!(
        (&shown["available"], &shown["verifiedAt"]),
        (&json!(false), &accepted["verifiedAt"])
    );
    user.run("connections show wrok").exits(1).says("did you mean \"work\"");
    user.run("connections remove work").ok();
}

#[test]
fn an_update_changes_only_what_is_given() {
    let cloud = Cloud::start("hetzner");
    let (user, region) = (User::of(&cloud), cloud.info("otherRegion"));
    let mut command = user.command(&format!("connections update work --region {region}"));
    finish(command.env("GEASS_CREDENTIAL_TOKEN", "left-over").spawn().unwrap()).ok();
    user.run("connections update work --region ../x").exits(1);
    user.run("connections update work --credential token=").exits(1);
    user.run("connections update work").exits(2);
    assert_eq!(user.json("connections verify work")["region"], region);
    assert_eq!(user.json("connections update work --region=")["region"], json!(null));
}

#[test]
fn an_update_keeps_the_old_credentials_unless_the_cloud_accepts_the_new_or_it_is_forced() {
    let cloud = Cloud::start("hetzner");
    let user = User::of(&cloud);
    let stored = || fs::read_to_string(user.home().join("connections/work.json")).unwrap();
    let (before, mistyped) = (stored(), "m".repeat(64));
    user.write("mistyped", &mistyped);
    let update = "connections update work --credential-file token=mistyped --region nbg1";
    let (kind, message) = user.error(update);
    assert!(kind == "credentials" && message.contains("add --force"), "{message}");
    assert_eq!(stored(), before);

    // A cloud that cannot answer has accepted nothing.
    cloud.control("throttle", json!({"ms": 600_000}));
    user.run(update).exits(1).says("the old credentials are kept");
    assert_eq!(stored(), before);

    user.run(&format!("{update} --force")).exits(1).says("is saved, but verification failed");
    assert!(stored().contains(&mistyped) && !stored().contains(&cloud.token()));
}

#[test]
fn a_damaged_or_newer_file_is_reported_and_left_alone() {
    let cloud = Cloud::start("hetzner");
    let user = User::of(&cloud);
    let sound = fs::read_to_string(user.home().join("connections/work.json")).unwrap();
    let secret_misplaced = json!({"version": 1, "credentials": cloud.token()}).to_string();
    for (content, report) in [
        (&sound[..sound.len() / 2], "is damaged"),
        ("", "is damaged"),
        (&secret_misplaced, "is damaged"),
        (&sound.replace("\"version\": 1", "\"version\": 2"), "newer Geass"),
    ] {
        let path = user.home().join("connections/other.json");
        fs::write(&path, content).unwrap();
        let listed = user.run("connections list -o json").ok().says(report);
        assert!(!listed.all().contains(&cloud.token()));
        assert_eq!(listed.json()[0]["status"], "unreadable");
        assert_eq!(listed.json()[1]["status"], "accepted");
        for line in [
            &user.add_line("other", &cloud),
            "connections update other --region fsn1",
            "connections remove other --force",
        ] {
            user.run(line).exits(1).says(report);
        }
        assert_eq!(fs::read_to_string(&path).unwrap(), content);
    }
}

#[test]
fn a_connection_with_machines_is_removed_only_by_force() {
    let cloud = Cloud::start("hetzner");
    let user = User::of(&cloud);
    let elsewhere = format!("--cluster prod --region {}", cloud.info("otherRegion"));
    let id = text(&user.json(&format!("{} {elsewhere}", create_line("web", &cloud)))["id"]);
    let used_by = json!([{"cluster": "prod", "name": "web", "id": id}]);
    assert_eq!(user.json("connections show work")["usedBy"], used_by);
    let (kind, message) = user.error("connections remove work");
    assert!(kind == "conflict" && message.contains(&id), "{message}");

    cloud.control("revoke", json!({"on": true}));
    user.run("connections remove work").exits(1).says("cannot tell");
    user.run("connections remove work --force").ok().says("go on billing");
    assert_eq!(user.json("connections list"), json!([]));

    cloud.control("revoke", json!({"on": false}));
    user.run(&user.add_line("work", &cloud)).ok();
    user.run("machines delete web -c work --cluster prod --wait --yes").ok();
    cloud.control("populate", json!({"cluster": "prod", "count": 1}));
    assert_eq!(user.error("connections remove work").0, "conflict");
    cloud.control("reset", json!({"seed": 1}));
    user.run("connections remove work").ok();
}

#[test]
fn a_credential_command_runs_once_for_each_command_and_its_output_is_never_stored() {
    let (cloud, user) = (Cloud::start("aws"), User::new());
    let printed = cloud.pairs("temporaryCredentials").into_iter();
    let printed = printed.map(|(key, value)| (key[..1].to_uppercase() + &key[1..], json!(value)));
    let mut printed = serde_json::Map::from_iter(printed);
    printed.extend([
        ("Version".into(), json!(1)),
        ("Expiration".into(), json!("2099-01-01T00:00:00+00:00")),
    ]);
    user.write("the keys.json", json!(printed).to_string());
    let with_command = |line: &str, command: &str| {
        finish(user.command(line).args(["--credential-command", command]).spawn().unwrap())
    };
    let (url, region) = (&cloud.url, cloud.info("region"));
    let add = format!("connections add work --provider aws --endpoint {url} --region {region}");
    with_command(&add, "/bin/sh -c 'exit 1").exits(2).says("quote");
    with_command(&add, "/bin/false").exits(1).says("\"/bin/false\" failed");
    with_command(&add, r#"/bin/sh -c 'echo >> runs; /bin/cat "the keys.json"'"#).ok();
    user.run(&create_line("web", &cloud)).ok();
    assert_eq!(cloud.billing().len(), 1);
    assert_eq!(fs::read(user.home().with_file_name("runs")).unwrap().len(), 2);

    with_command("connections update work", "/bin/false").exits(1);
    assert_eq!(user.json("connections verify work")["credentialCommand"], "/bin/sh");
    for path in crate::user::walk(&user.home().join("connections")) {
        assert!(!fs::read_to_string(path).unwrap().contains(&text(&printed["SecretAccessKey"])));
    }
}

#[test]
fn a_credential_command_takes_the_place_of_a_stored_secret() {
    let cloud = Cloud::start("hetzner");
    let user = User::of(&cloud);
    let update = |command: &str| {
        let mut update = user.command("connections update work -o json --credential-command");
        finish(update.arg(command).spawn().unwrap())
    };
    assert_eq!(update("/bin/cat token").ok().json()["credentials"], json!([]));
    assert!(update("").exits(1).out.contains("needs token"));
    user.run("sizes --connection work").ok();
}

#[test]
fn an_origin_that_was_not_pinned_gets_no_request_until_it_is_approved() {
    let cloud = Cloud::start("openstack");
    let user = User::of(&cloud);
    let path = user.home().join("connections/work.json");
    let mut saved: serde_json::Value =
        serde_json::from_slice(&std::fs::read(&path).unwrap()).unwrap();
    let pinned = user.json("connections show work")["origins"].clone();
    assert_eq!(pinned, saved["origins"]["pinned"]);
    // As if the catalogue had named another when the connection was added.
    saved["origins"]["pinned"] = serde_json::json!(["https://earlier.example"]);
    std::fs::write(&path, saved.to_string()).unwrap();

    assert_eq!(user.error("sizes --connection work").0, "denied");
    user.run("connections verify work").says(pinned[0].as_str().unwrap());
    user.run("connections approve work").exits(2);
    user.run("connections approve work --yes").ok();
    user.run("sizes --connection work").ok();
}
