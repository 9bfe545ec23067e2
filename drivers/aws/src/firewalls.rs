//! A cluster's firewalls in one VPC, each a security group. One more group has no rules and holds
//! the machines of all the others, so that a rule can name them.

use std::collections::BTreeSet;

use geass_sdk::firewall::{CLUSTER, Desired, Removal, Rule};
use geass_sdk::prelude::*;

use crate::api::{self, ec2};
use crate::groups::{self, Group, despite_races, once_visible};
use crate::{catalogue, instances};

/// It differs from the mark of the control plane's rules, which can be in one of these groups.
const MARK: &str = "geass-firewall";
/// No firewall's name has a dot.
const MEMBERS: &str = "all.members";
const NAME_LIMIT: usize = 255;
const MAX_RULES: usize = 60;

pub struct Vpc<'a> {
    region: &'a str,
    id: String,
    cluster: &'a str,
    _lock: host::Lock,
}

/// Whether a create that names no firewall could have made the rule.
fn is_fixed(rule: &Rule) -> bool {
    rule.source.contains('/') && rule.ports().single().is_some_and(|port| port.is_managed())
}

fn rules_of_geass(group: &Group) -> BTreeSet<Rule> {
    let is_shared = api::labels_of(&group.tag_set).get(labels::FIREWALL).is_none();
    group.rules(|rule, mark| mark == MARK || is_shared && mark == groups::MARK && is_fixed(rule))
}

fn is_group_of(desired: &Desired, group: &Group) -> bool {
    group.group_name == desired.cloud_name(NAME_LIMIT)
        && desired.matches(&api::labels_of(&group.tag_set))
}

impl<'a> Vpc<'a> {
    /// Waits until no other call changes the cluster's groups there.
    pub fn lock(region: &'a str, id: &str, cluster: &'a str) -> Self {
        Self { region, id: id.into(), cluster, _lock: host::lock(format!("groups/{id}/{cluster}")) }
    }

    pub fn of(request: &'a FirewallRequest) -> Result<Self> {
        let region = request.region()?;
        let subnets = catalogue::subnets(region, request.setting("subnetId"), true)?;
        let id = subnets.first().map_or("", |subnet| &subnet.vpc_id);
        Ok(Self::lock(region, id, &request.firewall.cluster))
    }

    fn members(&self) -> Desired {
        Desired::new(self.cluster, Some(MEMBERS), BTreeSet::new())
    }

    fn named(&self, desired: &Desired) -> Result<Option<Group>> {
        let listing = groups::listing(self.region, &self.id, &[desired.cloud_name(NAME_LIMIT)]);
        Ok(groups::described(&listing)?.pop())
    }

    /// In one request, since each create asks.
    fn both_named(&self, desired: [&Desired; 2]) -> Result<[Option<Group>; 2]> {
        let names = desired.map(|it| it.cloud_name(NAME_LIMIT));
        let mut found = groups::described(&groups::listing(self.region, &self.id, &names))?;
        Ok(names.map(|name| found.extract_if(.., |group| group.group_name == name).next()))
    }

    fn find(&self, desired: &Desired) -> Result<Option<Group>> {
        Self::claim(desired, self.named(desired)?)
    }

    fn claim(desired: &Desired, found: Option<Group>) -> Result<Option<Group>> {
        match found {
            Some(group) if !is_group_of(desired, &group) => Err(Error::conflict(format!(
                "the security group {} ({}) lacks this cluster's tags; delete it, or use it with \
                 the setting securityGroupId",
                group.group_name, group.group_id
            ))),
            group => Ok(group),
        }
    }

    fn make_if_missing(&self, desired: &Desired, found: Option<Group>) -> Result<Group> {
        let make = || {
            ec2(self.region, "CreateSecurityGroup")
                .with("GroupName", desired.cloud_name(NAME_LIMIT))
                .with("GroupDescription", format!("Machines of Geass cluster {}", self.cluster))
                .with("VpcId", &self.id)
                .tag("security-group", &desired.labels())
                .send()
        };
        Self::claim(desired, found)?.map_or_else(make, Ok)
    }

    /// The ids of the groups for a new machine, made if they are missing.
    pub fn ensure(&self, request: &CreateRequest) -> Result<Vec<String>> {
        let desired = firewall::desired(request);
        despite_races(|| {
            if request.firewall.is_none() {
                let group = self.make_if_missing(&desired, self.find(&desired)?)?;
                let present = group.rules(|rule, _| is_fixed(rule));
                once_visible(|| group.add(self.region, &desired.rules - &present, groups::MARK))?;
                group.remove(self.region, &present - &desired.rules)?;
                return Ok(vec![group.group_id]);
            }
            let [group, members] = self.both_named([&desired, &self.members()])?;
            let group = self.make_if_missing(&desired, group)?;
            let members = self.make_if_missing(&self.members(), members)?;
            self.update(&group, &desired, Some(&members))?;
            Ok(vec![group.group_id, members.group_id])
        })
    }

    pub fn apply(&self, desired: &Desired) -> Result<()> {
        despite_races(|| {
            let Some(group) = self.find(desired)? else { return Ok(()) };
            // It is made before its first machine, which would otherwise not be let in.
            let members = names_cluster(desired)
                .then(|| self.make_if_missing(&self.members(), self.find(&self.members())?));
            self.update(&group, desired, members.transpose()?.as_ref())
        })
    }

    fn update(&self, group: &Group, desired: &Desired, members: Option<&Group>) -> Result<()> {
        let mut cluster = Vec::from_iter(members.map(|group| group.group_id.clone()));
        if names_cluster(desired) {
            // A machine whose create named no firewall is in the shared group alone.
            let shared = Desired::new(self.cluster, None, BTreeSet::new());
            let found = self.named(&shared)?.filter(|group| is_group_of(&shared, group));
            cluster.extend(found.map(|group| group.group_id));
        }
        let spelt_out = desired.rules.iter().flat_map(|rule| match rule.source == CLUSTER {
            true => cluster.iter().map(|id| groups::rule(rule.ports(), id)).collect(),
            false => vec![rule.clone()],
        });
        let ours = rules_of_geass(group);
        // EC2 refuses a rule that a person has made already, and theirs serves as well.
        let theirs = group.rules(|rule, _| !ours.contains(rule));
        let mut desired = desired.clone();
        desired.rules = spelt_out.filter(|rule| !theirs.contains(rule)).collect();
        let room = MAX_RULES.saturating_sub(group.rule_count() - ours.len());
        desired.converge(
            ours.into_iter().map(|rule| (rule.clone(), rule)),
            room,
            |rules| once_visible(|| group.add(self.region, rules.clone(), MARK)),
            |rules| group.remove(self.region, rules),
        )
    }

    /// The members' group goes with the last of the others.
    pub fn remove(&self, desired: &Desired) -> Result<Removal> {
        let members = self.members();
        despite_races(|| {
            let mut all = groups::described(&groups::listing(self.region, &self.id, &[]))?;
            if self.delete(desired, &mut all)? == Removal::InUse {
                return Ok(Removal::InUse);
            }
            match all.iter().any(|group| self.owns(group) && !is_group_of(&members, group)) {
                true => Ok(Removal::Removed),
                false => self.delete(&members, &mut all),
            }
        })
    }

    fn owns(&self, group: &Group) -> bool {
        api::labels_of(&group.tag_set).belong_to(self.cluster)
    }

    /// Deletes the firewall's group, and takes it out of `all`, the groups of the VPC.
    fn delete(&self, desired: &Desired, all: &mut Vec<Group>) -> Result<Removal> {
        let Some(group) = all.iter().find(|group| is_group_of(desired, group)) else {
            return Ok(Removal::Removed);
        };
        let id = group.group_id.clone();
        if instances::any_in_group(self.region, &id)? {
            return Ok(Removal::InUse);
        }
        if group.rule_count() > rules_of_geass(group).len() || group.has_added_egress() {
            return Ok(Removal::Removed);
        }
        // EC2 keeps a group while another's rule names it.
        let mut references = Vec::new();
        for other in all.iter().filter(|other| other.group_id != id) {
            let ours =
                other.rules(|rule, mark| rule.source == id && mark == MARK && self.owns(other));
            if other.references_to(&id) > ours.len() {
                return Ok(Removal::Removed);
            }
            references.push((other, ours));
        }
        references.into_iter().try_for_each(|(other, rules)| other.remove(self.region, rules))?;
        match ec2(self.region, "DeleteSecurityGroup").with("GroupId", &id).send::<Value>() {
            // An instance's interface outlives it for a while.
            Err(error) if error.code == "DependencyViolation" => Ok(Removal::InUse),
            Err(error) if error.code == "UnauthorizedOperation" => Err(error.with_advice(
                "allow ec2:DeleteSecurityGroup on what has the tag geass-managed=true",
            )),
            Err(error) if !error.not_found => Err(error),
            _ => {
                all.retain(|group| group.group_id != id);
                Ok(Removal::Removed)
            }
        }
    }
}

fn names_cluster(desired: &Desired) -> bool {
    desired.rules.iter().any(|rule| rule.source == CLUSTER)
}
