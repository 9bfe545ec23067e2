//! One driver set-up for each connection, kept until the connection, its Secret or its driver changes.

use std::collections::BTreeMap;
use std::sync::Arc;

use geass_host::CatalogueEntry;
use geass_model::{ErrorKind, Manifest, decode_text};
use geass_resources::ready_reason::{
    CREDENTIALS_MISSING, DRIVER_MISSING, NOT_FOR_MACHINES, VERIFICATION_FAILED,
};
use geass_resources::{ConnectionStatus, DriverStatus, GeassCloudConnection};
use kube::ResourceExt;
use ring::digest::{SHA256, digest};
use serde_json::{Value, json};

use super::Fault;
use crate::cloud::{Check, Cloud, SetUp};
use crate::operator::SecretData;
use crate::{Operator, locked, store};

fn hash(value: &Value) -> Vec<u8> {
    digest(&SHA256, value.to_string().as_bytes()).as_ref().to_vec()
}

pub(super) async fn current(
    operator: &Operator,
    connection: &GeassCloudConnection,
    status: &mut ConnectionStatus,
) -> store::Result<Result<SetUp, Fault>> {
    // One that has machines keeps its driver whatever its purposes become, to delete them.
    if let Err(why) = connection.check_for_machines()
        && operator.view().members_on(&connection.name_any()).next().is_none()
    {
        return Ok(Err(Fault::new(NOT_FOR_MACHINES, why)));
    }
    let name = &connection.spec.secret_ref.name;
    let Some(secret) = operator.secret(name).await? else {
        return Ok(Err(Fault::new(CREDENTIALS_MISSING, format!("there is no Secret {name}"))));
    };
    Ok(build(operator, connection, &secret, status).await)
}

async fn build(
    operator: &Operator,
    connection: &GeassCloudConnection,
    secret: &SecretData,
    status: &mut ConnectionStatus,
) -> Result<SetUp, Fault> {
    let (name, spec) = (connection.name_any(), &connection.spec);
    let missing = |error: geass_model::Error| Fault::new(DRIVER_MISSING, error.message);
    let offered = operator.drivers.find(&spec.provider).map_err(missing)?;
    let driver = approve(&offered, connection);
    let (credentials, mut warnings) = credentials(offered.file.manifest(), secret)?;
    if !driver.awaiting_approval.is_empty() {
        warnings.push(format!(
            "the driver asks for more than was approved: see `geass connections approve {name}`"
        ));
    }
    let account = hash(&json!([connection.uid(), driver.id, spec.endpoint, credentials]));
    let options = hash(&json!([
        driver.digest,
        driver.approved,
        spec.region,
        spec.ca_bundle,
        spec.approved_origins
    ]));
    let generation = connection.metadata.generation;
    let version = format!(
        "{}/{}/{}",
        secret.meta.uid.as_deref().unwrap_or_default(),
        secret.meta.resource_version.as_deref().unwrap_or_default(),
        generation.unwrap_or_default()
    );
    let approved = (!driver.built_in).then(|| driver.approved.iter().cloned().collect());
    status.driver = Some(driver);

    let earlier = locked(&operator.set_ups).get(&name).cloned();
    let earlier = earlier.filter(|earlier| earlier.account == account);
    if let Some(same) = earlier.clone().filter(|earlier| earlier.options == options) {
        let checked_at = same.checked_at.filter(|_| same.generation == generation);
        return Ok(SetUp { version, generation, checked_at, warnings, ..same });
    }

    let mut config = operator.connection_defaults.clone().name(&name);
    for (key, value) in credentials {
        config = config.credential(key, value);
    }
    if let Some(approved) = approved {
        config = config.approved(approved);
    }
    if let Some(origins) = &mut status.origins {
        origins.approve(spec.approved_origins.clone());
        config = config.origins(origins.clone());
    }
    let given = |value: &Option<String>| value.clone().filter(|value| !value.is_empty());
    if let Some(region) = given(&spec.region) {
        config = config.region(region);
    }
    if let Some(endpoint) = given(&spec.endpoint) {
        config = config.endpoint(endpoint);
    }
    if let Some(pem) = given(&spec.ca_bundle) {
        config = config.ca_bundle(pem);
    }
    let compiled = operator.drivers.compiled(&offered.file).await.map_err(missing)?;
    let connected = compiled.connect(config).map_err(|error| {
        let lacks_field = error.kind == ErrorKind::Credentials;
        Fault::new(
            if lacks_field { CREDENTIALS_MISSING } else { VERIFICATION_FAILED },
            error.message,
        )
    })?;
    Ok(SetUp {
        cloud: Arc::new(Cloud::new(
            &name,
            connected,
            Arc::clone(&operator.metrics),
            &operator.timeouts,
        )),
        proven: earlier.is_some_and(|earlier| earlier.proven)
            || status.proven_version.as_ref() == Some(&version),
        account,
        options,
        version,
        generation,
        checked_at: None,
        last_check: Check::default(),
        warnings,
    })
}

/// The Secret's values that the driver declares, and a warning for each other key.
fn credentials(
    manifest: &Manifest,
    secret: &SecretData,
) -> Result<(BTreeMap<String, String>, Vec<String>), Fault> {
    let (mut credentials, mut warnings) = (BTreeMap::new(), Vec::new());
    for (key, bytes) in &secret.values {
        if let Err(unknown) = manifest.find_credential(key) {
            warnings.push(format!("a key of the Secret is not used: {unknown}"));
            continue;
        }
        let text = decode_text(bytes)
            .map_err(|why| Fault::new(CREDENTIALS_MISSING, format!("cannot read {key}: {why}")))?;
        credentials.insert(key.clone(), text);
    }
    Ok((credentials, warnings))
}

/// A connection allows an outside driver what it asked for when the connection first met it.
fn approve(offered: &CatalogueEntry, connection: &GeassCloudConnection) -> DriverStatus {
    let (manifest, digest) = (offered.file.manifest(), offered.file.digest());
    let earlier = connection.status.as_ref().and_then(|status| status.driver.as_ref());
    let recorded = match earlier.filter(|earlier| earlier.id == manifest.id) {
        Some(earlier) if connection.spec.approved_digest.as_deref() != Some(digest) => {
            (!earlier.built_in).then(|| earlier.approved.iter().cloned().collect())
        }
        _ => Some(manifest.permissions()),
    };
    DriverStatus {
        id: manifest.id.clone(),
        version: manifest.version.clone(),
        digest: digest.to_owned(),
        built_in: offered.built_in,
        awaiting_approval: offered.awaiting_approval(recorded.clone()),
        approved: offered.approved(recorded).into_iter().flatten().collect(),
    }
}
