//! What real packets show.

use std::sync::Arc;

use geass_test_cluster::{Machine, RealNodes, Shell, TestCluster, wait_for, wait_until};

use super::set_up::{Member, Pool};

pub const VXLAN: u16 = 8472;
pub const WIREGUARD: u16 = 51820;
pub const KUBELET: u16 = 10250;

/// The pod of `from` gets the page of the pod of `to`, directly and through its Service. This takes
/// `kubectl exec` and `kubectl logs`.
pub fn assert_pod_reaches(cluster: &TestCluster, from: &Member, to: &Member) {
    for address in [&to.pod_address, &to.service] {
        let fetch = format!(
            "for try in 1 2 3 4; do timeout 3 wget -qO- http://{address}:8080/ || exit; done"
        );
        wait_until(&format!("{} to answer {} at {address}", to.pod, from.pod), || {
            let pages = cluster.api.kubectl(&["exec", &from.pod, "--", "sh", "-c", &fetch], "");
            pages.is_ok_and(|pages| pages.lines().any(|page| page == to.pod))
        });
    }
    let caller = format!("{}]", from.pod_address);
    wait_until(&format!("the log of {} to show {caller}", to.pod), || {
        cluster.api.kubectl(&["logs", &to.pod], "").unwrap().contains(&caller)
    });
}

/// Of a pool of two nodes.
pub fn assert_pods_reach_each_other(pool: &Pool) -> Vec<Member> {
    let members = pool.members();
    assert_pod_reaches(pool.cluster, &members[0], &members[1]);
    assert_pod_reaches(pool.cluster, &members[1], &members[0]);
    members
}

/// Whether a TCP connection comes about. A refusal counts as none.
pub fn connects(from: &Shell, address: &str, port: u16) -> bool {
    from.try_run(&format!("timeout 2 bash -c 'exec 3<>/dev/tcp/{address}/{port}'")).is_ok()
}

pub fn wait_until_it_connects(from: &Shell, address: &str, port: u16) {
    wait_until(&format!("a connection to {address}:{port}"), || connects(from, address, port));
}

/// Who sends datagrams, and to which address and port of a machine.
pub type Datagrams<'a> = (&'a Shell, &'a str, u16);

/// A counter behind all of the machine's own rules tells the two kinds apart by their length.
/// Those of `admitted` are sent last, so once they are there the others have had their chance.
pub fn assert_only_one_arrives(machine: &Machine, refused: Datagrams, admitted: Datagrams) {
    machine.run(
        "nft 'table ip test {
            chain arrivals { type filter hook input priority 300; udp length 9 counter; udp length 10 counter; }
        }'",
    );
    let counts = wait_for(&format!("a datagram to {}:{}", admitted.1, admitted.2), || {
        for ((from, address, port), payload) in [(refused, "a"), (admitted, "ab")] {
            from.run(&format!("bash -c 'printf {payload} >/dev/udp/{address}/{port}'"));
        }
        let listing = machine.run("nft list table ip test");
        let counts = listing.split("packets ").skip(1).map(|rest| !rest.starts_with("0 "));
        Some(Vec::from_iter(counts)).filter(|arrived| arrived[1])
    });
    machine.run("nft delete table ip test");
    assert!(!counts[0], "a datagram reached {}:{}", refused.1, refused.2);
}

/// Somebody else's machine at the pool's cloud, and on the private network of its nodes.
pub fn stranger(nodes: &RealNodes, pool: &Pool, member: &Member) -> Arc<Machine> {
    let beside = |address: &str| format!("{}.252", address.rsplit_once('.').unwrap().0);
    let private = member.private.as_deref().map(beside);
    let stranger = nodes.stranger(&pool.cloud, &beside(&member.public), private.as_deref());
    for address in [&stranger.address].into_iter().chain(&private) {
        wait_until_it_connects(&member.machine.shell, address, 22);
    }
    stranger
}

/// At each of the members' addresses. The control plane gets through to the kubelet and to the
/// overlay's port, at the address that `used` picks.
pub fn assert_stranger_is_kept_out(
    nodes: &RealNodes,
    pool: &Pool,
    members: &[Member],
    overlay: u16,
    used: fn(&Member) -> &str,
) {
    let stranger = stranger(nodes, pool, &members[0]);
    for member in members {
        wait_until_it_connects(&nodes.control_plane, used(member), KUBELET);
        for address in [&member.public].into_iter().chain(&member.private) {
            let is_open = connects(&stranger.shell, address, KUBELET);
            assert!(!is_open, "a stranger reaches the kubelet of {} at {address}", member.name);
            let admitted = (&nodes.control_plane, used(member), overlay);
            assert_only_one_arrives(&member.machine, (&stranger.shell, address, VXLAN), admitted);
        }
    }
}

/// As metrics-server does.
pub fn assert_members_reach_kubelets(members: &[Member], used: fn(&Member) -> &str) {
    for (from, to) in [(0, 1), (1, 0)] {
        wait_until_it_connects(&members[from].machine.shell, used(&members[to]), KUBELET);
    }
}

pub fn public(member: &Member) -> &str {
    &member.public
}

pub fn private(member: &Member) -> &str {
    member.private.as_deref().unwrap()
}
