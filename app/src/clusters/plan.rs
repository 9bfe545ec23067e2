//! What a new cluster would buy, and all that can be known to stop it before anything is bought.

use geass_host::Connection;
use geass_model::firewall::Firewall;
use geass_model::manifest::Ability;
use geass_model::{Arch, Cidr, Manifest, Size, unknown_name};
use geass_operator::check_network;
use geass_resources::{
    CloudSpec, ClusterStatus, Distribution, GeassCluster, OpenPort, Overlay, Plugin, Source,
    Storage,
};

use super::spec::{API, Spec};
use crate::catalogue::require_ability;
use crate::consent::{ClusterPlan, MonthlyCost};
use crate::machine_spec::MachineEdit;
use crate::offers::{Filter, HOURS_IN_A_MONTH, ListSizes};
use crate::pools::{PoolEdit, RequirementsEdit};
use crate::store::SavedConnection;
use crate::{App, Error, Operation, Result};

/// K3s's own minimum for a server, less what clouds round away.
const LEAST_MEMORY_MIB: u64 = 1900;
/// With room for etcd, the operator and K3s's own pods.
const USUAL_MEMORY_MIB: u64 = 3700;
/// The largest that the first pool buys by itself, so that its plan has a bound.
const MOST_VCPUS: u32 = 8;
const MOST_MEMORY_GIB: f64 = 32.0;

/// `arch` is that of the operator's program, where the servers are to get one.
pub(super) async fn make(
    app: &App,
    spec: &Spec,
    cloud: &Connection,
    arch: Option<Arch>,
) -> Result<ClusterPlan> {
    let manifest = cloud.manifest();
    check_connection(app, spec, cloud)?;
    check_networking(app, spec, manifest)?;
    manifest.check_settings(&spec.settings)?;
    let region = manifest.choose_region(spec.region.as_deref().or(cloud.default_region()))?;
    let (connection, filter) = (spec.connection.clone(), Filter::default());
    let listing = ListSizes { connection, region: region.clone(), filter, refresh: false };
    let sizes = listing.run(app).await?;

    let server = match (&spec.servers.existing, &spec.servers.size) {
        (Some(_), _) => None,
        (None, Some(id)) => Some(check_server(named(&sizes, id)?, arch)?),
        (None, None) => Some(cheapest_server(&sizes, arch.unwrap_or_default())?),
    };
    let is_priced = sizes.iter().any(|size| size.hourly_price.is_some());
    // Without prices there is nothing to choose by.
    let worker = match (&spec.pool.size, &server) {
        (Some(id), _) => Some(named(&sizes, id)?),
        (None, _) if is_priced => None,
        (None, Some(size)) => Some(size.clone()),
        (None, None) => Some(cheapest_server(&sizes, Arch::default())?),
    };
    if spec.pool.spot {
        require_ability(manifest, Ability::Spot, &["spot"])?;
    }
    let pool_size = worker.as_ref().map(|size| size.id.clone());
    let pool = pool(spec, pool_size.as_deref()).check_new(&spec.pool.name)?;
    let workers = worker.map_or_else(
        || sizes.iter().filter(|it| it.available && pool.requirements.admit(it)).cloned().collect(),
        |size| vec![size],
    );
    if workers.is_empty() {
        return Err(Error::invalid("no usual size for the pool is in stock; give its size"));
    }
    Ok(ClusterPlan {
        name: spec.name.to_string(),
        cloud: manifest.name.clone(),
        region,
        version: spec.version.clone(),
        servers: spec.servers.count,
        own_server: spec.servers.existing.as_ref().map(|it| it.address.clone()),
        open: spec.rules(&[]).iter().map(|rule| crate::machines::OpenPort(*rule).into()).collect(),
        pool: spec.pool.name.clone(),
        min_nodes: spec.pool.min,
        max_nodes: spec.pool.max,
        pool_size,
        monthly: monthly_cost(spec, server.as_ref(), &workers),
        server_size: server,
    })
}

/// Its nodes have no taint, so that ordinary pods run there.
pub(super) fn pool(spec: &Spec, size: Option<&str>) -> PoolEdit {
    let (region, image, settings) =
        (spec.region.clone(), spec.image.clone(), spec.settings.clone());
    let mut edit = PoolEdit {
        min: Some(spec.pool.min),
        max: Some(spec.pool.max),
        autoscale: Some(true),
        storage: Some(Storage::Allow),
        ..PoolEdit::default()
    };
    if let Some(size) = size {
        let (connection, size) = (Some(spec.connection.clone()), Some(size.to_owned()));
        edit.machine = MachineEdit { connection, size, region, image, settings, ..edit.machine };
    } else {
        let (connection_ref, regions) = (spec.connection.to_string(), Vec::from_iter(region));
        edit.sources =
            Some(vec![Source { connection_ref, regions, image, address_type: None, settings }]);
        edit.requirements = RequirementsEdit {
            max_vcpus: Some(MOST_VCPUS),
            max_memory: Some(MOST_MEMORY_GIB),
            max_gpus: Some(0),
            ..RequirementsEdit::default()
        };
    }
    edit.machine.spot = Some(spec.pool.spot);
    edit.machine.address_type = Some(spec.address_type);
    edit
}

/// The operator must be able to use its copy.
fn check_connection(app: &App, spec: &Spec, cloud: &Connection) -> Result<()> {
    let saved = app.home()?.connections().get(&spec.connection)?;
    SavedConnection { in_cluster: true, ..saved }.check_command()?;
    match cloud.fields().keys().find(|field| cloud.manifest().is_token_file(field)) {
        Some(field) => Err(Error::invalid(format!(
            "{field} of {} is a file of this computer, which the new cluster's operator cannot \
             read; use a connection that holds its key",
            spec.connection
        ))),
        None => Ok(()),
    }
}

/// Asks what the operator would ask before it buys for the pool.
fn check_networking(app: &App, spec: &Spec, manifest: &Manifest) -> Result<()> {
    let own = spec.servers.existing.as_ref();
    let address = own.and_then(|it| it.address.parse::<Cidr>().ok());
    if address.is_some_and(|it| it.is_private() != spec.is_private()) {
        return Err(Error::invalid(
            "the server's address and the cluster's `addressType` must be both public or both \
             private, or its nodes cannot reach it",
        )
        .fields(&["addressType"]));
    }
    let is_users = manifest.leaves_firewall_to_user(&spec.settings);
    if is_users || own.is_some() {
        app.warn(
            "Geass does not keep the firewall in front of the servers. Open 6443/tcp and 51820/udp \
             there, and keep 2379-2380/tcp and 10250/tcp to the servers themselves.",
        );
    }
    let overlay = Overlay {
        plugin: Some(Plugin::Flannel),
        encrypted: true,
        port: Some(51820),
        member_ports: vec![],
    };
    let mut cluster = GeassCluster::new(spec.name.as_str(), Default::default());
    cluster.status = Some(ClusterStatus {
        distribution: Some(Distribution::K3s),
        overlay: Some(overlay),
        ..ClusterStatus::default()
    });
    let api = OpenPort { port: API.to_string(), from: Vec::new() };
    let machine = CloudSpec {
        address_type: spec.address_type,
        settings: spec.settings.clone(),
        ports: Vec::from_iter((!is_users && own.is_none()).then_some(api)),
        ..CloudSpec::default()
    };
    check_network(&cluster, manifest, &machine, 0).map_err(|it| Error::invalid(it.message))?;
    // Each server has up to two addresses.
    let peers =
        (0..2 * spec.servers.count).map(|it| std::net::IpAddr::from([192, 0, 2, it]).into());
    let rules = spec.rules(&Vec::from_iter(peers));
    Ok(manifest.check_firewall(&Firewall { name: None, rules })?)
}

/// A service may list no size, and take any.
fn named(sizes: &[Size], id: &str) -> Result<Size> {
    match sizes.iter().find(|size| size.id.eq_ignore_ascii_case(id)) {
        Some(size) => Ok(size.clone()),
        None if sizes.is_empty() => {
            let mut size = Size::default();
            id.clone_into(&mut size.id);
            Ok(size)
        }
        None => Err(unknown_name("size", id, sizes.iter().map(|it| it.id.as_str())).into()),
    }
}

fn check_server(size: Size, arch: Option<Arch>) -> Result<Size> {
    let (id, is_described) = (&size.id, size.memory_mib > 0);
    if is_described && size.memory_mib < LEAST_MEMORY_MIB {
        return Err(Error::invalid(format!("{id} has less than the 2 GiB that a server needs")));
    }
    check_arch(id, &size.arch.to_string(), arch.filter(|_| is_described))?;
    Ok(size)
}

pub(super) fn check_arch(server: &str, own: &str, program: Option<Arch>) -> Result<()> {
    match program.filter(|it| it.to_string() != own) {
        Some(program) => Err(Error::invalid(format!(
            "{server} is {own}, and the operator's program is {program}; give `operatorBinary` or \
             `operatorImage` for {own}"
        ))
        .fields(&["operatorBinary", "operatorImage"])),
        None => Ok(()),
    }
}

fn cheapest_server(sizes: &[Size], arch: Arch) -> Result<Size> {
    let fits = |it: &&Size| {
        let is_roomy = it.vcpus >= 2 && it.memory_mib >= USUAL_MEMORY_MIB;
        is_roomy && it.available && !it.retiring && it.gpus == 0 && it.arch == arch
    };
    // The first of equals, which without prices is the smallest.
    let price = |size: &Size| size.full_hourly_price().unwrap_or(f64::INFINITY);
    let best = sizes.iter().filter(fits).min_by(|a, b| price(a).total_cmp(&price(b)));
    best.cloned().ok_or_else(|| {
        Error::invalid(format!("no {arch} size with 2 vCPUs and 4 GiB is in stock; give a size"))
    })
}

/// At on-demand list prices. `None` if one of them is not known.
fn monthly_cost(spec: &Spec, server: Option<&Size>, workers: &[Size]) -> Option<MonthlyCost> {
    let each = server.map_or(Some(0.0), Size::full_hourly_price)?;
    let servers = each * f64::from(spec.servers.count);
    // A pool that chooses buys arm64 only for pods that ask for it.
    let usual = workers.iter().filter(|it| it.arch == Arch::Amd64 || workers.len() == 1);
    let least = usual.filter_map(Size::full_hourly_price).reduce(f64::min)?;
    let most = workers.iter().filter_map(Size::full_hourly_price).reduce(f64::max)?;
    let with = |nodes: u32, each: f64| (servers + f64::from(nodes) * each) * HOURS_IN_A_MONTH;
    Some(MonthlyCost {
        at_first: with(spec.pool.min, least),
        at_most: with(spec.pool.max, most),
        currency: workers.iter().find_map(|it| it.currency.clone())?,
    })
}
