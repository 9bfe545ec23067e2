//! The front door of EC2 and STS: signatures, throttling, and the key's policy.

use super::catalogue::{self, REGIONS};
use super::error::{Answer, Fault, STS_NAMESPACE};
use super::query::Params;
use super::xml::Xml;
use super::{ACCOUNT, Aws, KEYS, USER_ARN};
use crate::clouds::cursor;
use crate::framework::{Labels, Request, Response, WithHeader, World, text_reply};
use crate::signing::sigv4::{self, Expected, Refusal};
use crate::signing::{Clock, Wire, format_seconds};

const EC2_NAMESPACE: &str = "http://ec2.amazonaws.com/doc/2016-11-15/";

/// Actions that EC2 has and the documented policy does not allow.
const NOT_ALLOWED: &str = "DescribeVpcs DescribeInstanceTypeOfferings DescribeSecurityGroupRules \
    DescribeVolumes DescribeRegions DescribeAvailabilityZones DeleteSecurityGroup DeleteVolume \
    CreateTags AuthorizeSecurityGroupEgress RevokeSecurityGroupEgress";

/// One authenticated request to EC2.
pub struct Call<'a> {
    pub world: &'a mut World,
    pub region: &'static str,
    pub action: &'a str,
    pub params: &'a Params,
}

impl Call<'_> {
    /// Ends a write that the policy refuses, or that is a dry run. Nothing may change before it.
    pub fn authorize_write(&self, policy_allows: bool) -> Answer<()> {
        if !policy_allows || self.world.switches.read_only {
            return Err(Fault::unauthorized(self.action));
        }
        self.end_dry_run()
    }

    fn end_dry_run(&self) -> Answer<()> {
        if self.params.typed("DryRun")? == Some(true) {
            let message = "Request would have succeeded, but DryRun flag is set.";
            return Err(Fault::new(412, "DryRunOperation", message));
        }
        Ok(())
    }

    /// One page of a listing. With no `cap`, it is only paged if the caller asks for that.
    pub fn page<T>(
        &self,
        set: &str,
        all: impl Iterator<Item = (u64, T)>,
        (most, cap): (usize, Option<usize>),
        show: impl Fn(T) -> Xml,
    ) -> Answer {
        let size = match self.params.typed::<usize>("MaxResults")? {
            Some(asked) if !(5..=most).contains(&asked) => {
                return Err(Fault::value("maxResults", &asked.to_string()));
            }
            None if cap.is_none() => usize::MAX,
            asked => self.world.page_size(asked.unwrap_or(most), cap.unwrap_or(3)),
        };
        let page = cursor::page(all, self.params.get("NextToken"), size)
            .ok_or_else(|| Fault::bad("InvalidPaginationToken", "The token is not valid."))?;
        Ok(Xml::new().items(set, page.items.into_iter().map(show)).optional("nextToken", page.next))
    }

    /// The tags asked for a type of resource. The policy lets only `allowed` types be tagged.
    pub fn tags(&self, resource_type: &str, allowed: &[&str]) -> Answer<Labels> {
        let mut tags = Labels::new();
        for specification in self.params.structures("TagSpecification") {
            let tagged = specification.require("ResourceType")?;
            if !allowed.contains(&tagged) {
                return Err(Fault::unauthorized("CreateTags"));
            }
            for tag in specification.structures("Tag").iter().filter(|_| tagged == resource_type) {
                let (key, value) = (tag.require("Key")?, tag.get("Value").unwrap_or_default());
                let problem = if key.starts_with("aws:") {
                    "Tag keys starting with 'aws:' are reserved for internal use"
                } else if key.chars().count() > 127 || value.chars().count() > 256 {
                    "Tag exceeds the maximum length"
                } else if tags.insert(key.to_owned(), value.to_owned()).is_some() {
                    "Duplicate tag key specified"
                } else {
                    continue;
                };
                return Err(Fault::bad("InvalidParameterValue", problem));
            }
        }
        if tags.len() > 50 {
            return Err(Fault::bad("TagLimitExceeded", "The maximum number of tags is 50."));
        }
        Ok(tags)
    }
}

/// The condition of the policy's statements.
pub fn is_managed(tags: &Labels) -> bool {
    tags.get("geass-managed").is_some_and(|value| value == "true")
}

/// EC2 leaves an empty tag set out.
pub fn tag_set(tags: &Labels) -> Xml {
    let items = tags.iter().map(|(key, value)| Xml::new().text("key", key).text("value", value));
    if tags.is_empty() { Xml::new() } else { Xml::new().items("tagSet", items) }
}

/// The service and the region that a host name stands for.
pub fn endpoint(host: &str) -> Option<(&str, &str)> {
    match host.strip_suffix(".amazonaws.com")? {
        "sts" => Some(("sts", "us-east-1")),
        name => name.split_once('.').filter(|(service, _)| matches!(*service, "ec2" | "sts")),
    }
}

impl Aws {
    pub(super) fn answer(&mut self, world: &mut World, request: &Request) -> Response {
        let id = world.ids.uuid();
        let (service, region) = endpoint(&request.host).unwrap_or(("ec2", super::REGION));
        let params = match request.method.as_str() {
            "GET" => Params::parse(request.raw_query.as_bytes()),
            "POST" if request.form().is_ok() => Params::parse(&request.body),
            _ => Params::default(),
        };
        let region = authenticate(world, request, service, region);
        let response = if service == "sts" {
            region.and_then(|_| sts(world, &params, &id)).unwrap_or_else(|it| it.sts_reply(&id))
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
        if world.throttled_for().is_some() {
            return Err(Fault::new(503, "RequestLimitExceeded", "Request limit exceeded."));
        }
        let action = action(params, "2016-11-15")?;
        let call = &mut Call { world, region, action, params };
        if NOT_ALLOWED.split_whitespace().any(|name| name == action) {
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
            "DescribeSubnets" => catalogue::describe_subnets(call),
            "DescribeSecurityGroups" => self.describe_groups(call),
            "CreateSecurityGroup" => self.create_group(call),
            "AuthorizeSecurityGroupIngress" => self.authorize_ingress(call),
            "RevokeSecurityGroupIngress" => self.revoke_ingress(call),
            _ => Err(invalid_action(action)),
        }?;
        let body = Xml::new().text("requestId", id).append(result);
        let body = body.document(&format!("{action}Response"), Some(EC2_NAMESPACE));
        Ok(text_reply(200, "text/xml;charset=UTF-8", body))
    }
}

fn sts(world: &World, params: &Params, id: &str) -> Answer<Response> {
    if world.throttled_for().is_some() {
        return Err(Fault::bad("Throttling", "Rate exceeded"));
    }
    match action(params, "2011-06-15")? {
        "GetCallerIdentity" => {}
        other => return Err(invalid_action(other)),
    }
    let identity = Xml::new().text("Arn", USER_ARN).text("UserId", "AIDASIMULATIONONLY000");
    let body = Xml::new()
        .child("GetCallerIdentityResult", identity.text("Account", ACCOUNT))
        .child("ResponseMetadata", Xml::new().text("RequestId", id));
    Ok(text_reply(200, "text/xml", body.document("GetCallerIdentityResponse", Some(STS_NAMESPACE))))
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
    request: &Request,
    service: &str,
    region: &str,
) -> Answer<&'static str> {
    let enabled = REGIONS.into_iter().find(|known| *known == region);
    let clock = Clock::of(world);
    let tolerance_seconds = if service == "sts" { 900 } else { 300 };
    let expected = Expected { keys: &KEYS, region, service, clock, tolerance_seconds };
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
