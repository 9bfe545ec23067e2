use std::fs;
use std::io::{BufRead, BufReader};

use serde_json::Value;

use crate::cloud::Cloud;
use crate::user::{User, finish, kill, text, walk};

#[test]
fn the_demo_runs_for_every_driver_and_leaves_the_store_alone() {
    let user = User::alone();
    for (id, _) in geass_builtin::DRIVERS {
        let summary = user.json(&format!("demo --provider {id}"));
        assert_eq!(summary["machine"]["state"], "running", "{id}");
        assert_eq!(summary["billing"], serde_json::json!([]), "{id}");
    }
    let told = user.run("demo").ok().out;
    assert!(told.starts_with("The Hetzner driver") && told.contains("Nothing bills"), "{told}");
    assert!(!user.home().exists());
}

#[test]
fn providers_are_listed_and_found_by_id_or_name() {
    let user = User::alone();
    let listed = user.json("providers");
    let ids = listed.as_array().unwrap().iter().map(|provider| text(&provider["id"]));
    assert!(ids.eq(geass_builtin::DRIVERS.iter().map(|(id, _)| *id)));
    for provider in listed.as_array().unwrap() {
        let name = text(&provider["name"]).to_uppercase();
        assert_eq!(&user.json(&format!("providers {name}")), provider);
    }
    assert!(user.run("providers hetzner").ok().out.contains("GEASS_CREDENTIAL_TOKEN"));
    user.run("providers hetzer").exits(1).says("did you mean \"hetzner\"");
}

#[test]
fn a_driver_is_inspected_as_a_provider_or_as_a_file() {
    let (user, component) = (User::alone(), geass_builtin::component("hetzner").unwrap());
    user.write("whole.wasm", component);
    let report = user.json("drivers inspect whole.wasm");
    assert_eq!(report, user.json("drivers inspect Hetzner"));
    assert_eq!(report["interface"], "geass:driver@1.0.0");
    let table = user.run("drivers inspect hetzner").ok().out;
    for part in [&text(&report["digest"]), "https://api.hetzner.cloud", "write   POST /servers"] {
        assert!(table.contains(part), "{table}");
    }
    user.write("cut.wasm", &component[..component.len() / 2]);
    user.run("drivers inspect cut.wasm").exits(1).says("cut off");
    user.write("notes", "text");
    user.run("drivers inspect notes").exits(1).says("not a WebAssembly component");
}

#[test]
fn wrong_usage_exits_with_2_and_is_json_on_request() {
    let user = User::alone();
    for line in ["machnes", "sizes", "sizes -c a --min-memory nan", "machines get 1 -c A_B"] {
        assert_eq!(user.run(line).exits(2).out, "");
        let ran = user.run(&format!("{line} -o json")).exits(2);
        assert_eq!(ran.json()["error"]["kind"], "usage");
    }
}

#[test]
fn a_closed_pipe_is_no_failure() {
    let user = User::alone();
    for line in ["providers", "--help", "connections list -vv"] {
        let (reader, writer) = std::io::pipe().unwrap();
        drop(reader);
        let mut command = user.command(line);
        command.stdout(writer.try_clone().unwrap()).stderr(writer);
        finish(command.spawn().unwrap()).ok();
    }
}

#[test]
fn a_served_simulation_says_how_to_connect() {
    let user = User::new();
    let mut server = user.start("sim serve Hetzner");
    let first = BufReader::new(server.stdout.take().unwrap()).lines().next().unwrap().unwrap();
    let info: Value = serde_json::from_str(&first).unwrap();
    let line = format!("--provider hetzner --endpoint {}", text(&info["url"]));
    let token = text(&info["credentials"]["token"]);
    let added = user.pipe(&token, &format!("connections add a {line} --credential-file token=-"));
    kill(server);
    added.ok();
}

#[test]
fn sizes_are_filtered_and_cheapest_first() {
    let cloud = Cloud::start("hetzner");
    let user = User::of(&cloud);
    let sizes =
        |flags: &str| user.json(&format!("sizes -c work {flags}")).as_array().unwrap().clone();
    let all = sizes("");
    assert!(all.iter().map(|size| size["hourlyPrice"].as_f64().unwrap()).is_sorted());
    let only = |keep: fn(&Value) -> bool| {
        let kept: Vec<_> = all.iter().filter(|size| keep(size)).cloned().collect();
        assert!(!kept.is_empty() && kept.len() < all.len());
        kept
    };
    assert_eq!(sizes("--arch arm64"), only(|size| size["arch"] == "arm64"));
    assert_eq!(sizes("--min-vcpus 4"), only(|size| size["vcpus"].as_u64() >= Some(4)));
    assert_eq!(sizes("--min-memory 8"), only(|size| size["memoryMiB"].as_u64() >= Some(8192)));
    assert_eq!(sizes("--limit 2"), all[..2]);
}

#[test]
fn sizes_of_an_unknown_region_are_an_error_at_every_cloud() {
    // Each has the form of a region. The nearest is known where the reply names the regions.
    for (id, region, nearest) in [
        ("aws", "eu-nowhere-1", ""),
        ("azure", "westeurop", ""),
        ("digitalocean", "fra", "fra1"),
        ("exoscale", "ch-gva-9", ""),
        ("gcp", "europe-nowhere4-a", ""),
        ("hetzner", "fsn", "fsn1"),
        ("linode", "eu-wes", ""),
        ("oci", "eu-nowhere-1", ""),
        ("openstack", "RegionOn", "RegionOne"),
        ("ovhcloud", "GRA99", ""),
        ("proxmox", "pve11", "pve1"),
        ("scaleway", "fr-pra-1", ""),
        ("upcloud", "de-fra9", "de-fra1"),
        ("vultr", "frx", ""),
    ] {
        let cloud = Cloud::start(id);
        let ran = User::of(&cloud).run(&format!("sizes -c work --region {region}"));
        let ran = ran.exits(1).says(&format!("{region:?}"));
        assert!(
            nearest.is_empty() || ran.err.contains(&format!("nearest first: {nearest}")),
            "{ran:?}"
        );
    }
}

#[test]
fn a_clouds_text_cannot_act_on_the_terminal_through_json_or_logs() {
    const SAID: &str = "a\u{9b}31m\u{202e}b\u{200f}c";
    let runtime = tokio::runtime::Runtime::new().unwrap();
    let listener = runtime.block_on(tokio::net::TcpListener::bind("127.0.0.1:0")).unwrap();
    let url = format!("http://{}", listener.local_addr().unwrap());
    let size =
        serde_json::json!({"id": SAID, "vcpus": 1, "memoryMiB": 1, "diskGB": 1, "arch": "amd64"});
    let refusal = serde_json::json!({"error": {"kind": "invalid", "message": SAID}});
    let router = axum::Router::new()
        .route(
            "/sizes",
            axum::routing::get(async move || axum::Json(serde_json::json!({"sizes": [size]}))),
        )
        .fallback(async move || (http::StatusCode::BAD_REQUEST, axum::Json(refusal)));
    runtime.spawn(axum::serve(listener, router).into_future());

    let user = User::new();
    let add = format!(
        "connections add work --provider webhook --credential url={url} --credential token=12345678"
    );
    let refused = user.run(&format!("{add} -vv -o json")).exits(1).says(r"\u{202e}b");
    assert!(text(&refused.json()["error"]["message"]).contains("\u{202e}b"));
    let listed = user.run("sizes -c work -vv -o json").ok();
    assert_eq!(listed.json()[0]["id"], SAID);
    for shown in [refused.all(), listed.all()] {
        assert!(!shown.contains(['\u{9b}', '\u{202e}', '\u{200f}']), "{shown:?}");
    }
}

#[test]
fn a_damaged_compile_cache_is_rebuilt() {
    let (cloud, user) = (Cloud::start("webhook"), User::alone());
    user.run(&user.add_line("work", &cloud)).ok();
    let [entry] = &walk(&user.home().join("cache/compiled"))[..] else { panic!("not one entry") };
    let sound = fs::read(entry).unwrap();
    let mut flipped = sound.clone();
    flipped[sound.len() / 2] ^= 1;
    for damaged in [&flipped[..], &sound[..100]] {
        fs::write(entry, damaged).unwrap();
        user.run("connections verify work -v").ok().says("compiling again");
        assert!(!user.run("connections verify work -v").ok().err.contains("compiling again"));
    }
}

#[test]
fn without_geass_home_the_xdg_folders_are_used() {
    let (cloud, user) = (Cloud::start("webhook"), User::alone());
    let mut command = user.command(&user.add_line("work", &cloud));
    command.env_remove("GEASS_HOME").env("XDG_DATA_HOME", user.home());
    finish(command.spawn().unwrap()).ok();
    assert!(user.home().join("geass/connections/work.json").is_file());
    assert!(user.home().with_file_name(".cache").join("geass/compiled").is_dir());
}

#[test]
fn completions_and_manual_pages_cover_the_commands() {
    let user = User::new();
    assert!(user.run("completions ZSH").ok().out.contains("--credential-file"));
    user.run("man pages").ok();
    let page = std::fs::read_to_string(user.home().with_file_name("pages/geass-machines-create.1"));
    assert!(page.unwrap().contains(r"\-\-ssh\-key"));
}
