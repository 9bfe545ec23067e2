//! A token bucket of which a part is reserved for deletes.

use std::time::Duration;

use geass_model::manifest::RateLimit;

/// The reserve's share of the bucket, and of the refill while the reserve is short.
const RESERVE: f64 = 0.2;

pub(super) struct Bucket {
    size: f64,
    per_second: f64,
    /// Below zero when waiting requests have taken what is still to come.
    tokens: f64,
    /// How many of the tokens are reserved.
    reserved: f64,
}

impl Bucket {
    pub fn full(limit: &RateLimit) -> Self {
        let size = f64::from(limit.burst);
        Self { size, per_second: limit.per_second, tokens: size, reserved: Self::reserve_of(size) }
    }

    fn reserve_of(size: f64) -> f64 {
        (size * RESERVE).floor()
    }

    pub fn refill(&mut self, elapsed: Duration) {
        let (earned, before) = (elapsed.as_secs_f64() * self.per_second, self.tokens);
        self.tokens = (before + earned).min(self.size);
        let after_debt = (earned + before.min(0.0)).max(0.0);
        self.reserved = (self.reserved + after_debt * RESERVE).min(Self::reserve_of(self.size));
    }

    pub fn tokens(&self) -> f64 {
        self.tokens
    }

    pub fn unreserved(&self) -> f64 {
        self.tokens - self.reserved
    }

    /// The most that one call waits for, so that it leaves room for another.
    pub fn largest_grant(&self) -> f64 {
        ((self.size - Self::reserve_of(self.size)) / 2.0).max(1.0)
    }

    pub fn time_to_earn(&self, tokens: f64) -> Duration {
        Duration::from_secs_f64(tokens.max(0.0) / self.per_second)
    }

    pub fn time_to_fill(&self) -> Duration {
        self.time_to_earn(self.size)
    }

    /// The reserve goes last.
    pub fn lower_to(&mut self, tokens: f64) {
        self.tokens = self.tokens.min(tokens);
        self.reserved = self.reserved.min(self.tokens.max(0.0));
    }
}
