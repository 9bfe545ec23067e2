//! The verifiers against the vendors' own signatures.

use std::fs::{read_dir, read_to_string};
use std::path::PathBuf;

use geass_sim::signing::sigv4::{self, Expected, Key};
use geass_sim::signing::{Clock, Wire, exoscale, oci};
use serde_json::Value;

use crate::account::text;
use crate::signer::{pem_bytes, wire};

fn vendor_path(path: &str) -> Option<PathBuf> {
    let Some(directory) = std::env::var_os("GEASS_VENDOR_DIR") else {
        println!("skipped: GEASS_VENDOR_DIR is not set");
        return None;
    };
    Some(PathBuf::from(directory).join(path))
}

fn read_json(path: PathBuf) -> Value {
    serde_json::from_str(&read_to_string(path).unwrap()).unwrap()
}

fn at(seconds: i64) -> Clock {
    Clock { earliest: seconds, latest: seconds }
}

#[test]
fn amazons_signatures_verify_and_altered_requests_do_not() {
    let Some(directory) = vendor_path("aws/sigv4") else { return };
    let cases: Vec<_> = read_dir(directory).unwrap().map(|entry| entry.unwrap().path()).collect();
    assert!(!cases.is_empty());
    for case in cases {
        let context = read_json(case.join("context.json"));
        let request = read_to_string(case.join("header-signed-request.txt")).unwrap();
        let (head, body) = request.split_once("\n\n").unwrap();
        let (first, lines) = head.split_once('\n').unwrap();
        let (method, target) = first.trim_end_matches(" HTTP/1.1").split_once(' ').unwrap();
        let (path, query) = target.split_once('?').unwrap_or((target, ""));
        let mut headers = http::HeaderMap::new();
        for (name, value) in lines.lines().filter_map(|line| line.split_once(':')) {
            headers.append(name.parse::<http::HeaderName>().unwrap(), value.parse().unwrap());
        }
        let field = |name: &str| context["credentials"][name].as_str();
        let (id, secret) = (field("access_key_id").unwrap(), field("secret_access_key").unwrap());
        let keys = [Key { id, secret, session_token: field("token") }];
        let signed_at = text(&context["timestamp"]).parse::<jiff::Timestamp>().unwrap().as_second();
        let (region, service) = (&text(&context["region"]), &text(&context["service"]));
        let verify = |body: &str, now| {
            let wire =
                Wire { method, path, query, host: "", headers: &headers, body: body.as_bytes() };
            sigv4::verify(
                &wire,
                &Expected { keys: &keys, region, service, clock: at(now), tolerance_seconds: 300 },
            )
        };
        assert_eq!(verify(body, signed_at), Ok(()), "{case:?}");
        assert_eq!(verify("other", signed_at), Err(sigv4::Refusal::Mismatch), "{case:?}");
        assert_eq!(
            verify(body, signed_at + 301),
            Err(sigv4::Refusal::Skewed { signed_at }),
            "{case:?}"
        );
    }
}

#[test]
fn oracles_signatures_verify_and_altered_requests_do_not() {
    let Some(file) = vendor_path("oci/signing.json").map(read_json) else { return };
    // In a 2048-bit SubjectPublicKeyInfo, the RSAPublicKey follows 24 bytes of wrapping.
    let key = &pem_bytes(&text(&file["public_key_pem"]))[24..];
    let vectors = file["vectors"].as_array().unwrap();
    assert!(!vectors.is_empty());
    for vector in vectors {
        let mut request =
            http::Request::builder().method(&*text(&vector["method"])).uri(text(&vector["url"]));
        for (name, value) in vector["headers"].as_object().unwrap() {
            request = request.header(name, text(value));
        }
        let request = request.header("authorization", text(&vector["authorization"]));
        let request = request.body(vector["body"].as_str().unwrap_or_default().into()).unwrap();
        let date = vector["headers"].get("x-date").unwrap_or(&vector["headers"]["date"]);
        let now = jiff::fmt::rfc2822::parse(&text(date)).unwrap().timestamp().as_second();
        let verify = |wire: Wire, now| oci::verify(&wire, &text(&file["key_id"]), key, at(now));
        let name = &vector["name"];
        assert_eq!(verify(wire(&request), now), Ok(()), "{name}");
        assert_eq!(
            verify(Wire { path: "/other", ..wire(&request) }, now),
            Err(oci::Refusal::Invalid),
            "{name}"
        );
        assert_eq!(
            verify(wire(&request), now - 301),
            Err(oci::Refusal::Skewed { signed_at: now }),
            "{name}"
        );
    }
}

#[test]
fn exoscales_signatures_verify_and_altered_or_expired_requests_do_not() {
    use exoscale::Refusal::{Expired, Mismatch};

    let Some(file) = vendor_path("exoscale/signing.json").map(read_json) else { return };
    let (vectors, expires) =
        (file["vectors"].as_array().unwrap(), file["expires"].as_i64().unwrap());
    assert!(!vectors.is_empty());
    for vector in vectors {
        let request = http::Request::builder()
            .method(&*text(&vector["method"]))
            .uri(text(&vector["url"]))
            .header("authorization", text(&vector["authorization"]));
        let request = request.body(text(&vector["body"]).into()).unwrap();
        let verify = |wire: Wire, now| {
            exoscale::verify(&wire, &text(&file["key"]), &text(&file["secret"]), at(now))
        };
        let (name, before) = (&vector["name"], expires - 600);
        assert_eq!(verify(wire(&request), before), Ok(()), "{name}");
        assert_eq!(verify(wire(&request), expires), Err(Expired), "{name}");
        for altered in [
            Wire { path: "/v2/other", ..wire(&request) },
            Wire { query: "k1=v1&k2=other", ..wire(&request) },
            Wire { body: b"{}", ..wire(&request) },
        ] {
            assert_eq!(verify(altered, before), Err(Mismatch), "{name}");
        }
    }
}
