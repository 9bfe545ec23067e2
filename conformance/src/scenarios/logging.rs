//! What is shown when everything is logged.

use std::sync::{Arc, Mutex};

use crate::harness::{Fault, Harness};
use crate::locked;
use crate::verdict::{Verdict, ensure};

#[derive(Clone, Default)]
struct Log(Arc<Mutex<Vec<u8>>>);

impl std::io::Write for Log {
    fn write(&mut self, bytes: &[u8]) -> std::io::Result<usize> {
        locked(&self.0).write(bytes)
    }

    fn flush(&mut self) -> std::io::Result<()> {
        Ok(())
    }
}

/// The search itself ends every scenario; this one gives it the most to find.
pub async fn secrets_in_the_log(harness: &Harness) -> Verdict {
    harness.needs_simulation()?;
    let log = Log::default();
    let writer = log.clone();
    let subscriber = tracing_subscriber::fmt()
        .with_max_level(tracing::Level::TRACE)
        .with_writer(move || writer.clone());
    // While `tracing` knows of one subscriber alone, a thread that has none disables each log
    // statement that it reaches first, for every thread.
    let _second = tracing::Dispatch::new(tracing::subscriber::NoSubscriber::new());
    let _logging = tracing::subscriber::set_default(subscriber.finish());
    let node = harness.node("web")?;
    for place in 0..40 {
        harness.restart()?;
        harness.let_lag_pass().await;
        harness.wire.plan([(place, Fault::Echoes)]);
        let outcome = harness.create_once(&node).await;
        harness.note_shown(format!("{outcome:?}"));
        if !harness.wire.plan_is_spent() {
            break;
        }
    }
    harness.wire.plan([]);
    harness.clean_up().await?;
    // Once shared things exist a create is shorter, so its writes are also picked by their count.
    for writes in 0..3 {
        harness.wire.plan_write(writes, Fault::Echoes);
        let outcome = harness.create_once(&harness.node(&format!("web{writes}"))?).await;
        harness.note_shown(format!("{outcome:?}"));
    }
    let logged = String::from_utf8_lossy(&locked(&log.0)).into_owned();
    ensure!(!logged.is_empty(), "the log was captured", "it is empty");
    harness.note_shown(logged);
    Ok(())
}
