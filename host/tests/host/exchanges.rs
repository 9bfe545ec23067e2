//! Chained exchanges, and the token files that they send.

use std::fs;
use std::os::unix::fs::symlink;
use std::path::Path;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, LazyLock, Mutex};
use std::time::Duration;

use futures_util::future::join_all;
use geass_host::model::ErrorKind;
use geass_host::transport::{Exchange, Recorder};
use geass_host::{Connection, ConnectionConfig, Driver, TokenFiles};
use serde_json::json;

use crate::support::*;

const TABLES: &str = r#"
credentials = [
  { name = "mode", description = "", secret = false },
  { name = "tokenFile", description = "", secret = false, token_file = true },
]

[[exchanges]]
name = "first"
url = "https://sts.{region}.cloud.test/"
form = { Action = "Trade", Token = "{tokenFile}" }
reply = "xml"
values = { user = "/Reply/User", key = "/Reply/Key" }
expiry = "/Reply/Seconds"
transient_errors = ["Busy"]

[[exchanges]]
name = "second"
url = "https://api.cloud.test/v1/things/second"
auth = { scheme = "basic", username = "{first.user}", password = "{first.key}" }
json = '{"key":"{first.key}"}'
values = { secret = "/data/secret" }
lifetime_seconds = 7200

[[auth]]
scheme = "oauth2"
token_url = "https://api.cloud.test/v1/things/token"
client_id = "me"
client_secret = "{second.secret}"

[[hosts]]
url = "https://api.cloud.test/v1"
reads = ["GET /things", "POST /things/{id}"]

[[hosts]]
url = "https://sts.{region}.cloud.test"
reads = ["POST / Action=Trade", "POST / Action=WhoAmI"]
"#;

static DRIVER: LazyLock<Driver> = LazyLock::new(|| driver_with(TABLES));

/// It numbers what it issues. While `busy`, it refuses the first exchange.
fn cloud(busy: Arc<AtomicBool>, things: fn(u32) -> (u16, String)) -> Arc<Cloud> {
    let mut round = 0;
    Cloud::new(move |request| match request.url.rsplit('/').next().unwrap() {
        "" if busy.load(Ordering::SeqCst) => {
            reply(400, "<ErrorResponse><Error><Code>Busy</Code></Error></ErrorResponse>")
        }
        "" => {
            round += 1;
            let values = format!("<User>first-user</User><Key>first&amp;\"key-{round}</Key>");
            let rest = "<Seconds>3600</Seconds><Spare>spare-secret</Spare>";
            reply(200, format!("<Reply xmlns=\"urn:test\">{values}{rest}</Reply>"))
        }
        "second" => reply(200, json!({"data": {"secret": format!("second-secret-{round}")}})),
        "token" => {
            reply(200, json!({"access_token": format!("last-token-{round}"), "expires_in": 9000}))
        }
        _ => reply(things(round).0, things(round).1),
    })
}

fn calm() -> Arc<Cloud> {
    cloud(Arc::default(), |round| (200, round.to_string()))
}

fn config(cloud: &Arc<Cloud>, mode: &str, file: &Path) -> ConnectionConfig {
    let config = offline(cloud).region("north").credential("mode", mode);
    config.credential("tokenFile", file.to_str().unwrap())
}

fn connect(cloud: &Arc<Cloud>, mode: &str) -> (Connection, tempfile::NamedTempFile) {
    let file = tempfile::NamedTempFile::new().unwrap();
    fs::write(&file, "identity-token\n").unwrap();
    (DRIVER.connect(config(cloud, mode, file.path()).token_files(TokenFiles::Any)).unwrap(), file)
}

fn bodies(cloud: &Cloud, url_end: &str) -> Vec<String> {
    let sent = cloud.seen().into_iter().filter(|request| request.url.ends_with(url_end));
    sent.map(|request| String::from_utf8(request.body).unwrap()).collect()
}

async fn wait(seconds: u64) {
    tokio::time::sleep(Duration::from_secs(seconds)).await;
}

#[tokio::test(start_paused = true)]
async fn callers_share_a_chain_which_runs_again_before_its_first_value_ends() {
    let cloud = calm();
    let (connection, file) = connect(&cloud, "behave");
    for (seconds, round) in [(0, "1"), (3200, "1"), (200, "2")] {
        wait(seconds).await;
        let answers = join_all((0..30).map(|_| connection.verify())).await;
        assert!(answers.into_iter().all(|answer| answer.unwrap().name == round));
        fs::write(&file, "\u{feff}newer-token").unwrap();
    }
    assert_eq!(
        bodies(&cloud, "sts.north.cloud.test/"),
        ["Action=Trade&Token=identity-token", "Action=Trade&Token=newer-token"]
    );
    assert_eq!(bodies(&cloud, "/second")[1], r#"{"key":"first&\"key-2"}"#);
    assert!(bodies(&cloud, "/token")[1].ends_with("client_secret=second-secret-2"));
    let seen = cloud.seen();
    assert!(seen[1].header("authorization").unwrap().starts_with("Basic Zmlyc3QtdXNlcjpm"));
    assert_eq!(seen.last().unwrap().header("authorization"), Some("Bearer last-token-2"));
}

#[tokio::test(start_paused = true)]
async fn credentials_outlive_a_failed_renewal_until_they_end_and_stay_redacted() {
    let busy = Arc::new(AtomicBool::new(false));
    let cloud = cloud(busy.clone(), |_| (403, "no: last-token-1 second-secret-1".into()));
    let (connection, _file) = connect(&cloud, "behave");
    connection.verify().await.unwrap_err();
    busy.store(true, Ordering::SeqCst);
    wait(3301).await;
    for _ in 0..16 {
        let error = connection.verify().await.unwrap_err();
        assert!(error.message.contains("no: [redacted] [redacted]"), "{error}");
        wait(16).await;
    }
    assert_eq!(bodies(&cloud, "cloud.test/").len(), 1 + 8);
    wait(60).await;
    let error = connection.verify().await.unwrap_err();
    assert!(error.kind == ErrorKind::Unavailable && error.message.contains("Busy"), "{error}");
}

#[derive(Default)]
struct Recorded(Mutex<String>);

impl Recorder for Recorded {
    fn record(&self, exchange: Exchange) {
        let reply = exchange.outcome.unwrap();
        let bodies = [exchange.request.body, reply.body].map(|it| String::from_utf8(it).unwrap());
        *self.0.lock().unwrap() += &format!("{:?} {bodies:?}", exchange.request.headers);
    }
}

#[tokio::test(start_paused = true)]
async fn no_value_reaches_the_driver_or_a_recording() {
    const ALL: [&str; 5] =
        ["identity-token", "first-user", "first&\"key-1", "second-secret-1", "last-token-1"];
    let cloud = cloud(Arc::default(), |_| (200, ALL.join(" ")));
    let (_, file) = connect(&cloud, "behave");
    let recorded = Arc::new(Recorded::default());
    let config = config(&cloud, "behave", file.path()).token_files(TokenFiles::Any);
    let connection = DRIVER.connect(config.recorder(recorded.clone())).unwrap();
    assert!(connection.verify().await.unwrap_err().message.contains("withheld"));
    assert_eq!(Vec::from_iter(connection.fields().keys()), ["mode", "tokenFile"]);
    let recorded = recorded.0.lock().unwrap();
    assert!(recorded.contains(&["[redacted]"; 5].join(" ")), "{recorded}");
    for secret in ALL.into_iter().chain(["key-1", "spare-secret", "Basic"]) {
        assert!(!recorded.contains(secret), "{recorded}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_driver_cannot_call_an_exchange_even_if_it_declares_the_call() {
    for url in [
        "https://sts.north.cloud.test/?Action=Trade",
        "https://sts.south.cloud.test/?Action=Trade",
        "https://api.cloud.test/v1/things/second",
        "https://api.cloud.test/v1/things/token",
    ] {
        let cloud = calm();
        let error = connect(&cloud, &format!("send POST {url}")).0.verify().await.unwrap_err();
        assert!(error.message.contains("only the host may"), "{error}");
        assert!(cloud.seen().is_empty());
    }
    let (connection, _file) =
        connect(&calm(), "send POST https://sts.north.cloud.test/?Action=WhoAmI");
    connection.verify().await.unwrap();
}

#[tokio::test(start_paused = true)]
async fn only_token_files_under_an_allowed_folder_are_read() {
    let root = tempfile::tempdir().unwrap();
    let at = |path: &str| root.path().join(path);
    // As the kubelet lays out a projected volume.
    fs::create_dir_all(at("tokens/..2027")).unwrap();
    fs::write(at("tokens/..2027/token"), "projected").unwrap();
    symlink("..2027", at("tokens/..data")).unwrap();
    symlink("..data/token", at("tokens/token")).unwrap();
    symlink("tokens", at("run")).unwrap();
    fs::create_dir(at("tokens-other")).unwrap();
    fs::write(at("tokens-other/key"), "private").unwrap();
    symlink("../tokens-other/key", at("tokens/link")).unwrap();
    symlink("../tokens-other", at("tokens/folder")).unwrap();
    fs::write(at("tokens/empty"), "\n").unwrap();
    fs::write(at("tokens/huge"), "x".repeat(70_000)).unwrap();

    let allowed = TokenFiles::Under(vec![at("run")]);
    let cloud = calm();
    let open = |path| config(&cloud, "behave", &at(path)).token_files(allowed.clone());
    let outside = "not under a folder";
    for (config, cause) in [
        (config(&cloud, "behave", &at("tokens/token")), outside),
        (open("tokens-other/key"), outside),
        (open("tokens-other/absent"), outside),
        (open("tokens/../tokens-other/key"), outside),
        (open("tokens/link"), outside),
        (open("tokens/folder/absent"), outside),
        (open("tokens/absent"), "No such file"),
        (open("tokens/..data"), "not a regular file"),
        (open("tokens/empty"), "is empty"),
        (open("tokens/huge"), "is over"),
    ] {
        let error = DRIVER.connect(config).unwrap().verify().await.unwrap_err();
        assert!(error.kind == ErrorKind::Credentials && error.message.contains(cause), "{error}");
    }
    let operators = DRIVER.connect(open("run/token").token_files(TokenFiles::Elsewhere)).unwrap();
    let error = operators.verify().await.unwrap_err();
    assert!(
        error.kind == ErrorKind::Invalid && error.message.contains("only the operator"),
        "{error}"
    );
    assert!(cloud.seen().is_empty());
    DRIVER.connect(open("run/token")).unwrap().verify().await.unwrap();
    assert_eq!(bodies(&cloud, "cloud.test/"), ["Action=Trade&Token=projected"]);
    let relative = DRIVER.connect(config(&cloud, "behave", Path::new("token"))).unwrap_err();
    assert!(relative.message.contains("absolute path"));
}

#[test]
fn a_manifest_cannot_name_a_token_file_or_expose_a_value() {
    let lifetime = "lifetime_seconds = 7200";
    for (right, wrong, cure) in [
        ("token_file = true", "token_file = true, default = \"/a\"", "only a connection"),
        ("token_file = true", "token_file = true, choices = [\"/a\"]", "only a connection"),
        ("[[auth]]", "[import]\nvalues.tokenFile = { a = \"/a\" }\n[[auth]]", "only a connection"),
        ("\"me\"", "\"{tokenFile}\"", "only an exchange"),
        ("\"{tokenFile}\"", "\"{second.secret}\"", "second.secret"),
        ("things/second", "things/{first.key}", "path may name only"),
        ("things/token", "things/{first.key}", "first.key"),
        ("sts.{region}.cloud.test/\"", "{tokenFile}.test/\"", "any host"),
        (lifetime, "fields.shown = \"{first.key}\"", "cannot be shown"),
        (lifetime, "fields.mode = \"a\"", "declared twice"),
        (lifetime, "form.a = \"b\"", "either form or json"),
    ] {
        let error = manifest_with(&TABLES.replace(right, wrong)).unwrap_err();
        assert!(error.message.contains(cure), "{wrong}: {error}");
    }
}

#[test]
fn a_changed_exchange_needs_approval() {
    let approved = manifest_with(TABLES).unwrap().permissions();
    for (old, new) in [
        ("things/second", "things/other"),
        ("Token = ", "Other = "),
        ("/Reply/Key", "/Reply/Spare"),
        ("\"{first.user}\"", "\"{first.key}\""),
        (", token_file = true", ""),
    ] {
        assert!(
            !manifest_with(&TABLES.replace(old, new)).unwrap().permissions().is_subset(&approved),
            "{new}"
        );
    }
}
