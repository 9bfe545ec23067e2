//! Credentials that a program prints.

use std::fs;
use std::sync::{Arc, LazyLock};
use std::time::Duration;

use geass_host::model::{ErrorKind, Result, Timestamp};
use geass_host::{Connection, CredentialCommand, Driver};
use serde_json::json;

use crate::support::*;

const TABLES: &str = r#"
credentials = [
  { name = "mode", description = "", secret = false },
  { name = "token", description = "", secret = true, required = false },
  { name = "keyId", description = "", secret = false, required = false },
  { name = "secretKey", description = "", secret = true, required = false },
]
auth = [
  { scheme = "header", name = "X-Key", value = "token {token}" },
  { scheme = "header", name = "X-Key", value = "{keyId}:{secretKey}" },
]
hosts = [{ url = "https://api.cloud.test/v1", reads = ["GET /things"] }]
"#;

static DRIVER: LazyLock<Driver> = LazyLock::new(|| driver_with(TABLES));

fn command(words: &[&str]) -> CredentialCommand {
    CredentialCommand::new(words.iter().map(|word| word.to_string()).collect())
}

fn connect(
    cloud: &Arc<Cloud>,
    command: CredentialCommand,
    key_id: Option<&str>,
) -> Result<Connection> {
    let config = offline(cloud).credential("mode", "behave").credential_command(command);
    DRIVER.connect(key_id.into_iter().fold(config, |config, id| config.credential("keyId", id)))
}

async fn key_sent(connection: &Connection, cloud: &Cloud) -> String {
    connection.verify().await.unwrap();
    cloud.seen().pop().unwrap().header("x-key").unwrap().to_owned()
}

#[tokio::test]
async fn plain_output_is_the_one_secret_that_is_missing_and_arguments_stay_text() {
    let cloud = Cloud::calm();
    for (key_id, sent) in [(None, "token $HOME;*"), (Some("me"), "me:$HOME;*")] {
        let connection = connect(&cloud, command(&["echo", "\u{feff}$HOME;*\r"]), key_id).unwrap();
        assert_eq!(key_sent(&connection, &cloud).await, sent);
        assert!(connection.fields().values().all(|value| !value.contains("$HOME")));
    }
}

#[tokio::test(start_paused = true)]
async fn it_runs_again_a_quarter_of_an_hour_before_the_expiry_and_old_keys_outlive_a_failure() {
    let file = tempfile::NamedTempFile::new().unwrap();
    let issue = |round: u64| {
        let end = Timestamp::from_millis(START_MS + round * 3_600_000);
        let (id, secret) = (format!("id{round}"), format!("printed-secret-{round}"));
        let printed = json!({"Version": 1, "KeyId": id, "SecretKey": secret, "Expiration": end});
        fs::write(&file, printed.to_string()).unwrap();
    };
    let minutes = |count: u64| tokio::time::sleep(Duration::from_secs(60 * count));
    issue(1);
    let cloud = Cloud::calm();
    let connection =
        connect(&cloud, command(&["cat", file.path().to_str().unwrap()]), None).unwrap();
    issue(2);
    minutes(44).await;
    assert_eq!(key_sent(&connection, &cloud).await, "id1:printed-secret-1");
    minutes(2).await;
    assert_eq!(key_sent(&connection, &cloud).await, "id2:printed-secret-2");

    fs::write(&file, "").unwrap();
    minutes(70).await;
    assert_eq!(key_sent(&connection, &cloud).await, "id2:printed-secret-2");
    minutes(5).await;
    assert_eq!(connection.verify().await.unwrap_err().kind, ErrorKind::Credentials);
}

#[tokio::test]
async fn what_it_prints_is_redacted_and_its_clones_run_it_once() {
    let runs = tempfile::NamedTempFile::new().unwrap();
    let script =
        r#"echo >> "$0"; echo '{"token":"printed-secret","expiresAt":"2099-01-01T00:00:00Z"}'"#;
    let shared = command(&["sh", "-c", script, runs.path().to_str().unwrap()]);
    let cloud = Cloud::new(|_| reply(403, "not printed-secret"));
    for _ in 0..3 {
        let error = connect(&cloud, shared.clone(), None).unwrap().verify().await.unwrap_err();
        assert!(error.message.contains("not [redacted]"), "{error}");
    }
    assert_eq!(fs::read(&runs).unwrap().len(), 1);
}

#[tokio::test]
async fn a_failure_names_the_program_and_never_its_output() {
    let shell = |script| command(&["sh", "-c", script]);
    for (command, cause) in [
        (command(&["no-such-program"]), "\"no-such-program\" cannot be run"),
        (shell("echo hidden; exit 3"), "failed (exit status: 3)"),
        (shell("true"), "printed no text"),
        (command(&["yes", "hidden"]), "over 65536 bytes"),
        (command(&["sleep", "600"]).timeout(Duration::from_millis(50)), "did not finish"),
        (shell(r#"echo '{"token":"hidden","Expiration":"2001-01-01T00:00:00Z"}'"#), "past"),
        (shell(r#"echo '{"secretKey":"hidden"}'"#), "needs token, or keyId and secretKey"),
    ] {
        let error = connect(&Cloud::calm(), command, None).unwrap_err();
        assert!(error.message.contains(cause) && !error.message.contains("hidden"), "{error}");
    }
}
