//! Every folder in `drivers/` against its simulation.
//!
//! `GEASS_DRIVER=hetzner` and `GEASS_ONLY=life-cycle,faults` narrow the run, and `GEASS_RECORD=1`
//! writes the recordings again.

use std::env;
use std::path::PathBuf;

use geass_conformance::{Layer, Options, Outcome, run};

use crate::{HOST, built_in};

#[test]
fn every_driver_passes_every_layer() {
    let chosen = env::var("GEASS_DRIVER").ok();
    let ids = geass_builtin::DRIVERS
        .iter()
        .map(|(id, _)| *id)
        .filter(|id| chosen.as_ref().is_none_or(|it| it == id));
    let drivers: Vec<_> = ids.map(built_in).collect();
    let recordings = PathBuf::from(concat!(env!("CARGO_MANIFEST_DIR"), "/recordings"));

    let mut options = Options::default();
    options.only = env::var("GEASS_ONLY")
        .map(|only| only.split(',').map(Into::into).collect())
        .unwrap_or_default();
    options.vendor = env::var_os("GEASS_VENDOR_DIR").map(Into::into);
    if env::var_os("GEASS_RECORD").is_some() {
        options.record = Some(recordings);
    } else {
        options.recordings = Some(recordings);
        if options.only.is_empty() {
            options.require = vec![Layer::Scenarios, Layer::Faults, Layer::Recordings];
            options.require.extend(options.vendor.is_some().then_some(Layer::Vendor));
        }
    }
    let report = run(&HOST, &drivers, &options, &|_| {}).unwrap();
    for check in report.with_outcome(Outcome::Skipped) {
        println!("skipped {} {}: {}", check.driver, check.name, check.reason.as_deref().unwrap());
    }
    for check in report.checks.iter().filter(|check| check.layer == Layer::Vendor) {
        if let Some(cases) = check.cases {
            println!(
                "{} {} {}: {cases} {:?}",
                check.outcome, check.driver, check.name, check.counts
            );
        }
    }
    assert!(report.passed(), "\n{}", report.failures_text());

    if chosen.is_none() && options.only.is_empty() && options.record.is_none() {
        match options.vendor {
            Some(_) => crate::docs::keep_trust_table_current(&report),
            None => println!("skipped: the trust table is checked only with GEASS_VENDOR_DIR"),
        }
    }
}
