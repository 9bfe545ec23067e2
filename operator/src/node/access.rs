//! The opening for one machine in the control plane's firewall.

use geass_machines::Cloud as _;
use geass_model::firewall::PortRange;
use geass_model::manifest::Ability;
use geass_model::{AccessRequest, ErrorKind, Port, Protocol};
use geass_resources::{Access, GeassCluster};
use kube::ResourceExt;
use tokio::time::Instant;

use super::context::{Context, Halt, Result};
use super::time_limit;
use crate::cluster::overlay::WIREGUARD_PORT;
use crate::cluster::{server_ports, server_url};

const OPENING: &str = "opening the control plane's firewall for the machine";

fn request(access: &Access) -> geass_model::Result<AccessRequest> {
    let mut ports = vec![Port { protocol: Protocol::Tcp, number: access.api_port }];
    ports
        .extend(access.overlay.then_some(Port { protocol: Protocol::Udp, number: WIREGUARD_PORT }));
    ports.extend(
        access.other_ports.iter().map(|it| Port { protocol: it.protocol, number: it.first }),
    );
    let mut request = AccessRequest::new(&access.target, access.address.parse()?, ports);
    request.region.clone_from(&access.region);
    Ok(request)
}

/// What can be known to fail is found before a machine is paid for.
pub(super) fn check_can_open(cx: &Context<'_>, cluster: &GeassCluster) -> Result {
    let Some(firewall) = &cluster.spec.network.control_plane_firewall else { return Ok(()) };
    let name = &firewall.connection_ref;
    let connection = cx.operator.view().connections.get(name).cloned();
    let usable = connection.ok_or(format!("connection {name} does not exist"));
    let usable = usable.and_then(|connection| connection.check_for_machines());
    usable.map_err(|why| Halt::Fail(format!("{OPENING}: {why}")))?;
    let cloud = cx.operator.cloud(name).map_err(|why| cx.hold(format!("{OPENING}: {why}")))?;
    if cloud.connection.manifest().can(Ability::ControlPlaneFirewall) {
        return Ok(());
    }
    Err(Halt::Fail(
        "the provider of the control plane's firewall connection cannot change firewalls: open \
             the control plane's ports by hand, or remove controlPlaneFirewall from the cluster"
            .to_owned(),
    ))
}

pub(super) async fn open(cx: &mut Context<'_>, cluster: &GeassCluster) -> Result {
    let network = &cluster.spec.network;
    let (Some(firewall), Some(address)) = (&network.control_plane_firewall, cx.address()) else {
        return Ok(());
    };
    let url = server_url(cluster, cx.private_address().is_some()).map_err(|why| cx.hold(why))?;
    let (api_port, second_port) = server_ports(cluster, &url);
    let overlay = cluster.overlay().cloned().unwrap_or_default();
    let may_tunnel =
        overlay.encrypted || network.allow_unencrypted || cx.private_address().is_some();
    let tunnel = overlay.tunnel().filter(|it| may_tunnel && it.first != WIREGUARD_PORT);
    let wanted = Access {
        connection_ref: firewall.connection_ref.clone(),
        target: firewall.target.clone(),
        region: firewall.region.clone(),
        address: address.to_owned(),
        api_port,
        overlay: may_tunnel && overlay.port == Some(WIREGUARD_PORT),
        other_ports: second_port
            .map(PortRange::tcp)
            .into_iter()
            .chain(tunnel)
            .chain(overlay.member_ports)
            .collect(),
        opened: false,
    };
    let opened = Access { opened: true, ..wanted.clone() };
    match cx.machine()?.access.clone() {
        Some(known) if known == opened => return Ok(()),
        Some(known) if known != wanted => close(cx).await?,
        _ => {}
    }
    check_can_open(cx, cluster)?;
    cx.machine()?.access = Some(wanted.clone());
    cx.save().await?;

    let cloud = cx.operator.cloud(&wanted.connection_ref).map_err(|why| cx.hold(why))?;
    let open = async { cloud.connection.open_control_plane(&request(&wanted)?).await };
    let asked_at = Instant::now();
    match cloud.call("open-control-plane", open).await {
        Ok(()) => cx.machine()?.access = Some(opened),
        Err(error) if error.kind == ErrorKind::Throttled => {
            return Err(time_limit::hold_throttled(cx, asked_at, OPENING, &error));
        }
        Err(error) if error.kind.is_temporary() => {
            let wait = cx.poll().max(error.retry_after.unwrap_or_default());
            return Err(Halt::Wait(format!("{OPENING}: {error}"), wait));
        }
        Err(error) => return Err(Halt::Fail(format!("{OPENING}: {error}"))),
    }
    Ok(())
}

/// A machine that was stopped and started may have another address.
pub(super) async fn follow_address(cx: &mut Context<'_>) -> Result {
    if cx.machine()?.access.is_none() {
        return Ok(());
    }
    let opened = match cx.cluster().await {
        Ok(cluster) => open(cx, &cluster).await,
        Err(halt) => Err(halt),
    };
    opened.map_err(|halt| match halt {
        Halt::Fail(why) | Halt::Wait(why, _) | Halt::Hold(why, _) => {
            cx.operator.set_recheck_flag(&cx.name);
            Halt::Hold(why, cx.poll())
        }
        store => store,
    })
}

pub(super) async fn close(cx: &mut Context<'_>) -> Result {
    let Some(access) = cx.machine()?.access.clone() else { return Ok(()) };
    if !is_needed_by_another(cx, &access) {
        let closing = "closing the control plane's firewall";
        let cloud = cx.operator.cloud(&access.connection_ref);
        let cloud = cloud.map_err(|why| cx.hold(format!("{closing}: {why}")))?;
        let close = async { cloud.connection.close_control_plane(&request(&access)?).await };
        match cloud.call("close-control-plane", close).await {
            // The firewall does not exist; or it refused the opening, and refuses this too.
            Err(error) if error.kind == ErrorKind::Invalid => {}
            Err(error) if !access.opened && !error.kind.is_temporary() => {}
            Err(error) => {
                let wait = cx.poll().max(error.retry_after.unwrap_or_default());
                return Err(Halt::Hold(format!("{closing}: {error}"), wait));
            }
            Ok(()) => {}
        }
    }
    cx.machine()?.access = None;
    Ok(())
}

/// A cloud gives the address of a machine that is gone to the next one.
fn is_needed_by_another(cx: &Context<'_>, access: &Access) -> bool {
    cx.operator.view().members.values().any(|member| {
        let staying = member.machine().filter(|it| !it.releasing && member.name_any() != cx.name);
        let theirs = staying.and_then(|record| record.access.as_ref());
        theirs.is_some_and(|it| it.target == access.target && it.address == access.address)
    })
}
