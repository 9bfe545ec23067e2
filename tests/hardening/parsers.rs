//! The parsers of files. Each takes its input or refuses it, and none panics.

use std::collections::BTreeMap;
use std::fs;
use std::path::Path;

use fastrand::Rng;
use geass_conformance::{Options, Outcome, Target};
use geass_host::SeededRandom;
use geass_model::{ErrorKind, Manifest};
use geass_operator::ssh::{KeyPair, check_known_hosts, check_private_key, is_known_host};
use geass_planner::Quantity;

use crate::{HOST, built_in, driver_ids, fuzz, mutate, seeds};

fn project_file(path: &str) -> Vec<u8> {
    fs::read(Path::new(env!("CARGO_MANIFEST_DIR")).join("..").join(path)).unwrap()
}

#[test]
fn fuzz_a_manifest_is_refused_or_usable() {
    let good: Vec<_> =
        driver_ids().map(|id| project_file(&format!("drivers/{id}/driver.toml"))).collect();
    let mut taken = 0;
    fuzz(1000, |rng| {
        let good = mutate::pick(rng, &good);
        let manifest = match Manifest::parse(&mutate::bytes(rng, good)) {
            Ok(manifest) => manifest,
            Err(error) => return assert_eq!(error.kind, ErrorKind::Invalid),
        };
        taken += 1;
        assert!(!manifest.permissions().is_empty());
        for host in manifest.hosts.iter().filter(|host| host.origin_field().is_none()) {
            let url = host.url.as_str();
            assert!(url.starts_with("https://") && !url.contains('*'), "{url}");
        }
        let word = mutate::text(rng, "eu-north-1");
        let _ = (manifest.check_region(&word), manifest.visibility_lag());
        let settings = manifest.settings.iter().map(|it| (it.name.clone(), word.clone()));
        let _ = manifest.check_settings(&settings.collect::<BTreeMap<_, _>>());
        let _ =
            manifest.check_credentials(manifest.credentials.iter().map(|it| (&*it.name, &*word)));
    });
    assert!(taken > 50);
}

#[test]
fn a_space_that_cannot_be_seen_is_named() {
    let text = String::from_utf8(project_file("drivers/hetzner/driver.toml")).unwrap();
    let error = Manifest::parse(text.replacen("id = ", "id =\u{a0}", 1).as_bytes()).unwrap_err();
    assert!(error.message.contains("line 2") && error.message.contains("no-break"), "{error}");
}

#[test]
fn fuzz_a_damaged_recording_fails_its_own_check() {
    let good = project_file("conformance/recordings/hetzner/life-cycle.har");
    let document: serde_json::Value = serde_json::from_slice(&good).unwrap();
    let (driver, seeds) = ([built_in("hetzner")], seeds(100).collect::<Vec<_>>());
    let mut outcomes = Vec::new();
    for batch in seeds.chunks(100) {
        let folder = tempfile::tempdir().unwrap();
        for seed in batch {
            let (mut rng, mut document) = (Rng::with_seed(*seed), document.clone());
            let damaged = match rng.u8(..4) {
                0 => mutate::bytes(&mut rng, &good),
                part => {
                    // Few of a recording's values are its context, and they steer the most.
                    let part = document.pointer_mut(if part == 1 { "/log/_geass" } else { "" });
                    mutate::json(&mut rng, part.unwrap());
                    document.to_string().into()
                }
            };
            fs::write(folder.path().join(format!("seed-{seed}.har")), damaged).unwrap();
        }
        let mut options = Options::default();
        options.target = Target::Replay(folder.path().to_owned());
        let report = geass_conformance::run(&HOST, &driver, &options, &|_| {}).unwrap();
        assert_eq!(report.checks.len(), batch.len());
        outcomes.extend(report.checks.iter().map(|check| check.outcome));
    }
    assert!(outcomes.contains(&Outcome::Failed) && outcomes.contains(&Outcome::Passed));
}

#[test]
fn fuzz_known_hosts_pins_only_hosts_that_it_names() {
    let key = KeyPair::generate(&SeededRandom::new(1)).unwrap().public;
    let good =
        format!("# a:22\nweb.test,192.0.2.1 {key}\n[2001:db8::1]:2222,!db.test {key} mine\n");
    let mut taken = 0;
    fuzz(3000, |rng| {
        let text = mutate::text(rng, &good);
        let known = is_known_host(&text, "stranger.example", 22);
        assert!(!known || text.contains('*'), "{text:?}");
        match check_known_hosts(&text) {
            Ok(()) => taken += u32::from(is_known_host(&text, "web.test", 22)),
            Err(why) => assert!(!known && !why.contains("AAAA"), "{why}"),
        }
    });
    assert!(taken > 100);
}

#[test]
fn fuzz_a_damaged_private_key_is_never_quoted() {
    let good = KeyPair::generate(&SeededRandom::new(1)).unwrap().private;
    fuzz(500, |rng| {
        if let Err(why) = check_private_key(&mutate::text(rng, &good)) {
            assert!(good.lines().skip(1).take(4).all(|line| !why.contains(&line[..12])), "{why}");
        }
    });
}

/// The same grammar in floating point, which is exact enough to show a wrong power or digit.
fn approximately(text: &str) -> Option<f64> {
    let suffixes = [
        ("n", -3),
        ("u", -2),
        ("m", -1),
        ("k", 1),
        ("M", 2),
        ("G", 3),
        ("T", 4),
        ("P", 5),
        ("E", 6),
    ];
    for (suffix, power) in suffixes {
        let binary =
            text.strip_suffix(&format!("{}i", suffix.to_uppercase())).filter(|_| power > 0);
        let scaled =
            binary.map(|it| (it, 1024_f64)).or(text.strip_suffix(suffix).map(|it| (it, 1000.0)));
        if let Some((number, base)) = scaled {
            return Some(number.parse::<f64>().ok()? * base.powi(power));
        }
    }
    text.parse().ok()
}

#[test]
fn fuzz_a_quantity_has_the_value_that_it_spells() {
    let mut taken = 0;
    fuzz(10_000, |rng| {
        let good =
            *mutate::pick(rng, &["250m", "1.5Gi", "12e6", "0.000001Ei", "129M", "7", "5E-3"]);
        let text = mutate::text(rng, good);
        let Ok(quantity) = text.parse::<Quantity>() else { return };
        let value = approximately(text.trim()).unwrap_or_else(|| panic!("{text:?} was taken"));
        let expected = (value * 1000.0).min(i64::MAX as f64);
        let error = (quantity.millis() as f64 - expected).abs();
        assert!(value >= 0.0 && error <= 1.0 + expected * 1e-9, "{text:?} is {quantity:?}");
        taken += 1;
    });
    assert!(taken > 500);
}
