//! What a pool with sources pays, beside a lower bound and beside the best single size.

use std::time::{Duration, Instant};

use fastrand::Rng;
use geass_model::Offer;
use serde_json::json;

use crate::Result;
use crate::bound::lower_bound;
use crate::measure::ensure;
use crate::model::catalogue::{Shape, offers, price, room, services};
use crate::model::week::{Hour, hours, live_through};
use crate::model::{Model, Totals};
use crate::report::{Line, time};

const BURSTS: u64 = 40;
const WEEKS: u64 = 4;

fn percent(ratio: f64) -> String {
    format!("{:.1}%", (ratio - 1.0) * 100.0)
}

fn mean(ratios: &[f64]) -> f64 {
    (ratios.iter().map(|it| it.ln()).sum::<f64>() / ratios.len() as f64).exp()
}

fn worst(ratios: &[f64]) -> f64 {
    ratios.iter().copied().fold(0.0, f64::max)
}

/// First fit, the largest pod first.
fn cost_on(offer: &Offer, load: &[(Shape, usize)]) -> f64 {
    let mut pods =
        Vec::from_iter(load.iter().flat_map(|(shape, count)| std::iter::repeat_n(*shape, *count)));
    pods.sort_unstable_by(|a, b| b.cmp(a));
    let mut nodes = Vec::<Shape>::new();
    for pod in pods {
        let holds = |left: &Shape| left.0 >= pod.0 && left.1 >= pod.1;
        if !holds(&room(offer)) {
            return f64::INFINITY;
        }
        let at = nodes.iter().position(holds).unwrap_or_else(|| {
            nodes.push(room(offer));
            nodes.len() - 1
        });
        nodes[at] = (nodes[at].0 - pod.0, nodes[at].1 - pod.1);
    }
    nodes.len() as f64 * price(offer)
}

/// Pods of any size, with few alike, as a batch system makes them.
fn tasks(random: &mut Rng) -> Vec<(Shape, usize)> {
    (0..30)
        .map(|_| ((random.u64(4..=160) * 25, random.u64(2..=192) * 64), random.usize(1..=6)))
        .collect()
}

pub fn bursts() -> Result<Vec<Line>> {
    let (mut planned, mut single, mut settled, mut slowest) =
        (Vec::new(), Vec::new(), Vec::new(), Duration::ZERO);
    for seed in 0..BURSTS {
        let mut random = Rng::with_seed(seed);
        let offers = offers(&mut random, false);
        let load = if seed % 2 == 0 { services(&mut random, 10) } else { tasks(&mut random) };
        let mut model = Model::new(&offers, json!({}));
        load.iter()
            .enumerate()
            .for_each(|(service, (shape, count))| model.scale(service, *shape, *count));
        model.second += 60;
        let started = Instant::now();
        let plan = model.plan();
        slowest = slowest.max(started.elapsed());
        ensure(plan == model.plan(), "the same input gave two plans")?;
        ensure(
            plan.machines.iter().map(|it| it.pods.len()).sum::<usize>() == model.pending(),
            "a pod got no machine",
        )?;
        let (cost, bound) =
            (plan.cost.ok_or("the plan has no cost")?.after, lower_bound(&load, &offers));
        ensure(bound <= cost + 1e-5, "the bound is above a real packing")?;
        planned.push(cost / bound);
        single.push(
            offers.iter().map(|offer| cost_on(offer, &load)).fold(f64::INFINITY, f64::min) / bound,
        );
        model.run(6 * 3600);
        ensure(model.pending() == 0, "a pod never ran")?;
        settled.push(model.hourly_cost() / cost);
    }
    Ok(vec![
        Line {
            work: format!(
                "The cost of the machines planned for a burst, {BURSTS} bursts and 54 sizes"
            ),
            geass: format!(
                "{} above the lower bound; {} at worst",
                percent(mean(&planned)),
                percent(worst(&planned))
            ),
            beside: format!("the best single size: {} above", percent(mean(&single))),
            result: format!("the slowest plan took {}", time(slowest)),
            target: "10% below that size; 200 ms",
            verdict: (mean(&planned) <= 0.9 * mean(&single) && slowest.as_millis() < 200).into(),
        },
        Line {
            work: "The same bursts once a modelled scheduler and consolidation have settled"
                .to_owned(),
            geass: format!("{} above the plan", percent(mean(&settled))),
            beside: String::new(),
            result: format!("{} at worst", percent(worst(&settled))),
            target: "within 15%",
            verdict: (worst(&settled) <= 1.15).into(),
        },
    ])
}

/// The size that would have been cheapest with every hour packed anew, on demand and as spot.
fn best_size(hours: &[Hour]) -> Option<&Offer> {
    let bill =
        |at: &usize| hours.iter().map(|hour| cost_on(&hour.offers[*at], &hour.load)).sum::<f64>();
    let offers = &hours.first()?.offers;
    (0..offers.len()).min_by(|a, b| bill(a).total_cmp(&bill(b))).map(|at| &offers[at])
}

fn add(sum: &mut Totals, more: &Totals) {
    sum.bill += more.bill;
    sum.evictions += more.evictions;
    sum.reclaims += more.reclaims;
    sum.stock_outs += more.stock_outs;
    sum.seconds_pending += more.seconds_pending;
}

pub fn weeks() -> Result<Vec<Line>> {
    let (mut bound, mut mixed, mut single, mut replaced) =
        (0.0, Totals::default(), Totals::default(), 0);
    for seed in 0..WEEKS {
        let spot = seed % 2 == 1;
        let hours = hours(seed, 7 * 24, spot);
        let bounds = Vec::from_iter(hours.iter().map(|hour| lower_bound(&hour.load, &hour.offers)));
        bound += bounds.iter().sum::<f64>();
        // The model stops if this cap, the maximum or the disruption budget is passed.
        let spec = json!({"spot": spot, "maxHourlyCost": 1.5 * worst(&bounds)});
        let mut model = Model::new(&hours[0].offers, spec);
        live_through(&mut model, &hours, seed);
        add(&mut mixed, &model.totals);
        model.sold_out.clear();
        model.run(6 * 3600);
        let settled = model.totals.bought;
        model.run(48 * 3600);
        replaced += model.totals.bought - settled;

        let best = best_size(&hours).ok_or("no offer")?;
        let spec = json!({
            "sources": [{"connectionRef": best.connection}], "requirements": {"sizes": [best.size.id]},
            "spot": spot, "disruption": {"consolidate": false},
        });
        let mut model = Model::new(&hours[0].offers, spec);
        live_through(&mut model, &hours, seed);
        add(&mut single, &model.totals);
    }
    let describe = |it: &Totals| {
        let waited = it.seconds_pending as f64 / 3600.0;
        format!(
            "{} above the hour-by-hour bound, {} evictions, {waited:.0} pod-hours pending",
            percent(it.bill / bound),
            it.evictions
        )
    };
    Ok(vec![Line {
        work: format!(
            "{WEEKS} modelled weeks with changing prices, {} stock-outs and {} reclaims",
            mixed.stock_outs, mixed.reclaims
        ),
        geass: describe(&mixed),
        beside: format!("the best single size: {}", describe(&single)),
        result: format!("no limit passed; {replaced} replacements under steady load"),
        target: "within 15%, and none",
        verdict: (mixed.bill <= 1.15 * bound && replaced == 0).into(),
    }])
}
