//! Security groups.

use std::fmt;

use ipnet::IpNet;

use super::api::{Call, is_managed, tag_set};
use super::catalogue::{check_id, default_vpc, fixed_id, users_vpc};
use super::error::{Answer, Fault};
use super::instances::Instance;
use super::query::Params;
use super::xml::Xml;
use super::{ACCOUNT, Aws, CONTROL_PLANE_GROUP};
use crate::clouds::cursor::numbered;
use crate::framework::{Labels, Machine, PLANTED_SOURCE, Packet, Rules, SECOND, World};

/// How long a new group is unknown to every other call.
const LAG: u64 = 2 * SECOND;
/// For IPv4 and for IPv6. A rule that names a group counts for both.
const MAX_RULES: usize = 60;
const RULE_PARAMETERS: &str = "GroupId IpProtocol FromPort ToPort CidrIp \
    IpPermissions.N.IpProtocol IpPermissions.N.FromPort IpPermissions.N.ToPort \
    IpPermissions.N.IpRanges.N.CidrIp IpPermissions.N.IpRanges.N.Description \
    IpPermissions.N.Ipv6Ranges.N.CidrIpv6 IpPermissions.N.Ipv6Ranges.N.Description \
    IpPermissions.N.Groups.N.GroupId IpPermissions.N.Groups.N.Description";

pub struct Group {
    pub id: String,
    pub name: String,
    pub vpc: String,
    region: &'static str,
    description: String,
    tags: Labels,
    pub rules: Rules<Ingress>,
    visible_at: u64,
}

#[derive(Clone, PartialEq)]
pub struct Ingress {
    protocol: &'static str,
    /// Absent when every protocol is meant.
    ports: Option<(i32, i32)>,
    source: Source,
    description: Option<String>,
}

#[derive(Clone, PartialEq)]
enum Source {
    Network(IpNet),
    /// The id of a group, which stands for its instances' private addresses.
    Group(String),
}

impl Source {
    /// The element of a reply that holds it.
    fn element(&self) -> &'static str {
        match self {
            Source::Network(IpNet::V4(_)) => "cidrIp",
            Source::Network(IpNet::V6(_)) => "cidrIpv6",
            Source::Group(_) => "groupId",
        }
    }
}

impl fmt::Display for Source {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Source::Network(network) => network.fmt(f),
            Source::Group(id) => id.fmt(f),
        }
    }
}

impl Ingress {
    pub fn planted(port: u16) -> Ingress {
        let source = Source::Network(PLANTED_SOURCE.parse().unwrap_or_default());
        let description = Some("the office".to_owned());
        Ingress { protocol: "tcp", ports: Some((port.into(), port.into())), source, description }
    }

    fn named_group(&self) -> Option<&str> {
        match &self.source {
            Source::Network(_) => None,
            Source::Group(id) => Some(id),
        }
    }

    pub fn admits(&self, aws: &Aws, packet: &Packet) -> bool {
        ["-1", packet.protocol].contains(&self.protocol)
            && self.ports.is_none_or(|(from, to)| (from..=to).contains(&packet.port.into()))
            && match &self.source {
                Source::Network(network) => network.contains(&packet.address),
                Source::Group(id) => aws.members(id).any(|it| it.is_peer_in(packet)),
            }
    }

    /// The description is no part of a rule's identity.
    fn is(&self, other: &Ingress) -> bool {
        (self.protocol, self.ports, &self.source) == (other.protocol, other.ports, &other.source)
    }

    fn show_ports(&self) -> Xml {
        Xml::new()
            .text("ipProtocol", self.protocol)
            .optional("fromPort", self.ports.map(|ports| ports.0))
            .optional("toPort", self.ports.map(|ports| ports.1))
    }
}

impl Group {
    /// One that was there before the caller came.
    pub fn established(region: &'static str, vpc: String, name: &str, tags: Labels) -> Group {
        Group {
            id: fixed_id("sg", &vpc, name),
            name: name.to_owned(),
            vpc,
            region,
            description: name.to_owned(),
            tags,
            rules: Rules::default(),
            visible_at: 0,
        }
    }

    pub fn ledger_id(&self) -> String {
        format!("firewall/{}", self.id)
    }

    fn named_groups(&self) -> impl Iterator<Item = &str> {
        self.rules.list().iter().filter_map(Ingress::named_group)
    }

    fn show(&self) -> Xml {
        let everywhere = Source::Network(IpNet::default());
        let egress = Ingress { protocol: "-1", ports: None, source: everywhere, description: None };
        Xml::new()
            .text("ownerId", ACCOUNT)
            .text("groupId", &self.id)
            .text("groupName", &self.name)
            .text("groupDescription", &self.description)
            .text("vpcId", &self.vpc)
            .items("ipPermissions", permissions(self.rules.list()))
            .items("ipPermissionsEgress", permissions(&[egress]))
            .append(tag_set(&self.tags))
    }
}

/// Rules for the same protocol and ports are shown as one permission with several ranges.
fn permissions(rules: &[Ingress]) -> Vec<Xml> {
    let mut sorted: Vec<&Ingress> = rules.iter().collect();
    sorted.sort_by_key(|rule| (rule.protocol, rule.ports));
    let show = |rules: &[&Ingress]| {
        let sources = |element: &str| -> Vec<Xml> {
            let rules = rules.iter().filter(|rule| rule.source.element() == element);
            let source = |rule: &&Ingress| {
                Xml::new()
                    .optional("userId", rule.named_group().map(|_| ACCOUNT))
                    .text(element, &rule.source)
                    .optional("description", rule.description.as_ref())
            };
            rules.map(source).collect()
        };
        (rules.first().map(|rule| rule.show_ports()).unwrap_or_default())
            .items("groups", sources("groupId"))
            .items("ipRanges", sources("cidrIp"))
            .items("ipv6Ranges", sources("cidrIpv6"))
            .items("prefixListIds", [])
    };
    sorted.chunk_by(|a, b| (a.protocol, a.ports) == (b.protocol, b.ports)).map(show).collect()
}

impl Aws {
    pub fn group(&self, call: &Call, id: &str) -> Answer<&Group> {
        check_id("sg", id, "InvalidGroupId.Malformed")?;
        self.visible_groups(call).find(|group| group.id == id).ok_or_else(|| {
            Fault::bad("InvalidGroup.NotFound", format!("The security group '{id}' does not exist"))
        })
    }

    /// The instances in a group, until they are terminated.
    fn members<'a>(&'a self, id: &'a str) -> impl Iterator<Item = &'a Machine<Instance>> {
        self.instances.iter().filter(move |it| it.detail.groups.iter().any(|(own, _)| own == id))
    }

    fn visible_groups(&self, call: &Call) -> impl Iterator<Item = &Group> + use<'_> {
        let (region, now) = (call.region, call.world.now);
        self.groups.iter().filter(move |group| group.region == region && group.visible_at <= now)
    }

    pub fn describe_groups(&self, call: &Call) -> Answer {
        call.params
            .only("GroupId.N GroupName.N Filter.N.Name Filter.N.Value.N MaxResults NextToken")?;
        let filters = call.params.filters(
            "group-id group-name vpc-id description ip-permission.group-id tag: tag-key",
        )?;
        let mut ids = call.params.strings("GroupId");
        for id in &ids {
            self.group(call, id)?;
        }
        for name in call.params.strings("GroupName") {
            let vpc = default_vpc(call.region).unwrap_or_default();
            let group = self.visible_groups(call).find(|it| it.name == name && it.vpc == vpc);
            let message =
                format!("The security group '{name}' does not exist in default VPC '{vpc}'");
            ids.push(&group.ok_or_else(|| Fault::bad("InvalidGroup.NotFound", message))?.id);
        }
        let field = |group: &Group, filter: &str| match filter {
            "group-id" => vec![group.id.clone()],
            "group-name" => vec![group.name.clone()],
            "vpc-id" => vec![group.vpc.clone()],
            "description" => vec![group.description.clone()],
            _ => group.named_groups().map(String::from).collect(),
        };
        let groups = numbered(self.visible_groups(call))
            .filter(|(_, it)| ids.is_empty() || ids.contains(&it.id.as_str()))
            .filter(|(_, it)| filters.pass(&it.tags, |name| field(it, name)));
        call.page("securityGroupInfo", groups, (1000, None), Group::show)
    }

    pub fn create_group(&mut self, call: &mut Call) -> Answer {
        call.params.only(
            "GroupName GroupDescription VpcId TagSpecification.N.ResourceType \
             TagSpecification.N.Tag.N.Key TagSpecification.N.Tag.N.Value",
        )?;
        let name = plain_text("GroupName", call.params.require("GroupName")?)?;
        let description = plain_text("GroupDescription", call.params.require("GroupDescription")?)?;
        if name.starts_with("sg-") {
            return Err(Fault::value("GroupName", &name));
        }
        let vpc = call.params.get("VpcId").map(String::from).or_else(|| default_vpc(call.region));
        let vpc = vpc.ok_or_else(no_default_vpc)?;
        if vpc != users_vpc(call.region) && Some(&vpc) != default_vpc(call.region).as_ref() {
            let message = format!("The vpc ID '{vpc}' does not exist");
            return Err(Fault::bad("InvalidVpcID.NotFound", message));
        }
        let tags = call.tags("security-group", &["security-group"])?;
        call.authorize_write(true)?;
        if self.groups.iter().any(|it| it.vpc == vpc && it.name.eq_ignore_ascii_case(&name)) {
            let message = format!("The security group '{name}' already exists for VPC '{vpc}'");
            return Err(Fault::bad("InvalidGroup.Duplicate", message));
        }
        let group = Group {
            id: format!("sg-0{}", call.world.ids.hex(16)),
            description,
            visible_at: call.world.after(LAG),
            ..Group::established(call.region, vpc, &name, tags)
        };
        let reply = Xml::new().text("groupId", &group.id).append(tag_set(&group.tags));
        self.groups.push(group);
        Ok(reply)
    }

    pub fn delete_group(&mut self, call: &mut Call) -> Answer {
        call.params.only("GroupId")?;
        let id = call.params.require("GroupId")?;
        let group = self.group(call, id)?;
        let is_foreign = call.world.foreign.contains(&group.ledger_id());
        call.world
            .hazard_if(is_foreign, "A request tried to delete somebody else's security group.");
        call.authorize_write(
            is_managed(&group.tags) && !call.world.has_quirk("no-group-deletion"),
        )?;
        let names_it = |other: &Group| other.id != id && other.named_groups().any(|it| it == id);
        if self.members(id).next().is_some() || self.groups.iter().any(names_it) {
            let message = format!("resource {id} has a dependent object");
            return Err(Fault::bad("DependencyViolation", message));
        }
        for mut group in self.groups.extract_if(.., |group| group.id == id) {
            group.rules.replace(call.world, Vec::new());
            call.world.foreign.remove(&group.ledger_id());
        }
        Ok(Xml::new().text("return", true).text("groupId", id))
    }

    pub fn authorize_ingress(&mut self, call: &mut Call) -> Answer {
        let (group, asked) = self.rule_change(call)?;
        let mut rules = group.rules.list().to_vec();
        for rule in &asked {
            if rules.iter().any(|known| known.is(rule)) {
                let (from, to) = rule.ports.unwrap_or((-1, -1));
                let message = format!(
                    "the specified rule \"peer: {}, {}, from port: {from}, to port: {to}, ALLOW\" \
                     already exists",
                    rule.source,
                    rule.protocol.to_uppercase(),
                );
                return Err(Fault::bad("InvalidPermission.Duplicate", message));
            }
            rules.push(rule.clone());
        }
        let without = |element| rules.iter().filter(|it| it.source.element() != element).count();
        if without("cidrIp").max(without("cidrIpv6")) > MAX_RULES {
            let message = "The maximum number of rules per security group has been reached.";
            return Err(Fault::bad("RulesPerSecurityGroupLimitExceeded", message));
        }
        change_rules(call.world, group, rules);
        let made = asked.iter().map(|rule| {
            let source = match &rule.source {
                Source::Network(IpNet::V4(network)) => Xml::new().text("cidrIpv4", network),
                Source::Network(IpNet::V6(network)) => Xml::new().text("cidrIpv6", network),
                Source::Group(id) => {
                    Xml::new().child("referencedGroupInfo", Xml::new().text("groupId", id))
                }
            };
            Xml::new()
                .text("securityGroupRuleId", format!("sgr-0{}", call.world.ids.hex(16)))
                .text("groupId", &group.id)
                .text("isEgress", false)
                .append(rule.show_ports())
                .append(source)
                .optional("description", rule.description.as_ref())
        });
        Ok(Xml::new().text("return", true).items("securityGroupRuleSet", made))
    }

    pub fn revoke_ingress(&mut self, call: &mut Call) -> Answer {
        let (group, mut asked) = self.rule_change(call)?;
        let mut rules = group.rules.list().to_vec();
        rules.retain(|rule| !asked.iter().any(|revoked| revoked.is(rule)));
        asked.retain(|rule| !group.rules.list().iter().any(|known| known.is(rule)));
        let unknown = asked;
        if !unknown.is_empty() && Some(&group.vpc) != default_vpc(call.region).as_ref() {
            let message = "The specified rule does not exist in this security group.";
            return Err(Fault::bad("InvalidPermission.NotFound", message));
        }
        change_rules(call.world, group, rules);
        let reply = Xml::new().text("return", true);
        Ok(match unknown.is_empty() {
            true => reply,
            false => reply.items("unknownIpPermissionSet", permissions(&unknown)),
        })
    }

    /// The group and the rules that a request names, if the policy lets it change them.
    fn rule_change(&mut self, call: &mut Call) -> Answer<(&mut Group, Vec<Ingress>)> {
        call.params.only(RULE_PARAMETERS)?;
        let id = call.params.require("GroupId")?;
        let group = self.group(call, id)?;
        let rules = read_rules(call.params)?;
        for named in rules.iter().filter_map(Ingress::named_group) {
            if self.group(call, named)?.vpc != group.vpc {
                let message = "You have specified two resources that belong to different networks.";
                return Err(Fault::bad("InvalidGroup.NotFound", message));
            }
        }
        let is_foreign = call.world.foreign.contains(&group.ledger_id());
        call.world
            .hazard_if(is_foreign, "A request tried to change somebody else's security group.");
        call.authorize_write(is_managed(&group.tags) || group.name == CONTROL_PLANE_GROUP)?;
        let group = self.groups.iter_mut().find(|group| group.id == id);
        Ok((group.ok_or_else(|| Fault::value("GroupId", id))?, rules))
    }
}

fn change_rules(world: &mut World, group: &mut Group, rules: Vec<Ingress>) {
    world.foreign.touch(&group.ledger_id());
    group.rules.replace(world, rules);
}

fn read_rules(params: &Params) -> Answer<Vec<Ingress>> {
    let mut rules = Vec::new();
    if params.get("CidrIp").is_some() {
        rules.push(read_rule(params, params, "CidrIp")?);
    }
    for permission in params.structures("IpPermissions") {
        for (list, element) in
            [("IpRanges", "CidrIp"), ("Ipv6Ranges", "CidrIpv6"), ("Groups", "GroupId")]
        {
            for range in permission.structures(list) {
                rules.push(read_rule(&permission, &range, element)?);
            }
        }
    }
    if rules.is_empty() {
        return Err(Fault::bad("MissingParameter", "Missing source specification"));
    }
    Ok(rules)
}

fn read_rule(permission: &Params, range: &Params, element: &str) -> Answer<Ingress> {
    let protocol = match permission.get("IpProtocol").unwrap_or_default() {
        "tcp" | "6" => "tcp",
        "udp" | "17" => "udp",
        "icmp" | "1" => "icmp",
        "-1" => "-1",
        other => {
            let message =
                format!("Unsupported IP protocol \"{other}\"  - supported: [tcp, udp, icmp]");
            return Err(Fault::bad("InvalidPermission.Malformed", message));
        }
    };
    let ports = match permission.typed("FromPort")?.zip(permission.typed("ToPort")?) {
        _ if protocol == "-1" => None,
        Some((from, to)) if protocol == "icmp" || 0 <= from && from <= to && to <= 65_535 => {
            Some((from, to))
        }
        _ => return Err(Fault::value("portRange", protocol)),
    };
    let text = range.require(element)?;
    let source = match text.parse::<IpNet>() {
        _ if element == "GroupId" => Source::Group(text.to_owned()),
        Ok(network) if network.addr().is_ipv4() == (element == "CidrIp") => {
            Source::Network(network.trunc())
        }
        _ => {
            let message = format!("CIDR block {text} is malformed");
            return Err(Fault::bad("InvalidParameterValue", message));
        }
    };
    let description = range.get("Description").map(|text| plain_text("Description", text));
    Ok(Ingress { protocol, ports, source, description: description.transpose()? })
}

/// Names and descriptions have 255 characters at most, from a set without the apostrophe.
fn plain_text(name: &str, text: &str) -> Answer<String> {
    let allowed = |c: char| c.is_ascii_alphanumeric() || " ._-:/()#,@[]+=&;{}!$*".contains(c);
    match text.len() <= 255 && text.chars().all(allowed) {
        true => Ok(text.to_owned()),
        false => Err(Fault::value(name, text)),
    }
}

pub fn no_default_vpc() -> Fault {
    Fault::bad("VPCIdNotSpecified", "No default VPC for this user")
}
