//! The front door of EC2 and STS: signatures, throttling and actions.

use super::api::Call;
use super::catalogue::{self, REGIONS};
use super::error::{Answer, Fault, STS_NAMESPACE};
use super::query::Params;
use super::roles::Sessions;
use super::xml::Xml;
use super::{ACCOUNT, Aws, KEYS, USER_ARN, pricing, spot};
use crate::framework::{Request, Response, SECOND, WithHeader, World, text_reply};
use crate::signing::sigv4::{self, Expected, Refusal};
use crate::signing::{Clock, Wire, format_seconds};

const EC2_NAMESPACE: &str = "http://ec2.amazonaws.com/doc/2016-11-15/";

/// Actions that EC2 has and the documented policy does not allow.
const NOT_ALLOWED: &str = "DescribeVpcs DescribeInstanceTypeOfferings DescribeSecurityGroupRules \
    DescribeVolumes DescribeAvailabilityZones DeleteVolume \
    CreateTags AuthorizeSecurityGroupEgress RevokeSecurityGroupEgress";

/// Actions that the quirk `machines-only` takes away.
const FOR_OFFERS: [&str; 3] =
    ["DescribeRegions", "DescribeSpotInstanceRequests", "DescribeSpotPriceHistory"];

/// The service and the region that a host name stands for.
pub fn endpoint(host: &str) -> Option<(&str, &str)> {
    match host.strip_suffix(".amazonaws.com")? {
        "sts" => Some(("sts", "us-east-1")),
        "api.pricing.us-east-1" => Some(("pricing", "us-east-1")),
        name => name.split_once('.').filter(|(service, _)| matches!(*service, "ec2" | "sts")),
    }
}

impl Aws {
    pub fn answer(&mut self, world: &mut World, request: &Request) -> Response {
        let id = world.ids.uuid();
        let (service, region) = endpoint(&request.host).unwrap_or(("ec2", super::REGION));
        let params = match request.method.as_str() {
            "GET" => Params::parse(request.raw_query.as_bytes()),
            "POST" if request.form().is_ok() => Params::parse(&request.body),
            _ => Params::default(),
        };
        let region = authenticate(world, &self.sessions, request, service, region);
        let response = if service == "sts" {
            let is_unsigned = params.get("Action") == Some("AssumeRoleWithWebIdentity");
            let admitted = if is_unsigned { Ok(()) } else { region.map(drop) };
            let answer =
                admitted.and_then(|()| sts(world, &mut self.sessions, request, &params, &id));
            answer.unwrap_or_else(|fault| fault.sts_reply(&id))
        } else if service == "pricing" {
            match region {
                Ok(_) => pricing::answer(world, request),
                Err(_) => {
                    pricing::fault("UnrecognizedClientException", "The security token is invalid.")
                }
            }
        } else {
            let answer = region.and_then(|region| self.ec2(world, region, &params, &id));
            answer.unwrap_or_else(|fault| fault.ec2_reply(&id))
        };
        response.with_header("x-amzn-requestid", id)
    }

    fn ec2(
        &mut self,
        world: &mut World,
        region: &'static str,
        params: &Params,
        id: &str,
    ) -> Answer<Response> {
        let action = action(params, "2016-11-15")?;
        // Each action has a bucket of its own in each region.
        let (size, per_second) = match action {
            "RunInstances" => (5, 2),
            "TerminateInstances" => (100, 5),
            _ if action.starts_with("Describe") => (100, 20),
            _ => (50, 5),
        };
        let bucket = format!("{region} {action}");
        if self.allowances.of(&bucket, size, size * SECOND / per_second).spend(world).is_err() {
            return Err(Fault::new(503, "RequestLimitExceeded", "Request limit exceeded."));
        }
        let call = &mut Call { world, region, action, params };
        if NOT_ALLOWED.split_whitespace().any(|name| name == action)
            || call.world.has_quirk("machines-only") && FOR_OFFERS.contains(&action)
        {
            return Err(Fault::unauthorized(action));
        }
        if action.starts_with("Describe") {
            call.end_dry_run()?;
        }
        let result = match action {
            "RunInstances" => self.run_instances(call),
            "DescribeInstances" => self.describe_instances(call),
            "TerminateInstances" => self.terminate_instances(call),
            "DescribeInstanceTypes" => catalogue::describe_instance_types(call),
            "DescribeImages" => catalogue::describe_images(call),
            "DescribeRegions" => catalogue::describe_regions(call),
            "DescribeSpotPriceHistory" => spot::describe_price_history(call),
            "DescribeSpotInstanceRequests" => self.describe_spot_requests(call),
            "DescribeSubnets" => catalogue::describe_subnets(call),
            "DescribeSecurityGroups" => self.describe_groups(call),
            "CreateSecurityGroup" => self.create_group(call),
            "DeleteSecurityGroup" => self.delete_group(call),
            "AuthorizeSecurityGroupIngress" => self.authorize_ingress(call),
            "RevokeSecurityGroupIngress" => self.revoke_ingress(call),
            _ => Err(invalid_action(action)),
        }?;
        let body = Xml::new().text("requestId", id).append(result);
        let body = body.document(&format!("{action}Response"), Some(EC2_NAMESPACE));
        Ok(text_reply(200, "text/xml;charset=UTF-8", body))
    }
}

fn sts(
    world: &mut World,
    sessions: &mut Sessions,
    request: &Request,
    params: &Params,
    id: &str,
) -> Answer<Response> {
    if world.throttled_for().is_some() {
        return Err(Fault::bad("Throttling", "Rate exceeded"));
    }
    let action = action(params, "2011-06-15")?;
    let result = match action {
        "GetCallerIdentity" => {
            let user = || Xml::new().text("Arn", USER_ARN).text("UserId", "AIDASIMULATIONONLY000");
            sessions
                .of(request)
                .map_or_else(user, |it| it.identity("UserId"))
                .text("Account", ACCOUNT)
        }
        "AssumeRole" => sessions.assume_role(world, params)?,
        "AssumeRoleWithWebIdentity" => sessions.assume_with_web_identity(world, params)?,
        other => return Err(invalid_action(other)),
    };
    let body = Xml::new()
        .child(&format!("{action}Result"), result)
        .child("ResponseMetadata", Xml::new().text("RequestId", id));
    Ok(text_reply(
        200,
        "text/xml",
        body.document(&format!("{action}Response"), Some(STS_NAMESPACE)),
    ))
}

fn action<'a>(params: &'a Params, version: &str) -> Answer<&'a str> {
    let action = params.get("Action");
    let action = action.ok_or_else(|| Fault::bad("MissingAction", "No action was supplied."))?;
    if params.require("Version")? != version {
        return Err(Fault::bad("NoSuchVersion", "The requested version does not exist."));
    }
    Ok(action)
}

fn invalid_action(action: &str) -> Fault {
    Fault::bad("InvalidAction", format!("The action {action} is not valid for this web service."))
}

/// Gives the region, which must be one that the account has enabled.
fn authenticate(
    world: &World,
    sessions: &Sessions,
    request: &Request,
    service: &str,
    region: &str,
) -> Answer<&'static str> {
    let enabled = REGIONS.into_iter().find(|known| *known == region);
    let clock = Clock::of(world);
    let tolerance_seconds = if service == "sts" { 900 } else { 300 };
    if sessions.of(request).is_some_and(|session| world.now >= session.expires_at) {
        return Err(match service {
            "sts" => Fault::new(403, "ExpiredToken", "The security token has expired."),
            _ => Fault::bad("RequestExpired", "Request has expired."),
        });
    }
    let keys = Vec::from_iter(sessions.keys().chain(KEYS));
    let expected = Expected { keys: &keys, region, service, clock, tolerance_seconds };
    let refusal = match (sigv4::verify(&Wire::of(request), &expected), enabled) {
        (Ok(()), Some(region)) if !world.switches.revoked => return Ok(region),
        (Ok(()), _) => Refusal::UnknownKey,
        (Err(refusal), _) => refusal,
    };
    if service == "ec2" {
        let message = "AWS was not able to validate the provided access credentials";
        return Err(Fault::new(401, "AuthFailure", message));
    }
    let mismatch = |message: &str| Fault::new(403, "SignatureDoesNotMatch", message);
    Err(match refusal {
        Refusal::Unsigned => {
            Fault::new(403, "MissingAuthenticationToken", "Request is missing Authentication Token")
        }
        Refusal::Incomplete => Fault::bad("IncompleteSignature", "The signature is incomplete."),
        Refusal::UnknownKey => {
            let message = "The security token included in the request is invalid.";
            Fault::new(403, "InvalidClientTokenId", message)
        }
        Refusal::WrongScope => mismatch("Credential should be scoped to a valid region."),
        Refusal::Mismatch => mismatch(
            "The request signature we calculated does not match the signature you provided. \
             Check your AWS Secret Access Key and signing method.",
        ),
        Refusal::Skewed { signed_at } => {
            let stamp = |seconds| format_seconds(seconds, "%Y%m%dT%H%M%SZ");
            let (verdict, relation, sign, limit) = match signed_at < clock.latest {
                true => ("expired", "is now earlier", '-', clock.latest - tolerance_seconds),
                false => {
                    ("not yet current", "is still later", '+', clock.latest + tolerance_seconds)
                }
            };
            let (signed, limit, now) = (stamp(signed_at), stamp(limit), stamp(clock.latest));
            mismatch(&format!(
                "Signature {verdict}: {signed} {relation} than {limit} ({now} {sign} 15 min.)"
            ))
        }
    })
}
