//! Security groups. One rule that exists already, or no longer, fails a whole change, so after
//! such a failure the group is read again.

use std::collections::BTreeSet;

use geass_sdk::firewall::{Port, Rule};
use geass_sdk::prelude::*;
use serde::Deserialize;

use crate::api::{self, Tag, ec2};

const MARK: &str = "geass";
const NAME_LIMIT: usize = 255;
const PATIENCE: Duration = Duration::from_secs(20);

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Group {
    group_id: String,
    #[serde(default)]
    ip_permissions: Vec<Permission>,
    #[serde(default)]
    tag_set: Vec<Tag>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Permission {
    ip_protocol: String,
    from_port: String,
    to_port: String,
    ip_ranges: Vec<Range>,
    ipv6_ranges: Vec<Range>,
}

#[derive(Deserialize)]
struct Range {
    #[serde(rename = "cidrIp", alias = "cidrIpv6")]
    source: String,
    description: Option<String>,
}

impl Group {
    /// The rules for one port each that `keep` picks, by their port and whether they have the mark.
    fn rules(&self, keep: impl Fn(Port, bool) -> bool) -> BTreeSet<Rule> {
        let mut rules = BTreeSet::new();
        for permission in &self.ip_permissions {
            let ports = format!("{}-{}", permission.from_port, permission.to_port);
            let Some(port) = Port::parse(&permission.ip_protocol, &ports) else { continue };
            let ranges = permission.ip_ranges.iter().chain(&permission.ipv6_ranges);
            let kept = ranges.filter(|it| keep(port, it.description.as_deref() == Some(MARK)));
            rules.extend(kept.map(|range| Rule::new(port, &range.source)));
        }
        rules
    }

    fn add(&self, region: &str, rules: &BTreeSet<Rule>) -> Result<()> {
        self.change(region, "AuthorizeSecurityGroupIngress", rules, Some(MARK))
    }

    fn remove(&self, region: &str, rules: &BTreeSet<Rule>) -> Result<()> {
        self.change(region, "RevokeSecurityGroupIngress", rules, None)
    }

    fn change(
        &self,
        region: &str,
        action: &'static str,
        rules: &BTreeSet<Rule>,
        mark: Option<&str>,
    ) -> Result<()> {
        if rules.is_empty() {
            return Ok(());
        }
        let mut call = ec2(region, action).with("GroupId", &self.group_id);
        for (rule, n) in rules.iter().zip(1..) {
            let (ranges, cidr) =
                if rule.is_ipv6() { ("Ipv6Ranges", "CidrIpv6") } else { ("IpRanges", "CidrIp") };
            call = call
                .with(format!("IpPermissions.{n}.IpProtocol"), rule.port.protocol)
                .with(format!("IpPermissions.{n}.FromPort"), rule.port.number)
                .with(format!("IpPermissions.{n}.ToPort"), rule.port.number)
                .with(format!("IpPermissions.{n}.{ranges}.1.{cidr}"), &rule.source)
                .with_if(&format!("IpPermissions.{n}.{ranges}.1.Description"), mark);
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
fn despite_races<T>(step: impl FnMut() -> Result<T>) -> Result<T> {
    let races =
        ["InvalidGroup.Duplicate", "InvalidPermission.Duplicate", "InvalidPermission.NotFound"];
    retrying(&races, step)
}

/// The id of the cluster's group in that VPC, made if it is missing. On Geass's three ports it has
/// the rules that the cluster needs and no others.
pub fn keep_for_cluster(region: &str, vpc: &str, request: &CreateRequest) -> Result<String> {
    let name = firewall::name(&request.cluster, NAME_LIMIT);
    let wanted = firewall::wanted(request);
    let find = ec2(region, "DescribeSecurityGroups").filter("group-name", &name);
    let find = find.filter("vpc-id", vpc);
    let _lock = host::lock(format!("group/{vpc}/{name}"));
    despite_races(|| {
        let group = match find.every::<Group>("securityGroupInfo")?.pop() {
            Some(group) if api::labels_of(&group.tag_set).belong_to(&request.cluster) => group,
            Some(group) => {
                return Err(Error::conflict(format!(
                    "the security group {name} ({}) lacks this cluster's tags; delete it, or use \
                     it with the setting securityGroupId",
                    group.group_id
                )));
            }
            None => ec2(region, "CreateSecurityGroup")
                .with("GroupName", &name)
                .with("GroupDescription", format!("Machines of Geass cluster {}", request.cluster))
                .with("VpcId", vpc)
                .tag("security-group", &Labels::of_cluster(&request.cluster))
                .send()?,
        };
        let present = group.rules(|port, _| port.is_managed());
        once_visible(|| group.add(region, &(&wanted - &present)))?;
        group.remove(region, &(&present - &wanted))?;
        Ok(group.group_id)
    })
}

/// A rule that a person made serves for opening, and stays at closing.
pub fn set_access(request: &AccessRequest, open: bool) -> Result<()> {
    let region = text::required_region(request.region.as_deref())?;
    let access: BTreeSet<Rule> =
        request.ports.iter().map(|port| Rule::new(*port, &request.source)).collect();
    let find = ec2(region, "DescribeSecurityGroups").with("GroupId.1", &request.target);
    let outcome = despite_races(|| {
        let group = find.every::<Group>("securityGroupInfo")?.pop().ok_or_else(|| {
            Error::invalid(format!("{region} has no security group {}", request.target))
        })?;
        if open {
            group.add(region, &(&access - &group.rules(|_, _| true)))
        } else {
            group.remove(region, &(&access & &group.rules(|_, marked| marked)))
        }
    });
    match outcome {
        Err(error) if error.code == "InvalidGroup.NotFound" && !open => Ok(()),
        outcome => outcome,
    }
}
