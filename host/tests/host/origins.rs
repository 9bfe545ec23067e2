//! Where a connection may send its requests. The resolver and the transport are both injected.

use std::net::IpAddr;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, LazyLock};

use geass_host::model::ErrorKind;
use geass_host::transport::{Boxed, Resolver};
use geass_host::{Driver, DriverFile};

use crate::support::*;

static WEBHOOK: LazyLock<Driver> = LazyLock::new(|| {
    HOST.load(&DriverFile::parse(geass_builtin::component("webhook").unwrap()).unwrap()).unwrap()
});

#[tokio::test(start_paused = true)]
async fn a_name_that_leads_to_a_metadata_address_is_never_called() {
    for addresses in [
        vec!["169.254.169.254"],
        vec!["10.0.0.5", "169.254.0.1"],
        vec!["::ffff:169.254.169.254"],
        vec!["fd00:ec2::254"],
    ] {
        let cloud = Cloud::calm();
        let config = offline(&cloud)
            .resolver(Arc::new(ResolvesTo(addresses)))
            .credential("url", "http://machines.test/geass");
        let error = WEBHOOK.connect(config).unwrap().verify().await.unwrap_err();
        assert!(error.kind == ErrorKind::Denied && error.message.contains("link-local"), "{error}");
        assert!(cloud.seen().is_empty());
    }
}

#[tokio::test(start_paused = true)]
async fn a_redirect_to_a_metadata_address_is_not_followed() {
    let cloud =
        Cloud::new(|_| reply_with(307, &[("location", "http://169.254.169.254/geass/verify")], ""));
    let connection =
        WEBHOOK.connect(offline(&cloud).credential("url", "http://machines.test/geass")).unwrap();
    assert_eq!(connection.verify().await.unwrap_err().kind, ErrorKind::Denied);
    assert_eq!(cloud.seen().len(), 1);
}

#[tokio::test(start_paused = true)]
async fn a_private_service_is_called_at_the_addresses_that_were_judged() {
    let cloud = Cloud::new(|_| reply(200, "{}"));
    let config = offline(&cloud).resolver(Arc::new(ResolvesTo(vec!["10.0.0.5"])));
    WEBHOOK
        .connect(config.credential("URL", "\u{feff}http://machines.test:8080/geass/\r\n"))
        .unwrap()
        .verify()
        .await
        .unwrap();
    let request = &cloud.seen()[0];
    assert_eq!(request.url, "http://machines.test:8080/geass/verify");
    assert_eq!(request.addresses, Some(vec!["10.0.0.5".parse().unwrap()]));
    assert_eq!(request.header("authorization"), None);
}

#[tokio::test(start_paused = true)]
async fn plain_http_reaches_only_private_addresses_and_https_any() {
    for (addresses, is_private) in [
        ("127.0.0.1 ::1 0.0.0.0", true),
        ("10.0.0.5 172.31.0.1 192.168.0.1 100.127.0.1 fd12::1 ::ffff:10.0.0.5", true),
        ("203.0.113.7", false),
        ("172.32.0.1", false),
        ("100.128.0.1", false),
        ("10.0.0.5 2001:db8::1", false),
        ("::ffff:203.0.113.7", false),
        ("2002:a00:5::", false),
    ] {
        for (scheme, allowed) in [("http", is_private), ("https", true)] {
            let cloud = Cloud::new(|_| reply(200, "{}"));
            let config = offline(&cloud)
                .resolver(Arc::new(ResolvesTo(addresses.split(' ').collect())))
                .credential("url", format!("{scheme}://machines.test/geass"));
            let error = WEBHOOK.connect(config).unwrap().verify().await.err();
            let refusal = error.map(|it| (it.kind, it.message.contains("use https://")));
            assert_eq!(refusal, (!allowed).then_some((ErrorKind::Denied, true)), "{addresses}");
            assert_eq!(cloud.seen().len(), usize::from(allowed), "{addresses}");
        }
    }
}

/// Private at the first look-up, and public after it.
#[derive(Default)]
struct Moves(AtomicBool);

impl Resolver for Moves {
    fn resolve<'a>(&'a self, _: &'a str) -> Boxed<'a, std::io::Result<Vec<IpAddr>>> {
        let moved = self.0.swap(true, Ordering::Relaxed);
        let address = if moved { [203, 0, 113, 7] } else { [10, 0, 0, 5] };
        Box::pin(std::future::ready(Ok(vec![address.into()])))
    }
}

#[tokio::test(start_paused = true)]
async fn a_name_that_moves_to_a_public_address_gets_no_more_plain_http() {
    let cloud = Cloud::new(|_| reply(200, "{}"));
    let config = offline(&cloud).resolver(Arc::new(Moves::default()));
    let connection = WEBHOOK.connect(config.credential("url", "http://machines.test")).unwrap();
    connection.verify().await.unwrap();
    assert_eq!(connection.verify().await.unwrap_err().kind, ErrorKind::Denied);
    assert_eq!(cloud.seen().len(), 1);
}

#[tokio::test(start_paused = true)]
async fn a_chosen_token_url_gets_no_secret_over_plain_http_at_a_public_address() {
    let driver = driver_with(
        r#"credentials = [
  { name = "mode", description = "", secret = false, default = "behave" },
  { name = "issuer", description = "", secret = false },
  { name = "key", description = "", secret = true },
]
auth = [{ scheme = "oauth2", token_url = "{issuer}/token", client_id = "a", client_secret = "{key}" }]
hosts = [{ url = "https://api.cloud.test/v1", reads = ["GET /things"] }]"#,
    );
    let cloud = Cloud::new(|_| reply(200, r#"{"access_token":"issued-token"}"#));
    let connect = |issuer: &str| {
        let config = offline(&cloud).resolver(Arc::new(ResolvesTo(vec!["203.0.113.7"])));
        driver.connect(config.credential("issuer", issuer).credential("key", TOKEN))
    };
    assert_eq!(connect("http://203.0.113.7").unwrap_err().kind, ErrorKind::Invalid);
    let error = connect("http://issuer.test").unwrap().verify().await.unwrap_err();
    assert!(error.kind == ErrorKind::Denied && cloud.seen().is_empty(), "{error}");
    let _ = connect("https://issuer.test").unwrap().verify().await;
    assert_eq!(cloud.seen()[0].url, "https://issuer.test/token");
}

#[tokio::test(start_paused = true)]
async fn an_unusable_url_is_refused_without_being_repeated() {
    for url in [
        "machines.test",
        "file:///etc/passwd",
        "http://169.254.169.254",
        "http://203.0.113.7/hunter2",
        "http://3405803783",
        "http://[2001:db8::1]",
        "https://me:hunter2@machines.test",
        "https://machines.test/?hunter2",
    ] {
        let error = WEBHOOK.connect(offline(&Cloud::calm()).credential("url", url)).unwrap_err();
        assert!(
            error.kind == ErrorKind::Invalid
                && error.message.contains("credential url")
                && !error.message.contains("hunter2"),
            "{error}"
        );
    }
}

#[tokio::test(start_paused = true)]
async fn an_endpoint_gets_the_request_that_the_cloud_would() {
    let cloud = Cloud::calm();
    let config = offline(&cloud).endpoint("http://127.0.0.1:9/gateway/");
    connect_with("send GET /things?a=b", config).verify().await.unwrap();
    let request = &cloud.seen()[0];
    assert_eq!(request.destination, "http://127.0.0.1:9/gateway/v1/things?a=b");
    assert_eq!(
        (request.url.as_str(), request.header("host")),
        ("https://api.cloud.test/v1/things?a=b", Some("api.cloud.test"))
    );
}

#[tokio::test(start_paused = true)]
async fn plain_http_to_a_localhost_that_is_elsewhere_is_refused() {
    let cloud = Cloud::calm();
    let error = connect_with("behave", offline(&cloud).endpoint("http://localhost:9"))
        .verify()
        .await
        .unwrap_err();
    assert!(error.kind == ErrorKind::Denied && cloud.seen().is_empty(), "{error}");
}
