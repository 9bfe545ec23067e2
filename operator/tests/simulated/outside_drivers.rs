use std::collections::BTreeMap;
use std::fs;
use std::future::ready;
use std::path::Path;
use std::sync::Arc;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use geass_host::TrustedKey;
use geass_host::transport::{Boxed, Failure, Request, Response, Transport};
use geass_operator::OutsideDrivers;
use geass_operator::store::Kind;
use ring::rand::SystemRandom;
use ring::signature::{ECDSA_P256_SHA256_ASN1_SIGNING as P256, EcdsaKeyPair, KeyPair};
use serde_json::json;

use crate::world::{World, minutes};

const MANIFEST: &str = include_str!("../../../drivers/hetzner/driver.toml");
const AS_ACME: [(&str, &str); 2] =
    [("id = \"hetzner\"", "id = \"acme\""), ("name = \"Hetzner\"", "name = \"Acme\"")];
const NO_PRICES: (&str, &str) = ("    \"GET /pricing\",\n", "");

/// The Hetzner component under a changed manifest.
fn repacked(changes: &[(&str, &str)]) -> Vec<u8> {
    let mut component = geass_builtin::component("hetzner").unwrap().to_vec();
    let section = component.windows(14).rposition(|bytes| bytes == b"geass-manifest").unwrap();
    component[section] = b'x';
    let manifest =
        changes.iter().fold(MANIFEST.to_owned(), |text, (from, to)| text.replace(from, to));
    geass_pack::with_manifest(component, manifest.as_bytes()).unwrap()
}

fn digest(bytes: &[u8]) -> String {
    let hash = ring::digest::digest(&ring::digest::SHA256, bytes);
    hash.as_ref().iter().fold("sha256:".to_owned(), |text, byte| text + &format!("{byte:02x}"))
}

/// Answers with the content whose digest ends the path.
struct Registry(Vec<Vec<u8>>);

impl Transport for Registry {
    fn send<'a>(&'a self, request: &'a Request) -> Boxed<'a, Result<Response, Failure>> {
        let content =
            self.0.iter().find(|content| request.url.ends_with(&digest(content))).cloned();
        let status = if content.is_some() { 200 } else { 404 };
        Box::pin(ready(Ok(Response::new(status, Vec::new(), content.unwrap_or_default()))))
    }
}

fn from_folder(folder: &Path) -> OutsideDrivers {
    OutsideDrivers {
        folder: Some(folder.to_owned()),
        references: Vec::new(),
        trusted_keys: Vec::new(),
        replace_built_in: Vec::new(),
        registry: Arc::new(Registry(Vec::new())),
    }
}

/// Gives what was refused.
async fn rescan(world: &mut World, outside: &OutsideDrivers) -> String {
    let (faults, _) = outside.refresh(&world.drivers, &mut BTreeMap::new()).await;
    world.process.as_ref().unwrap().operator.drivers_changed();
    world.pass(minutes(1)).await;
    faults.join("\n")
}

#[tokio::test(start_paused = true)]
async fn a_new_version_is_used_at_once_and_what_more_it_asks_for_waits_for_approval() {
    let (mut world, folder) = (World::hetzner().await, tempfile::tempdir().unwrap());
    let (outside, file) = (from_folder(folder.path()), folder.path().join("acme.wasm"));
    fs::write(&file, repacked(&[AS_ACME[0], AS_ACME[1], NO_PRICES])).unwrap();
    assert_eq!(rescan(&mut world, &outside).await, "");
    world.api.patch(Kind::Connection, "cloud", json!({"spec": {"provider": "ACME"}}));
    world.pass(minutes(1)).await;
    let first = world.connection()["driver"].take();
    assert!(first["id"] == "acme" && first["awaitingApproval"].is_null());

    fs::write(&file, b"\0asm and no more").unwrap();
    assert!(rescan(&mut world, &outside).await.contains("acme.wasm is not loaded"));
    assert_eq!(world.connection()["driver"], first);

    let second = repacked(&AS_ACME);
    fs::write(&file, &second).unwrap();
    rescan(&mut world, &outside).await;
    world.add_pool("web", json!({"maxNodes": 1}));
    world.start();
    world.pass(minutes(1)).await;
    let driver = world.connection()["driver"].take();
    assert_eq!(driver["digest"], digest(&second));
    assert!(driver["awaitingApproval"].to_string().contains("/pricing"));
    assert!(world.pool("web")["machine"]["currency"].is_null());

    world.api.patch(
        Kind::Connection,
        "cloud",
        json!({"spec": {"approvedDigest": driver["digest"]}}),
    );
    world.pass(minutes(1)).await;
    assert!(world.connection()["driver"]["awaitingApproval"].is_null());
    assert_eq!(world.pool("web")["machine"]["currency"], "EUR");
}

#[tokio::test(start_paused = true)]
async fn replacing_a_built_in_driver_must_be_asked_for_and_signed_by_a_trusted_key() {
    let (mut world, folder) = (World::hetzner().await, tempfile::tempdir().unwrap());
    let (mut outside, component) = (from_folder(folder.path()), repacked(&[]));
    fs::write(folder.path().join("mine.wasm"), &component).unwrap();
    assert!(rescan(&mut world, &outside).await.contains("--replace-built-in hetzner"));

    let random = SystemRandom::new();
    let private = EcdsaKeyPair::generate_pkcs8(&P256, &random).unwrap();
    let key = EcdsaKeyPair::from_pkcs8(&P256, private.as_ref(), &random).unwrap();
    let prefix = STANDARD.decode("MFkwEwYHKoZIzj0CAQYIKoZIzj0DAQcDQgA=").unwrap();
    let public = STANDARD.encode([&prefix, key.public_key().as_ref()].concat());
    let pem = format!("-----BEGIN PUBLIC KEY-----\n{public}\n-----END PUBLIC KEY-----\n");
    outside.trusted_keys.push(TrustedKey::from_pem(&pem).unwrap());
    outside.replace_built_in.push("hetzner".into());
    assert!(rescan(&mut world, &outside).await.contains("is not signed"));
    let sign =
        |bytes| fs::write(folder.path().join("mine.wasm.sig"), key.sign(&random, bytes).unwrap());
    sign(b"another file").unwrap();
    assert!(rescan(&mut world, &outside).await.contains("was altered"));
    assert_eq!(world.connection()["driver"]["builtIn"], true);

    sign(&component).unwrap();
    assert_eq!(rescan(&mut world, &outside).await, "");
    assert_eq!(world.connection()["driver"]["digest"], digest(&component));
}

#[tokio::test(start_paused = true)]
async fn a_driver_is_pulled_by_digest_and_never_by_tag() {
    let (mut world, folder) = (World::hetzner().await, tempfile::tempdir().unwrap());
    let component = repacked(&AS_ACME);
    let layer = json!({"mediaType": "application/wasm", "digest": digest(&component)});
    let manifest = json!({"layers": [layer]}).to_string().into_bytes();
    let reference = format!("\u{feff}registry.example/acme@{}\r\n", digest(&manifest));
    let mut outside = from_folder(folder.path());
    outside.registry = Arc::new(Registry(vec![manifest, component]));
    world.api.patch(Kind::Connection, "cloud", json!({"spec": {"provider": "acme"}}));

    fs::write(folder.path().join("acme.ref"), "registry.example/acme:1").unwrap();
    assert!(rescan(&mut world, &outside).await.contains("has no digest"));
    assert_eq!(world.connection()["conditions"][0]["reason"], "DriverMissing");
    fs::write(folder.path().join("acme.ref"), reference).unwrap();
    assert_eq!(rescan(&mut world, &outside).await, "");
    assert_eq!(world.connection()["available"], true);
}
