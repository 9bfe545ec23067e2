//! Access for single machines through the control plane's own security group.

use geass_sdk::firewall::Rule;
use geass_sdk::prelude::*;

use crate::api::Region;
use crate::rules::Group;

const MARK: &str = "geass node";

fn read(request: &AccessRequest) -> Result<(Region, Option<Group>, Vec<Rule>)> {
    let region = Region::new(request.region.as_deref())?;
    let group =
        region.neutron.get(path!("/security-groups/{}", request.target)).member("security_group");
    let group = if_exists(group, |error| error.code == "SecurityGroupNotFound")?;
    Ok((
        region,
        group,
        request.ports.iter().map(|port| Rule::new(*port, &request.source)).collect(),
    ))
}

pub fn open(request: &AccessRequest) -> Result<()> {
    let (region, group, mut missing) = read(request)?;
    let group = group.ok_or_else(|| {
        Error::invalid(format!(
            "the region {} has no security group with the ID {}",
            region.name, request.target
        ))
    })?;
    missing.retain(|wanted| group.rules.iter().all(|it| it.rule().as_ref() != Some(wanted)));
    if missing.is_empty() { Ok(()) } else { group.let_in(&region, MARK, &missing) }
}

pub fn close(request: &AccessRequest) -> Result<()> {
    let (region, group, unwanted) = read(request)?;
    let ours = group.iter().flat_map(|group| &group.rules).filter(|it| it.description == MARK);
    ours.filter(|it| it.rule().is_some_and(|rule| unwanted.contains(&rule)))
        .try_for_each(|it| it.delete(&region))
}
