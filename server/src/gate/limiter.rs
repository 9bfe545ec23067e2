//! Limits sign-ins for each name, whether or not a user has it, and for all names together.

use std::collections::HashMap;
use std::time::{Duration, Instant};

use geass_app::crypto::sha256;

/// A burst, and the time after which one more try is allowed.
const FOR_A_NAME: (u32, Duration) = (5, Duration::from_secs(30));
const FOR_ALL: (u32, Duration) = (50, Duration::from_millis(200));

/// For each allowance, when it will be whole again.
#[derive(Default)]
pub struct Limiter {
    names: HashMap<String, Instant>,
    all: Option<Instant>,
}

fn spend(
    whole_at: Option<Instant>,
    (burst, each): (u32, Duration),
    now: Instant,
) -> Result<Instant, Duration> {
    let next = whole_at.unwrap_or(now).max(now) + each;
    match (next - now).saturating_sub(each * burst) {
        Duration::ZERO => Ok(next),
        wait => Err(wait),
    }
}

impl Limiter {
    /// Counts a try before it is checked, so that tries at once cannot pass the limit together.
    pub fn take(&mut self, name: &str, now: Instant) -> Result<(), Duration> {
        self.names.retain(|_, whole_at| *whole_at > now);
        let own = spend(self.names.get(&sha256(name)).copied(), FOR_A_NAME, now)?;
        self.all = Some(spend(self.all, FOR_ALL, now)?);
        self.names.insert(sha256(name), own);
        Ok(())
    }

    /// After the right password.
    pub fn give_back(&mut self, name: &str) {
        self.names.entry(sha256(name)).and_modify(|whole_at| *whole_at -= FOR_A_NAME.1);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_has_five_tries_and_then_one_every_thirty_seconds() {
        let (mut limiter, now) = (Limiter::default(), Instant::now());
        (0..5).for_each(|_| limiter.take("ada", now).unwrap());
        assert_eq!(limiter.take("ada", now), Err(Duration::from_secs(30)));
        assert_eq!(limiter.take("bob", now), Ok(()));
        let later = now + Duration::from_secs(30);
        assert_eq!([(); 2].map(|()| limiter.take("ada", later).is_ok()), [true, false]);
        limiter.give_back("ada");
        assert_eq!(limiter.take("ada", later), Ok(()));
    }

    #[test]
    fn many_names_share_one_limit() {
        let (mut limiter, now) = (Limiter::default(), Instant::now());
        assert_eq!((0..1000).filter(|it| limiter.take(&it.to_string(), now).is_ok()).count(), 50);
        assert_eq!(limiter.names.len(), 50);
    }
}
