//! Logins, and the service catalog that comes with a token.

use serde_json::{Value, json};

use super::api::{Error, Reply, Service};
use super::{OpenStack, PROJECT, REGIONS};
use crate::clouds::fixtures::stable_hex;
use crate::framework::{Fields, Request, SECOND, WithHeader, World, format_time, json_reply};
use crate::signing::tokens::EXPIRES_IN;

pub const USER: &str = "geass";
pub const PASSWORD: &str = "fake \"openstack\" password for the simulation";
pub const PROJECT_NAME: &str = "nodes";
pub const APPLICATION_ID: &str = "fa4e0000000040008000a99c4ede7a10";
pub const APPLICATION_SECRET: &str = "fake-application-credential-secret-for-the-simulation";
const USER_ID: &str = "00000000000040008000000000000002";

/// The first segment of each service's paths, and its type and name in the catalog.
pub const SERVICES: [(Service, &str, &str, &str); 5] = [
    (Service::Keystone, "identity", "identity", "keystone"),
    (Service::Nova, "compute", "compute", "nova"),
    (Service::Neutron, "network", "network", "neutron"),
    (Service::Glance, "image", "image", "glance"),
    (Service::Cinder, "volume", "volumev3", "cinderv3"),
];

/// Each service has a host of its own, unless the simulation is served at one address.
pub fn root(world: &World, service: &str) -> String {
    let own = || format!("https://{service}.openstack.example.test");
    format!("{}/{service}", world.url.clone().unwrap_or_else(own))
}

/// The regions spell their endpoints in the two ways that clouds do.
fn endpoint(world: &World, service: Service, segment: &str, region: &str) -> String {
    let root = root(world, segment);
    match (service, region == REGIONS[0]) {
        (Service::Keystone, _) => format!("{root}/v3"),
        (Service::Nova, true) => format!("{root}/{region}/v2.1"),
        (Service::Nova, false) => format!("{root}/{region}/v2.1/{PROJECT}"),
        (Service::Neutron | Service::Glance, true) => format!("{root}/{region}"),
        (Service::Neutron, false) => format!("{root}/{region}/v2.0/"),
        (Service::Glance, false) => format!("{root}/{region}/v2"),
        (Service::Cinder, true) => format!("{root}/{region}/v3/{PROJECT}"),
        (Service::Cinder, false) => format!("{root}/{region}/v3"),
    }
}

fn catalog(world: &World) -> Value {
    let offered =
        SERVICES.into_iter().filter(|it| it.0 != Service::Cinder || !world.has_quirk("no-cinder"));
    let entry = |(service, segment, kind, name)| {
        let endpoints = REGIONS.into_iter().flat_map(|region| {
            let internal = format!("https://{segment}.internal.example.test");
            [("internal", internal), ("public", endpoint(world, service, segment, region))].map(|(interface, url)| {
                let id = stable_hex(&[kind, region, interface]);
                json!({"id": id, "interface": interface, "region_id": region, "region": region, "url": url})
            })
        });
        json!({"id": stable_hex(&[kind]), "type": kind, "name": name, "endpoints": Vec::from_iter(endpoints)})
    };
    offered.map(entry).collect()
}

/// Whether a user or a project is the one with that name and id. A name counts before an id, and
/// needs a domain.
fn is(given: Fields, noun: &str, name: &str, id: &str) -> Result<bool, Error> {
    let Some(given_name) = given.optional::<&str>("name")? else {
        let needs = || Error::bad(format!("Invalid input for {noun}: id or name must be present."));
        return Ok(given.optional::<&str>("id")?.ok_or_else(needs)? == id);
    };
    if noun == "domain" {
        return Ok(given_name == name);
    }
    let domain = given.object("domain", "id name")?;
    let domain =
        domain.ok_or_else(|| Error::bad(format!("Expecting to find domain in {noun}.")))?;
    Ok(is(domain, "domain", "Default", "default")? && given_name == name)
}

/// The method of a login that is accepted.
fn check_login(request: &Request) -> Result<&'static str, Error> {
    let auth = request.fields("auth")?.required::<Fields>("auth")?.only("identity scope")?;
    let identity = auth.required::<Fields>("identity")?;
    let scope = auth.object("scope", "project")?;
    let (method, is_right) = match identity.required::<Vec<&str>>("methods")?[..] {
        ["password"] => {
            let user = identity.required::<Fields>("password")?.required::<Fields>("user")?;
            let user = user.only("id name domain password")?;
            let scope =
                scope.ok_or_else(|| Error::bad("A token with no project has no catalog."))?;
            let is_right = is(user, "user", USER, USER_ID)?
                & is(scope.required("project")?, "project", PROJECT_NAME, PROJECT)?
                & (user.required::<&str>("password")? == PASSWORD);
            ("password", is_right)
        }
        ["application_credential"] => {
            let credential = identity.required::<Fields>("application_credential")?;
            let credential = credential.only("id name user secret")?;
            let is_known = match credential.optional::<&str>("id")? {
                Some(id) => id == APPLICATION_ID,
                None => {
                    is(credential.required("user")?, "user", USER, USER_ID)?
                        && credential.required::<&str>("name")? == USER
                }
            };
            let has_secret = credential.required::<&str>("secret")? == APPLICATION_SECRET;
            // An application credential has its project, and may not ask for one.
            ("application_credential", is_known && has_secret && scope.is_none())
        }
        _ => ("", false),
    };
    if is_right { Ok(method) } else { Err(Error::unauthorized()) }
}

impl OpenStack {
    pub fn log_in(&mut self, world: &mut World, request: &Request) -> Reply {
        let method = check_login(request)?;
        if world.switches.revoked {
            return Err(Error::unauthorized());
        }
        let time = |ms| format_time(ms, "%Y-%m-%dT%H:%M:%S.000000Z");
        let domain = json!({"id": "default", "name": "Default"});
        let token = json!({
            "methods": [method], "audit_ids": [world.ids.alphanumeric(22)], "is_domain": false,
            "user": {"domain": domain, "id": USER_ID, "name": USER, "password_expires_at": null},
            "project": {"domain": domain, "id": PROJECT, "name": PROJECT_NAME},
            "issued_at": time(world.now), "expires_at": time(world.now + EXPIRES_IN * SECOND),
            "roles": [{"id": stable_hex(&["member"]), "name": "member"}],
            "catalog": catalog(world),
        });
        Ok(json_reply(201, &json!({"token": token}))
            .with_header("x-subject-token", self.tokens.issue(world, "")))
    }
}
