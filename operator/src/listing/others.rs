//! Machines with Geass's labels and an identity that no cluster here has. They are only reported.

use std::collections::{BTreeMap, BTreeSet};

use geass_model::{ListRequest, Machine, Name, labels};
use tokio::time::Instant;

use super::orphans::Owners;
use crate::Operator;
use crate::cloud::{Cloud, Survey};

const MOST_NAMED: usize = 5;

/// After a restore, and once the last answer is old.
pub(super) fn is_due(operator: &Operator, last: Option<&Survey>) -> bool {
    let epoch = operator.view().epoch;
    last.is_none_or(|it| it.epoch != epoch || it.at.elapsed() >= operator.timeouts.survey)
}

/// `ours` is what the clusters' own listings gave. With no answer, the last one stands.
pub(super) async fn survey(
    operator: &Operator,
    cloud: &Cloud,
    regions: &BTreeMap<Name, BTreeSet<String>>,
    ours: &BTreeSet<String>,
) -> Option<Survey> {
    let (epoch, cluster) = (operator.view().epoch, regions.keys().next()?);
    let mut request = ListRequest::new(cluster.clone());
    request.regions = regions.values().flatten().cloned().collect();
    (request.details, request.every_cluster) = (false, true);
    let warning = match cloud.connection.list(&request).await {
        Ok(machines) => describe(operator, machines.iter().filter(|it| !ours.contains(&it.id))),
        Err(error) if error.kind.is_temporary() => return None,
        Err(error) => Some(format!("cannot look for the machines of other clusters: {error}")),
    };
    Some(Survey { at: Instant::now(), epoch, warning })
}

fn describe<'a>(
    operator: &Operator,
    machines: impl Iterator<Item = &'a Machine>,
) -> Option<String> {
    let members = operator.view().members.all();
    let owners = Owners::of(members.iter().map(AsRef::as_ref));
    let mut by_identity = BTreeMap::<_, Vec<_>>::new();
    for machine in machines.filter(|it| !owners.own(it)) {
        let identity = machine.labels.get(labels::CLUSTER)?;
        if !operator.view().has_identity(identity) {
            by_identity.entry(identity).or_default().push(machine.name.as_str());
        }
    }
    let groups = by_identity.into_iter().take(MOST_NAMED).map(|(identity, names)| {
        let more = if names.len() > MOST_NAMED { ", ..." } else { "" };
        let named = names[..names.len().min(MOST_NAMED)].join(", ");
        format!("{identity} has {} ({named}{more})", names.len())
    });
    let groups = Vec::from_iter(groups).join("; ");
    (!groups.is_empty()).then(|| {
        format!(
            "machines of unknown identities bill in this account, and are left alone: {groups}. If one is \
             a lost cluster's, a GeassCluster with that spec.identity reaches them"
        )
    })
}
