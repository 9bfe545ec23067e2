//! The service account, its tokens and its permissions.

use serde_json::json;

use super::error::{Answer, Fault};
use super::{Gcp, PROJECT};
use crate::framework::{Request, Response, World, json_reply};
use crate::signing::tokens::{EXPIRES_IN, Refusal, TokenForm};
use crate::signing::{Clock, jwt, key};

const GRANT: &str = "urn:ietf:params:oauth:grant-type:jwt-bearer";
pub const PLATFORM_SCOPE: &str = "https://www.googleapis.com/auth/cloud-platform";
const COMPUTE_SCOPE: &str = "https://www.googleapis.com/auth/compute";

/// Has the instance admin and security admin roles.
pub const ACCOUNT: &str = "geass@geass-simulation.iam.gserviceaccount.com";

/// The text of the service account's key file.
pub fn key_file() -> String {
    let file = json!({
        "type": "service_account", "project_id": PROJECT, "client_email": ACCOUNT,
        "private_key_id": "0123456789abcdef0123456789abcdef01234567", "private_key": key::PRIVATE_PEM,
        "client_id": "100000000000000000001", "token_uri": jwt::AUDIENCE,
        "auth_uri": "https://accounts.google.com/o/oauth2/auth", "universe_domain": "googleapis.com",
    });
    format!("{file:#}\n")
}

/// What the quirk `custom-role` takes away.
const EASILY_LEFT_OUT: [&str; 4] = [
    "compute.disks.setLabels",
    "compute.globalOperations.get",
    "compute.machineTypes.list",
    "compute.subnetworks.get",
];

pub struct Caller {
    has_custom_role: bool,
    may_change_firewalls: bool,
    has_platform_scope: bool,
    read_only: bool,
}

impl Caller {
    fn holds(&self, permission: &str) -> bool {
        let reads = permission.ends_with(".get") || permission.ends_with(".list");
        let guards_network = permission.starts_with("compute.firewalls.")
            || permission == "compute.networks.updatePolicy";
        (permission.starts_with("compute.") || permission == "resourcemanager.projects.get")
            && !(self.has_custom_role && EASILY_LEFT_OUT.contains(&permission))
            && (reads || !(self.read_only || !self.may_change_firewalls && guards_network))
    }

    pub fn require(&self, permission: &str, path: &str) -> Answer<()> {
        let message = format!("Required '{permission}' permission for '{path}'");
        if self.holds(permission) { Ok(()) } else { Err(Fault::new(403, "forbidden", message)) }
    }

    /// Answers `testIamPermissions`. An empty list is left out.
    pub fn test_permissions(&self, request: &Request) -> Answer {
        let mut held: Vec<&str> = request.fields("permissions")?.or_default("permissions")?;
        if let Some(malformed) =
            held.iter().find(|it| it.split('.').count() != 3 || it.contains('*'))
        {
            let message = format!("Permission {malformed} is not valid for this resource.");
            return Err(Fault::new(400, "badRequest", message));
        }
        held.retain(|permission| self.holds(permission));
        Ok(if held.is_empty() { json!({}) } else { json!({"permissions": held}) })
    }

    pub fn check_resource_manager(&self, world: &World) -> Answer<()> {
        if !self.has_platform_scope {
            return Err(insufficient_scopes());
        }
        if world.has_quirk("resource-manager-off") {
            let message = "Cloud Resource Manager API has not been used in project 123456789012 \
                           before or it is disabled.";
            return Err(Fault::new(403, "accessNotConfigured", message));
        }
        Ok(())
    }
}

fn insufficient_scopes() -> Fault {
    Fault::new(403, "insufficientPermissions", "Request had insufficient authentication scopes.")
}

impl Gcp {
    pub fn token(&mut self, world: &mut World, request: &Request) -> Response {
        let form = TokenForm::read(request);
        let verdict = jwt::verify(form.get("assertion"), ACCOUNT, Clock::of(world));
        let (error, description) = match verdict {
            _ if form.get("grant_type") != GRANT => {
                ("unsupported_grant_type", "Invalid grant_type")
            }
            Ok(_) if world.switches.revoked => ("invalid_grant", "Invalid JWT Signature."),
            Ok(scope) if !scope.starts_with("https://www.googleapis.com/auth/") => {
                ("invalid_scope", "Invalid OAuth scope or ID token audience provided.")
            }
            Ok(scope) => {
                let token = self.tokens.issue(world, &scope);
                let body = json!({"access_token": token, "expires_in": EXPIRES_IN, "token_type": "Bearer"});
                return json_reply(200, &body);
            }
            Err(jwt::Refusal::Malformed) => ("invalid_request", "Bad Request"),
            Err(jwt::Refusal::UnknownAccount) => {
                ("invalid_grant", "Invalid grant: account not found")
            }
            Err(jwt::Refusal::Signature) => ("invalid_grant", "Invalid JWT Signature."),
            Err(jwt::Refusal::Audience) => ("invalid_grant", "Invalid JWT: Failed audience check."),
            Err(jwt::Refusal::Timeframe) => (
                "invalid_grant",
                "Invalid JWT: Token must be a short-lived token (60 minutes) and in a reasonable \
                 timeframe. Check your iat and exp values in the JWT claim.",
            ),
        };
        json_reply(400, &json!({"error": error, "error_description": description}))
    }

    pub fn caller(&self, world: &World, request: &Request) -> Answer<Caller> {
        let scopes = self.tokens.check(world, request).map_err(|refusal| match refusal {
            Refusal::Missing => Fault::new(
                401,
                "required",
                "Request is missing required authentication credential.",
            ),
            _ => Fault::new(401, "authError", "Request had invalid authentication credentials."),
        })?;
        let has = |scope: &str| scopes.split(' ').any(|granted| granted == scope);
        if !has(PLATFORM_SCOPE) && !has(COMPUTE_SCOPE) {
            return Err(insufficient_scopes());
        }
        Ok(Caller {
            has_custom_role: world.has_quirk("custom-role"),
            may_change_firewalls: !world.has_quirk("no-firewall-role"),
            has_platform_scope: has(PLATFORM_SCOPE),
            read_only: world.switches.read_only,
        })
    }
}
