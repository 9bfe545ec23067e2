//! A K3s server that is set up for several sites, and pools with default settings.

use std::thread;

use geass_test_cluster::{Distribution, RealNodes};
use serde_json::json;

use super::checks::*;
use super::set_up::{Pool, with_operator};

/// More would not be faster on two cores.
const CLOUDS_AT_ONCE: usize = 3;

#[test]
fn pods_reach_each_other_at_every_cloud_and_across_clouds() {
    with_operator(Distribution::K3S_WIREGUARD, |nodes| {
        geass_sim::ids().chunks(CLOUDS_AT_ONCE).for_each(|ids| pools_work_at(nodes, ids));
    });
}

fn pools_work_at(nodes: &RealNodes, ids: &[&str]) {
    let add = |id: &&str| Pool::add(nodes, &nodes.cloud(id), id, 2, json!({}));
    let pools: Vec<_> = ids.iter().map(add).collect();
    let members = for_each(&pools, |pool| {
        let members = assert_pods_reach_each_other(pool);
        assert_stranger_is_kept_out(nodes, pool, &members, WIREGUARD, public);
        assert_members_reach_kubelets(&members, public);
        members
    });
    for (here, there) in members.iter().zip(members.iter().cycle().skip(1)) {
        assert_pod_reaches(&nodes.cluster, &here[0], &there[1]);
    }
    drop(members);
    for_each(&pools, Pool::delete_and_assert_nothing_is_left);
}

/// Side by side.
fn for_each<'a, T: Send>(pools: &[Pool<'a>], work: impl Fn(&Pool<'a>) -> T + Sync) -> Vec<T> {
    thread::scope(|scope| {
        let threads: Vec<_> = pools.iter().map(|pool| scope.spawn(|| work(pool))).collect();
        threads.into_iter().map(|thread| thread.join().unwrap()).collect()
    })
}
