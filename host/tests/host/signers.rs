//! Signer expressions, and calls that match on a header.

use std::collections::BTreeMap;
use std::process::Command;
use std::sync::Arc;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use geass_host::Driver;
use geass_host::model::{ErrorKind, Result};
use geass_host::transport::{REDACTED, Request};
use ring::hmac;
use serde_json::{Value, json};

use crate::support::*;

const KEY_ID: &str = "Invented-Id+1";
const TENCENT: &str = include_str!("signers/tencent.toml");
const CLOUDSTACK: &str = include_str!("signers/cloudstack.toml");
const JSON: &str = "Content-Type:application/json";
const FORM: &str = "Content-Type:application/x-www-form-urlencoded";

const ANY_CALL: &str =
    r#"reads = ["GET /", "POST /", "GET /{rest..}", "GET /v1/", "PUT /{rest..}"]"#;

fn driver(auth: &str, calls: &str) -> Driver {
    driver_with(&format!(
        r#"credentials = [
  {{ name = "mode", description = "", secret = false }},
  {{ name = "keyId", description = "", secret = false }},
  {{ name = "secret", description = "", secret = true }},
]
{auth}
[[hosts]]
url = "https://api.cloud.test"
service = "cvm"
{calls}"#
    ))
}

/// The `[[auth]]` entry of the built-in driver, with this test's names for the credentials.
fn exoscale_signer() -> String {
    let manifest = include_str!("../../../drivers/exoscale/driver.toml");
    let entry = &manifest[manifest.find("[[auth]]").unwrap()..manifest.find("[[hosts]]").unwrap()];
    entry.replace("apiKey", "keyId").replace("apiSecret", "secret")
}

/// `request` is a method, a path, a body and headers, between bars.
async fn send(driver: &Driver, cloud: &Arc<Cloud>, request: &str) -> Result<()> {
    let mode = format!("send|{}", request.replacen('|', "|https://api.cloud.test", 1));
    let config = offline(cloud).credential("mode", mode).credential("keyId", KEY_ID);
    driver.connect(config.credential("secret", TOKEN))?.verify().await.map(drop)
}

async fn signed(driver: &Driver, request: &str) -> Request {
    let cloud = Cloud::calm();
    send(driver, &cloud, request).await.unwrap();
    cloud.seen().remove(0)
}

async fn assert_stopped(driver: &Driver, request: &str, kind: ErrorKind, why: &str) {
    let cloud = Cloud::calm();
    let error = send(driver, &cloud, request).await.expect_err(request);
    assert!(error.kind == kind && error.message.contains(why), "{request}: {error}");
    assert!(cloud.seen().is_empty(), "{request}");
}

fn parameters(request: &Request) -> Vec<(String, String)> {
    let query = request.url.split_once('?').unwrap_or_default().1.as_bytes();
    let pairs = form_urlencoded::parse(query).chain(form_urlencoded::parse(&request.body));
    let mut pairs: Vec<_> = pairs.map(|(name, value)| (name.into(), value.into())).collect();
    pairs.sort();
    pairs
}

#[tokio::test(start_paused = true)]
async fn manifests_sign_as_the_vendors_packages_do() {
    let Some(python) = std::env::var_os("GEASS_SIGNERS").filter(|path| !path.is_empty()) else {
        return println!("skipped: GEASS_SIGNERS is not set; see scripts/install-signers");
    };
    let awkward =
        "z=a%20b+c%2Bd&Name=%C3%A9%E4%BA%91%F0%9F%98%80&a.1=*~!()%27%2F%3A%26%3D%25&a=&a-b=%0A";
    let body = r#"{"name":"é 云 😀","text":"a\n\"b\" & <c> 100%"}"#;
    let common = [
        format!("GET|/||{FORM}"),
        format!("GET|/?{awkward}||{FORM}"),
        format!("GET|/v1/?b=2&a=1||{FORM}"),
    ];
    let with_json = [
        format!("POST|/|{body}|{JSON}; charset=utf-8"),
        format!("POST|/||{JSON}"),
        format!("PUT|/v1/a%20b/%C3%A9:x*~+y|{body}|{JSON}|X-Acs-Note:  Two  Words |X-Acs-A:1"),
    ];
    let with_both = [format!("POST|/?{awkward}|{body}|{JSON}")];
    let repeated = ["GET|/v1/things?tag=b&tag=a&%C3%A9%20x=1|".to_owned()];
    let forms = [format!("POST|/|{awkward}|{FORM}"), format!("POST|/?command=a|b=1|{FORM}")];
    let untyped = common.clone().map(|request| request.replace(&format!("|{FORM}"), ""));
    let exoscale = exoscale_signer();
    let vendors = [
        (
            "alibaba",
            include_str!("signers/alibaba.toml"),
            [&common[..], &with_json, &with_both].concat(),
        ),
        ("tencent", TENCENT, [&common[..], &with_json].concat()),
        (
            "huawei",
            include_str!("signers/huawei.toml"),
            [&untyped[..], &with_json, &with_both, &repeated].concat(),
        ),
        ("cloudstack", CLOUDSTACK, [&untyped[..], &forms].concat()),
        ("exoscale", &exoscale, [&untyped[..], &with_json, &with_both].concat()),
    ];
    let (mut cases, mut ours) = (Vec::new(), Vec::new());
    for (vendor, auth, requests) in vendors {
        let driver = driver(auth, ANY_CALL);
        for request in requests {
            let sent = signed(&driver, &request).await;
            let parts: Vec<&str> = request.split('|').collect();
            let headers: BTreeMap<_, _> =
                parts[3..].iter().filter_map(|header| header.split_once(':')).collect();
            cases.push(json!({
                "vendor": vendor, "method": parts[0], "body": parts[2], "headers": headers,
                "url": format!("https://api.cloud.test{}", parts[1]),
                "key_id": KEY_ID, "secret": TOKEN, "now": START_MS / 1000,
                "nonce": sent.header("x-acs-signature-nonce").unwrap_or_default(),
            }));
            let header = sent.header("authorization");
            ours.push(header.map_or_else(|| json!(parameters(&sent)), Value::from));
        }
    }
    let script = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/host/signers/vendors.py");
    let output = Command::new(python).arg(script).arg(json!(cases).to_string()).output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    let theirs: Vec<Value> = serde_json::from_slice(&output.stdout).unwrap();
    assert_eq!(theirs.len(), 33);
    for ((case, ours), theirs) in cases.iter().zip(ours).zip(theirs) {
        assert_eq!(ours, theirs, "{case}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_signer_writes_to_headers_the_query_and_the_form() {
    let auth = r#"[[auth]]
scheme = "signer"
before.query.at = "{time('%H:%M:%S.%3f', -60)}"
after.form."a b" = "{upper('it''s')} {{{base64(md5('abc'))}}}"
after.headers.X-Seen = "{request.query} {hex(sha1('abc'))} {if(request.region, 'a', 'b')} {headers('x-a', item.value, '')}"
"#;
    let driver = driver(auth, ANY_CALL);
    let (at, field) =
        ("at=07%3A59%3A00.000", "a%20b=IT%27S%20%7BkAFQmDzST7DWlj99KOF%2Fcg%3D%3D%7D");
    let post = signed(&driver, &format!("POST|/|x=1|{FORM}|X-A:2|X-A:1")).await;
    assert_eq!(post.destination, format!("https://api.cloud.test/?{at}"));
    assert_eq!(String::from_utf8_lossy(&post.body), format!("x=1&{field}"));
    assert_eq!(post.header("content-length"), Some(&*post.body.len().to_string()));
    let seen = format!("{at} a9993e364706816aba3e25717850c26c9cd0d89d b 2,1");
    assert_eq!(post.header("x-seen"), Some(&*seen));
    let get = signed(&driver, "GET|/?x=1|").await;
    assert_eq!(get.url, format!("https://api.cloud.test/?x=1&{at}&{field}"));
    assert_eq!(format!("{get:?}"), "GET https://api.cloud.test/");
}

#[tokio::test(start_paused = true)]
async fn echoed_signatures_and_derived_keys_are_redacted() {
    let key = hmac::Key::new(hmac::HMAC_SHA256, format!("TC3{TOKEN}").as_bytes());
    let day_key = hmac::sign(&key, b"2027-01-15");
    let (tencent, cloudstack) = (driver(TENCENT, ANY_CALL), driver(CLOUDSTACK, ANY_CALL));
    let last = |text: &str| text.rsplit('=').next().unwrap().to_owned();
    for (driver, echo) in [
        (&tencent, hex::encode(day_key)),
        (&tencent, STANDARD.encode(day_key)),
        (&tencent, last(signed(&tencent, "GET|/|").await.header("authorization").unwrap())),
        (&cloudstack, last(&signed(&cloudstack, "GET|/|").await.url)),
    ] {
        let answering = |status| {
            let body = format!("saw ({echo})");
            Cloud::new(move |_| reply(status, &body))
        };
        let refusal = send(driver, &answering(400), "GET|/|").await.unwrap_err();
        assert!(refusal.message.contains(&format!("saw ({REDACTED})")), "{refusal}");
        let success = send(driver, &answering(200), "GET|/|").await.unwrap_err();
        assert!(success.message.contains("withheld"), "{success}");
    }
    let hash_of_body =
        Cloud::new(|_| reply(200, hex::encode(ring::digest::digest(&ring::digest::SHA256, b""))));
    send(&tencent, &hash_of_body, "GET|/|").await.unwrap();
}

#[tokio::test(start_paused = true)]
async fn a_driver_cannot_set_what_the_signer_writes() {
    let cloudstack = driver(CLOUDSTACK, ANY_CALL);
    for request in [
        "GET|/?signature=a|",
        "GET|/?APIKEY=a|",
        "GET|/?a=1;expires=a|",
        "GET|/?%73ignature|",
        &format!("POST|/|a=1&signature=a|{FORM}"),
        &format!("POST|/|signature=a|{JSON}|{FORM}"),
        "POST|/|signature=a|Content-Type:text/plain",
        "POST|/|a|Content-Type:multipart/form-data",
    ] {
        assert_stopped(&cloudstack, request, ErrorKind::Denied, "only the host may set").await;
    }
    signed(&cloudstack, "GET|/?a=signature&signatures=1|").await;
    let tencent = driver(TENCENT, ANY_CALL);
    for request in ["GET|/||X-TC-Timestamp:1", "GET|/||x_tc_timestamp:1"] {
        assert_stopped(&tencent, request, ErrorKind::Denied, "only the host may set").await;
    }
}

#[tokio::test(start_paused = true)]
async fn a_header_picks_the_call_and_cannot_be_overruled() {
    let calls = r#"reads = ["POST / X-TC-Action:Describe", "GET /", "POST / X-Amz-Target:A.Get"]
writes = ["POST / X-TC-Action:Run"]"#;
    let driver = driver(TENCENT, calls);
    for allowed in ["POST|/||x-tc-action:Describe", "GET|/|", "POST|/||X-Amz-Target:A.Get"] {
        signed(&driver, allowed).await;
    }
    assert_stopped(&driver, "POST|/||X-TC-Action:Run", ErrorKind::Denied, "is a write").await;
    for request in [
        "POST|/|",
        "POST|/||X-TC-Action:describe",
        "POST|/||X-TC-Action:Describe,Run",
        "POST|/||X-TC-Action:Describe|X-TC-Action:Run",
        "POST|/||X-TC-Action:Describe|X-TC-Action:Describe",
        "POST|/||X-TC-Action:Describe|X_TC_Action:Run",
        "POST|/||X-TC-Action:Describe|X-Amz-Target:A.Get",
        "POST|/?Action=Run||X-TC-Action:Describe",
        &format!("POST|/|action=Run|{FORM}|X-TC-Action:Describe"),
        "GET|/||X-TC-Action:Run",
    ] {
        assert_stopped(&driver, request, ErrorKind::Denied, "does not declare the call").await;
    }
}

#[tokio::test(start_paused = true)]
async fn signing_is_bounded() {
    let signer = |value: &str| {
        driver(&format!("[[auth]]\nscheme = \"signer\"\nafter.query.s = {value:?}"), ANY_CALL)
    };
    let post = |bytes| format!("POST|/|{}|{JSON}", "a".repeat(bytes));
    let echo = signer("{request.body}");
    signed(&echo, &post(16_384)).await;
    assert_stopped(&echo, &post(16_385), ErrorKind::DriverFault, "limit of 16384 bytes").await;
    let product = signer("{hex(sha256(query(request.body, '')))}");
    let with_query = |count| post(40_000).replacen('/', &format!("/?{}", "a&".repeat(count)), 1);
    signed(&product, &with_query(10)).await;
    assert_stopped(&product, &with_query(900), ErrorKind::DriverFault, "limit of 33554432").await;
}

#[tokio::test(start_paused = true)]
async fn the_manuals_example_signs() {
    let (_, section) = include_str!("../../../docs/manifest.md").split_once("## Signers").unwrap();
    let example = section.split("```").nth(1).unwrap().trim_start_matches("toml");
    let request =
        signed(&driver(&example.replace("secretKey", "secret"), ANY_CALL), "GET|/|").await;
    assert_eq!(request.header("x-date"), Some("20270115T080000Z"));
    assert!(request.header("authorization").unwrap().starts_with("ACME Invented-Id+1:"));
}
