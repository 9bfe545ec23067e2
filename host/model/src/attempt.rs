use std::fmt::Write;

use serde::{Deserialize, Serialize};

use crate::{Machine, Timestamp, labels};

/// One try at making one machine. The caller keeps it, with the request, until the machine is gone.
///
/// It is what makes a repeated create safe: idempotency tokens come from its key, and it remembers
/// whether an earlier call may have reached the cloud.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct Attempt {
    /// 32 random hexadecimal digits.
    pub key: String,
    /// When the attempt began.
    pub started_at: Timestamp,
    /// No write of this attempt reaches the cloud later than this. `None` until one may have left.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub sent_by: Option<Timestamp>,
    /// Set while a write that got no answer may yet take effect.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub unanswered: Option<Unanswered>,
}

/// Which of an attempt's writes got no answer.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Unanswered {
    /// Only the last, so the attempt's finished machine shows that it is over.
    Last,
    /// One that others followed. It could make a machine again once theirs is deleted.
    Earlier,
}

impl Attempt {
    /// An attempt that has sent nothing.
    pub fn new(random: [u8; 16], now: Timestamp) -> Self {
        let key = random.iter().fold(String::new(), |mut key, byte| {
            let _ = write!(key, "{byte:02x}");
            key
        });
        Self { key, started_at: now, sent_by: None, unanswered: None }
    }

    /// Whether a machine of this attempt may exist. While it may, repeat the same request with this
    /// attempt; do not try another size or region.
    pub fn may_have_machine(&self) -> bool {
        self.sent_by.is_some()
    }

    /// Whether the machine carries this attempt's label.
    pub fn made(&self, machine: &Machine) -> bool {
        machine.labels.get(labels::ATTEMPT).is_some_and(|label| label == self.label())
    }

    /// The value of the `geass-attempt` label on this attempt's machine.
    pub fn label(&self) -> &str {
        self.key.get(..12).unwrap_or(&self.key)
    }
}
