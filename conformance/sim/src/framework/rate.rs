use std::collections::BTreeMap;

use super::{Pace, World};

/// A vendor's rate limit: so many requests in a period, given back evenly. `Pace::Quick` does not
/// enforce it, since that pace has no long waits.
pub struct Allowance {
    limit: u64,
    interval_ms: u64,
    /// When every request so far has been given back.
    full_at: u64,
}

impl Allowance {
    pub fn new(limit: u64, period_ms: u64) -> Allowance {
        Allowance { limit, interval_ms: (period_ms / limit).max(1), full_at: 0 }
    }

    /// Spends one request, or says how many milliseconds to wait. Honours `throttle`.
    pub fn spend(&mut self, world: &World) -> Result<(), u64> {
        if let Some(wait) = world.throttled_for() {
            return Err(wait);
        }
        if world.pace == Pace::Vendor {
            let full_at = self.full_at(world) + self.interval_ms;
            match (full_at - world.now).saturating_sub(self.limit * self.interval_ms) {
                0 => self.full_at = full_at,
                wait => return Err(wait),
            }
        }
        Ok(())
    }

    pub fn remaining(&self, world: &World) -> u64 {
        let spent = (self.full_at(world) - world.now).div_ceil(self.interval_ms);
        if world.throttled_for().is_some() { 0 } else { self.limit.saturating_sub(spent) }
    }

    pub fn full_at(&self, world: &World) -> u64 {
        self.full_at.max(world.now)
    }
}

/// An allowance for each kind of request, at a vendor that counts them apart.
#[derive(Default)]
pub struct Allowances(BTreeMap<String, Allowance>);

impl Allowances {
    pub fn of(&mut self, kind: &str, limit: u64, period_ms: u64) -> &mut Allowance {
        self.0.entry(kind.to_owned()).or_insert_with(|| Allowance::new(limit, period_ms))
    }
}
