//! What a pod reserves, reckoned as the scheduler does.

use k8s_openapi::api::core::v1::{
    Container, ContainerStatus, PodSpec, PodStatus, ResourceRequirements,
};

use super::amounts;
use crate::resources::Resources;

pub(super) fn is_sidecar(container: &Container) -> bool {
    container.restart_policy.as_deref() == Some("Always")
}

pub(super) fn requests(spec: &PodSpec, status: Option<&PodStatus>) -> Result<Resources, String> {
    let statuses = status.into_iter().flat_map(|status| {
        status.container_statuses.iter().chain(&status.init_container_statuses).flatten()
    });
    let of = |container: &Container| {
        reserved(container, statuses.clone().find(|status| status.name == container.name))
    };
    // An init container runs alone, but beside the sidecars that started before it.
    let (mut total, mut peak) = (Resources::default(), Resources::default());
    for container in spec.init_containers.iter().flatten() {
        let mut beside = of(container)?;
        beside.add(&total);
        if is_sidecar(container) { total = beside } else { peak.raise_to(&beside) }
    }
    for container in &spec.containers {
        total.add(&of(container)?);
    }
    total.raise_to(&peak);
    if let Some(whole) = &spec.resources {
        let stated = stated(whole)?;
        let requested = whole.requests.iter().flatten().map(|(name, _)| name);
        let limited = whole.limits.iter().flatten().map(|(name, _)| name);
        let only_limited: Vec<_> = limited.filter(|name| total.get(name) == 0).collect();
        for name in requested.chain(only_limited) {
            total.set(name, stated.get(name));
        }
    }
    total.add(&amounts(spec.overhead.as_ref())?);
    total.pods = 1;
    Ok(total)
}

/// While a container is being resized, the larger size counts.
fn reserved(container: &Container, status: Option<&ContainerStatus>) -> Result<Resources, String> {
    let mut reserved = container.resources.as_ref().map(stated).transpose()?.unwrap_or_default();
    if let Some(status) = status {
        reserved.raise_to(&amounts(status.allocated_resources.as_ref())?);
        let actual = status.resources.as_ref().and_then(|actual| actual.requests.as_ref());
        reserved.raise_to(&amounts(actual)?);
    }
    Ok(reserved)
}

/// A limit with no request is a request too.
fn stated(resources: &ResourceRequirements) -> Result<Resources, String> {
    let both = resources.limits.iter().chain(&resources.requests).flatten();
    Resources::parse(both.map(|(name, quantity)| (name, &quantity.0)))
}
