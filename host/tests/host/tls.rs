//! Private authorities, pinned certificates and client certificates, against real TLS on loopback.

use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;
use std::sync::{Arc, LazyLock};

use geass_host::model::Result;
use geass_host::{ConnectionConfig, Driver};
use rcgen::{CertifiedKey, KeyPair, generate_simple_self_signed};
use ring::digest::{SHA256, digest};
use rustls::pki_types::PrivateKeyDer;
use rustls::server::WebPkiClientVerifier;
use rustls::sign::SingleCertAndKey;
use rustls::{RootCertStore, ServerConfig, ServerConnection, StreamOwned};

use crate::support::*;

const TABLES: &str = r#"
credentials = [
  { name = "mode", description = "", secret = false },
  { name = "url", description = "", secret = false },
  { name = "ca", description = "", secret = false, required = false, multiline = true },
  { name = "pin", description = "", secret = false, required = false },
  { name = "cert", description = "", secret = false, required = false, multiline = true },
  { name = "key", description = "", secret = true, required = false, multiline = true },
]
tls = { ca_bundle = "ca", server_fingerprint = "pin", client_certificate = "cert", client_key = "key" }
auth = [{ scheme = "none" }]
hosts = [
  { url = "{url}", reads = ["GET /things"] },
  { url = "{url}", reads = ["GET /prices"], credentials = false },
]
"#;

static DRIVER: LazyLock<Driver> = LazyLock::new(|| driver_with(TABLES));

type Identity = CertifiedKey<KeyPair>;

fn identity(name: &str) -> Identity {
    generate_simple_self_signed([name.to_owned()]).unwrap()
}

fn fingerprint(identity: &Identity) -> String {
    hex::encode(digest(&SHA256, identity.cert.der()))
}

/// It shows one's certificate and signs with another's key, and says whether the client showed its own.
fn serve(shown: &Identity, signer: &Identity, client: Option<&Identity>) -> String {
    #[allow(deprecated)]
    let provider = Arc::new(rustls::crypto::ring::default_provider());
    let verifier = client.map_or_else(WebPkiClientVerifier::no_client_auth, |client| {
        let mut roots = RootCertStore::empty();
        roots.add(client.cert.der().clone()).unwrap();
        let builder = WebPkiClientVerifier::builder_with_provider(roots.into(), provider.clone());
        builder.allow_unauthenticated().build().unwrap()
    });
    let key = PrivateKeyDer::try_from(signer.signing_key.serialize_der()).unwrap();
    let key = provider.key_provider.load_private_key(key).unwrap();
    let own = rustls::sign::CertifiedKey::new(vec![shown.cert.der().clone()], key);
    let config =
        ServerConfig::builder_with_provider(provider).with_safe_default_protocol_versions();
    let config = config.unwrap().with_client_cert_verifier(verifier);
    let config = Arc::new(config.with_cert_resolver(Arc::new(SingleCertAndKey::from(own))));
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("https://service.test:{}", listener.local_addr().unwrap().port());
    std::thread::spawn(move || {
        for stream in listener.incoming() {
            let session = ServerConnection::new(config.clone()).unwrap();
            let mut tls = StreamOwned::new(session, stream.unwrap());
            BufReader::new(&mut tls).lines().map_while(Result::ok).find(String::is_empty);
            let body = if tls.conn.peer_certificates().is_some() { "known" } else { "other" };
            let _ = write!(tls, "HTTP/1.1 200 OK\r\nContent-Length: 5\r\n\r\n{body}");
        }
    });
    url
}

async fn get(url: &str, path: &str, fields: &[(&str, &str)]) -> Result<String> {
    let mut limits = geass_host::Limits::default();
    limits.read_retries = 0;
    let config = ConnectionConfig::new().resolver(Arc::new(ResolvesTo(vec!["127.0.0.1"])));
    let config = config.credential("url", url).credential("mode", format!("send GET {url}{path}"));
    let config = fields.iter().fold(config, |config, (key, value)| config.credential(*key, *value));
    Ok(DRIVER.connect(config.limits(limits))?.verify().await?.name)
}

#[tokio::test]
async fn a_private_authority_is_trusted_only_with_its_bundle() {
    let server = identity("service.test");
    let url = serve(&server, &server, None);
    assert!(get(&url, "/things", &[]).await.unwrap_err().message.contains("CA bundle"));
    let as_saved_on_windows = format!("\u{feff}{}", server.cert.pem().replace('\n', "\r\n"));
    get(&url, "/things", &[("ca", &as_saved_on_windows)]).await.unwrap();
    let error = get(&url, "/things", &[("ca", "not a certificate")]).await.unwrap_err();
    assert!(error.message.contains("no certificate"), "{error}");
}

#[tokio::test]
async fn a_pin_accepts_that_certificate_under_any_name_and_no_other() {
    let (server, other) = (identity("pve.local"), identity("service.test"));
    let (url, pin) = (serve(&server, &server, None), fingerprint(&server));
    let pairs = Vec::from_iter(pin.as_bytes().chunks(2).map(|it| str::from_utf8(it).unwrap()));
    let of_openssl = format!("sha256 Fingerprint={}", pairs.join(":").to_uppercase());
    let either = format!("{}, sha256:{pin}", fingerprint(&other));
    for spelling in [&pin, &of_openssl, &either] {
        get(&url, "/things", &[("pin", spelling)]).await.unwrap();
    }

    let trusted = [("pin", pin.as_str()), ("ca", &other.cert.pem())];
    let error = get(&serve(&other, &other, None), "/things", &trusted).await.unwrap_err();
    assert!(error.message.contains(&format!("fingerprint is {}", fingerprint(&other))), "{error}");
    for (url, pin, cause) in [
        (serve(&server, &other, None), &pin[..], "BadSignature"),
        (url.replace("https", "http"), &pin[..], "needs an address with https://"),
        (url, &pin[..40], "64 hexadecimal digits"),
    ] {
        let error = get(&url, "/things", &[("pin", pin)]).await.unwrap_err();
        assert!(error.message.contains(cause), "{error}");
    }
}

#[tokio::test]
async fn a_client_certificate_goes_only_to_hosts_that_get_the_credentials() {
    let (server, client) = (identity("service.test"), identity("me"));
    let url = serve(&server, &server, Some(&client));
    let (ca, cert, key) =
        (server.cert.pem(), client.cert.pem(), client.signing_key.serialize_pem());
    let fields = [("ca", ca.as_str()), ("cert", &cert), ("key", &key)];
    assert_eq!(get(&url, "/things", &fields).await.unwrap(), "known");
    assert_eq!(get(&url, "/prices", &fields).await.unwrap(), "other");
    for (key, cause) in [
        ("", "give both cert and key"),
        (&server.signing_key.serialize_pem(), "another certificate"),
        (&key.replace("PRIVATE", "ENCRYPTED PRIVATE"), "passphrase"),
        (&cert, "missing or damaged"),
    ] {
        let error = get(&url, "/things", &[fields[0], fields[1], ("key", key)]).await.unwrap_err();
        assert!(error.message.contains(cause), "{error}");
    }
}

#[test]
fn a_manifest_cannot_choose_whom_to_trust_or_show_the_key() {
    for (right, wrong, cure) in [
        ("\"pin\", description", "\"pin\", default = \"ab\", description", "remove the default"),
        ("secret = true", "secret = false", "secret"),
        (", client_key = \"key\"", "", "give both"),
    ] {
        let error = manifest_with(&TABLES.replace(right, wrong)).unwrap_err();
        assert!(error.message.contains(cure), "{error}");
    }
}
