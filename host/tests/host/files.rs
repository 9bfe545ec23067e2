//! Files that are not drivers, and the compile cache.

use std::fs;

use geass_host::model::ErrorKind;
use geass_host::{Catalogue, DriverFile, Host};

use crate::support::*;

fn refusal(bytes: Vec<u8>) -> String {
    DriverFile::parse(bytes).unwrap_err().message
}

fn replaced(from: &str, to: &str) -> Vec<u8> {
    let mut bytes = component().to_vec();
    for at in memchr::memmem::find_iter(component(), from) {
        bytes[at..at + to.len()].copy_from_slice(to.as_bytes());
    }
    bytes
}

#[test]
fn a_file_that_is_no_driver_says_what_it_is() {
    for (bytes, words) in [
        (Vec::new(), "not a WebAssembly component"),
        (b"<html>404</html>".to_vec(), "not a WebAssembly component"),
        (b"\0asm\x01\0\0\0".to_vec(), "a WebAssembly module, not a component"),
        (without_manifest(), "manifest"),
        (
            replaced("@1.0.0", "@2.0.0"),
            "built for geass:driver@2.0.0, and this Geass runs geass:driver@1.0.0",
        ),
        (replaced("geass:driver/", "other:driver/"), "not a Geass driver"),
        (replaced("wasi:random/random", "wasi:http/outgoing"), "imports wasi:http"),
        (replaced("format = 1", "format = 9"), "format 9"),
    ] {
        let message = refusal(bytes);
        assert!(message.contains(words), "{message}");
    }
}

#[test]
fn a_manifest_with_firewall_limits_needs_the_export() {
    let manifest = include_str!("../../test-guests/guests/misbehaving/driver.toml");
    let manifest =
        manifest.replace("[\"labels\"]", "[\"firewall\"]") + "[firewall]\nmax_rules = 9\n";
    let packed = |component| geass_pack::with_manifest(component, manifest.as_bytes()).unwrap();
    let mut component = without_manifest();
    assert!(DriverFile::parse(packed(component.clone())).is_ok());
    for at in memchr::memmem::find_iter(&without_manifest(), "geass:firewall/") {
        component[at] = b'x';
    }
    assert!(refusal(packed(component)).contains("does not export geass:firewall/firewalls@1.0.0"));
}

#[test]
fn a_manifest_with_offers_needs_the_export_and_the_abilities() {
    let manifest = include_str!("../../test-guests/guests/misbehaving/driver.toml");
    let packed = |component| {
        geass_pack::with_manifest(component, format!("{manifest}[offers]\n").as_bytes()).unwrap()
    };
    let mut component = without_manifest();
    assert!(DriverFile::parse(packed(component.clone())).is_ok());
    for (keys, words) in
        [("interruptions = true", "\"spot\""), ("price_list_seconds = 60", "\"prices\"")]
    {
        let text = format!("{manifest}[offers]\n{keys}");
        assert!(
            geass_host::model::Manifest::parse(text.as_bytes())
                .unwrap_err()
                .message
                .contains(words)
        );
    }
    for at in memchr::memmem::find_iter(&without_manifest(), "geass:offers/") {
        component[at] = b'x';
    }
    assert!(refusal(packed(component)).contains("does not export geass:offers/offers@1.0.0"));
}

#[test]
fn a_component_cut_off_anywhere_is_refused_as_that() {
    let whole = component();
    for length in (8..whole.len()).step_by(997).chain(whole.len() - 2000..whole.len()) {
        let message = refusal(whole[..length].to_vec());
        assert!(message.contains("cut off"), "{length}: {message}");
    }
}

#[test]
fn damaged_code_is_a_fault_of_the_driver() {
    let mut bytes = component().to_vec();
    let middle = bytes.len() / 3;
    bytes[middle..middle + 4000].fill(0xff);
    let error = HOST.load(&DriverFile::parse(bytes).unwrap()).unwrap_err();
    assert!(
        error.kind == ErrorKind::DriverFault && error.message.contains("cannot be loaded"),
        "{error}"
    );
}

#[tokio::test]
async fn a_damaged_compile_cache_is_rebuilt_and_a_sound_one_is_used() {
    let directory = tempfile::tempdir().unwrap();
    let cache = directory.path().join("compiled");
    let host = Host::new().unwrap().with_compile_cache(&cache);
    let file = DriverFile::parse(component()).unwrap();
    host.load(&file).unwrap();
    let entry = fs::read_dir(&cache).unwrap().next().unwrap().unwrap().path();
    let sound = fs::read(&entry).unwrap();

    let written = || fs::metadata(&entry).unwrap().modified().unwrap();
    let before = written();
    host.load(&file).unwrap();
    assert_eq!(written(), before);

    let mut flipped = sound.clone();
    flipped[sound.len() / 4] ^= 1;
    for damaged in [flipped, sound[..20].to_vec()] {
        fs::write(&entry, damaged).unwrap();
        let config =
            offline(&Cloud::calm()).credential("mode", "behave").credential("token", TOKEN);
        assert!(host.load(&file).unwrap().connect(config).unwrap().verify().await.is_ok());
        assert!(fs::read(&entry).unwrap() == sound);
    }
}

#[test]
fn a_provider_is_found_in_any_letter_case_or_its_nearest_is_named() {
    let catalogue: Catalogue = geass_builtin::DRIVERS
        .iter()
        .map(|(_, bytes)| DriverFile::parse(*bytes).unwrap())
        .collect();
    assert_eq!(catalogue.find("HETZNER").unwrap().manifest().id, "hetzner");
    assert!(catalogue.find("hetzer").unwrap_err().message.contains("did you mean \"hetzner\""));
    for (folder, _) in geass_builtin::DRIVERS {
        assert_eq!(catalogue.find(folder).unwrap().manifest().id, *folder);
    }
}
