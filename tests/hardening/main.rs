//! Seeded fuzzing, a soak and the limits. `make fuzz` and `make soak` run the first two for longer.

mod calls;
mod cloud;
mod ids;

mod limits;
mod mutate;
mod parsers;
mod replies;
mod soak;

use std::collections::BTreeMap;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::LazyLock;

use fastrand::Rng;
use geass_host::{Driver, DriverFile, Host};

static HOST: LazyLock<Host> = LazyLock::new(|| {
    Host::new().unwrap().with_compile_cache(concat!(env!("CARGO_TARGET_TMPDIR"), "/compiled"))
});

fn built_in(id: &str) -> DriverFile {
    DriverFile::parse(geass_builtin::component(id).unwrap()).unwrap()
}

fn misbehaving() -> Driver {
    let component = geass_test_guests::component("misbehaving").unwrap();
    HOST.load(&DriverFile::parse(component).unwrap()).unwrap()
}

/// Every built-in driver's id, or only `GEASS_DRIVER`.
fn driver_ids() -> impl Iterator<Item = &'static str> {
    let chosen = std::env::var("GEASS_DRIVER").ok();
    let ids = geass_builtin::DRIVERS.iter().map(|(id, _)| *id);
    ids.filter(move |id| chosen.as_ref().is_none_or(|chosen| chosen == id))
}

fn number(variable: &str, default: u64) -> u64 {
    std::env::var(variable).map_or(default, |text| text.parse().expect(variable))
}

/// The seed of each case: `quick` of them times `GEASS_FUZZ_SCALE`, from `GEASS_FUZZ_SEED` on.
fn seeds(quick: u64) -> std::ops::Range<u64> {
    let first = number("GEASS_FUZZ_SEED", 0);
    first..first + quick * number("GEASS_FUZZ_SCALE", 1)
}

/// Runs a case for each seed, and names the seed of one that panics.
fn fuzz(quick: u64, mut case: impl FnMut(&mut Rng)) {
    for seed in seeds(quick) {
        let ran = catch_unwind(AssertUnwindSafe(|| case(&mut Rng::with_seed(seed))));
        assert!(ran.is_ok(), "GEASS_FUZZ_SEED={seed} begins with this case");
    }
}

/// The first example of each kind of fault, so that one run shows them all.
#[derive(Default)]
struct Findings(BTreeMap<String, (u32, String)>);

impl Findings {
    fn add(&mut self, kind: String, seed: u64, example: impl std::fmt::Display) {
        self.0
            .entry(kind)
            .or_insert_with(|| (0, format!("GEASS_FUZZ_SEED={seed}: {example}")))
            .0 += 1;
    }

    #[track_caller]
    fn assert_none(self) {
        let lines =
            self.0.iter().map(|(kind, (count, first))| format!("{kind} ({count})\n  {first}\n"));
        assert!(self.0.is_empty(), "\n{}", lines.collect::<String>());
    }
}
