//! Holds Geass drivers to the rules of the interface, offline.
//!
//! ```no_run
//! use geass_conformance::{Options, run};
//! use geass_host::DriverFile;
//!
//! # fn example(driver: DriverFile) -> geass_host::model::Result<()> {
//! let mut options = Options::default();
//! options.target = geass_conformance::Target::Url("http://127.0.0.1:8080".into());
//! let report = run(&geass_host::Host::new()?, &[driver], &options, &|_| {})?;
//! assert!(report.passed(), "{}", report.failures_text());
//! # Ok(())
//! # }
//! ```
#![deny(missing_docs)]

mod cloud;
mod compare;
mod harness;
mod info;
mod message;
mod options;
mod recording;
mod report;
mod runner;
mod scenarios;
mod stand_ins;
mod sweep;
mod vendor;
mod verdict;

pub use options::{Cancel, Layer, Live, Options, Target};
pub use report::{Check, Outcome, Report, Step};
pub use runner::{Progress, run};

use std::sync::{Mutex, MutexGuard, PoisonError};

fn locked<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
