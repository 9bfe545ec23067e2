//! Security groups. One rule that exists already, or no longer, fails a whole change, so after
//! such a failure the group is read again.

use std::collections::BTreeSet;

use geass_sdk::firewall::{PortRange, Rule};
use geass_sdk::prelude::*;
use serde::Deserialize;

use crate::api::{Call, Tag, ec2};

/// The description of a rule for the control plane, and of one from a create that names no firewall.
pub const MARK: &str = "geass";
const PATIENCE: Duration = Duration::from_secs(20);

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Group {
    pub group_id: String,
    #[serde(default)]
    pub group_name: String,
    #[serde(default)]
    pub tag_set: Vec<Tag>,
    #[serde(default)]
    ip_permissions: Vec<Permission>,
    #[serde(default)]
    ip_permissions_egress: Vec<Permission>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Permission {
    ip_protocol: String,
    from_port: String,
    to_port: String,
    ip_ranges: Vec<Peer>,
    ipv6_ranges: Vec<Peer>,
    groups: Vec<Peer>,
    prefix_list_ids: Vec<Peer>,
}

#[derive(Deserialize)]
struct Peer {
    #[serde(default, rename = "cidrIp", alias = "cidrIpv6", alias = "groupId")]
    #[serde(alias = "prefixListId")]
    source: String,
    #[serde(default)]
    description: String,
}

impl Permission {
    fn peers(&self) -> impl Iterator<Item = &Peer> {
        [&self.ip_ranges, &self.ipv6_ranges, &self.groups, &self.prefix_list_ids]
            .into_iter()
            .flatten()
    }
}

/// A rule whose source is spelt as EC2 does: a network, or the id of a group.
pub fn rule(ports: PortRange, source: &str) -> Rule {
    let mut rule = Rule::for_range(ports, firewall::ANYWHERE);
    source.clone_into(&mut rule.source);
    rule
}

/// The request for the groups of one VPC.
pub fn listing(region: &str, vpc: &str, names: &[String]) -> Call {
    let call = ec2(region, "DescribeSecurityGroups");
    let call = if names.is_empty() { call } else { call.filter_any("group-name", names) };
    call.filter("vpc-id", vpc)
}

pub fn described(call: &Call) -> Result<Vec<Group>> {
    call.every("securityGroupInfo")
}

impl Group {
    /// The inbound TCP and UDP rules that `keep` picks, by the rule and its description.
    pub fn rules(&self, keep: impl Fn(&Rule, &str) -> bool) -> BTreeSet<Rule> {
        let mut rules = BTreeSet::new();
        for permission in &self.ip_permissions {
            let ports = format!("{}-{}", permission.from_port, permission.to_port);
            let Some(ports) = PortRange::parse(&permission.ip_protocol, &ports) else { continue };
            let all = permission.peers().map(|it| (rule(ports, &it.source), &it.description));
            rules.extend(all.filter(|(rule, mark)| keep(rule, mark)).map(|(rule, _)| rule));
        }
        rules
    }

    /// How many inbound rules it has, of any protocol.
    pub fn rule_count(&self) -> usize {
        self.ip_permissions.iter().flat_map(Permission::peers).count()
    }

    /// How many of its rules, in either direction, name that group.
    pub fn references_to(&self, id: &str) -> usize {
        let permissions = self.ip_permissions.iter().chain(&self.ip_permissions_egress);
        permissions.flat_map(Permission::peers).filter(|peer| peer.source == id).count()
    }

    /// Whether it has an outbound rule besides a new group's, which let everything out.
    pub fn has_added_egress(&self) -> bool {
        self.ip_permissions_egress.iter().any(|permission| {
            permission.ip_protocol != "-1"
                || permission.peers().any(|it| !it.source.ends_with("/0"))
        })
    }

    pub fn add(
        &self,
        region: &str,
        rules: impl IntoIterator<Item = Rule>,
        mark: &str,
    ) -> Result<()> {
        self.change(region, "AuthorizeSecurityGroupIngress", rules, Some(mark))
    }

    pub fn remove(&self, region: &str, rules: impl IntoIterator<Item = Rule>) -> Result<()> {
        self.change(region, "RevokeSecurityGroupIngress", rules, None)
    }

    fn change(
        &self,
        region: &str,
        action: &'static str,
        rules: impl IntoIterator<Item = Rule>,
        mark: Option<&str>,
    ) -> Result<()> {
        let mut rules = rules.into_iter().peekable();
        if rules.peek().is_none() {
            return Ok(());
        }
        let mut call = ec2(region, action).with("GroupId", &self.group_id);
        for (rule, n) in rules.zip(1..) {
            let (list, member) = match rule.is_ipv6() {
                true => ("Ipv6Ranges", "CidrIpv6"),
                false if rule.source.starts_with("sg-") => ("Groups", "GroupId"),
                false => ("IpRanges", "CidrIp"),
            };
            call = call
                .with(format!("IpPermissions.{n}.IpProtocol"), rule.port.protocol)
                .with(format!("IpPermissions.{n}.FromPort"), rule.port.number)
                .with(format!("IpPermissions.{n}.ToPort"), rule.last)
                .with(format!("IpPermissions.{n}.{list}.1.{member}"), &rule.source)
                .with_if(&format!("IpPermissions.{n}.{list}.1.Description"), mark);
        }
        call.send::<Value>().map(drop)
    }
}

fn retrying<T>(codes: &[&str], step: impl FnMut() -> Result<T>) -> Result<T> {
    let is_passing = |error: &Error| codes.contains(&error.code.as_str());
    host::retry_while(PATIENCE, is_passing, step).map_err(|error| {
        if is_passing(&error) { error.with_kind(ErrorKind::Unavailable) } else { error }
    })
}

/// A new group is unknown to other calls for some seconds.
pub fn once_visible<T>(step: impl FnMut() -> Result<T>) -> Result<T> {
    retrying(&["InvalidGroup.NotFound"], step)
}

/// Repeats a read and its change while somebody else's change comes between them.
pub fn despite_races<T>(step: impl FnMut() -> Result<T>) -> Result<T> {
    let races =
        ["InvalidGroup.Duplicate", "InvalidPermission.Duplicate", "InvalidPermission.NotFound"];
    retrying(&races, step)
}

/// A rule that a person made serves for opening, and stays at closing.
pub fn set_access(request: &AccessRequest, open: bool) -> Result<()> {
    let region = text::required_region(request.region.as_deref())?;
    let access: BTreeSet<Rule> =
        request.ports.iter().map(|port| Rule::new(*port, &request.source)).collect();
    let find = ec2(region, "DescribeSecurityGroups").with("GroupId.1", &request.target);
    let outcome = despite_races(|| {
        let group = described(&find)?.pop().ok_or_else(|| {
            Error::invalid(format!("{region} has no security group {}", request.target))
        })?;
        if open {
            group.add(region, &access - &group.rules(|_, _| true), MARK)
        } else {
            group.remove(region, &access & &group.rules(|_, mark| mark == MARK))
        }
    });
    match outcome {
        Err(error) if error.code == "InvalidGroup.NotFound" && !open => Ok(()),
        outcome => outcome,
    }
}
