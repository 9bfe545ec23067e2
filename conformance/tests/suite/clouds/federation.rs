//! Logins without a long-lived key, and assumed roles.

use std::time::Duration;

use geass_host::model::ErrorKind;
use geass_host::{Clock, ConnectionConfig};
use geass_sim::{Pace, Simulation};
use serde_json::{Value, json};
use tempfile::NamedTempFile;

use super::{Cloud, assert_says};
use crate::{HOST, built_in};

const HOUR: Duration = Duration::from_secs(3600);

fn token_file() -> NamedTempFile {
    NamedTempFile::new_in(env!("CARGO_TARGET_TMPDIR")).unwrap()
}

/// Good for ten minutes.
fn identity_token(cloud: &Cloud, audience: &str) -> String {
    format!("FakeIdentityToken.{}.{audience}", cloud.wire.clock.now().as_millis() / 1000 + 600)
}

/// Creates a machine, and deletes it after the cloud's credentials and the identity token have ended.
async fn outlives_its_credentials(
    cloud: &Cloud,
    file: &NamedTempFile,
    content: impl Fn() -> String,
) {
    std::fs::write(file, content()).unwrap();
    let warnings = cloud.warnings().await;
    assert!(!warnings.contains("secret") && !warnings.contains("temporary"), "{warnings}");
    let machine = cloud.create(|_| {}).await.unwrap();
    assert_ne!(cloud.billing(), json!([]));
    tokio::time::sleep(2 * HOUR).await;
    let stale = cloud.connection.verify().await.unwrap_err();
    assert_eq!(stale.kind, ErrorKind::Credentials, "{stale}");
    std::fs::write(file, content()).unwrap();
    cloud.delete(&machine).await;
    assert_eq!(cloud.billing(), json!([]));
}

fn with_role(external_id: Option<&str>) -> Cloud {
    Cloud::with_credentials("aws", |info| {
        let mut credentials = info["temporaryCredentials"].clone();
        credentials["roleArn"] = info["role"]["arn"].clone();
        credentials["externalId"] =
            external_id.map_or(info["role"]["externalId"].clone(), Into::into);
        credentials
    })
}

#[tokio::test(start_paused = true)]
async fn aws_assumes_a_role_again_when_its_session_ends() {
    let cloud = with_role(None);
    let machine = cloud.create(|_| {}).await.unwrap();
    tokio::time::sleep(2 * HOUR).await;
    cloud.delete(&machine).await;
    assert_eq!(cloud.billing(), json!([]));
    let writes = cloud.wire.writes.lock().unwrap().clone();
    let session = |at: usize| writes[at].header("x-amz-security-token").unwrap();
    assert_ne!(session(0), session(writes.len() - 1));

    let error = with_role(Some("")).connection.verify().await.unwrap_err();
    assert_eq!(error.kind, ErrorKind::Credentials);
    assert_says(&error.message, "AccessDenied: Not authorized to perform sts:AssumeRole");
}

#[tokio::test(start_paused = true)]
async fn aws_takes_a_web_identity() {
    let file = token_file();
    let cloud = Cloud::with_credentials(
        "aws",
        |info| json!({"roleArn": info["role"]["arn"], "webIdentityTokenFile": file.path()}),
    );
    outlives_its_credentials(&cloud, &file, || identity_token(&cloud, "sts.amazonaws.com")).await;
}

#[tokio::test(start_paused = true)]
async fn azure_takes_a_federated_assertion() {
    let file = token_file();
    let cloud = Cloud::with_credentials("azure", |info| {
        let mut credentials = info["credentials"].clone();
        credentials["clientSecret"] = "".into();
        credentials["federatedTokenFile"] = json!(file.path());
        credentials
    });
    let token = || identity_token(&cloud, "api://AzureADTokenExchange") + "\r\n";
    outlives_its_credentials(&cloud, &file, token).await;
}

fn google(change: impl FnOnce(&mut Value)) -> (Cloud, String) {
    let mut audience = String::new();
    let cloud = Cloud::with_credentials("gcp", |info| {
        let mut account = info["externalAccount"].clone();
        audience = format!("https:{}", account["audience"].as_str().unwrap());
        change(&mut account);
        json!({"externalAccount": format!("{account:#}"), "project": info["project"]})
    });
    (cloud, audience)
}

#[tokio::test(start_paused = true)]
async fn google_impersonates_a_service_account() {
    let file = token_file();
    let (cloud, audience) = google(|it| it["credential_source"] = json!({"file": file.path()}));
    outlives_its_credentials(&cloud, &file, || identity_token(&cloud, &audience)).await;
    assert_says(&cloud.connection.verify().await.unwrap().name, "(geass@geass-simulation.iam");
}

#[tokio::test(start_paused = true)]
async fn google_takes_a_federated_identity_from_a_json_file_without_impersonation() {
    let file = token_file();
    let (cloud, audience) = google(|account| {
        let format = json!({"type": "json", "subject_token_field_name": "id_token"});
        account["credential_source"] = json!({"file": file.path(), "format": format});
        account.as_object_mut().unwrap().remove("service_account_impersonation_url");
    });
    let content = || json!({"id_token": identity_token(&cloud, &audience)}).to_string();
    outlives_its_credentials(&cloud, &file, content).await;
}

#[test]
fn a_pasted_google_file_cannot_choose_where_a_token_goes_or_comes_from() {
    let info = Simulation::new("gcp", 1, Pace::Vendor).unwrap().info();
    let driver = HOST.load(&built_in("gcp")).unwrap();
    let impersonation =
        info["externalAccount"]["service_account_impersonation_url"].as_str().unwrap();
    for (key, value, cause) in [
        ("token_url", json!("https://sts.googleapis.com.other.test/v1/token"), "/token_url"),
        (
            "service_account_impersonation_url",
            json!(impersonation.replace(".com/", ".test/")),
            "EMAIL",
        ),
        (
            "service_account_impersonation_url",
            json!(impersonation.replace("geass@", "../")),
            "EMAIL",
        ),
        ("service_account_impersonation_url", json!(1), "EMAIL"),
        ("credential_source", json!({"url": "https://other.test/token"}), "only from a file"),
        ("credential_source", json!({"executable": {"command": "x"}}), "only from a file"),
        ("credential_source", json!({"file": "token"}), "absolute path"),
        ("type", json!("service_account"), "create-cred-config"),
    ] {
        let mut account = info["externalAccount"].clone();
        account["credential_source"] = json!({"file": "/run/token"});
        account[key] = value;
        let config = ConnectionConfig::new().credential("externalAccount", account.to_string());
        let error = driver.connect(config.credential("project", "a-project")).unwrap_err();
        assert_says(&error.message, cause);
    }
}

#[test]
fn a_login_with_a_key_needs_the_permission_that_it_always_did() {
    let scope = "with the scope https://";
    for (id, permission) in [
        ("aws", r#"aws-sigv4 "{accessKeyId}" "{secretAccessKey}" "{sessionToken}", keeping secretAccessKey secret, keeping sessionToken secret"#.to_owned()),
        ("gcp", format!(r#"google-service-account "{{serviceAccountKey}}", {scope}www.googleapis.com/auth/cloud-platform, keeping serviceAccountKey secret"#)),
        ("azure", format!(r#"oauth2 "https://login.microsoftonline.com/{{tenantId}}/oauth2/v2.0/token" "{{clientId}}" "{{clientSecret}}", {scope}management.azure.com/.default, keeping clientSecret secret"#)),
    ] {
        let permissions = built_in(id).manifest().permissions();
        assert!(permissions.contains(&format!("authenticate: {permission}")), "{permissions:#?}");
    }
    let call = "write: POST https://compute.googleapis.com/compute/v1/projects/{projectId}/global/firewalls";
    assert!(built_in("gcp").manifest().permissions().contains(call));
}
