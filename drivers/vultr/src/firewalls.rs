//! The cluster's firewall group. Its rules are added and removed one call at a time.

use geass_sdk::firewall::{Port, Rule};
use geass_sdk::prelude::*;
use serde::Deserialize;

use crate::api;

const MARK: &str = "geass";
const DESCRIPTION_LIMIT: usize = 255;

#[derive(Deserialize)]
struct Group {
    id: String,
    description: String,
    date_created: String,
}

#[derive(Deserialize)]
struct Listed {
    id: u64,
    protocol: String,
    #[serde(default, deserialize_with = "de::text")]
    port: String,
    #[serde(default, deserialize_with = "de::text")]
    subnet: String,
    #[serde(default, deserialize_with = "de::text")]
    subnet_size: String,
    #[serde(default, deserialize_with = "de::text")]
    notes: String,
}

impl Listed {
    fn rule(&self) -> Option<Rule> {
        let source = format!("{}/{}", self.subnet, self.subnet_size);
        Some(Rule::new(Port::parse(&self.protocol, &self.port)?, &source))
    }
}

fn written(rule: &Rule) -> Value {
    let (subnet, size) = rule.source.split_once('/').unwrap_or_default();
    json!({
        "ip_type": if rule.is_ipv6() { "v6" } else { "v4" },
        "protocol": rule.port.protocol.to_string(),
        "port": rule.port.number.to_string(),
        "subnet": subnet,
        "subnet_size": size.parse::<u8>().ok(),
        "notes": MARK,
    })
}

/// Descriptions are not unique. If a race made two groups, everyone settles on the older.
fn find_or_make(api: &Api, description: &str) -> Result<Group> {
    let groups: Vec<Group> = api::every(api.get("/firewalls"), "firewall_groups")?;
    let ours = groups.into_iter().filter(|group| group.description == description);
    match ours.min_by_key(|group| (text::parse_time(&group.date_created), group.id.clone())) {
        Some(group) => Ok(group),
        None => {
            api.post("/firewalls", &json!({ "description": description })).member("firewall_group")
        }
    }
}

/// The id of the cluster's group, made if it is missing, with the rules that the cluster needs.
pub fn keep_for_cluster(api: &Api, request: &CreateRequest) -> Result<String> {
    let _lock = host::lock("firewalls");
    let group = find_or_make(api, &firewall::name(&request.cluster, DESCRIPTION_LIMIT))?;
    let rules = path!("/firewalls/{}/rules", group.id);
    let listed: Vec<Listed> = api::every(api.get(&rules), "firewall_rules")?;
    let ours = listed.iter().filter(|it| it.notes == MARK);
    let mut change = firewall::difference(
        &firewall::wanted(request),
        ours.filter_map(|it| Some((it.rule()?, it.id))),
    );
    // Vultr refuses a rule that a person has already made.
    change.add.retain(|rule| listed.iter().all(|it| it.rule().as_ref() != Some(rule)));
    for rule in &change.add {
        match api.post(&rules, &written(rule)).send() {
            Err(error) if !error.mentions("already defined") => return Err(error),
            _ => {}
        }
    }
    // From the last, in case a removal renumbers the rules after it.
    change.remove.sort_unstable();
    for number in change.remove.iter().rev() {
        api.delete(format!("{rules}/{number}")).send_optional()?;
    }
    Ok(group.id)
}
