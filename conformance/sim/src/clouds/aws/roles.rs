//! The role that the user and an identity provider may assume, and its sessions.

use super::ACCOUNT;
use super::error::{Answer, Fault};
use super::query::Params;
use super::xml::Xml;
use crate::framework::{Request, SECOND, World, format_time};
use crate::signing::federation::{self, Refusal};
use crate::signing::sigv4::Key;

pub const ROLE_ARN: &str = "arn:aws:iam::123456789012:role/geass";
/// The trust policy asks the user for it.
pub const EXTERNAL_ID: &str = "geass-simulation";
pub const AUDIENCE: &str = "sts.amazonaws.com";
/// A role's default limit.
const MAX_SECONDS: u64 = 3600;

pub struct Session {
    id: String,
    secret: String,
    token: String,
    name: String,
    pub expires_at: u64,
}

impl Session {
    /// The role, as `GetCallerIdentity` and the `AssumedRoleUser` name it.
    pub fn identity(&self, id_element: &str) -> Xml {
        let arn = format!("arn:aws:sts::{ACCOUNT}:assumed-role/geass/{}", self.name);
        Xml::new().text("Arn", arn).text(id_element, format!("AROASIMULATIONONLY000:{}", self.name))
    }
}

#[derive(Default)]
pub struct Sessions(Vec<Session>);

impl Sessions {
    pub fn keys(&self) -> impl Iterator<Item = Key<'_>> {
        self.0.iter().map(|it| Key {
            id: &it.id,
            secret: &it.secret,
            session_token: Some(&it.token),
        })
    }

    pub fn of(&self, request: &Request) -> Option<&Session> {
        let token = request.header("x-amz-security-token")?;
        self.0.iter().find(|session| session.token == token)
    }

    pub fn assume_role(&mut self, world: &mut World, params: &Params) -> Answer {
        params.only("RoleArn RoleSessionName ExternalId DurationSeconds")?;
        let is_trusted = params.get("ExternalId") == Some(EXTERNAL_ID);
        self.open(world, params, "AssumeRole", is_trusted)
    }

    pub fn assume_with_web_identity(&mut self, world: &mut World, params: &Params) -> Answer {
        params.only("RoleArn RoleSessionName WebIdentityToken DurationSeconds")?;
        let invalid = |message| Fault::bad("InvalidIdentityToken", message);
        federation::verify(world, params.require("WebIdentityToken")?, AUDIENCE).map_err(
            |why| match why {
                Refusal::Malformed => invalid("The ID Token provided is not a valid JWT."),
                Refusal::Audience => invalid("Incorrect token audience"),
                Refusal::Expired => Fault::bad("ExpiredTokenException", "Token expired"),
            },
        )?;
        let is_trusted = !world.switches.revoked;
        self.open(world, params, "AssumeRoleWithWebIdentity", is_trusted)
    }

    fn open(
        &mut self,
        world: &mut World,
        params: &Params,
        action: &str,
        is_trusted: bool,
    ) -> Answer {
        let name = params.require("RoleSessionName")?;
        let is_plain = name.chars().all(|c| c.is_ascii_alphanumeric() || "_+=,.@-".contains(c));
        if !is_plain || !(2..=64).contains(&name.len()) {
            return Err(Fault::bad("ValidationError", "roleSessionName is not valid."));
        }
        let seconds = params.typed("DurationSeconds")?.unwrap_or(MAX_SECONDS);
        if !(900..=MAX_SECONDS).contains(&seconds) {
            return Err(Fault::bad("ValidationError", "durationSeconds is out of range."));
        }
        if params.require("RoleArn")? != ROLE_ARN || !is_trusted {
            return Err(Fault::new(
                403,
                "AccessDenied",
                format!("Not authorized to perform sts:{action}"),
            ));
        }
        let session = Session {
            id: format!("ASIA{}", world.ids.hex(16).to_uppercase()),
            secret: format!("FakeAwsSecret/{}", world.ids.alphanumeric(26)),
            token: format!("FakeAwsSessionToken//{}+=", world.ids.alphanumeric(60)),
            name: name.to_owned(),
            expires_at: world.now + seconds * SECOND,
        };
        let credentials = Xml::new()
            .text("AccessKeyId", &session.id)
            .text("SecretAccessKey", &session.secret)
            .text("SessionToken", &session.token)
            .text("Expiration", format_time(session.expires_at, "%Y-%m-%dT%H:%M:%SZ"));
        let user = session.identity("AssumedRoleId");
        self.0.push(session);
        Ok(Xml::new().child("Credentials", credentials).child("AssumedRoleUser", user))
    }
}
