use geass_sdk::prelude::*;
use serde::Deserialize;

use crate::api::{Group, MACHINE, PERMISSIONS, Resource};
use crate::sizes;

/// What the role needs on the group, by type of resource.
const NEEDED: [(&str, &[&str]); 5] = [
    ("Microsoft.Compute/virtualMachines", &["read", "write", "delete"]),
    ("Microsoft.Compute/disks", &["read", "write", "delete"]),
    ("Microsoft.Network/networkInterfaces", &["read", "write", "delete", "join/action"]),
    ("Microsoft.Network/publicIPAddresses", &["read", "write", "delete", "join/action"]),
    ("Microsoft.Network/networkSecurityGroups", &["read", "write", "delete", "join/action"]),
];

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Grant {
    actions: Vec<String>,
    not_actions: Vec<String>,
}

/// `*` stands for any text, and letter case does not count.
fn covers(pattern: &str, action: &str) -> bool {
    let (pattern, action) = (pattern.to_ascii_lowercase(), action.to_ascii_lowercase());
    let Some((pattern, end)) = pattern.rsplit_once('*') else { return pattern == action };
    let mut parts = pattern.split('*');
    let rest = action.strip_prefix(parts.next().unwrap_or_default());
    let rest = rest.and_then(|rest| parts.try_fold(rest, |rest, it| Some(rest.split_once(it)?.1)));
    rest.is_some_and(|rest| rest.ends_with(end))
}

/// `notActions` takes from its own role alone.
fn missing(grants: &[Grant]) -> Vec<String> {
    let any = |patterns: &[String], action: &str| patterns.iter().any(|it| covers(it, action));
    let granted = |action: &str| {
        grants.iter().any(|grant| any(&grant.actions, action) && !any(&grant.not_actions, action))
    };
    let needed =
        NEEDED.iter().flat_map(|(kind, verbs)| verbs.iter().map(move |it| format!("{kind}/{it}")));
    needed.filter(|action| !granted(action)).collect()
}

pub fn account(group: &Group) -> Result<Account> {
    let details = group.subscription.get(&group.path).query("api-version", "2022-09-01");
    let details: Option<Resource> = if_permitted(details.json())?;
    group.all::<Resource>(MACHINE)?;
    let name = [host::required_field("subscriptionId")?, host::required_field("resourceGroup")?];
    let account = Account::new(name.join("/")).warn_if(
        host::field("federated").is_none(),
        "The client secret expires after at most 24 months, and Azure does not tell when. Renew it \
         before then, or every call fails with AADSTS7000222.",
    );
    let account = match if_permitted(group.all::<Grant>(PERMISSIONS))?.as_deref().map(missing) {
        Some(missing) => account.warn_if(
            !missing.is_empty(),
            format!("The role lacks these actions on the group: {}.", missing.join(", ")),
        ),
        None => account.warn(
            "The role could not be checked without Microsoft.Authorization/permissions/read, so \
             one that lacks an action passes this check and fails at the first machine.",
        ),
    };
    let location = host::default_region().or(details.map(|group| group.location));
    let sizes = location.map(|location| if_permitted(sizes::offers(group, &location)));
    Ok(account
        .warn_if(
            matches!(sizes.transpose()?, Some(None)),
            "Sizes cannot be read. Grant Microsoft.Compute/skus/read or \
             Microsoft.Compute/locations/vmSizes/read on the subscription.",
        )
        .warn(
            "A connection names no subnet, so the right to join one \
             (Microsoft.Network/virtualNetworks/subnets/join/action) shows only at the first machine.",
        ))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_exception_takes_from_its_own_role_alone() {
        let grant = |action: &str, except: &str| Grant {
            actions: vec![action.into()],
            not_actions: vec![except.into()],
        };
        let no_disks = || grant("*", "microsoft.compute/d*/Delete");
        assert_eq!(missing(&[no_disks()]), ["Microsoft.Compute/disks/delete"]);
        assert!(missing(&[no_disks(), grant("Microsoft.Compute/*", "")]).is_empty());
        assert_eq!(missing(&[grant("*/read", "")]).len(), 13);
    }
}
