//! Where a connection may send its requests. The resolver and the transport are both injected.

use std::sync::{Arc, LazyLock};

use geass_host::model::ErrorKind;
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
async fn an_unusable_url_is_refused_without_being_repeated() {
    for url in [
        "machines.test",
        "file:///etc/passwd",
        "http://169.254.169.254",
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
