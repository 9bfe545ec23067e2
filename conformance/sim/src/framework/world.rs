//! All of an account that is not the vendor's own: time, chance, switches and the ledger's notes.

use jiff::Timestamp;

use super::{Foreign, Ids};

pub const SECOND: u64 = 1000;
pub const MINUTE: u64 = 60 * SECOND;

/// The date of whatever was there before the caller came: 2020-01-01.
pub const LONG_AGO: u64 = 1_577_836_800_000;

/// The clock stops in the year 9000, so that adding a delay cannot overflow or leave the calendar.
const END_OF_TIME: u64 = 221_845_392_000_000;

/// How long a simulation's delays are.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Pace {
    /// As long as the vendor's.
    Vendor,
    /// Each one under a second.
    Quick,
}

/// What the controls have switched on.
#[derive(Default)]
pub struct Switches {
    pub stock_out: bool,
    pub quota: bool,
    /// The next create that is accepted clears it.
    pub fail_late: bool,
    pub revoked: bool,
    pub read_only: bool,
    pub prices_denied: bool,
    pub labels_late: bool,
    pub hidden_from_lists: bool,
    /// How many more requests get the error for some other missing thing.
    pub other_not_found: u64,
    pub throttled_until: u64,
    /// Goes up with each `expire-tokens`. A token of an earlier generation is refused.
    pub token_generation: u64,
    pub page_size: Option<usize>,
    pub quirks: Vec<&'static str>,
}

pub struct World {
    /// The simulation's Unix time in milliseconds.
    pub now: u64,
    /// The caller's Unix time in milliseconds, which `advance` does not move.
    pub caller_now: u64,
    pub pace: Pace,
    pub ids: Ids,
    pub switches: Switches,
    pub foreign: Foreign,
    /// Where the simulation is served, if it is.
    pub url: Option<String>,
    hazards: Vec<String>,
}

impl World {
    pub fn new(ids: Ids, pace: Pace) -> World {
        World {
            now: LONG_AGO,
            caller_now: LONG_AGO,
            pace,
            ids,
            switches: Switches::default(),
            foreign: Foreign::default(),
            url: None,
            hazards: Vec::new(),
        }
    }

    pub fn set_time(&mut self, caller_ms: u64, advanced_ms: u64) {
        self.caller_now = caller_ms.min(END_OF_TIME);
        self.now = caller_ms.saturating_add(advanced_ms).min(END_OF_TIME);
    }

    /// A delay of the vendor's at this pace. A longer one is never cut below a shorter one.
    pub fn delay(&self, vendor_ms: u64) -> u64 {
        match self.pace {
            Pace::Vendor => vendor_ms,
            Pace::Quick => vendor_ms * SECOND / (vendor_ms + 30 * SECOND),
        }
    }

    /// When a delay of the vendor's that starts now will end.
    pub fn after(&self, vendor_ms: u64) -> u64 {
        self.now + self.delay(vendor_ms)
    }

    /// Whether a delay of the vendor's that began at `start` is over.
    pub fn has_passed(&self, start: u64, vendor_ms: u64) -> bool {
        self.now >= start.saturating_add(self.delay(vendor_ms))
    }

    /// The milliseconds left of a `throttle`.
    pub fn throttled_for(&self) -> Option<u64> {
        self.switches.throttled_until.checked_sub(self.now).filter(|left| *left > 0)
    }

    /// Whether a machine shows its labels, at a vendor that can take `vendor_ms` to apply them.
    pub fn has_applied_labels(&self, created_at: u64, vendor_ms: u64) -> bool {
        !self.switches.labels_late || self.has_passed(created_at, vendor_ms)
    }

    pub fn has_quirk(&self, name: &str) -> bool {
        self.switches.quirks.contains(&name)
    }

    /// The size of a page: what was asked for, up to the simulation's small cap.
    pub fn page_size(&self, asked: usize, cap: usize) -> usize {
        asked.min(self.switches.page_size.unwrap_or(cap)).max(1)
    }

    /// Notes a request that the cloud accepts and a driver should not send.
    pub fn hazard(&mut self, sentence: impl Into<String>) {
        let sentence = sentence.into();
        if !self.hazards.contains(&sentence) {
            self.hazards.push(sentence);
        }
    }

    pub fn hazard_if(&mut self, holds: bool, sentence: &str) {
        if holds {
            self.hazard(sentence);
        }
    }

    /// For a cloud that expires root's password on a machine made without a registered SSH key.
    pub fn check_root_expiry(&mut self, user_data: &str) {
        self.hazard_if(
            !(user_data.contains("chage") && user_data.contains("root")),
            "A machine was made with no SSH key, so root's password is expired, and its user data \
             does not clear that with chage.",
        );
    }

    pub fn hazards(&self) -> &[String] {
        &self.hazards
    }
}

/// Formats a Unix time in milliseconds, in UTC, with `strftime` directives.
pub fn format_time(ms: u64, format: &str) -> String {
    let ms = i64::try_from(ms.min(END_OF_TIME)).unwrap_or_default();
    Timestamp::from_millisecond(ms).unwrap_or_default().strftime(format).to_string()
}

pub fn rfc3339(ms: u64) -> String {
    format_time(ms, "%Y-%m-%dT%H:%M:%SZ")
}
