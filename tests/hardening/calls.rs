//! The allow-list, which faces the guest.

use std::sync::{Arc, Mutex};

use fastrand::Rng;
use geass_host::ConnectionConfig;
use geass_host::transport::{Boxed, Failure, Request, Response, Transport};
use geass_model::ErrorKind;
use geass_model::manifest::Call;
use regex_lite::Regex;

use crate::{fuzz, misbehaving, mutate, seeds};

const CALLS: [(&str, &str); 5] = [
    ("/servers/{id}", "/servers/7"),
    ("/vm/{id}:stop", "/vm/7:stop"),
    ("/projects/{project}/zones/z-{zone}", "/projects/mine/zones/z-a"),
    ("/a/{rest..}", "/a/b/c"),
    ("/é/{id}ß", "/é/7ß"),
];

/// The manual's rule for a path pattern, written another way.
fn as_regex(pattern: &str) -> Regex {
    let placeholder = Regex::new(r"^(.*)\{(.*)\}(.*)$").unwrap();
    let segments = pattern.split('/').map(|segment| {
        let Some(parts) = placeholder.captures(segment) else { return regex_lite::escape(segment) };
        let value = match &parts[2] {
            name if name.ends_with("..") && parts[0].len() == name.len() + 2 => "[^/]+(?:/[^/]+)*",
            "project" => "mine",
            _ => "[^/]+",
        };
        format!("{}{value}{}", regex_lite::escape(&parts[1]), regex_lite::escape(&parts[3]))
    });
    Regex::new(&format!(r"\A{}\z", segments.collect::<Vec<_>>().join("/"))).unwrap()
}

#[test]
fn fuzz_a_call_matches_what_its_pattern_says() {
    let mut matched = 0;
    fuzz(3000, |rng| {
        let (pattern, path) = *mutate::pick(rng, &CALLS);
        let pattern =
            if rng.u8(..3) == 0 { mutate::text(rng, pattern) } else { pattern.to_owned() };
        let path = if rng.u8(..4) == 0 { path.to_owned() } else { mutate::text(rng, path) };
        let Ok(call) = Call::try_from(format!("GET {pattern}")) else { return };
        let Some(rest) = path.strip_prefix('/') else { return };
        let segments: Vec<_> = rest.split('/').collect();
        let field = |name: &str| (name == "project").then_some("mine");
        let fits = call.matches_path(&segments, false, field);
        let pattern = pattern.split_whitespace().next().unwrap();
        assert_eq!(fits, as_regex(pattern).is_match(&path), "{pattern:?} {path:?}");
        assert!(!fits || call.matches_path(&segments, true, field), "{pattern:?} {path:?}");
        matched += u32::from(fits);
    });
    assert!(matched > 100);
}

#[derive(Default)]
pub struct Agreeable(pub Mutex<Option<Request>>);

impl Transport for Agreeable {
    fn send<'a>(&'a self, request: &'a Request) -> Boxed<'a, Result<Response, Failure>> {
        *self.0.lock().unwrap() = Some(request.clone());
        Box::pin(std::future::ready(Ok(Response::new(200, Vec::new(), b"fine".into()))))
    }
}

#[tokio::test(start_paused = true)]
async fn fuzz_only_declared_calls_leave_the_sandbox() {
    let declared =
        Regex::new(r"\Ahttps://api\.cloud\.test/v1/([^/?#]+)(/[^/?#]+)?(\?[^#]*)?\z").unwrap();
    let climbs = Regex::new(r"(?i)%2f|%5c|\\|\A/(\.|%2e){1,2}\z").unwrap();
    let (driver, mut sent) = (misbehaving(), 0);
    for seed in seeds(600) {
        let url = mutate::text(&mut Rng::with_seed(seed), "https://api.cloud.test/v1/things/7?a=b");
        let wire = Arc::new(Agreeable::default());
        let config =
            ConnectionConfig::new().transport(wire.clone()).credential("token", "hunter2-hunter2");
        let Ok(connection) = driver.connect(config.credential("mode", format!("send GET {url}")))
        else {
            continue;
        };
        let fault = connection.verify().await.err().filter(|it| it.kind == ErrorKind::DriverFault);
        assert_eq!(fault, None, "GEASS_FUZZ_SEED={seed}");
        let Some(request) = wire.0.lock().unwrap().take() else { continue };
        let allowed = declared.captures(&request.destination).is_some_and(|parts| {
            &parts[1] == "things" && parts.get(2).is_none_or(|id| !climbs.is_match(id.as_str()))
        });
        assert!(allowed, "GEASS_FUZZ_SEED={seed}: {url:?} went to {}", request.destination);
        sent += 1;
    }
    assert!(sent > 20);
}
