//! The least that any set of machines for some pods can cost: the linear relaxation of the packing,
//! by column generation. It shares no code with the planner.

use geass_model::Offer;

use crate::model::catalogue::{Shape, price, room};

const TINY: f64 = 1e-9;
/// The search for one machine's best load is cut off here, and a bound stands in for it.
const MOST_STEPS: u32 = 50_000;

/// How many of each pod one machine holds, and its price.
struct Column {
    counts: Vec<f64>,
    cost: f64,
}

pub fn lower_bound(load: &[(Shape, usize)], offers: &[Offer]) -> f64 {
    let (shapes, demand): (Vec<Shape>, Vec<usize>) =
        load.iter().copied().filter(|it| it.1 > 0).unzip();
    let size = shapes.len();
    let unit = |at: usize, value: f64| {
        Vec::from_iter((0..size).map(|it| if it == at { value } else { 0.0 }))
    };
    // The simplex method starts with one pod on each machine.
    let alone = |shape: &Shape| {
        let fitting = offers.iter().filter(|it| room(it).0 >= shape.0 && room(it).1 >= shape.1);
        fitting.map(price).fold(f64::INFINITY, f64::min)
    };
    let mut costs = Vec::from_iter(shapes.iter().map(alone));
    let mut inverse = Vec::from_iter((0..size).map(|at| unit(at, 1.0)));
    let mut amounts = Vec::from_iter(demand.iter().map(|it| *it as f64));
    let (mut bound, mut known) =
        (0.0_f64, Vec::from_iter((0..size).map(|at| Column { counts: unit(at, -1.0), cost: 0.0 })));
    for _ in 0..20_000 {
        let duals = Vec::from_iter(
            (0..size).map(|at| (0..size).map(|row| costs[row] * inverse[row][at]).sum::<f64>()),
        );
        let gain = |column: &Column| dot(&duals, &column.counts) - column.cost;
        let best =
            known.iter().filter(|it| gain(it) > TINY).max_by(|a, b| gain(a).total_cmp(&gain(b)));
        let Some(entering) = best else {
            // No machine holds more than `most` times its price, so the duals over that are a bound.
            let (mut most, before) = (1.0_f64, known.len());
            for offer in offers {
                let (counts, ceiling) = best_load(&shapes, &demand, &duals, offer);
                most = most.max(ceiling / price(offer));
                known.extend(
                    Some(Column { counts, cost: price(offer) })
                        .filter(|it| gain(it) > 1e-4 * it.cost),
                );
            }
            bound = bound.max(
                duals
                    .iter()
                    .zip(&demand)
                    .map(|(dual, count)| dual.max(0.0) * *count as f64)
                    .sum::<f64>()
                    / most,
            );
            if known.len() == before {
                break;
            }
            continue;
        };
        let direction = Vec::from_iter(inverse.iter().map(|row| dot(row, &entering.counts)));
        let ratio = |row: &usize| amounts[*row] / direction[*row];
        let rows = (0..size).filter(|row| direction[*row] > TINY);
        let Some(pivot) = rows.min_by(|a, b| ratio(a).total_cmp(&ratio(b))) else { break };
        let (step, leaving) =
            (ratio(&pivot), Vec::from_iter(inverse[pivot].iter().map(|it| it / direction[pivot])));
        for row in 0..size {
            amounts[row] -= direction[row] * step;
            inverse[row].iter_mut().zip(&leaving).for_each(|(own, it)| *own -= direction[row] * it);
        }
        (amounts[pivot], inverse[pivot], costs[pivot]) = (step, leaving, entering.cost);
    }
    bound
}

fn dot(one: &[f64], other: &[f64]) -> f64 {
    one.iter().zip(other).map(|(a, b)| a * b).sum()
}

/// The most valuable load that was found, and a value that none exceeds.
fn best_load(shapes: &[Shape], demand: &[usize], values: &[f64], offer: &Offer) -> (Vec<f64>, f64) {
    let whole = room(offer);
    let search = |balance: f64| {
        let weights = (balance / whole.0 as f64, (1.0 - balance) / whole.1 as f64);
        let mut search = Search {
            items: Vec::new(),
            weights,
            counts: vec![0.0; shapes.len()],
            best: (Vec::new(), price(offer)),
            steps: 0,
            unexplored: 0.0,
        };
        let useful = (0..shapes.len()).filter(|at| values[*at] > TINY);
        search.items = useful.map(|at| (at, shapes[at], demand[at], values[at])).collect();
        let density = |(_, shape, _, value): &Item| {
            value / (weights.0 * shape.0 as f64 + weights.1 * shape.1 as f64)
        };
        search.items.sort_by(|a, b| density(b).total_cmp(&density(a)));
        search
    };
    // Any blend of the two limits gives a ceiling. The lowest prunes best.
    let blends = (0..=20).map(|step| search(f64::from(step) / 20.0));
    let Some(mut search) =
        blends.min_by(|a, b| a.ceiling(0, whole).total_cmp(&b.ceiling(0, whole)))
    else {
        return Default::default();
    };
    search.descend(0, whole, 110, 0.0);
    (search.best.0, search.best.1.max(search.unexplored))
}

/// Its position, its shape, how many there are, and the value of one.
type Item = (usize, Shape, usize, f64);

struct Search {
    items: Vec<Item>,
    weights: (f64, f64),
    counts: Vec<f64>,
    best: (Vec<f64>, f64),
    steps: u32,
    unexplored: f64,
}

impl Search {
    fn ceiling(&self, from: usize, room: Shape) -> f64 {
        let bulk = |shape: Shape| self.weights.0 * shape.0 as f64 + self.weights.1 * shape.1 as f64;
        let (mut left, mut sum) = (bulk(room), 0.0);
        for &(_, shape, count, value) in &self.items[from..] {
            let most = (room.0 / shape.0).min(room.1 / shape.1).min(count as u64);
            let taken = (left / bulk(shape)).min(most as f64);
            (left, sum) = (left - taken * bulk(shape), sum + taken * value);
        }
        sum
    }

    fn descend(&mut self, from: usize, room: Shape, pods: u64, value: f64) {
        if value > self.best.1 {
            self.best = (self.counts.clone(), value);
        }
        let hope = value + self.ceiling(from, room);
        let Some(&(at, shape, count, each)) =
            self.items.get(from).filter(|_| hope > self.best.1 + TINY)
        else {
            return;
        };
        self.steps += 1;
        if self.steps > MOST_STEPS {
            self.unexplored = self.unexplored.max(hope);
            return;
        }
        for taken in
            (0..=(room.0 / shape.0).min(room.1 / shape.1).min(pods).min(count as u64)).rev()
        {
            self.counts[at] = taken as f64;
            self.descend(
                from + 1,
                (room.0 - taken * shape.0, room.1 - taken * shape.1),
                pods - taken,
                value + each * taken as f64,
            );
        }
    }
}
