//! The packet rules that machines get at first boot, judged by real packets.

mod machine;

use geass_model::CreateRequest;
use geass_model::cloud_init::{FirstBoot, with_first_boot_commands};
use geass_model::manifest::UserData;

use self::machine::{Machine, Place};
use crate::built_in;

const PUBLIC: Place = ("machine", "203.0.113.1");
const PUBLIC_V6: Place = ("machine", "2001:db8::1");
const PRIVATE: Place = ("machine", "10.0.0.1");
const POD: Place = ("pod", "10.42.0.2");
const NODE_PORT: Place = ("pod", PUBLIC.1);
const CONTROL_PLANE: Place = ("outside", "203.0.113.10");
const CONTROL_PLANE_V6: Place = ("outside", "2001:db8::10");
const SERVICE: Place = ("outside", "10.43.0.1");
const STRANGER: Place = ("outside", "203.0.113.99");
const STRANGER_V6: Place = ("outside", "2001:db8::99");
/// A stranger who forges a private source.
const FORGER: Place = ("outside", "192.168.0.9");
const NEIGHBOUR: Place = ("outside", "10.0.0.2");

/// As Oracle's Ubuntu images have it, in short.
const ORACLE_IMAGE: &str = "touch /etc/iptables/rules.v6
cat >/etc/iptables/rules.v4 <<END
*filter
:InstanceServices - [0:0]
-A INPUT -m state --state RELATED,ESTABLISHED -j ACCEPT
-A INPUT -p icmp -j ACCEPT
-A INPUT -i lo -j ACCEPT
-A INPUT -p tcp -m state --state NEW -m tcp --dport 22 -j ACCEPT
-A INPUT -j REJECT --reject-with icmp-host-prohibited
-A FORWARD -j REJECT --reject-with icmp-host-prohibited
-A OUTPUT -d 169.254.0.0/16 -j InstanceServices
-A InstanceServices -d 169.254.0.0/16 -p tcp -j REJECT --reject-with tcp-reset
COMMIT
END";

fn commands(driver: &str, control_plane: &[&str], change: fn(&mut CreateRequest)) -> UserData {
    let mut request = CreateRequest::new("web".parse().unwrap(), "prod".parse().unwrap(), "small");
    request.control_plane_cidrs = control_plane.iter().map(|it| it.parse().unwrap()).collect();
    change(&mut request);
    built_in(driver).manifest().user_data_for(&request)
}

fn boot() -> FirstBoot {
    FirstBoot::new("web".parse().unwrap())
}

#[test]
fn at_ovhcloud_only_the_control_plane_and_the_private_network_get_in() {
    let Some(mut machine) = Machine::new() else { return };
    let commands = commands("ovhcloud", &[CONTROL_PLANE.1, CONTROL_PLANE_V6.1], |_| {});
    machine.at_each_boot(&boot().render(&commands), |machine| {
        machine.assert_passes(CONTROL_PLANE, PUBLIC, &["tcp 22", "tcp 10250"]);
        machine.assert_passes(CONTROL_PLANE_V6, PUBLIC_V6, &["tcp 10250"]);
        machine.assert_passes(NEIGHBOUR, PRIVATE, &["tcp 22", "tcp 10250", "udp 8472"]);
        machine.assert_passes(POD, PUBLIC, &["tcp 10250"]);
        for from in [PUBLIC, POD] {
            machine.assert_passes(from, STRANGER, &["tcp 443", "udp 53"]);
        }
        machine.assert_dropped(STRANGER, PUBLIC, &["tcp 22", "tcp 10250", "udp 8472", "udp 51820"]);
        machine.assert_dropped(STRANGER_V6, PUBLIC_V6, &["tcp 22", "udp 8472"]);
        machine.assert_dropped(STRANGER, NODE_PORT, &["tcp 30080"]);
        machine.assert_dropped(FORGER, PUBLIC, &["udp 8472"]);
        machine
            .run("test -e /etc/systemd/system/k3s-agent.service.requires/geass-nftables.service");
    });
}

/// It also shows that what the test above finds dropped would otherwise arrive.
#[test]
fn at_ovhcloud_the_user_can_take_over_the_firewall() {
    let Some(mut machine) = Machine::new() else { return };
    let commands = commands("ovhcloud", &[CONTROL_PLANE.1], |request| {
        request.settings.insert("skipFirewall".into(), "true".into());
    });
    machine.at_each_boot(&boot().render(&commands), |machine| {
        for (from, to) in [(STRANGER, PUBLIC), (FORGER, PUBLIC), (STRANGER_V6, PUBLIC_V6)] {
            machine.assert_passes(from, to, &["udp 8472"]);
        }
        machine.assert_passes(STRANGER, NODE_PORT, &["tcp 30080"]);
    });
}

#[test]
fn ssh_stays_open_when_no_known_address_of_the_control_plane_could_reach_it() {
    for known in [&[][..], &["192.168.1.5", "100.64.0.5", CONTROL_PLANE_V6.1]] {
        let Some(mut machine) = Machine::new() else { return };
        machine.at_each_boot(&boot().render(&commands("ovhcloud", known, |_| {})), |machine| {
            machine.assert_passes(STRANGER, PUBLIC, &["tcp 22"]);
            machine.assert_dropped(STRANGER, PUBLIC, &["tcp 10250"]);
        });
    }
}

#[test]
fn user_data_that_a_caller_wrote_gets_the_rules_and_still_runs() {
    let commands = commands("ovhcloud", &[CONTROL_PLANE.1], |request| request.multi_site = true);
    let script = "#!/bin/sh\ntouch /etc/theirs\n";
    let multipart = boot().render_with(&UserData::default(), script).unwrap();
    let archive = "#cloud-config-archive\n- \"#!/bin/sh\\ntouch /etc/theirs\"\n";
    for theirs in ["#cloud-config\nruncmd: [touch /etc/theirs]", script, &multipart, archive] {
        let Some(mut machine) = Machine::new() else { return };
        machine.at_each_boot(&with_first_boot_commands(&commands, theirs).unwrap(), |machine| {
            machine.run("test -e /etc/theirs");
            machine.assert_passes(CONTROL_PLANE, PUBLIC, &["tcp 22"]);
            machine.assert_passes(STRANGER, PUBLIC, &["udp 51820"]);
            machine.assert_dropped(STRANGER, PUBLIC, &["tcp 22", "udp 8472"]);
        });
    }
}

#[test]
fn at_oracle_the_machines_filter_replaces_the_images_rules() {
    let Some(mut machine) = Machine::new() else { return };
    machine.run(ORACLE_IMAGE);
    machine.run("power_on; start_k3s");
    machine.assert_passes(STRANGER, PUBLIC, &["tcp 22"]);
    machine.assert_dropped(CONTROL_PLANE, PUBLIC, &["tcp 10250"]);
    machine.assert_dropped(POD, STRANGER, &["tcp 443"]);
    let services = machine.run("machine iptables -S | grep InstanceServices");
    let commands = commands("oci", &[CONTROL_PLANE.1], |request| request.multi_site = true);
    machine.at_each_boot(&boot().render(&commands), |machine| {
        machine.assert_passes(CONTROL_PLANE, PUBLIC, &["tcp 22", "tcp 10250"]);
        machine.assert_passes(STRANGER, PUBLIC, &["udp 51820"]);
        machine.assert_passes(POD, STRANGER, &["tcp 443", "udp 53"]);
        machine.assert_passes(POD, PRIVATE, &["tcp 9100"]);
        machine.assert_dropped(STRANGER, PUBLIC, &["tcp 22", "tcp 10250", "udp 8472"]);
        assert_eq!(machine.run("machine iptables -S | grep InstanceServices"), services);
    });
}

#[test]
fn at_oracle_the_images_rules_block_no_port_of_the_users_own_firewall() {
    let Some(mut machine) = Machine::new() else { return };
    machine.run(ORACLE_IMAGE);
    let commands = commands("oci", &[], |request| {
        request.settings.insert("subnetId".into(), "ocid1.subnet.oc1..a".into());
        request.settings.insert("skipFirewall".into(), "true".into());
    });
    machine.at_each_boot(&boot().render(&commands), |machine| {
        machine.assert_passes(STRANGER, PUBLIC, &["tcp 443", "tcp 9100", "udp 8472"]);
    });
}

#[test]
fn at_upcloud_connections_leave_from_ports_that_get_answers_and_strangers_stay_out() {
    let Some(mut machine) = Machine::new() else { return };
    let are_answered = |ports: Vec<u16>| ports.iter().all(|port| (32768..=60999).contains(port));
    machine.run("power_on; start_k3s");
    assert!(!are_answered(machine.source_ports(POD, STRANGER, "tcp 443")));
    machine.at_each_boot(&boot().render(&commands("upcloud", &[], |_| {})), |machine| {
        for (from, to) in [(POD, STRANGER), (POD, NEIGHBOUR), (PUBLIC, STRANGER), (PUBLIC, SERVICE)]
        {
            assert!(are_answered(machine.source_ports(from, to, "tcp 443")), "{from:?} {to:?}");
        }
        for from in [POD, PUBLIC] {
            assert!(are_answered(machine.source_ports(from, STRANGER, "udp 53")), "{from:?}");
        }
        // These are the cloud's firewall's to judge.
        machine.assert_passes(
            STRANGER,
            PUBLIC,
            &["tcp 22", "tcp 443", "udp 51820", "udp 51821", "udp 51871"],
        );
        machine.assert_dropped(STRANGER, PUBLIC, &["tcp 40000", "udp 40000", "udp 51822"]);
    });
}
