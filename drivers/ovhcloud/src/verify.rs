use geass_sdk::prelude::*;
use serde::Deserialize;

use crate::api;

const RIGHTS: [&str; 6] = [
    "flavor/get",
    "image/get",
    "network/public/get",
    "instance/get",
    "instance/create",
    "instance/delete",
];

#[derive(Deserialize)]
struct Project {
    description: Option<String>,
    status: String,
    #[serde(default)]
    iam: Value,
}

#[derive(Deserialize)]
struct Quota {
    region: String,
    instance: Option<Usage>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Usage {
    max_cores: i64,
    used_cores: i64,
    max_instances: i64,
    used_instances: i64,
    max_ram: i64,
    #[serde(rename = "usedRAM")]
    used_ram: i64,
}

impl Usage {
    fn is_used_up(&self) -> bool {
        let amounts = [
            (self.used_cores, self.max_cores),
            (self.used_instances, self.max_instances),
            (self.used_ram, self.max_ram),
        ];
        amounts.iter().any(|(used, max)| (0..=*used).contains(max))
    }
}

/// The rights that the service account lacks; `None` if OVHcloud does not say.
fn missing_rights(urn: &str) -> Option<Vec<String>> {
    let actions = RIGHTS.map(|right| format!("publicCloudProject:apiovh:{right}"));
    let path = path!("/resource/{}/authorization/check", urn);
    let check = api::at("/v2/iam").ok()?.post(path, &json!({ "actions": actions }));
    check.member("unauthorizedActions").ok()
}

pub fn account(api: &Api) -> Result<Account> {
    api.get("/instance").json::<Vec<Value>>()?;
    let id = host::required_field("serviceName")?;
    let mut account = Account::new(&id);

    let project: Option<Project> = if_permitted(api.get("").json())?;
    if let Some(Project { description, status, .. }) = &project {
        if let Some(description) = description.as_ref().filter(|it| !it.is_empty()) {
            account.name = format!("{description} ({id})");
        }
        let warning = format!("The project is {status}, and cannot create instances.");
        account = account.warn_if(status != "ok", warning);
    }
    account = match project.as_ref().and_then(|it| missing_rights(it.iam["urn"].as_str()?)) {
        Some(missing) => account.warn_if(
            !missing.is_empty(),
            format!("The service account lacks the rights {}.", missing.join(", ")),
        ),
        None => account.warn(
            "The service account's rights could not be checked, so one that may only read passes \
             this check and fails at the first machine.",
        ),
    };

    let Some(region) = host::default_region() else { return Ok(account) };
    let enabled: Option<Vec<String>> = if_permitted(api.get("/region").json())?;
    let quotas: Option<Vec<Quota>> = if_permitted(api.get("/quota").json())?;
    let here = quotas.iter().flatten().find(|quota| quota.region == region);
    Ok(account
        .warn_if(
            project.is_none() || enabled.is_none() || quotas.is_none(),
            "The project's status, regions and quota were not all checked: that needs the rights \
             get, region/get and quota/get.",
        )
        .warn_if(
            enabled.is_some_and(|enabled| !enabled.contains(&region)),
            format!("The project has not enabled {region}. Geass never enables a region."),
        )
        .warn_if(
            here.and_then(|quota| quota.instance.as_ref()).is_some_and(Usage::is_used_up),
            format!(
                "The project's quota in {region} is used up. A new project has none until it has \
                 a payment method."
            ),
        ))
}
