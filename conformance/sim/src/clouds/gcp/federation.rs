//! A workload identity pool, whose identities have the service account's roles and may impersonate it.

use serde_json::{Value, json};

use super::Gcp;
use super::error::{Answer, Fault};
use super::identity::{ACCOUNT, PLATFORM_SCOPE};
use crate::framework::{Invalid, Request, Response, SECOND, World, format_time, json_reply};
use crate::signing::federation::{self, Refusal};
use crate::signing::tokens::{EXPIRES_IN, TokenForm};

const PROVIDER: &str = "//iam.googleapis.com/projects/123456789012/locations/global/\
                        workloadIdentityPools/geass/providers/cluster";
const IAM_SCOPE: &str = "https://www.googleapis.com/auth/iam";
const ACCESS_TOKEN: &str = "urn:ietf:params:oauth:token-type:access_token";
const JWT: &str = "urn:ietf:params:oauth:token-type:jwt";

/// The pool's credential configuration, which lacks only its `credential_source`.
pub fn configuration() -> Value {
    let accounts = "https://iamcredentials.googleapis.com/v1/projects/-/serviceAccounts";
    json!({
        "type": "external_account", "audience": PROVIDER, "subject_token_type": JWT,
        "token_url": "https://sts.googleapis.com/v1/token", "universe_domain": "googleapis.com",
        "service_account_impersonation_url": format!("{accounts}/{ACCOUNT}:generateAccessToken"),
    })
}

impl Gcp {
    pub fn exchange_token(&mut self, world: &mut World, request: &Request) -> Response {
        let form = TokenForm::read(request);
        let is_whole = form.get("requested_token_type") == ACCESS_TOKEN
            && form.get("subject_token_type") == JWT
            && !form.get("scope").is_empty();
        let verdict =
            federation::verify(world, form.get("subject_token"), &format!("https:{PROVIDER}"));
        let (error, description) = match verdict {
            _ if form.get("grant_type") != "urn:ietf:params:oauth:grant-type:token-exchange" => {
                ("unsupported_grant_type", "Invalid grant_type.")
            }
            _ if !is_whole => ("invalid_request", "A token type or the scope is not valid."),
            _ if form.get("audience") != PROVIDER || world.switches.revoked => {
                ("invalid_target", "The pool or the provider is disabled or does not exist.")
            }
            Err(Refusal::Malformed) => ("invalid_grant", "The ID token cannot be parsed."),
            Err(Refusal::Audience) => ("invalid_grant", "The ID token has another audience."),
            Err(Refusal::Expired) => ("invalid_grant", "The ID token is stale."),
            Ok(()) => {
                let body = json!({
                    "access_token": self.tokens.issue(world, form.get("scope")), "token_type": "Bearer",
                    "issued_token_type": ACCESS_TOKEN, "expires_in": EXPIRES_IN,
                });
                return json_reply(200, &body);
            }
        };
        json_reply(400, &json!({"error": error, "error_description": description}))
    }

    /// Answers `generateAccessToken`.
    pub fn impersonate(&mut self, world: &mut World, request: &Request, target: &str) -> Answer {
        let scopes = self.tokens.check(world, request).map_err(|_| {
            Fault::new(401, "authError", "Request had invalid authentication credentials.")
        })?;
        let has_scope = scopes.split(' ').any(|scope| [IAM_SCOPE, PLATFORM_SCOPE].contains(&scope));
        if !has_scope || target.strip_suffix(":generateAccessToken") != Some(ACCOUNT) {
            let message = "Permission 'iam.serviceAccounts.getAccessToken' denied.";
            return Err(Fault::new(403, "forbidden", message));
        }
        let fields = request.fields("scope lifetime delegates")?;
        let scopes: Vec<&str> = fields.required("scope")?;
        let lifetime: Option<&str> = fields.optional("lifetime")?;
        let is_an_hour = lifetime.is_none_or(|lifetime| lifetime == "3600s");
        Invalid::unless(is_an_hour, "lifetime", "must be 3600s in this simulation")?;
        let end = format_time(world.now + 3600 * SECOND, "%Y-%m-%dT%H:%M:%SZ");
        Ok(json!({"accessToken": self.tokens.issue(world, &scopes.join(" ")), "expireTime": end}))
    }
}
