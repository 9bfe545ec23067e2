//! Hosts that a login's reply names, and hosts that a connection may go without.

use std::sync::{Arc, LazyLock, Mutex};
use std::time::Duration;

use geass_host::model::ErrorKind;
use geass_host::{Connection, ConnectionConfig, Driver};
use serde_json::{Value, json};

use crate::support::*;

const TABLES: &str = r#"
credentials = [
  { name = "mode", description = "", secret = false },
  { name = "url", description = "", secret = false, trim_suffixes = ["/v3"] },
  { name = "password", description = "", secret = true },
  { name = "domain", description = "", secret = false, required = false },
  { name = "side", description = "", secret = false, default = "public" },
  { name = "mirror", description = "", secret = false, required = false },
]

[[exchanges]]
name = "session"
url = "{url}/v3/tokens"
json = '{"user":{"password":"{password}","domain":{"name":"{domain}"}},"all":{}}'
optional_fields = ["domain"]
values = { token = "header:X-Subject-Token" }

[[auth]]
scheme = "header"
name = "X-Token"
value = "{session.token}"

[discovered.compute]
from = ["session"]
at = "/catalog/type=compute|nova/endpoints/side={side}"
url = "/url"
region = "/region"
trim_suffixes = ["/v2"]

[discovered.volumes]
from = ["session"]
at = "/catalog/type=volumes/endpoints"
url = "/url"
optional = true

[[hosts]]
url = "{compute}"
reads = ["GET /v2/servers"]

[[hosts]]
url = "{volumes}"
reads = ["GET /volumes"]

[[hosts]]
url = "{mirror}"
optional = true
reads = ["GET /images"]
"#;
const SESSION: &str = "session-token-0123456789";
const NORTH: &str = "https://north.test:8774/compute";

static DRIVER: LazyLock<Driver> = LazyLock::new(|| driver_with(TABLES));

type Catalogue = Arc<Mutex<Value>>;

fn catalogue(urls: &[&str]) -> Value {
    let public = urls.iter().map(|url| json!({"side": "public", "region": "One", "url": url}));
    let inner = json!({"side": "inner", "region": "One", "url": "https://inner.test"});
    json!({"catalog": [
        {"type": "dns", "endpoints": [{"side": "public", "url": "https://dns.test"}]},
        {"type": "nova", "endpoints": Vec::from_iter(public.chain([inner]))},
    ]})
}

fn cloud(urls: &[&str]) -> (Arc<Cloud>, Catalogue) {
    let shared = Arc::new(Mutex::new(catalogue(urls)));
    let own = shared.clone();
    let cloud = Cloud::new(move |request| match request.method.as_str() {
        "POST" => reply_with(201, &[("X-Subject-Token", SESSION)], own.lock().unwrap()),
        _ => reply(200, "fine"),
    });
    (cloud, shared)
}

fn config(cloud: &Arc<Cloud>, wanted: &str) -> ConnectionConfig {
    let config = offline(cloud).credential("mode", format!("send GET {wanted}"));
    config.credential("url", "https://login.test/v3/").credential("password", "pass\"word")
}

fn connect(config: ConnectionConfig) -> Connection {
    DRIVER.connect(config).unwrap()
}

#[tokio::test]
async fn a_call_goes_only_to_the_hosts_and_paths_that_the_login_names() {
    let (cloud, _) = cloud(&[&format!("{NORTH}/v2/"), "https://south.test"]);
    for url in [&format!("{NORTH}/v2/servers"), "https://south.test/v2/servers"] {
        let connection = connect(config(&cloud, url));
        connection.verify().await.unwrap();
        let sent = cloud.seen().pop().unwrap();
        assert_eq!((sent.url.as_str(), sent.header("x-token")), (url, Some(SESSION)));
        assert!(sent.addresses.is_some(), "its addresses are judged");
        let expected = format!("One {NORTH}\nOne https://south.test");
        assert_eq!(connection.discovered_fields(), [("compute".into(), expected)].into());
    }
    for url in [
        "https://north.test:8774/v2/servers",
        "https://inner.test/v2/servers",
        "https://dns.test/v2/servers",
        "https://south.test/volumes",
        "https://mirror.test/images",
    ] {
        let error = connect(config(&cloud, url)).verify().await.unwrap_err();
        assert_eq!(error.kind, ErrorKind::Denied, "{url}");
        assert_eq!(cloud.seen().pop().unwrap().url, "https://login.test/v3/tokens");
    }
    let mirrored = config(&cloud, "https://mirror.test/images");
    connect(mirrored.credential("mirror", "https://mirror.test")).verify().await.unwrap();
}

#[tokio::test]
async fn a_member_is_left_out_unless_its_optional_field_is_given() {
    let (cloud, _) = cloud(&[NORTH]);
    let plain = config(&cloud, &format!("{NORTH}/v2/servers"));
    for (config, user) in [
        (plain.clone(), json!({"password": "pass\"word"})),
        (
            plain.credential("domain", "{password}"),
            json!({"password": "pass\"word", "domain": {"name": "{password}"}}),
        ),
    ] {
        connect(config).verify().await.unwrap();
        let login = cloud.seen().into_iter().rfind(|it| it.method == "POST").unwrap();
        let body: Value = serde_json::from_slice(&login.body).unwrap();
        assert_eq!(body, json!({"user": user, "all": {}}));
    }
}

#[tokio::test(start_paused = true)]
async fn an_origin_that_appears_later_gets_nothing_until_it_is_approved() {
    let (cloud, named) = cloud(&[NORTH]);
    let wanted = config(&cloud, "https://new.test/v2/servers");
    let running = connect(wanted.clone());
    running.verify().await.unwrap_err();
    let first = running.origins().unwrap();
    assert_eq!(first.pinned, ["https://north.test:8774".to_owned()].into());

    *named.lock().unwrap() = catalogue(&[NORTH, "https://new.test"]);
    tokio::time::sleep(Duration::from_secs(600)).await;
    for connection in [&running, &connect(wanted.clone().origins(first.clone()))] {
        let error = connection.verify().await.unwrap_err();
        assert_eq!(error.kind, ErrorKind::Denied);
        assert!(error.message.contains("now names https://new.test"), "{error}");
    }
    assert!(cloud.seen().iter().all(|request| request.method == "POST"));
    let old = config(&cloud, &format!("{NORTH}/v2/servers"));
    connect(old.origins(first.clone())).verify().await.unwrap();

    let mut origins = running.origins().unwrap();
    origins.approve(origins.awaiting_approval.clone());
    connect(wanted.clone().origins(origins)).verify().await.unwrap();
    connect(wanted.credential("url", "https://moved.test").origins(first)).verify().await.unwrap();
}

#[tokio::test]
async fn a_login_cannot_name_a_forbidden_address_or_pass_a_secret_to_the_driver() {
    let with_token = format!("https://north.test/{SESSION}");
    for (urls, cause) in [
        (&["http://169.254.169.254"][..], "link-local"),
        (&["http://198.51.100.7"], "plain HTTP"),
        (&["https://me:pw@north.test"], "a user or a password"),
        (&[&with_token], "has a secret"),
        (&[NORTH; 257], "more than 256"),
        (&[], "no address of compute (at /catalog/type=compute|nova/endpoints/side=public)"),
    ] {
        let (cloud, _) = cloud(urls);
        let error = connect(config(&cloud, NORTH)).verify().await.unwrap_err();
        assert!(error.message.contains(cause) && !error.message.contains(SESSION), "{error}");
        assert_eq!(cloud.seen().len(), 1);
    }
    let (cloud, _) = cloud(&[NORTH]);
    let config = config(&cloud, &format!("{NORTH}/v2/servers"));
    let resolver = Arc::new(ResolvesTo(vec!["169.254.169.254"]));
    let config = config.credential("url", "https://10.0.0.1").resolver(resolver);
    assert!(connect(config).verify().await.unwrap_err().message.contains("link-local"));
    assert_eq!(cloud.seen().len(), 1);
}

#[test]
fn a_manifest_says_where_hosts_are_found_and_cannot_show_a_token_as_a_region() {
    let before = manifest_with(TABLES).unwrap().permissions();
    let moved = manifest_with(&TABLES.replace("compute|nova", "dns")).unwrap().permissions();
    assert!(moved.difference(&before).any(|it| it.contains("type=dns")));
    for (right, wrong, cure) in [
        ("\"/region\"", "\"/token\"", "a region's key"),
        ("side={side}", "side={password}", "not secret"),
        ("\"session\"]\nat = \"/catalog/type=c", "\"sesion\"]\nat = \"/catalog/type=c", "sesion"),
        ("\"{compute}\"", "\"{compute}/v2\"", "put the path in the calls"),
        ("[\"domain\"]", "[\"side\"]", "optional field"),
    ] {
        let error = manifest_with(&TABLES.replace(right, wrong)).unwrap_err();
        assert!(error.message.contains(cure), "{error}");
    }
}
