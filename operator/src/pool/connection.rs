//! Whether a pool can make machines through one connection.

use geass_host::CatalogueEntry;
use geass_model::manifest::Ability;
use geass_model::{CreateRequest, Manifest, Name};
use geass_resources::{GeassNodePool, PoolPhase};
use kube::ResourceExt;

use super::{Stop, Work};
use crate::Operator;

/// Gives the connection's driver.
pub(super) fn check(
    operator: &Operator,
    work: &mut Work,
    name: &str,
) -> Result<CatalogueEntry, Stop> {
    use PoolPhase::{Degraded, Pending};
    // Nodes are emptied only while their machines can be deleted.
    let halts = operator.cloud(name).is_err();
    let unusable = |phase, why| Stop { halts, ..Stop::buying(phase, "ConnectionUnavailable", why) };
    let connection = operator.view().connections.get(name).cloned();
    let connection = connection
        .ok_or_else(|| unusable(Degraded, format!("connection {name} does not exist")))?;
    connection.check_can_create().map_err(|why| unusable(Degraded, why))?;
    if connection.status.is_none() {
        return Err(unusable(Pending, format!("connection {name} is not checked yet")));
    }
    let driver = operator.drivers.find(&connection.spec.provider);
    let driver = driver.map_err(|error| unusable(Degraded, error.message))?;
    let manifest = driver.file.manifest();
    check_requests(operator, &work.pool, name, manifest)
        .map_err(|it| Stop::buying(Degraded, "InvalidSettings", it.message))?;
    if work.pool.spec.spot && !work.pool.spec.chooses() && !manifest.can(Ability::Spot) {
        let why = format!(
            "{} has no spot machines, so the pool pays the full price: remove spot",
            manifest.name
        );
        work.flaw = Some(("NoSpotMachines", why));
    }
    Ok(driver)
}

/// Refuses what the driver would refuse, before any node is made to find that out.
fn check_requests(
    operator: &Operator,
    pool: &GeassNodePool,
    connection: &str,
    manifest: &Manifest,
) -> geass_model::Result<()> {
    let name: Name = pool.name_any().parse()?;
    for machine in pool.spec.machines().into_iter().filter(|it| it.connection_ref == connection) {
        manifest.check_settings(&machine.settings)?;
        // Only the set-up connection knows a default region that is among the credentials.
        let Ok(cloud) = operator.cloud(connection) else { continue };
        let size = if pool.spec.chooses() { "any" } else { &machine.size };
        let mut request = CreateRequest::new(name.clone(), name.clone(), size);
        (request.region, request.image, request.settings) =
            (machine.region, machine.image, machine.settings);
        manifest.check_create(&request, cloud.connection.default_region())?;
    }
    Ok(())
}
