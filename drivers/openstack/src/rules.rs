//! Security groups and their rules, as Neutron holds them. A rule's description says whose it is.

use geass_sdk::firewall::{ANYWHERE, PortRange, Rule};
use geass_sdk::prelude::*;
use serde::Deserialize;

use crate::api::Region;

#[derive(Deserialize)]
pub struct Group {
    pub id: String,
    #[serde(default, deserialize_with = "de::text")]
    pub description: String,
    pub created_at: Option<String>,
    pub stateful: Option<bool>,
    #[serde(rename = "security_group_rules")]
    pub rules: Vec<Listed>,
}

#[derive(Deserialize)]
pub struct Listed {
    id: String,
    direction: String,
    ethertype: String,
    protocol: Option<String>,
    port_range_min: Option<u16>,
    port_range_max: Option<u16>,
    remote_ip_prefix: Option<String>,
    remote_group_id: Option<String>,
    remote_address_group_id: Option<String>,
    #[serde(default, deserialize_with = "de::text")]
    pub description: String,
}

impl Listed {
    pub fn is_outbound(&self) -> bool {
        self.direction == "egress"
    }

    /// `None` where it names a group.
    fn peers(&self) -> Option<&str> {
        let anywhere = if self.ethertype == "IPv6" { "::/0" } else { ANYWHERE };
        let names_group = self.remote_group_id.is_some() || self.remote_address_group_id.is_some();
        (!names_group).then(|| self.remote_ip_prefix.as_deref().unwrap_or(anywhere))
    }

    /// Whether it lets everything out, as a new group's rules do.
    pub fn is_default(&self) -> bool {
        self.is_outbound()
            && self.protocol.is_none()
            && self.peers().is_some_and(|it| it.ends_with("/0"))
    }

    /// `None` for any that does not let TCP or UDP in from a network. Neutron stores the range of
    /// all ports as none.
    pub fn rule(&self) -> Option<Rule> {
        let ports = format!(
            "{}-{}",
            self.port_range_min.unwrap_or(1),
            self.port_range_max.unwrap_or(u16::MAX)
        );
        let ports = PortRange::parse(self.protocol.as_deref()?, &ports)?;
        Some(Rule::for_range(ports, self.peers().filter(|_| !self.is_outbound())?))
    }

    pub fn delete(&self, region: &Region) -> Result<()> {
        let request = region.neutron.delete(path!("/security-group-rules/{}", self.id));
        if_exists(request.send(), |error| error.code == "SecurityGroupRuleNotFound").map(drop)
    }
}

impl Group {
    /// Neutron adds all of them or none.
    fn add(&self, region: &Region, mark: &str, mut rules: Vec<Value>) -> Result<()> {
        for rule in &mut rules {
            rule["security_group_id"] = self.id.as_str().into();
            rule["description"] = mark.into();
        }
        let body = json!({ "security_group_rules": rules });
        region.neutron.post("/security-group-rules", &body).send().map(drop)
    }

    pub fn let_in(&self, region: &Region, mark: &str, rules: &[Rule]) -> Result<()> {
        let written = rules.iter().map(|rule| {
            json!({
                "direction": "ingress",
                "ethertype": if rule.is_ipv6() { "IPv6" } else { "IPv4" },
                "protocol": rule.port.protocol.to_string(),
                "port_range_min": rule.port.number,
                "port_range_max": rule.last,
                "remote_ip_prefix": rule.source,
            })
        });
        self.add(region, mark, written.collect())
    }

    pub fn let_everything_out(&self, region: &Region, mark: &str) -> Result<()> {
        let rules =
            ["IPv4", "IPv6"].map(|family| json!({ "direction": "egress", "ethertype": family }));
        self.add(region, mark, rules.into())
    }
}
