//! What the cloud is asked for.

use std::collections::BTreeMap;

use geass_model::cloud_init::{FirstBoot, HostKey};
use geass_model::manifest::Ability;
use geass_model::{CreateRequest, Manifest, Name};
use geass_resources::{AddressType, CloudSpec, GeassCluster, OpenPort, place_labels, size_labels};

use super::context::{Context, Halt, Result};
use super::settings;
use crate::cloud::Cloud;
use crate::cluster;
use crate::cluster::overlay::WIREGUARD_PORT;
use crate::network::{self, Site};
use crate::ssh::KeyPair;

/// With its region and settings fixed, so that a later default cannot change a repeat. What can be known
/// to keep the machine from becoming a node ends the pass here.
pub(super) async fn make(
    cx: &Context<'_>,
    cloud: &Cloud,
    cluster: &GeassCluster,
    spec: &CloudSpec,
    login: String,
    host_key: &KeyPair,
) -> Result<CreateRequest> {
    let (operator, manifest) = (cx.operator, cloud.connection.manifest());
    cx.node
        .check()
        .and_then(|()| cluster::check_options(cluster, &cx.node.spec.options))
        .map_err(Halt::Fail)?;
    let spec = &CloudSpec {
        ports: cx.pool().map_or_else(|| spec.ports.clone(), |it| it.spec.ports.clone()),
        ..spec.clone()
    };
    let members = network::most_members(&operator.view());
    network::check_network(cluster, manifest, spec, members).map_err(|it| cx.hold(it.message))?;
    let registries =
        settings::registries(operator, cx.node.spec.options.registries_secret_ref.as_ref()).await?;
    registries.map_err(|why| cx.hold(why))?;
    let own = operator.users_file(spec.user_data_secret_ref.as_ref(), "user-data").await?;
    let own = own.map_err(|why| cx.hold(why))?;

    let site = Site::of_machine(spec, OpenPort::rules(&spec.ports).map_err(|why| cx.hold(why))?);
    let rules =
        cluster.overlay().map(|overlay| site.first_rules(cluster, overlay)).unwrap_or_default();
    let build = || {
        let identity: Name = cluster.spec.identity.as_deref().unwrap_or_default().parse()?;
        let mut request = CreateRequest::new(cx.name.parse()?, identity, &spec.size);
        request.pool = cx.node.pool().map(str::parse).transpose()?;
        request.region.clone_from(&spec.region);
        request.image.clone_from(&spec.image);
        request.settings.clone_from(&spec.settings);
        request.spot = spec.spot;
        request.private_address = spec.address_type == AddressType::Private;
        // A driver without named firewalls goes by these two.
        request.multi_site =
            cluster.overlay().is_some_and(|it| it.encrypted && it.port == Some(WIREGUARD_PORT));
        request.control_plane_cidrs = network::control_plane_networks(cluster);

        let filter = manifest.node_filter(&spec.settings, request.private_address);
        let first_boot = manifest.user_data_with(filter, &rules, request.private_address);
        request.firewall = Some(network::firewall_for(&cx.node, rules.clone()));
        let mut boot = FirstBoot::new(request.name.clone());
        boot.authorized_keys = vec![login];
        boot.host_key = Some(HostKey::new(&host_key.private, &host_key.public));
        request.user_data = match &own {
            Some(own) => boot.render_with(&first_boot, own).map_err(|why| {
                geass_model::Error::invalid(format!("cannot use the user data: {why}"))
            })?,
            None => boot.render(&first_boot),
        };
        request.authorized_keys = boot.authorized_keys;
        manifest.check_create(&request, cloud.connection.default_region())
    };
    build().map_err(|error| Halt::Fail(error.message))
}

/// The labels that tell pods what and where a machine is.
pub(crate) fn machine_labels(
    manifest: &Manifest,
    region: Option<&str>,
    size: &str,
    spot: bool,
) -> BTreeMap<String, String> {
    let is_spot = spot && manifest.can(Ability::Spot);
    place_labels(Some(manifest), region).into_iter().chain(size_labels(size, is_spot)).collect()
}
