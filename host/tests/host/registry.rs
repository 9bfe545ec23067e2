//! What hosted registries do and a local one does not: token challenges, and blobs at another host.

use geass_host::DriverFile;
use geass_host::model::ErrorKind;
use geass_host::registry::{Login, pull};
use geass_host::transport::Response;
use serde_json::json;

use crate::support::*;

fn hosted(blobs_at: &'static str) -> std::sync::Arc<Cloud> {
    let layer = json!({ "mediaType": "application/wasm", "digest": DriverFile::parse(component()).unwrap().digest() });
    Cloud::new(move |request| match (request.url.as_str(), request.header("authorization")) {
        (
            "https://auth.test/token?service=hub&scope=repository%3Aa%2Fb%3Apull",
            Some("Basic bWU6c2VjcmV0"),
        ) => reply(200, json!({ "token": "registry-token" })),
        (url, None) if url == blobs_at => Ok(Response::new(200, Vec::new(), component().to_vec())),
        ("https://registry.test/v2/a/b/manifests/1", Some("Bearer registry-token")) => {
            reply(200, json!({ "layers": [layer] }))
        }
        (url, Some("Bearer registry-token"))
            if url.starts_with("https://registry.test/v2/a/b/blobs/") =>
        {
            reply_with(307, &[("location", blobs_at)], "")
        }
        _ => reply_with(
            401,
            &[("www-authenticate", r#"Bearer realm="https://auth.test/token",service="hub""#)],
            "",
        ),
    })
}

#[tokio::test]
async fn the_login_buys_a_token_and_neither_follows_a_redirect() {
    let (reference, login) = ("registry.test/a/b:1".parse().unwrap(), Login::new("me", "secret"));
    let pulled = pull(&*hosted("https://cdn.test/blob"), &reference, Some(&login)).await.unwrap();
    assert!(
        pulled.file.bytes() == component()
            && pulled.pinned.to_string().starts_with("registry.test/a/b:1@sha256:")
    );
    assert_eq!(
        pull(&*hosted("https://cdn.test/blob"), &reference, None).await.unwrap_err().kind,
        ErrorKind::Credentials
    );

    for place in ["http://cdn.test/blob", "http://127.0.0.1/blob", "https://169.254.169.254/blob"] {
        let registry = hosted(place);
        assert!(pull(&*registry, &reference, Some(&login)).await.is_err(), "{place}");
        assert!(registry.seen().iter().all(|request| request.url != place), "{place}");
    }
}
