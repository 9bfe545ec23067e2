//! How an operation reports its progress.

/// Whoever is waiting.
pub trait Observer: Send + Sync {
    fn waiting(&self, reason: &str);
    fn warn(&self, text: &str);
}

/// For callers with nobody watching.
pub struct Log;

impl Observer for Log {
    fn waiting(&self, reason: &str) {
        tracing::info!("{reason}");
    }

    fn warn(&self, text: &str) {
        tracing::info!("{text}");
    }
}
