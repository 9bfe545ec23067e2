//! What a run found, in each form that people and programs read.

mod html;
mod junit;
mod matrix;
mod step;

use std::collections::BTreeMap;
use std::fmt::{self, Write};
use std::time::Duration;

use serde::Serialize;

pub use self::step::Step;
use crate::Layer;
use crate::verdict::{Stop, Verdict};

const STEPS_OF_A_FAILURE: usize = 40;
const STEPS_OF_A_PASS: usize = 25;
const STEPS_IN_TEXT: usize = 16;

/// Blanks what XML cannot hold. Otherwise `quick-junit` would take an escape character for the
/// start of a terminal sequence, and drop the text after it.
fn printable(text: &str) -> String {
    text.replace(
        |c: char| (c.is_control() && c != '\n') || matches!(c, '\u{fffe}' | '\u{ffff}'),
        " ",
    )
}

/// How a check ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Outcome {
    /// The rule held.
    Passed,
    /// It did not.
    Failed,
    /// The check did not run, and proves nothing.
    Skipped,
}

impl fmt::Display for Outcome {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Passed => "passed",
            Self::Failed => "failed",
            Self::Skipped => "skipped",
        })
    }
}

/// One check of one driver.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Check {
    /// The driver's id.
    pub driver: String,
    /// The check's name.
    #[serde(rename = "scenario")]
    pub name: String,
    /// How it ended.
    #[serde(rename = "result")]
    pub outcome: Outcome,
    /// The layer that it belongs to.
    pub layer: Layer,
    /// What it holds the driver to.
    pub rule: String,
    /// Why it was skipped.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub reason: Option<String>,
    /// What a failed check expected.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub expected: Option<String>,
    /// What happened instead.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub happened: Option<String>,
    /// How many cases it ran, where it has several.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cases: Option<u64>,
    /// What else it counted. Of real replies: `verbatim`, `patched` and `unusable`.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub counts: BTreeMap<String, u64>,
    /// The seed that repeats it.
    #[serde(skip)]
    pub seed: u64,
    /// The command that repeats a failed check, if the program that ran the suite has set one.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub repeat: Option<String>,
    /// The last requests before a failure, or the first of a pass.
    #[serde(skip)]
    pub steps: Vec<Step>,
    /// How many requests there were in all.
    #[serde(skip)]
    pub requests: usize,
    /// How long it took.
    #[serde(skip)]
    pub duration: Duration,
}

impl Check {
    pub(crate) fn new(
        driver: &str,
        layer: Layer,
        name: &str,
        rule: &str,
        verdict: Verdict,
    ) -> Self {
        let (outcome, reason, expected, happened) = match verdict {
            Ok(()) => (Outcome::Passed, None, None, None),
            Err(Stop::Skipped(why)) => (Outcome::Skipped, Some(why), None, None),
            Err(Stop::Failed { expected, happened }) => {
                (Outcome::Failed, None, Some(expected), Some(happened))
            }
        };
        Self {
            driver: driver.into(),
            name: name.into(),
            outcome,
            layer,
            rule: rule.into(),
            reason,
            expected,
            happened,
            cases: None,
            counts: BTreeMap::new(),
            seed: 0,
            repeat: None,
            steps: Vec::new(),
            requests: 0,
            duration: Duration::ZERO,
        }
    }

    pub(crate) fn keep_steps(&mut self, mut steps: Vec<Step>) {
        self.requests = steps.len();
        if self.outcome == Outcome::Failed {
            steps.drain(..steps.len().saturating_sub(STEPS_OF_A_FAILURE));
        } else {
            steps.truncate(STEPS_OF_A_PASS);
            steps
                .iter_mut()
                .for_each(|step| (step.request_body, step.reply_body) = Default::default());
        }
        self.steps = steps;
    }

    /// A failure for people: the rule, what was expected, what happened, and the requests before it.
    pub fn failure_text(&self) -> String {
        let mut text = format!("FAILED {} {}\n", self.driver, self.name);
        let parts = [
            ("rule", Some(&self.rule)),
            ("expected", self.expected.as_ref()),
            ("happened", self.happened.as_ref()),
            ("repeat", self.repeat.as_ref()),
        ];
        for (label, value) in parts {
            let Some(value) = value else { continue };
            let lines: Vec<String> =
                value.lines().map(|line| line.replace(char::is_control, " ")).collect();
            let _ = writeln!(text, "  {label:<9} {}", lines.join("\n            "));
        }
        let shown =
            self.steps.get(self.steps.len().saturating_sub(STEPS_IN_TEXT)..).unwrap_or_default();
        if !shown.is_empty() {
            let _ = writeln!(text, "  requests  the last {} of {}", shown.len(), self.requests);
        }
        for step in shown {
            let _ = writeln!(text, "    {step}");
            if step.fault.is_none()
                && step.answer.starts_with(['4', '5'])
                && !step.reply_body.is_empty()
            {
                let _ = writeln!(
                    text,
                    "                {}",
                    step.reply_body.chars().take(240).collect::<String>()
                );
            }
        }
        text
    }
}

/// Every check of a run.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Report {
    /// By driver, then in the suite's order.
    pub checks: Vec<Check>,
    /// The run's seed.
    pub seed: u64,
    /// Whether it was stopped before its end.
    pub interrupted: bool,
}

impl Report {
    /// The checks that ended that way.
    pub fn with_outcome(&self, outcome: Outcome) -> impl Iterator<Item = &Check> {
        self.checks.iter().filter(move |check| check.outcome == outcome)
    }

    /// Whether the run was whole, nothing failed, and something passed.
    pub fn passed(&self) -> bool {
        let any = |outcome| self.with_outcome(outcome).next().is_some();
        !self.interrupted && !any(Outcome::Failed) && any(Outcome::Passed)
    }

    /// Every failure, for people.
    pub fn failures_text(&self) -> String {
        self.with_outcome(Outcome::Failed).map(Check::failure_text).collect::<Vec<_>>().join("\n")
    }
}
