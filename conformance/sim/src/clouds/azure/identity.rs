//! Microsoft Entra's token endpoint, and the roles that its tokens carry.

use serde_json::{Value, json};

use super::error::{Answer, Fault};
use super::{Azure, CLIENT, SECRET, TENANT};
use crate::framework::{Request, Response, World, format_time, json_reply};
use crate::signing::federation;
use crate::signing::tokens::{EXPIRES_IN, Refusal, TokenForm};

/// What is needed to make machines, and nothing else.
const ESSENTIAL: [&str; 8] = [
    "Microsoft.Compute/virtualMachines/*",
    "Microsoft.Compute/disks/*",
    "Microsoft.Compute/locations/vmSizes/read",
    "Microsoft.Network/networkInterfaces/*",
    "Microsoft.Network/publicIPAddresses/*",
    "Microsoft.Network/networkSecurityGroups/*",
    JOIN,
    "Microsoft.*/locations/operations/read",
];
const ASSERTION_TYPE: &str = "urn:ietf:params:oauth:client-assertion-type:jwt-bearer";
pub const JOIN: &str = "Microsoft.Network/virtualNetworks/subnets/join/action";
const DELETE_FIREWALL: &str = "Microsoft.Network/networkSecurityGroups/delete";
const NOT_ACTION: &str = "Microsoft.Compute/virtualMachines/runCommand/action";

#[derive(Clone, Copy, PartialEq)]
pub enum Role {
    Full,
    /// May not read Resource SKUs, the resource group or its own permissions.
    Narrow,
    /// May not delete a security group.
    KeepsFirewalls,
    Reader,
}

impl Role {
    fn actions(self) -> Vec<&'static str> {
        match self {
            Role::Full | Role::KeepsFirewalls => [&ESSENTIAL[..], &["*/read"]].concat(),
            Role::Narrow => ESSENTIAL.to_vec(),
            Role::Reader => vec!["*/read"],
        }
    }

    fn not_action(self) -> &'static str {
        if self == Role::KeepsFirewalls { DELETE_FIREWALL } else { NOT_ACTION }
    }

    pub fn authorize(self, action: &str, scope: &str) -> Answer<()> {
        let covers = |pattern: &&str| match pattern.split_once('*') {
            Some((start, end)) => action.starts_with(start) && action.ends_with(end),
            None => *pattern == action,
        };
        if self.actions().iter().any(covers) && action != self.not_action() {
            Ok(())
        } else {
            Err(unauthorized(action, scope))
        }
    }

    pub fn permissions(self, without_join: bool) -> Value {
        let not_actions: Vec<_> =
            [self.not_action()].into_iter().chain(without_join.then_some(JOIN)).collect();
        json!({"value": [{
            "actions": self.actions(), "notActions": not_actions,
            "dataActions": [], "notDataActions": [],
        }]})
    }
}

pub fn unauthorized(action: &str, scope: &str) -> Fault {
    let message = format!(
        "The client '{CLIENT}' with object id '{CLIENT}' does not have authorization to perform \
         action '{action}' over scope '{scope}' or the scope is invalid. If access was recently \
         granted, please refresh your credentials."
    );
    Fault::new(403, "AuthorizationFailed", message)
}

/// Why a federated credential does not accept the form's assertion, if it has one.
fn refuse_assertion(world: &World, form: &TokenForm) -> Option<(u32, &'static str)> {
    let assertion = Some(form.get("client_assertion")).filter(|it| !it.is_empty())?;
    if form.get("client_assertion_type") != ASSERTION_TYPE {
        return Some((900_144, "The request needs a valid client_assertion_type."));
    }
    Some(match federation::verify(world, assertion, "api://AzureADTokenExchange").err()? {
        federation::Refusal::Malformed => (50027, "The assertion is not a valid JWT."),
        federation::Refusal::Audience => (700_212, "No federated credential has that audience."),
        federation::Refusal::Expired => (700_024, "The assertion is outside its valid time range."),
    })
}

impl Azure {
    pub fn token(&mut self, world: &mut World, request: &Request, tenant: &str) -> Response {
        let form = TokenForm::read(request);
        let client = form.get("client_id");
        let (status, error, code, words) = if !tenant.eq_ignore_ascii_case(TENANT) {
            (400, "invalid_request", 90002, format!("Tenant '{tenant}' not found."))
        } else if form.get("grant_type") != "client_credentials" {
            (400, "unsupported_grant_type", 70003, "The grant type is not supported.".into())
        } else if !client.eq_ignore_ascii_case(CLIENT) {
            let words =
                format!("Application with identifier '{client}' was not found in the directory.");
            (400, "unauthorized_client", 700_016, words)
        } else if let Some((code, words)) = refuse_assertion(world, &form) {
            (401, "invalid_client", code, words.into())
        } else if form.get("client_assertion").is_empty() && form.get("client_secret") != SECRET {
            let words = "Invalid client secret provided. Ensure the secret being sent in the \
                         request is the client secret value, not the client secret ID.";
            (401, "invalid_client", 7_000_215, words.into())
        } else if world.switches.revoked {
            let words = format!("The provided client secret keys for app '{client}' are expired.");
            (401, "invalid_client", 7_000_222, words)
        } else if form.get("scope").replace("//.", "/.") != "https://management.azure.com/.default"
        {
            (400, "invalid_scope", 1_002_012, "The provided value for scope is not valid.".into())
        } else {
            return json_reply(
                200,
                &json!({
                    "token_type": "Bearer", "expires_in": EXPIRES_IN, "ext_expires_in": EXPIRES_IN,
                    "access_token": self.tokens.issue(world, form.get("scope")),
                }),
            );
        };
        let (trace, time) = (world.ids.uuid(), format_time(world.now, "%Y-%m-%d %H:%M:%SZ"));
        let description =
            format!("AADSTS{code}: {words}\r\nTrace ID: {trace}\r\nTimestamp: {time}");
        json_reply(
            status,
            &json!({
                "error": error, "error_description": description, "error_codes": [code],
                "timestamp": time, "trace_id": trace, "correlation_id": trace,
            }),
        )
    }

    pub fn role(&self, world: &World, request: &Request) -> Answer<Role> {
        let (code, message) = match self.tokens.check(world, request) {
            Ok(_) if world.switches.read_only => return Ok(Role::Reader),
            Ok(_) if world.has_quirk("narrow-role") => return Ok(Role::Narrow),
            Ok(_) if world.has_quirk("no-group-deletion") => return Ok(Role::KeepsFirewalls),
            Ok(_) => return Ok(Role::Full),
            Err(Refusal::Missing) => (
                "AuthenticationFailed",
                "Authentication failed. The 'Authorization' header is missing.",
            ),
            Err(Refusal::Invalid) => ("InvalidAuthenticationToken", "The access token is invalid."),
            Err(Refusal::Expired) => (
                "ExpiredAuthenticationToken",
                "The access token expiry UTC time is earlier than current UTC time.",
            ),
        };
        Err(Fault::new(401, code, message))
    }
}
