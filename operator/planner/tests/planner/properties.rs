//! What holds of every plan, on seeded random clusters.

use std::collections::BTreeMap;

use fastrand::Rng;
use geass_planner::{Plan, PodCause};

use crate::toy_cluster::*;
use crate::world::*;

fn cluster(random: &mut Rng, most: [u32; 2], scaling: &str) -> ToyCluster {
    let pools = [measured_pool("a", most[0]), measured_pool("b", most[1])];
    let tasks = (0..random.usize(1..30)).map(|number| Task::any(number, random)).collect();
    ToyCluster {
        world: World::of(pools.map(|pool| pool.scaling(scaling))),
        tasks,
        ..ToyCluster::default()
    }
}

#[test]
fn each_new_node_can_run_its_pods_and_no_pod_is_left_that_a_node_could_take() {
    for seed in 0..100 {
        let mut random = Rng::with_seed(seed);
        let most = [random.u32(..6), random.u32(..6)];
        let toy = cluster(&mut random, most, "maxScaleUp: 50");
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
            assert!(can_share(pool, tasks), "seed {seed}");
            let takes = |task: &&Task| can_share(pool, &[tasks.clone(), vec![*task]].concat());
            assert!(!left.iter().any(takes), "seed {seed}");
        }
        for (plan, most) in plans.iter().zip(most) {
            assert_eq!(
                plan.add as usize,
                nodes.keys().filter(|(pool, _)| *pool == plan.pool).count()
            );
            let could_help = left.iter().any(|task| can_share(&plan.pool, &[task]));
            assert!(plan.add == most || (plan.add < most && !could_help), "seed {seed}");
        }
    }
}

#[test]
fn later_passes_buy_nothing_more_for_the_same_pods() {
    for seed in 0..60 {
        let mut random = Rng::with_seed(seed);
        let most = [random.u32(..8), 30];
        let mut toy = cluster(&mut random, most, "maxScaleUp: 50");
        toy.step(30);
        let bought = toy.bought;
        toy.step(30);
        assert_eq!(toy.bought, bought, "seed {seed}");
    }
}

#[test]
fn the_order_of_the_snapshot_does_not_matter_and_nothing_happens_before_the_next_look() {
    let actions = |plans: Vec<Plan>| -> Vec<_> {
        plans.into_iter().map(|plan| (plan.add, plan.drain, plan.delete, plan.put_back)).collect()
    };
    for seed in 0..10 {
        let mut random = Rng::with_seed(seed);
        let mut toy = cluster(&mut random, [3, 30], "spareNodes: 1");
        for step in 0..20 {
            toy.step(random.u64(1..200));
            toy.tasks.retain(|_| step != 6 || random.bool());
            let (mut world, time) = (toy.observe(), ahead(toy.second));
            let plans = world.plans_at(time);
            random.shuffle(&mut world.pods);
            random.shuffle(&mut world.nodes);
            random.shuffle(&mut world.members);
            assert_eq!(world.plans_at(time), plans, "seed {seed}");
            let next = plans[0].look_again_at.unwrap_or(ahead(100 * HOUR));
            let just_before = geass_model::Timestamp::from_millis(next.as_millis() - 1);
            // A timer that starts with this plan is in the status by then.
            for (pool, plan) in world.pools.iter_mut().zip(&plans) {
                pool.status.get_or_insert_default().candidates = plan.candidates.clone();
            }
            assert_eq!(actions(world.plans_at(just_before)), actions(plans), "seed {seed}");
        }
    }
}

#[test]
fn under_steady_load_every_pod_runs_and_the_cluster_comes_to_rest() {
    for seed in 0..env_seeds() {
        let mut random = Rng::with_seed(seed);
        let spare = random.usize(..2);
        let most = [30, 30];
        let mut toy = cluster(&mut random, most, &format!("spareNodes: {spare}"));
        (0..11).for_each(|_| toy.step(MINUTE));
        assert!(toy.tasks.iter().all(|task| task.node.is_some()), "seed {seed}: {}", toy.explain());

        toy.tasks.retain(|_| random.bool());
        (0..50).for_each(|_| toy.step(2 * MINUTE));
        let at_rest = (toy.bought, toy.evicted, toy.machines.len());
        (0..12).for_each(|_| toy.step(5 * MINUTE));
        assert_eq!(
            (toy.bought, toy.evicted, toy.machines.len()),
            at_rest,
            "seed {seed}: {}",
            toy.explain()
        );
        assert!(toy.tasks.iter().all(|task| task.node.is_some()), "seed {seed}");
        let empty = toy.machines.keys().filter(|name| toy.on(name).is_empty()).count();
        assert_eq!(empty, 2 * spare, "seed {seed}");
    }
}

/// `GEASS_SEEDS` makes the run longer.
fn env_seeds() -> u64 {
    std::env::var("GEASS_SEEDS").ok().and_then(|seeds| seeds.parse().ok()).unwrap_or(20)
}

#[test]
fn mixed_pods_need_at_most_a_tenth_more_nodes_than_their_sum_on_average() {
    let mut ratios = Vec::new();
    for seed in 0..20 {
        let mut random = Rng::with_seed(seed);
        let tasks: Vec<_> =
            (0..random.usize(50..300)).map(|n| Task::plain(n, &mut random)).collect();
        let world = World::of([measured_pool("a", 200)]).and(tasks.iter().map(Task::object));
        let plan = world.plans_at(ahead(30)).remove(0);
        let cpu = tasks.iter().map(|task| task.cpu).sum::<u64>().div_ceil(CPU);
        let memory = tasks.iter().map(|task| task.memory).sum::<u64>().div_ceil(MEMORY);
        ratios.push(f64::from(plan.desired_nodes) / cpu.max(memory) as f64);
    }
    let mean = ratios.iter().sum::<f64>() / ratios.len() as f64;
    assert!((1.0..=1.1).contains(&mean), "{mean}");
}
