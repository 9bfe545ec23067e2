//! The most valuable load for one machine: a knapsack problem, searched for a bounded time.

use super::{Bin, MachineType, Problem};

/// Items, with how many of each.
pub(crate) type Load = Vec<(usize, u32)>;

/// How often the search may turn back, after its first, greedy load.
const TURNS: u32 = 24;

pub(super) struct Filler<'p> {
    problem: &'p Problem,
    /// The work done so far.
    pub steps: u64,
    /// The most of the first two dimensions that any machine has.
    largest: [u64; 2],
}

impl<'p> Filler<'p> {
    pub fn new(problem: &'p Problem) -> Self {
        let most = |at: usize| problem.types.iter().map(|it| it.room[at]).max().unwrap_or(0);
        Self { problem, steps: 0, largest: [most(0), most(1)] }
    }

    /// `balance` weighs CPU against memory in what an item takes.
    pub fn fill(&mut self, machine: usize, left: &[u32], values: &[f64], balance: f64) -> Load {
        let items = &self.problem.items;
        let mut room = self.problem.types[machine].room.clone();
        let weights = [balance / room[0].max(1) as f64, (1.0 - balance) / room[1].max(1) as f64];
        let bulk = |amounts: &mut dyn Iterator<Item = (usize, u64)>| -> f64 {
            amounts.filter_map(|(at, amount)| Some(weights.get(at)? * amount as f64)).sum()
        };
        let available = (0..items.len()).filter(|it| left[*it] > 0 && items[*it].allowed[machine]);
        let density = |it: usize| values[it] / bulk(&mut items[it].needs.iter().copied()).max(1e-9);
        let mut order = Vec::from_iter(available.map(|it| (it, density(it))));
        order.sort_by(|a, b| b.1.total_cmp(&a.1));
        self.steps += (items.len() / 4 + 4 * order.len()) as u64;

        // Positions in `order`, with their counts.
        let mut taken: Vec<(usize, u32)> = Vec::new();
        let (mut best, mut best_value, mut value, mut from) = (Vec::new(), 0.0, 0.0, 0);
        for _ in 0..=TURNS {
            for (position, (item, _)) in order.iter().enumerate().skip(from) {
                let needs = &items[*item].needs;
                if needs.iter().any(|(at, need)| room[*at] < *need) {
                    continue;
                }
                let most = needs
                    .iter()
                    .map(|(at, need)| room[*at] / need)
                    .fold(left[*item].into(), u64::min);
                needs.iter().for_each(|(at, need)| room[*at] -= need * most);
                value += values[*item] * most as f64;
                taken.push((position, u32::try_from(most).unwrap_or(0)));
            }
            self.steps += (order.len() - from) as u64;
            if value > best_value * (1.0 + 1e-9) {
                best_value = value;
                best.clone_from(&taken);
            }
            // Gives back one at a time, until the items after it could make up for that.
            from = order.len();
            while let Some((position, count)) = taken.pop() {
                let item = order[position].0;
                items[item].needs.iter().for_each(|(at, need)| room[*at] += need);
                value -= values[item];
                let free = bulk(&mut room.iter().copied().enumerate().take(2));
                let hope = order.get(position + 1).map_or(0.0, |(_, density)| density * free);
                if count > 1 {
                    taken.push((position, count - 1));
                }
                self.steps += 1;
                if value + hope > best_value * (1.0 + 1e-9) {
                    from = position + 1;
                    break;
                }
            }
            if from == order.len() {
                break;
            }
        }
        best.into_iter().map(|(position, count)| (order[position].0, count)).collect()
    }

    /// The cheapest machine that holds all that is left.
    pub fn cheapest_for_all(
        &mut self,
        left: &[u32],
        may_buy: impl Fn(&MachineType) -> bool,
    ) -> Option<Bin> {
        let Problem { items, types, .. } = self.problem;
        let mut total = vec![0_u64; types.first()?.room.len()];
        let load = || left.iter().copied().enumerate().filter(|(_, count)| *count > 0);
        for (item, count) in load() {
            for (at, need) in &items[item].needs {
                total[*at] = total[*at].saturating_add(need.saturating_mul(count.into()));
            }
            if total[0] > self.largest[0] || total[1] > self.largest[1] {
                return None;
            }
        }
        self.steps += (items.len() + types.len()) as u64;
        let holds = |(at, machine): &(usize, &MachineType)| {
            machine.room.iter().zip(&total).all(|(room, needed)| room >= needed)
                && load().all(|(item, _)| items[item].allowed[*at])
                && may_buy(machine)
        };
        let fitting = types.iter().enumerate().filter(holds);
        let (machine, _) = fitting.min_by(|a, b| a.1.price.total_cmp(&b.1.price))?;
        Some(Bin { machine, load: load().collect() })
    }
}
