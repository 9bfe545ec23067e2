//! An estimate of what pools' machines have cost this month.

use std::collections::BTreeMap;
use std::time::Duration;

use geass_model::Timestamp;
use jiff::tz::TimeZone;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// How far back `rates` goes.
pub const RATE_HISTORY: Duration = Duration::from_secs(24 * 3600);
const MAX_RATES: usize = 200;

/// The hourly price of what runs now, by pool and currency.
pub type Running = BTreeMap<(String, String), f64>;

/// An estimate from list prices and running time, for one calendar month in UTC. It is written only
/// when the machines change, so add each hourly rate for the time since.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Spending {
    /// When the sums were right.
    #[schemars(with = "String")]
    pub at: Timestamp,
    pub pools: Vec<PoolSpending>,
    /// The changes of the pools' hourly rate in the last day, oldest first.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub rates: Vec<Rate>,
}

/// What an hour costs from that time on.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Rate {
    #[schemars(with = "String")]
    pub at: Timestamp,
    pub hourly: f64,
    pub currency: String,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct PoolSpending {
    pub pool: String,
    pub currency: String,
    /// Since the month began.
    pub estimated_sum: f64,
    pub hourly_rate: f64,
}

fn start_of_month(time: Timestamp) -> Option<Timestamp> {
    let instant = jiff::Timestamp::from_millisecond(time.as_millis().try_into().ok()?).ok()?;
    let first = instant.to_zoned_datetime(TimeZone::UTC).date().first_of_month();
    let start = first.to_zoned_datetime(TimeZone::UTC).ok()?.timestamp().as_millisecond();
    Some(Timestamp::from_millis(start.try_into().ok()?))
}

impl Spending {
    /// The sums at a later time, if the same machines ran until then.
    pub fn until(&self, now: Timestamp) -> Self {
        let new_month = start_of_month(now).filter(|start| *start > self.at);
        let hours = now.since(new_month.unwrap_or(self.at)).as_secs_f64() / 3600.0;
        let mut pools = self.pools.clone();
        for pool in &mut pools {
            let before = if new_month.is_some() { 0.0 } else { pool.estimated_sum };
            pool.estimated_sum = before + pool.hourly_rate * hours;
        }
        pools.retain(|pool| pool.estimated_sum > 0.0 || pool.hourly_rate > 0.0);
        Self { at: now.max(self.at), pools, rates: self.rates.clone() }
    }

    /// What to store, now that these machines run.
    pub fn follow(earlier: Option<Self>, mut running: Running, now: Timestamp) -> Option<Self> {
        let earlier = earlier.unwrap_or(Self { at: now, pools: Vec::new(), rates: Vec::new() });
        let mut next = earlier.until(now);
        for pool in &mut next.pools {
            let key = (pool.pool.clone(), pool.currency.clone());
            pool.hourly_rate = running.remove(&key).unwrap_or(0.0);
        }
        let new = running.into_iter().filter(|(_, rate)| *rate > 0.0);
        next.pools.extend(new.map(|((pool, currency), hourly_rate)| PoolSpending {
            pool,
            currency,
            estimated_sum: 0.0,
            hourly_rate,
        }));
        let rates = |it: &Self| Vec::from_iter(it.pools.iter().map(|it| it.hourly_rate));
        let is_same = rates(&next) == rates(&earlier) && start_of_month(now) <= Some(earlier.at);
        next.note_rates(&earlier);
        Some(if is_same { earlier } else { next }).filter(|it| !it.pools.is_empty())
    }

    fn rates_now(&self) -> BTreeMap<String, f64> {
        let mut sums = BTreeMap::new();
        for pool in &self.pools {
            *sums.entry(pool.currency.clone()).or_default() += pool.hourly_rate;
        }
        sums
    }

    fn note_rates(&mut self, earlier: &Self) {
        let noted = |it: &Self| {
            Vec::from_iter(it.rates_now().into_iter().map(|(currency, hourly)| Rate {
                at: it.at,
                hourly,
                currency,
            }))
        };
        let (now, mut rates) = (self.at, std::mem::take(&mut self.rates));
        if rates.is_empty() {
            rates = noted(earlier);
        }
        rates.extend(noted(self));
        // The last of the old ones holds where the day begins.
        let old = rates.partition_point(|it| now.since(it.at) > RATE_HISTORY);
        rates.drain(..old.saturating_sub(1));
        while rates.len() > MAX_RATES {
            let held_for = |at: &usize| rates[at + 1].at.since(rates[*at].at);
            rates.remove((1..rates.len() - 1).min_by_key(held_for).unwrap_or(0));
        }
        self.rates = rates;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn at(time: &str) -> Timestamp {
        format!("2027-{time}:00:00Z").parse().unwrap()
    }

    fn running(rate: f64) -> Running {
        [(("web".into(), "EUR".into()), rate)].into()
    }

    #[test]
    fn sums_follow_the_rates_outlast_the_machines_and_start_again_each_month() {
        let sum = |it: &Option<Spending>, time| {
            it.as_ref().unwrap().until(at(time)).pools[0].estimated_sum
        };
        let first = Spending::follow(None, running(0.5), at("01-30T00"));
        assert_eq!(Spending::follow(first.clone(), running(0.5), at("01-30T06")), first);
        let doubled = Spending::follow(first, running(1.0), at("01-30T10"));
        assert_eq!(sum(&doubled, "01-30T12"), 7.0);
        assert_eq!(sum(&doubled, "02-01T03"), 3.0);

        let ended = Spending::follow(doubled, Running::new(), at("01-30T20"));
        assert_eq!(sum(&ended, "01-31T23"), 15.0);
        assert_eq!(Spending::follow(ended, Running::new(), at("02-01T00")), None);
    }

    #[test]
    fn the_rates_of_the_last_day_are_kept_and_no_more_than_the_limit() {
        let changes = [("01-10T00", 1.0), ("01-11T00", 2.0), ("01-12T06", 3.0), ("01-12T07", 3.0)];
        let follow = |it, (time, rate)| Spending::follow(it, running(rate), at(time));
        let mut spending = changes.into_iter().fold(None, follow);
        let kept = spending.iter().flat_map(|it| &it.rates).map(|it| (it.at, it.hourly));
        assert_eq!(Vec::from_iter(kept), [(at("01-11T00"), 2.0), (at("01-12T06"), 3.0)]);
        for step in 1..500_u32 {
            let now = at("01-12T08").after(Duration::from_secs(step.into()));
            spending = Spending::follow(spending, running(step.into()), now);
        }
        let rates = spending.unwrap().rates;
        assert_eq!(
            (rates.len(), rates[1].hourly, rates[MAX_RATES - 1].hourly),
            (MAX_RATES, 3.0, 499.0)
        );
    }
}
