//! What holds of every plan, on seeded random clusters.

use std::collections::BTreeMap;

use geass_planner::{Plan, PodCause};
use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::Index;
use proptest::strategy::ValueTree;
use proptest::test_runner::TestRunner;

use crate::seeded;
use crate::toy_cluster::*;
use crate::world::*;

const MOST_TASKS: usize = 30;

fn tasks() -> impl Strategy<Value = Vec<Task>> {
    any_tasks(1..MOST_TASKS)
}

fn cluster(tasks: Vec<Task>, most: [u32; 2], scaling: &str) -> ToyCluster {
    let pools = [measured_pool("a", most[0]), measured_pool("b", most[1])];
    ToyCluster {
        world: World::of(pools.map(|pool| pool.scaling(scaling))),
        tasks,
        ..ToyCluster::default()
    }
}

fn end_tasks(toy: &mut ToyCluster, ends: [bool; MOST_TASKS]) {
    let mut ends = ends.into_iter();
    toy.tasks.retain(|_| ends.next() == Some(false));
}

fn reorder<T>(items: &mut [T], swaps: &[Index]) {
    for (position, other) in (0..items.len()).zip(swaps) {
        items.swap(position, position + other.index(items.len() - position));
    }
}

#[test]
fn each_new_node_can_run_its_pods_and_no_pod_is_left_that_a_node_could_take() {
    proptest!(seeded(100), |(tasks in tasks(), most in [0..6_u32, 0..6_u32])| {
        let toy = cluster(tasks, most, "maxScaleUp: 50");
        let plans = toy.observe().plans_at(ahead(30));
        let (mut nodes, mut left) = (BTreeMap::<_, Vec<_>>::new(), Vec::new());
        for task in &toy.tasks {
            match plans[0].pod(&task.name) {
                PodCause::NewNode { pool, number } => {
                    nodes.entry((pool, number)).or_default().push(task)
                }
                _ => left.push(task),
            }
        }
        for ((pool, _), tasks) in &nodes {
            prop_assert!(can_share(pool, tasks));
            let takes = |task: &&Task| can_share(pool, &[tasks.clone(), vec![*task]].concat());
            prop_assert!(!left.iter().any(takes));
        }
        for (plan, most) in plans.iter().zip(most) {
            let used = nodes.keys().filter(|(pool, _)| *pool == plan.pool).count();
            prop_assert_eq!(plan.add as usize, used);
            let could_help = left.iter().any(|task| can_share(&plan.pool, &[task]));
            prop_assert!(plan.add == most || (plan.add < most && !could_help));
        }
    });
}

#[test]
fn later_passes_buy_nothing_more_for_the_same_pods() {
    proptest!(seeded(60), |(tasks in tasks(), most in 0..8_u32)| {
        let mut toy = cluster(tasks, [most, 30], "maxScaleUp: 50");
        toy.step(30);
        let bought = toy.bought;
        toy.step(30);
        prop_assert_eq!(toy.bought, bought);
    });
}

#[test]
fn the_order_of_the_snapshot_does_not_matter_and_nothing_happens_before_the_next_look() {
    let actions = |plans: Vec<Plan>| -> Vec<_> {
        plans.into_iter().map(|plan| (plan.add, plan.drain, plan.delete, plan.put_back)).collect()
    };
    proptest!(seeded(10), |(
        tasks in tasks(),
        pauses in vec(1..200_u64, 20),
        ends in any::<[bool; MOST_TASKS]>(),
        swaps in vec(any::<Index>(), 0..2 * MOST_TASKS),
    )| {
        let mut toy = cluster(tasks, [3, 30], "spareNodes: 1");
        for (step, pause) in pauses.into_iter().enumerate() {
            toy.step(pause);
            if step == 6 {
                end_tasks(&mut toy, ends);
            }
            let (mut world, time) = (toy.observe(), ahead(toy.second));
            let plans = world.plans_at(time);
            reorder(&mut world.pods, &swaps);
            reorder(&mut world.nodes, &swaps);
            reorder(&mut world.members, &swaps);
            prop_assert_eq!(&world.plans_at(time), &plans);
            let next = plans[0].look_again_at.unwrap_or(ahead(100 * HOUR));
            let just_before = geass_model::Timestamp::from_millis(next.as_millis() - 1);
            // A timer that starts with this plan is in the status by then.
            for (pool, plan) in world.pools.iter_mut().zip(&plans) {
                pool.status.get_or_insert_default().candidates = plan.candidates.clone();
            }
            prop_assert_eq!(actions(world.plans_at(just_before)), actions(plans));
        }
    });
}

#[test]
fn under_steady_load_every_pod_runs_and_the_cluster_comes_to_rest() {
    let ends = any::<[bool; MOST_TASKS]>();
    proptest!(seeded(20), |(tasks in tasks(), spare in 0..2_usize, ends in ends)| {
        let mut toy = cluster(tasks, [30, 30], &format!("spareNodes: {spare}"));
        (0..11).for_each(|_| toy.step(MINUTE));
        prop_assert!(toy.tasks.iter().all(|task| task.node.is_some()), "{}", toy.explain());

        end_tasks(&mut toy, ends);
        (0..50).for_each(|_| toy.step(2 * MINUTE));
        let counts = |toy: &ToyCluster| (toy.bought, toy.evicted, toy.machines.len());
        let at_rest = counts(&toy);
        (0..12).for_each(|_| toy.step(5 * MINUTE));
        prop_assert_eq!(counts(&toy), at_rest, "{}", toy.explain());
        prop_assert!(toy.tasks.iter().all(|task| task.node.is_some()));
        let empty = toy.machines.keys().filter(|name| toy.on(name).is_empty()).count();
        prop_assert_eq!(empty, 2 * spare);
    });
}

/// It holds of the mean and not of each case, so there is nothing to shrink.
#[test]
fn mixed_pods_need_at_most_a_tenth_more_nodes_than_their_sum_on_average() {
    let (mut runner, mut ratios) = (TestRunner::new(seeded(20)), Vec::new());
    for _ in 0..runner.config().cases {
        let tasks = plain_tasks(50..300).new_tree(&mut runner).unwrap().current();
        let world = World::of([measured_pool("a", 200)]).and(tasks.iter().map(Task::object));
        let plan = world.plans_at(ahead(30)).remove(0);
        let cpu = tasks.iter().map(|task| task.cpu).sum::<u64>().div_ceil(CPU);
        let memory = tasks.iter().map(|task| task.memory).sum::<u64>().div_ceil(MEMORY);
        ratios.push(f64::from(plan.desired_nodes) / cpu.max(memory) as f64);
    }
    let mean = ratios.iter().sum::<f64>() / ratios.len() as f64;
    assert!((1.0..=1.1).contains(&mean), "{mean}");
}
