//! `geass sizes --all`, `regions` and `images`, and the cache of prices.

use std::collections::BTreeSet;
use std::fs;
use std::path::PathBuf;
use std::time::{Duration, Instant};

use geass_model::{Offer, Rates, Timestamp};
use ring::digest::{SHA256, digest};
use serde_json::{Value, json};

use crate::cloud::{Cloud, Moment};
use crate::drivers::acme;
use crate::serve::Served;
use crate::user::{User, create_line, finish, text, walk};

/// With a connection to each, named after its provider.
fn user_of<const N: usize>(ids: [&'static str; N]) -> (User, [Cloud; N]) {
    let (user, clouds) = (User::new(), ids.map(Cloud::start));
    clouds.iter().for_each(|cloud| drop(user.run(&user.add_line(cloud.id, cloud)).ok()));
    (user, clouds)
}

/// With a cache of their own, and the connection `work`.
fn alone_with(cloud: &Cloud) -> User {
    let user = User::alone();
    user.run(&user.add_line("work", cloud)).ok();
    user
}

fn all(user: &User, flags: &str) -> Vec<Offer> {
    serde_json::from_value(user.json(&format!("sizes --all {flags}"))).unwrap()
}

fn cached_list(user: &User) -> PathBuf {
    let files = walk(&user.home().join("cache/prices"));
    files.into_iter().find(|path| path.extension().unwrap() == "prices").unwrap()
}

/// Makes the cached list two days old, and gives the file's new text.
fn age_prices(user: &User) -> String {
    let path = cached_list(user);
    let file = fs::read_to_string(&path).unwrap();
    let json = file.split_once('\n').unwrap().1;
    let read_at = text(&serde_json::from_str::<Value>(json).unwrap()["tried_at"]);
    let earlier = read_at.parse::<Timestamp>().unwrap().as_millis() - 48 * 3_600_000;
    let json = json.replace(&read_at, &Timestamp::from_millis(earlier).to_string());
    let sum = digest(&SHA256, format!("{}{json}", path.file_stem().unwrap().display()).as_bytes());
    let sum: String = sum.as_ref().iter().map(|byte| format!("{byte:02x}")).collect();
    let aged = format!("{sum}\n{json}");
    fs::write(path, &aged).unwrap();
    aged
}

fn wait_for_new_prices(user: &User, aged: &str) {
    let began = Instant::now();
    while fs::read_to_string(cached_list(user)).unwrap() == aged {
        assert!(began.elapsed() < Duration::from_secs(120), "the list is never read again");
        std::thread::sleep(Duration::from_millis(50));
    }
}

#[test]
fn all_connections_are_listed_by_full_price_in_one_currency_with_the_unpriced_last() {
    let (user, [_aws, _gcp, _hetzner, oci]) = user_of(["aws", "gcp", "hetzner", "oci"]);
    oci.control("deny-prices", json!({}));
    let rates = Rates::built_in();
    let ran = user.run("sizes --all --refresh -o json").ok().says("connection oci: OCI's prices");
    let ran =
        ran.says(&rates.date()).says("European Central Bank").says("1 EUR = ").says("--rates FILE");
    let offers: Vec<Offer> = serde_json::from_value(ran.json()).unwrap();

    let in_euros = |it: &Offer| {
        let rate = if it.connection == "hetzner" { 1.0 } else { rates.rate("USD").unwrap() };
        it.size.full_hourly_price().map_or(f64::INFINITY, |price| price / rate)
    };
    assert!(offers.iter().map(in_euros).is_sorted());
    assert!(offers.iter().all(|it| it.size.hourly_price.is_none() == (it.connection == "oci")));

    for name in ["aws", "hetzner"] {
        let mut rows = ran.json().as_array().unwrap().clone();
        rows.retain(|row| row["connection"] == name && row["spot"] == false);
        let plain = user.json(&format!("sizes -c {name}"));
        assert_eq!(rows.len(), plain.as_array().unwrap().len());
        for mut row in rows {
            let fields = row.as_object_mut().unwrap();
            let added = ["connection", "region", "spot"].map(|key| fields.remove(key).unwrap());
            assert!(added[1].is_string() && plain.as_array().unwrap().contains(&row), "{row}");
        }
    }

    let only = |wanted: fn(&Offer) -> bool| {
        let kept = Vec::from_iter(offers.iter().filter(|it| wanted(it)).cloned());
        assert!(!kept.is_empty() && kept.len() < offers.len());
        kept
    };
    assert_eq!(all(&user, "--spot"), only(|it| it.spot));
    assert_eq!(all(&user, "--no-spot --gpus"), only(|it| !it.spot && it.size.gpus > 0));
    assert_eq!(all(&user, "--dedicated-cpu"), only(|it| it.size.dedicated_cpu == Some(true)));
    assert_eq!(all(&user, "-c gcp"), only(|it| it.connection == "gcp"));
    assert_eq!(all(&user, "--gpus 2"), []);
    assert_eq!(all(&user, "--limit 3"), offers[..3]);

    let table = user.run("sizes --all --gpus --spot --limit 1").ok().out;
    let row = Vec::from_iter(
        table.lines().nth(1).unwrap().split("  ").map(str::trim).filter(|it| !it.is_empty()),
    );
    assert_eq!(row[..4], ["aws", "eu-north-1", "g4dn.xlarge", "yes"]);
    assert_eq!(row[8..], ["0.2104 USD", "yes", "0.2191 USD", "dedicated CPU, 1 x T4"]);
}

#[test]
fn connections_are_asked_side_by_side_and_one_that_fails_is_a_warning() {
    let (user, [first, second]) = user_of(["digitalocean", "hetzner"]);
    let held = [&first, &second].map(|cloud| cloud.hold(0, Moment::Before));
    let command = user.start("sizes --all");
    held.iter().for_each(|held| held.wait());
    crate::user::kill(command);

    first.control("revoke", json!({}));
    let ran = user.run("sizes --all -o json").ok().says("warning: connection digitalocean:");
    assert_eq!(
        ran.json().as_array().unwrap().len(),
        user.json("sizes -c hetzner").as_array().unwrap().len()
    );
    assert!(!ran.err.contains("exchange rates"), "{}", ran.err);
    second.control("revoke", json!({}));
    assert_eq!(user.error("sizes --all").0, "credentials");
    assert_eq!(User::new().run("sizes --all -o json").ok().says("no connection").json(), json!([]));
    user.run("sizes --all --region fsn1").exits(2);
}

#[test]
fn a_connection_without_a_region_offers_each_of_its_clouds_or_is_asked_for_one() {
    let (user, clouds) = (User::new(), ["hetzner", "vultr"].map(Cloud::start));
    for cloud in &clouds {
        let line = user.add_line(cloud.id, cloud);
        user.run(&line.replace(&format!(" --region {}", cloud.info("region")), "")).ok();
    }
    user.run("sizes --all").ok().says("geass connections update vultr --region REGION");
    let regions =
        BTreeSet::from_iter(all(&user, "").into_iter().map(|offer| offer.region.unwrap()));
    assert_eq!(Vec::from_iter(regions), ["ash", "fsn1", "hel1", "hil", "nbg1", "sin"]);
}

#[test]
fn the_users_own_rates_decide_the_order_however_the_file_was_saved() {
    let (user, _clouds) = user_of(["digitalocean", "hetzner"]);
    let table = |usd| format!("date = 2030-05-06\nbase = \"EUR\"\n[rates]\nUSD = {usd}\n");
    let cheapest = |flags| all(&user, flags).remove(0).connection;
    assert_eq!(cheapest(""), "hetzner");
    fs::write(user.home().join("rates.toml"), table(100)).unwrap();
    assert_eq!(cheapest(""), "digitalocean");
    user.run("sizes --all")
        .ok()
        .says("(1 EUR = 100 USD): the rates of 2030-05-06, from ")
        .says("rates.toml");

    let windows = format!("\u{feff}{}", table(1).replace('\n', "\r\n"));
    user.write("mine.toml", Vec::from_iter(windows.encode_utf16().flat_map(u16::to_le_bytes)));
    assert_eq!(cheapest("--rates mine.toml"), "hetzner");

    user.write("mine.toml", table(100).replace("USD", "GBP"));
    user.run("sizes --all --rates mine.toml").ok().says("lack USD");
    assert_eq!(all(&user, "--rates mine.toml").pop().unwrap().connection, "digitalocean");
    user.write("mine.toml", table(0));
    user.run("sizes --all --rates mine.toml").exits(1).says("mine.toml: the rate of USD is 0");
    user.run("sizes --all --rates missing.toml").exits(1).says("missing.toml");
}

#[test]
fn a_command_uses_an_old_price_list_and_leaves_reading_it_to_another_process() {
    let cloud = Cloud::start("gcp");
    let user = alone_with(&cloud);
    let counted = |line: &str| {
        let before = cloud.requests();
        (user.json(line), cloud.requests() - before)
    };
    let ((sizes, uncached), (again, cached)) = (counted("sizes -c work"), counted("sizes -c work"));
    assert!(sizes[0]["hourlyPrice"].is_number() && again == sizes && cached < uncached);
    assert_eq!(counted("sizes -c work --refresh"), (sizes.clone(), uncached));

    // While the list's first request goes unanswered, the command has ended and closed its pipes.
    let aged = age_prices(&user);
    let held = cloud.hold(cached, Moment::Before);
    let ran = finish(user.start("sizes -c work -o json")).ok().says("in the background");
    assert_eq!(
        (ran.json(), fs::read_to_string(cached_list(&user)).unwrap()),
        (sizes, aged.clone())
    );
    held.wait();
    drop(held);
    wait_for_new_prices(&user, &aged);
    assert_eq!(user.run("sizes -c work").ok().err, "");
}

#[test]
fn a_service_has_prices_and_reads_an_old_list_again_behind_its_callers() {
    let cloud = Cloud::start("oci");
    let user = alone_with(&cloud);
    let served = |user: &User| {
        let served = Served::start(user, "");
        (served.call("GET /sizes", &Value::Null).body["sizes"].take(), served)
    };
    let sizes = served(&user).0;
    assert!(sizes[1]["hourlyPrice"].is_number(), "{sizes}");
    assert_eq!(sizes, user.json("sizes -c work"));
    let aged = age_prices(&user);
    let (again, _running) = served(&user);
    assert_eq!(again, sizes);
    wait_for_new_prices(&user, &aged);
}

#[test]
fn a_key_without_the_pricing_permissions_loses_only_prices() {
    let cloud = Cloud::start("aws");
    cloud.control("quirk", json!({"name": "machines-only"}));
    let user = alone_with(&cloud);
    let sizes = user.run("sizes -c work -o json").ok().says("allow pricing:GetProducts").json();
    assert!(sizes[0]["id"].is_string() && sizes[0]["hourlyPrice"].is_null());
    user.run(&create_line("web", &cloud)).ok();
    cloud.control("quirk", json!({"name": "machines-only", "on": false}));
    assert!(user.json("sizes -c work")[0]["hourlyPrice"].is_number());
}

#[test]
fn regions_and_images_are_listed_as_create_takes_them() {
    let cloud = Cloud::start("hetzner");
    let user = User::of(&cloud);
    let regions = user.json("regions -c work");
    assert_eq!(
        regions[1],
        json!({"id": "fsn1", "description": "Falkenstein, DE", "available": true})
    );
    assert!(user.run("regions -c work").ok().out.contains("hel1    Helsinki, FI"));
    let images = user.json("images -c work --arch amd64");
    let debian = json!({"id": "debian-12", "description": "debian 12", "arch": "amd64", "deprecated": false});
    assert_eq!((&images[0], images.as_array().unwrap().len()), (&debian, 3));
    assert!(user.run("images -c work").ok().out.contains("ubuntu-24.04  arm64"));
    user.run(&format!("{} --region hel1 --image debian-12", create_line("web", &cloud))).ok();
}

#[test]
fn a_driver_without_the_interface_has_offers_from_its_sizes() {
    let (cloud, user) = (Cloud::start("hetzner"), User::new());
    user.write(
        "acme.wasm",
        acme(&[("[offers]\n", ""), ("[\"prices\", ", "[\"spot\", \"prices\", ")]),
    );
    user.run("drivers install acme.wasm --yes").ok();
    user.run(&user.add_line("work", &cloud).replace("--provider hetzner", "--provider acme")).ok();
    let (spot, usual): (Vec<_>, Vec<_>) = all(&user, "").into_iter().partition(|offer| offer.spot);
    assert_eq!(json!(Vec::from_iter(usual.iter().map(|it| &it.size))), user.json("sizes -c work"));
    assert!(spot.len() == usual.len() && spot.iter().all(|it| it.size.hourly_price.is_none()));
    assert!(
        usual.iter().all(|it| it.size.hourly_price.is_some() && it.size.dedicated_cpu.is_none())
    );
    user.run("regions -c work").exits(1).says("the acme driver does not list regions");
}
