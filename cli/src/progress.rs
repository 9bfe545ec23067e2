//! Shows what a command is waiting for, and ends the wait on Ctrl-C or a time limit.

use std::io::IsTerminal;
use std::sync::{Mutex, PoisonError};
use std::time::Duration;

use geass_app::{Error, Kind, Observer, Result};
use indicatif::{ProgressBar, ProgressStyle};

use crate::output;

/// A spinner at a terminal; elsewhere, a line whenever the reason changes.
#[derive(Default)]
pub struct Progress(Mutex<Shown>);

#[derive(Default)]
struct Shown {
    reason: String,
    spinner: Option<ProgressBar>,
}

impl Observer for Progress {
    fn waiting(&self, reason: &str) {
        let mut shown = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        if std::io::stderr().is_terminal() {
            shown.spinner.get_or_insert_with(spinner).set_message(output::printable(reason));
        } else if shown.reason != reason {
            output::note(reason);
        }
        reason.clone_into(&mut shown.reason);
    }

    fn warn(&self, text: &str) {
        match &self.0.lock().unwrap_or_else(PoisonError::into_inner).spinner {
            Some(spinner) => spinner.suspend(|| output::warn(text)),
            None => output::warn(text),
        }
    }
}

impl Progress {
    /// Runs `work` until it ends, `limit` passes or Ctrl-C is pressed. The last two fail with
    /// `resume`, which says how to go on. The work must be safe to drop at any await.
    pub async fn run<T>(
        &self,
        limit: Duration,
        resume: &str,
        work: impl Future<Output = Result<T>>,
    ) -> Result<T> {
        let ended = tokio::select! {
            biased;
            Ok(()) = tokio::signal::ctrl_c() => Err((Kind::Interrupted, "interrupted".to_owned())),
            result = tokio::time::timeout(limit, work) => {
                result.map_err(|_| (Kind::Timeout, format!("not done after {limit:?}")))
            }
        };
        let shown = std::mem::take(&mut *self.0.lock().unwrap_or_else(PoisonError::into_inner));
        if let Some(spinner) = shown.spinner {
            spinner.finish_and_clear();
        }
        ended.map_err(|(kind, what)| {
            let separator = if shown.reason.is_empty() { "" } else { ": " };
            Error::new(kind, format!("{what}{separator}{}", shown.reason)).advise(resume)
        })?
    }
}

fn spinner() -> ProgressBar {
    let style = ProgressStyle::with_template("{spinner} {elapsed:>3} {wide_msg}");
    let spinner = ProgressBar::new_spinner()
        .with_style(style.unwrap_or_else(|_| ProgressStyle::default_spinner()));
    spinner.enable_steady_tick(Duration::from_millis(100));
    spinner
}
