//! Tokens, signatures, and keys as people really have them.

use std::sync::atomic::{AtomicU32, Ordering};
use std::sync::{Arc, LazyLock};
use std::time::Duration;

use base64::Engine;
use base64::engine::general_purpose::{STANDARD, URL_SAFE_NO_PAD};
use futures_util::future::join_all;
use geass_host::model::{ErrorKind, Result};
use geass_host::transport::Request;
use geass_host::{Connection, Driver};
use serde_json::{Value, json};

use crate::support::*;

/// As `openssl pkey -pubout -outform DER | openssl md5 -c` gives it.
const FINGERPRINT: &str = "69:dc:0c:18:f1:19:1f:99:e9:1f:b2:bd:2d:08:1d:20";
const PKCS1: &str = include_str!("keys/pkcs1.pem");
const PKCS8: &str = include_str!("keys/pkcs8.pem");

/// One manifest offers every scheme, and the fields that a test gives choose among them.
static DRIVER: LazyLock<Driver> = LazyLock::new(|| {
    let field = |name: &str, secret: bool| {
        format!(
            "{{ name = {name:?}, description = \"\", secret = {secret}, required = false, multiline = true }}"
        )
    };
    let open = ["mode", "clientId", "keyId", "fingerprint", "user"].map(|name| field(name, false));
    let secret = [
        "clientSecret",
        "awsKey",
        "sessionToken",
        "ociKey",
        "googleKey",
        "hmacKey",
        "loginPassword",
        "password",
    ];
    driver_with(&format!(
        "credentials = [{}, {}]\n{}",
        open.join(", "),
        secret.map(|name| field(name, true)).join(", "),
        r#"
[[auth]]
scheme = "oauth2"
token_url = "https://api.cloud.test/v1/things/token"
client_id = "{clientId}"
client_secret = "{clientSecret}"
scope = "all"

[[auth]]
scheme = "aws-sigv4"
access_key_id = "{keyId}"
secret_access_key = "{awsKey}"
session_token = "{sessionToken}"

[[auth]]
scheme = "oci-signature"
tenancy = "tenancy"
user = "user"
fingerprint = "{fingerprint}"
private_key = "{ociKey}"

[[auth]]
scheme = "google-service-account"
key = "{googleKey}"
scope = "cloud"

[[auth]]
scheme = "hmac"
key = "{hmacKey}"
message = "{request.method}\n{request.path}?{request.query}\n{request.unixTime}"
headers = { X-Time = "{request.unixTime}", X-Signature = "v1={request.signature}" }

[[auth]]
scheme = "login"
url = "https://login.cloud.test/session"
body = '{"name":"{user}","password":"{loginPassword}"}'
token_header = "X-Subject-Token"
headers = { X-Session = "{login.token}" }

[[auth]]
scheme = "basic"
username = "{user}"
password = "{password}"

[[hosts]]
url = "https://api.cloud.test/v1"
service = "things"
reads = ["GET /things", "GET /things/{id}"]
writes = ["POST /things"]

[[hosts]]
url = "https://prices.cloud.test"
credentials = false
reads = ["GET /prices"]
"#
    ))
});

fn connect(mode: &str, cloud: &Arc<Cloud>, fields: &[(&str, &str)]) -> Result<Connection> {
    DRIVER.connect(
        fields.iter().fold(offline(cloud).credential("mode", mode), |config, (key, value)| {
            config.credential(*key, *value)
        }),
    )
}

const CLIENT: &[(&str, &str)] = &[("clientId", "me"), ("clientSecret", "client&secret=1234")];

fn is_for_token(request: &Request) -> bool {
    request.url.ends_with("/token")
}

fn tokens_fetched(cloud: &Cloud) -> usize {
    cloud.seen().iter().filter(|request| is_for_token(request)).count()
}

/// It numbers its tokens, and takes none older than `oldest`.
fn issuing(oldest: Arc<AtomicU32>) -> Arc<Cloud> {
    let mut issued = 0;
    Cloud::new(move |request| {
        if is_for_token(request) {
            issued += 1;
            return reply(
                200,
                json!({ "access_token": format!("access-token-{issued}"), "expires_in": "3600" }),
            );
        }
        let number: u32 = request
            .header("authorization")
            .unwrap()
            .strip_prefix("Bearer access-token-")
            .unwrap()
            .parse()
            .unwrap();
        if number < oldest.load(Ordering::SeqCst) {
            reply(401, "expired")
        } else {
            reply(200, number)
        }
    })
}

#[tokio::test(start_paused = true)]
async fn a_hundred_calls_share_each_token_and_never_notice_its_renewal() {
    let oldest = Arc::new(AtomicU32::new(0));
    let cloud = issuing(oldest.clone());
    let connection = connect("behave", &cloud, CLIENT).unwrap();
    let all_use = async |token: usize| {
        let answers = join_all((0..100).map(|_| connection.verify())).await;
        assert!(answers.into_iter().all(|answer| answer.unwrap().name == token.to_string()));
        assert_eq!(tokens_fetched(&cloud), token);
    };
    all_use(1).await;
    tokio::time::sleep(Duration::from_secs(3000)).await;
    all_use(1).await;
    tokio::time::sleep(Duration::from_secs(500)).await;
    all_use(2).await;
    oldest.store(3, Ordering::SeqCst);
    all_use(3).await;
    let body = String::from_utf8(cloud.seen().remove(0).body).unwrap();
    assert_eq!(
        body,
        "grant_type=client_credentials&client_id=me&client_secret=client%26secret%3D1234&scope=all"
    );
}

#[tokio::test(start_paused = true)]
async fn a_refused_token_is_renewed_only_once() {
    let cloud = issuing(Arc::new(AtomicU32::new(99)));
    let error = connect("behave", &cloud, CLIENT).unwrap().verify().await.unwrap_err();
    assert_eq!((error.kind, tokens_fetched(&cloud)), (ErrorKind::Credentials, 2));
}

#[tokio::test(start_paused = true)]
async fn a_refused_secret_is_tried_once_for_all_callers_and_keeps_the_clouds_words() {
    let cloud = Cloud::new(|request| {
        let words = format!("AADSTS7000222: expired in {}", String::from_utf8_lossy(&request.body));
        reply(401, json!({ "error": "invalid_client", "error_description": words }))
    });
    let config =
        offline(&cloud).transport(Arc::new(Distant(cloud.clone()))).credential("mode", "behave");
    let connection = DRIVER
        .connect(CLIENT.iter().fold(config, |config, (key, value)| config.credential(*key, *value)))
        .unwrap();
    for answer in join_all((0..20).map(|_| connection.verify())).await {
        let error = answer.unwrap_err();
        assert!(
            error.kind == ErrorKind::Credentials
                && error.message.contains("AADSTS7000222")
                && !error.message.contains("1234"),
            "{error}"
        );
    }
    assert_eq!(cloud.seen().len(), 1);
}

#[tokio::test(start_paused = true)]
async fn the_driver_gets_no_token_by_asking_or_by_echo() {
    let cloud = issuing(Arc::default());
    let error =
        connect("send GET /things/token", &cloud, CLIENT).unwrap().verify().await.unwrap_err();
    assert!(error.message.contains("token endpoint") && cloud.seen().is_empty(), "{error}");

    let echoing = Cloud::new(|request| match request.header("authorization") {
        Some(header) => reply(400, header),
        None => reply(200, json!({ "access_token": "access-token-1" })),
    });
    let error = connect("behave", &echoing, CLIENT).unwrap().verify().await.unwrap_err();
    assert_eq!(error.message, "status 400: Bearer [redacted]");
}

#[tokio::test(start_paused = true)]
async fn a_host_without_credentials_gets_none() {
    let cloud = Cloud::calm();
    connect("send GET https://prices.cloud.test/prices", &cloud, CLIENT)
        .unwrap()
        .verify()
        .await
        .unwrap();
    assert_eq!(cloud.seen().len(), 1);
    assert_eq!(cloud.seen()[0].headers, [("host".to_owned(), "prices.cloud.test".to_owned())]);
}

fn google_key(pem: &str) -> String {
    let key = json!({
        "type": "service_account", "project_id": "mine", "client_email": "geass@mine.test",
        "private_key_id": "k1", "private_key": pem, "token_uri": "https://elsewhere.test/token",
    });
    format!("\u{feff}{key:#}\n").replace('\n', "\r\n")
}

#[tokio::test(start_paused = true)]
async fn a_skewed_clock_is_named_as_the_cause_of_a_refusal() {
    let google = google_key(PKCS8);
    let signers: [&[(&str, &str)]; 3] = [
        &[("keyId", "AKID"), ("awsKey", "aws-secret-key")],
        &[("fingerprint", FINGERPRINT), ("ociKey", PKCS8)],
        &[("googleKey", &google)],
    ];
    for fields in signers {
        // The test's clock shows 08:00:00.
        for (date, words) in [
            ("08:20:00", Some("20 minutes behind")),
            ("07:50:00", Some("10 minutes ahead")),
            ("08:01:00", None),
        ] {
            let cloud = Cloud::new(move |_| {
                reply_with(401, &[("Date", &format!("Fri, 15 Jan 2027 {date} GMT"))], "{}")
            });
            let message =
                connect("behave", &cloud, fields).unwrap().verify().await.unwrap_err().message;
            assert!(
                words.map_or(!message.contains("clock"), |words| message.contains(words)),
                "{message}"
            );
        }
    }
}

fn signed_by_our_key(text: &str, signature: &[u8]) -> bool {
    use rustls::pki_types::pem::PemObject;
    let public = rustls::pki_types::SubjectPublicKeyInfoDer::from_pem_slice(include_bytes!(
        "keys/public.pem"
    ))
    .unwrap();
    // A 2048-bit key follows 24 bytes that name its algorithm.
    let key = ring::signature::UnparsedPublicKey::new(
        &ring::signature::RSA_PKCS1_2048_8192_SHA256,
        &public[24..],
    );
    key.verify(text.as_bytes(), signature).is_ok()
}

#[tokio::test(start_paused = true)]
async fn an_rsa_key_signs_in_every_form_that_people_have_it_in() {
    let indented: String = PKCS1.lines().map(|line| format!("    {line}\n")).collect();
    let forms = [
        PKCS1.into(),
        PKCS8.into(),
        format!("\u{feff}{}", PKCS8.replace('\n', "\r\n")),
        format!("{PKCS8}OCI_API_KEY"),
        PKCS8.replace('\n', "\\n"),
        indented,
    ];
    for pem in forms {
        let cloud = Cloud::calm();
        let fields = [("fingerprint", &*FINGERPRINT.to_uppercase()), ("ociKey", &pem)];
        connect("behave", &cloud, &fields).unwrap().verify().await.unwrap();
        let header = cloud.seen()[0].header("authorization").unwrap().to_owned();
        assert!(header.contains(&format!("keyId=\"tenancy/user/{FINGERPRINT}\"")), "{header}");
        let signature = header.split("signature=\"").nth(1).unwrap().split('"').next().unwrap();
        let text = "date: Fri, 15 Jan 2027 08:00:00 GMT\n(request-target): get /v1/things\nhost: api.cloud.test";
        assert!(signed_by_our_key(text, &STANDARD.decode(signature).unwrap()));
    }
}

#[tokio::test(start_paused = true)]
async fn a_key_that_cannot_be_used_says_why() {
    let cut_off = &PKCS8[..PKCS8.len() / 2];
    for (fingerprint, pem, words) in [
        (FINGERPRINT, include_str!("keys/pkcs8-passphrase.pem"), "has a passphrase"),
        (FINGERPRINT, include_str!("keys/pkcs1-passphrase.pem"), "has a passphrase"),
        (FINGERPRINT, include_str!("keys/public.pem"), "is a public key"),
        (FINGERPRINT, include_str!("keys/ec.pem"), "not an RSA key"),
        (FINGERPRINT, cut_off, "cut off"),
        (FINGERPRINT, "~/.oci/key.pem", "not a PEM private key"),
        ("aa:bb", PKCS8, "fingerprint does not match"),
    ] {
        let error =
            connect("behave", &Cloud::calm(), &[("fingerprint", fingerprint), ("ociKey", pem)])
                .unwrap_err();
        assert!(error.kind == ErrorKind::Credentials && error.message.contains(words), "{error}");
    }
    for (key, words) in [
        (PKCS8, "not JSON"),
        (r#"{"type":"authorized_user"}"#, "not the key of a service account"),
        (r#"{"installed":{}}"#, "has no type"),
    ] {
        let message = connect("behave", &Cloud::calm(), &[("googleKey", key)]).unwrap_err().message;
        assert!(message.contains(words) && !message.contains("MII"), "{message}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_google_key_signs_for_googles_own_endpoint_whatever_it_says() {
    let cloud = issuing(Arc::default());
    let connection = connect("behave", &cloud, &[("googleKey", &google_key(PKCS8))]).unwrap();
    connection.verify().await.unwrap();
    assert_eq!(
        connection.fields().keys().collect::<Vec<_>>(),
        ["clientEmail", "mode", "projectId"]
    );

    let request = cloud.seen().remove(0);
    assert_eq!(request.url, "https://oauth2.googleapis.com/token");
    let (_, assertion) =
        form_urlencoded::parse(&request.body).find(|(key, _)| key == "assertion").unwrap();
    let (signed, signature) = assertion.rsplit_once('.').unwrap();
    assert!(signed_by_our_key(signed, &URL_SAFE_NO_PAD.decode(signature).unwrap()));
    let claims: Value =
        serde_json::from_slice(&URL_SAFE_NO_PAD.decode(signed.split_once('.').unwrap().1).unwrap())
            .unwrap();
    let now = START_MS / 1000;
    assert_eq!(
        claims,
        json!({ "iss": "geass@mine.test", "scope": "cloud", "aud": request.url, "iat": now, "exp": now + 3600 })
    );
}

#[tokio::test(start_paused = true)]
async fn neither_a_session_token_nor_a_signature_is_echoed() {
    let cloud = Cloud::new(|request| {
        reply(
            400,
            format!(
                "{:?} {:?}",
                request.header("x-amz-security-token"),
                request.header("authorization")
            ),
        )
    });
    let fields =
        [("keyId", "AKID"), ("awsKey", "aws-secret-key"), ("sessionToken", "session-token-1234")];
    let message = connect("behave", &cloud, &fields).unwrap().verify().await.unwrap_err().message;
    assert_eq!(cloud.seen()[0].header("x-amz-security-token"), Some("session-token-1234"));
    assert!(
        message.contains("Some(\"[redacted]\")") && message.contains("Signature=[redacted]"),
        "{message}"
    );
    assert!(
        message.contains("Credential=AKID/20270115/us-east-1/things/aws4_request"),
        "{message}"
    );
}

#[tokio::test(start_paused = true)]
async fn an_hmac_covers_the_parts_that_its_template_names() {
    let cloud = Cloud::calm();
    connect("send GET /things?a=b", &cloud, &[("hmacKey", "hmac-key")])
        .unwrap()
        .verify()
        .await
        .unwrap();
    let request = cloud.seen().remove(0);
    assert_eq!(request.header("x-time"), Some("1800000000"));
    // printf 'GET\n/v1/things?a=b\n1800000000' | openssl dgst -sha256 -hmac hmac-key
    assert_eq!(
        request.header("x-signature"),
        Some("v1=7e79ab7e03e140416be2e174396b5c3ec24e738790a72b48ffff5f625cfb0bad")
    );
}

#[tokio::test(start_paused = true)]
async fn a_password_stays_text_in_a_login_and_in_basic_authentication() {
    let password = r#"a"b\c:{user}é"#;
    let cloud = Cloud::new(|_| reply_with(201, &[("X-Subject-Token", "session-1234")], ""));
    connect("behave", &cloud, &[("user", "me"), ("loginPassword", password)])
        .unwrap()
        .verify()
        .await
        .unwrap();
    let seen = cloud.seen();
    assert_eq!(
        serde_json::from_slice::<Value>(&seen[0].body).unwrap(),
        json!({ "name": "me", "password": password })
    );
    assert_eq!(seen[1].header("x-session"), Some("session-1234"));

    let cloud = Cloud::calm();
    connect("behave", &cloud, &[("user", "me"), ("password", password)])
        .unwrap()
        .verify()
        .await
        .unwrap();
    assert_eq!(
        cloud.seen()[0].header("authorization"),
        Some(&*format!("Basic {}", STANDARD.encode(format!("me:{password}"))))
    );
}
