//! The one listing that serves all of a connection's pools and nodes.

pub(crate) mod interruptions;
mod orphans;
mod others;

use std::collections::{BTreeMap, BTreeSet, HashMap};

use geass_machines::Cloud as _;
use geass_model::{Error, ErrorKind, ListRequest, Machine, Name, State};
use geass_resources::{CloudStatus, NodePhase, Timeouts};
use kube::ResourceExt;
use tokio::time::Instant;

use crate::cache::{View, connections_of_pool};
use crate::cloud::{Cloud, MachineListing, Unowned};
use crate::operator::Outcome;
use crate::queue::Key;
use crate::{Operator, locked};

/// A listing that forgets everything must not set off a request for every node.
const MOST_RECHECKS: usize = 20;
/// With more, the time between two listings grows, so that their requests in an hour do not.
const MACHINES_AT_FULL_PACE: f64 = 100.0;

#[derive(Default)]
struct Scope {
    /// The regions to list, by cluster identity.
    regions: BTreeMap<Name, BTreeSet<String>>,
    /// Those in which the pools have made machines. A failure elsewhere strands nothing.
    used: BTreeSet<Option<String>>,
    /// Where the connection's status says that machines were seen.
    remembered: Vec<(Name, Option<String>)>,
    size_regions: BTreeSet<Option<String>>,
    emptied_pools: BTreeSet<String>,
}

impl Scope {
    fn of(view: &View, cloud: &Cloud, earlier: &MachineListing) -> Self {
        let mut scope = Self::default();
        let identity = |cluster: &str| {
            view.clusters.get(cluster)?.spec.identity.as_ref()?.parse::<Name>().ok()
        };
        let remembered = view.connections.get(&cloud.name).and_then(|it| it.status.as_ref());
        for place in remembered.iter().flat_map(|status| &status.places) {
            scope.add(&place.cluster, place.region.clone());
            scope.remembered.push((place.cluster.clone(), place.region.clone()));
        }
        earlier.inhabited.iter().for_each(|(cluster, region)| scope.add(cluster, region.clone()));
        let mut look = |cluster: &str, region: Option<&str>, always: bool| {
            let Ok(region) = cloud.region(region) else { return };
            if always || earlier.listed_in.get(&region) != Some(&view.epoch) {
                identity(cluster).iter().for_each(|identity| scope.add(identity, region.clone()));
            }
        };
        let is_idle = view.users_of(&cloud.name).is_empty();
        view.clusters.keys().for_each(|cluster| look(cluster, None, is_idle));
        for member in view.members_on(&cloud.name).filter(|member| member.machine().is_none()) {
            let region = member.spec.cloud.as_ref().and_then(|spec| spec.region.as_deref());
            look(&member.spec.cluster_ref.name, region, false);
        }
        let mut size_regions = BTreeSet::new();
        for pool in view.pools.values() {
            for machine in
                pool.spec.machines().into_iter().filter(|it| it.connection_ref == cloud.name)
            {
                let is_first = !pool.spec.chooses() && machine.region == pool.spec.region;
                look(&pool.spec.cluster, machine.region.as_deref(), is_first);
                size_regions.insert(machine.region);
            }
        }
        scope.size_regions = size_regions;
        for machine in view.members_on(&cloud.name).filter_map(|member| member.machine()) {
            if machine.written {
                scope.add(&machine.cluster, machine.region.clone());
            }
        }
        let pools = view.pools.values();
        for pool in pools.filter(|pool| connections_of_pool(pool).contains(cloud.name.as_str())) {
            let places = pool.status.iter().flat_map(|status| &status.places);
            for place in places.filter(|place| place.connection_ref == cloud.name) {
                scope.add(&place.cluster, place.region.clone());
                scope.used.insert(place.region.clone());
            }
            let name = pool.name_any();
            if pool.is_deleted() && view.members.values().all(|it| it.pool() != Some(&name)) {
                scope.emptied_pools.insert(name);
            }
        }
        scope
    }

    /// A cloud that was left to choose is asked for no region.
    fn place_of(&self, cluster: &Name, machine: &Machine) -> (Name, Option<String>) {
        let asked = self.regions.get(cluster).and_then(|regions| regions.get(&machine.region));
        (cluster.clone(), asked.cloned())
    }

    fn add(&mut self, cluster: &Name, region: Option<String>) {
        self.regions.entry(cluster.clone()).or_default().extend(region);
    }
}

pub(crate) async fn read_prices(
    operator: &Operator,
    name: &str,
    region: &Option<String>,
) -> Outcome {
    if let Ok(cloud) = operator.cloud(name) {
        cloud.refresh_prices(region.clone()).await;
        operator.queue.wake(Key::Pools);
    }
    Ok(None)
}

pub(crate) async fn reconcile(operator: &Operator, name: &str) -> Outcome {
    let Ok(cloud) = operator.cloud(name) else {
        locked(&operator.listings).remove(name);
        return Ok(None);
    };
    let started = Instant::now();
    let earlier = locked(&operator.listings).get(name).cloned().unwrap_or_default();
    let (scope, epoch) = {
        let view = operator.view();
        (Scope::of(&view, &cloud, &earlier), view.epoch)
    };
    for region in &scope.size_regions {
        cloud.refresh_sizes(region.clone()).await;
        if cloud.lacks_prices(region.as_deref()) {
            operator.queue.wake(Key::Prices(name.to_owned(), region.clone()));
        }
    }
    operator.queue.wake(Key::Pools);

    if !interruptions::watched(operator, &cloud).is_empty() {
        operator.queue.wake(Key::Interruptions(name.to_owned()));
    }
    let (mut listed, mut failures) = (Vec::new(), Vec::new());
    for (cluster, regions) in &scope.regions {
        let machines = list_what_answers(&cloud, cluster, regions, &mut failures).await;
        listed.extend(machines.into_iter().map(|machine| (cluster.clone(), machine)));
    }
    let unlisted: BTreeSet<_> = failures.iter().map(|(region, _)| region.clone()).collect();
    flag_changed_machines(operator, &cloud, &listed, &unlisted);

    let ids_for_survey = others::is_due(operator, earlier.survey.as_ref()).then(|| {
        let view = operator.view();
        let ours = listed.iter().filter(|(cluster, _)| view.has_identity(cluster.as_str()));
        ours.map(|(_, machine)| machine.id.clone()).collect()
    });
    let mut inhabited: BTreeSet<_> = listed.iter().map(|(id, it)| scope.place_of(id, it)).collect();
    // Every node is asked, since two connections may lead to one account.
    let members = operator.view().members.all();
    let owners = orphans::Owners::of(members.iter().map(AsRef::as_ref));
    let (mut unowned, mut unrecorded) = (BTreeMap::new(), BTreeMap::new());
    for (cluster, machine) in listed.into_iter().filter(|(_, it)| !cloud.is_known_gone(&it.id)) {
        let (cluster, region) = scope.place_of(&cluster, &machine);
        let (since, is_inherited) = match earlier.unowned.get(&machine.id) {
            Some(known) => (known.since, known.is_inherited),
            None => (operator.now(), earlier.listed_in.get(&region) != Some(&epoch)),
        };
        let found =
            Unowned { machine, connection: name.to_owned(), cluster, region, since, is_inherited };
        if !owners.own(&found.machine) {
            unowned.insert(found.machine.id.clone(), found);
        } else if owners.lack_record_of(&found.machine)
            && (found.is_alive() || !unrecorded.contains_key(&found.machine.name))
        {
            unrecorded.insert(found.machine.name.clone(), found);
        }
    }
    let mut listed_in = earlier.listed_in.clone();
    let regions = scope.regions.values().flatten().cloned().map(Some).chain([None]);
    // A region that the account may not use, beside others that it may, has none of its machines.
    let is_unknown = |region: &Option<String>| {
        failures.iter().any(|(failed, error)| {
            failed == region
                && error.kind != ErrorKind::Invalid
                && (error.kind.is_temporary() || unlisted.contains(&None))
        })
    };
    listed_in.extend(regions.filter(|it| !is_unknown(it)).map(|region| (region, epoch)));
    if !failures.is_empty() {
        // Not having been listed is not being gone.
        let still = earlier.unowned.into_iter().filter(|(_, it)| !owners.own(&it.machine));
        unowned = still.chain(unowned).collect();
        unrecorded = earlier.unrecorded.into_iter().chain(unrecorded).collect();
        inhabited.extend(earlier.inhabited.iter().cloned());
        inhabited.extend(scope.remembered);
    }
    let listing = MachineListing {
        strays: orphans::describe_strays(operator, &unowned),
        inhabited,
        unowned,
        unrecorded,
        listed_in,
        survey: earlier.survey.clone(),

        failure: failures.first().map(|(_, error)| error.message.clone()),
        emptied_pools: if unlisted.is_disjoint(&scope.used) {
            scope.emptied_pools
        } else {
            BTreeSet::new()
        },
    };
    locked(&operator.listings).insert(name.to_owned(), listing.clone());
    operator.queue.wake(Key::Pools);
    let waiting =
        members.iter().filter(|it| it.phase() == NodePhase::Pending && it.machine().is_none());
    if listing.listed_in != earlier.listed_in {
        waiting.for_each(|member| operator.queue.wake(Key::Node(member.name_any())));
    }
    if listing.strays != earlier.strays || listing.inhabited != earlier.inhabited {
        operator.queue.wake(Key::Connection(name.to_owned()));
    }
    if failures.is_empty() {
        orphans::delete_by_policy(operator, &cloud, &listing).await?;
        if let Some(ids) = ids_for_survey
            && let Some(survey) = others::survey(operator, &cloud, &scope.regions, &ids).await
        {
            locked(&operator.listings)
                .entry(name.to_owned())
                .and_modify(|it| it.survey = Some(survey));
            operator.queue.wake(Key::Connection(name.to_owned()));
        }
    }
    let asked_to_wait = failures.iter().filter_map(|(_, error)| error.retry_after).max();
    let is_idle = listing.inhabited.is_empty() && operator.view().users_of(name).is_empty();
    // A node that goes down has its own machine read, so a long listing need not be frequent.
    let machines = operator.view().members_on(name).count();
    let stretch = (machines as f64 / MACHINES_AT_FULL_PACE).max(1.0);
    let Timeouts { listing: usual, idle_listing, .. } = operator.timeouts;
    let every = if is_idle { idle_listing } else { usual.mul_f64(stretch).min(idle_listing) };
    let rest = every.checked_sub(started.elapsed()).unwrap_or(every / 5);
    Ok(Some(rest.max(asked_to_wait.unwrap_or_default())))
}

/// One region that is down, or misspelt, must not hide the machines of the others.
async fn list_what_answers(
    cloud: &Cloud,
    cluster: &Name,
    regions: &BTreeSet<String>,
    failures: &mut Vec<(Option<String>, Error)>,
) -> Vec<Machine> {
    let list = async |regions: Vec<String>| {
        let mut request = ListRequest::new(cluster.clone());
        (request.regions, request.details) = (regions, false);
        cloud.list(&request).await
    };
    let error = match list(regions.iter().cloned().collect()).await {
        Ok(machines) => return machines,
        Err(error) => error,
    };
    if regions.len() < 2 || error.kind == ErrorKind::Throttled {
        let regions = regions.iter().cloned().map(Some).chain([None]);
        failures.extend(regions.map(|region| (region, error.clone())));
        return Vec::new();
    }
    // AWS refuses good credentials in a region that the account may not use.
    let (mut machines, before) = (Vec::new(), failures.len());
    for region in regions {
        match list(vec![region.clone()]).await {
            Ok(found) => machines.extend(found),
            Err(error) => failures.push((Some(region.clone()), error)),
        }
    }
    if failures.len() - before == regions.len() {
        failures.push((None, error));
    }
    machines
}

/// Has each node whose machine is missing or changed ask the cloud itself.
fn flag_changed_machines(
    operator: &Operator,
    cloud: &Cloud,
    listed: &[(Name, Machine)],
    unlisted: &BTreeSet<Option<String>>,
) {
    let by_id: HashMap<_, _> = listed.iter().map(|(_, it)| (it.id.as_str(), it)).collect();
    let view = operator.view();
    let settled = view.members_on(&cloud.name).filter(|member| {
        let runs = member.machine().is_some_and(|it| it.state == Some(State::Running));
        let awaits_ssh = member.phase() == NodePhase::Creating && runs;
        (awaits_ssh || matches!(member.phase(), NodePhase::Joining | NodePhase::Ready))
            && !member.is_deleted()
    });
    let changed = settled.filter(|member| {
        member.machine().is_some_and(|record| {
            let shown = record.instance_id.as_deref().and_then(|id| by_id.get(id).copied());
            !unlisted.contains(&record.region) && differs(record, shown)
        })
    });
    let mut changed: Vec<_> = changed.map(|member| member.name_any()).collect();
    changed.sort_by_key(|name| view.nodes.get(name).is_some_and(|node| node.ready));
    for name in changed.into_iter().take(MOST_RECHECKS) {
        operator.set_recheck_flag(&name);
        operator.queue.wake(Key::Node(name));
    }
}

fn differs(record: &CloudStatus, shown: Option<&Machine>) -> bool {
    let Some(shown) = shown else { return record.state != Some(State::Gone) };
    // A listing without details may know neither the power state nor the address.
    let state_changed = match shown.state {
        State::Pending => record.state == Some(State::Gone),
        state => record.state != Some(state),
    };
    state_changed || shown.public_ipv4.is_some_and(|it| record.public_ipv4 != Some(it.to_string()))
}
