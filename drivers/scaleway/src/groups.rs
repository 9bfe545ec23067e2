//! The cluster's security group in one zone.

use geass_sdk::firewall::{Port, Rule};
use geass_sdk::prelude::*;
use serde::Deserialize;

use crate::api::{self, Zone};

const NAME_LIMIT: usize = 128;

#[derive(Deserialize)]
struct Group {
    id: String,
    name: String,
    creation_date: Option<String>,
    tags: Vec<String>,
    stateful: bool,
    inbound_default_policy: String,
}

#[derive(Deserialize)]
struct Listed {
    id: String,
    protocol: String,
    direction: String,
    action: String,
    ip_range: String,
    dest_port_from: Option<u16>,
    dest_port_to: Option<u16>,
    editable: bool,
}

impl Listed {
    /// A rule can carry no mark, so Geass's are those that accept one of its ports.
    fn if_managed(self) -> Option<(Rule, String)> {
        let first = self.dest_port_from?;
        let port = Port::parse(
            &self.protocol,
            &format!("{first}-{}", self.dest_port_to.unwrap_or(first)),
        )?;
        let lets_in = self.direction == "inbound" && self.action == "accept";
        (self.editable && lets_in && port.is_managed())
            .then(|| (Rule::new(port, &self.ip_range), self.id))
    }
}

/// Names are not unique. If a race made two groups, everyone settles on the older.
fn find_or_make(zone: &Zone, cluster: &str) -> Result<Group> {
    let labels = Labels::of_cluster(cluster);
    let oldest = zone
        .labelled::<Group>("security_groups", &labels)?
        .into_iter()
        .filter(|group| Labels::from_tags(&group.tags, '=').belong_to(cluster))
        .min_by_key(|group| (group.creation_date.clone(), group.id.clone()));
    let body = json!({
        "name": firewall::name(cluster, NAME_LIMIT),
        "project": zone.project,
        "tags": labels.to_tags('='),
        "stateful": true,
        "inbound_default_policy": "drop",
        "outbound_default_policy": "accept",
    });
    oldest
        .map_or_else(|| zone.instance.post("/security_groups", &body).member("security_group"), Ok)
}

/// The id of the cluster's group, made if it is missing, with the rules that the cluster needs.
pub fn keep_for_cluster(zone: &Zone, request: &CreateRequest) -> Result<String> {
    let _lock = host::lock(format!("groups/{}", zone.name));
    let group = find_or_make(zone, &request.cluster)?;
    if !group.stateful || group.inbound_default_policy != "drop" {
        return Err(Error::conflict(format!(
            "the security group {} has been changed; make it stateful, with the inbound policy drop",
            group.name
        )));
    }
    let rules = path!("/security_groups/{}/rules", group.id);
    let listed = api::every::<Vec<Listed>>(zone.instance.get(&rules), "rules")?;
    let present = listed.into_iter().filter_map(Listed::if_managed);
    let change = firewall::difference(&firewall::wanted(request), present);
    for rule in change.add {
        let body = json!({
            "direction": "inbound",
            "action": "accept",
            "protocol": rule.port.protocol.to_string().to_ascii_uppercase(),
            "dest_port_from": rule.port.number,
            "ip_range": rule.source,
        });
        zone.instance.post(&rules, &body).send()?;
    }
    for id in change.remove {
        let rule = path!("/security_groups/{}/rules/{}", group.id, id);
        zone.instance.delete(rule).send_optional()?;
    }
    Ok(group.id)
}
