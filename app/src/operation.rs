use std::sync::{Arc, Mutex, PoisonError};

use schemars::JsonSchema;
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::app::App;
use crate::code::Code;
use crate::error::Result;
use crate::observer::{Notice, Observer};

/// A request. It may be dropped at any await, and sent again.
pub trait Operation: DeserializeOwned + JsonSchema + Send {
    type Response: Serialize + JsonSchema;

    fn run(self, app: &App) -> impl Future<Output = Result<Self::Response>> + Send;

    /// Runs it, and collects the notices that `observer` is given as they arise.
    fn call(
        self,
        app: &App,
        observer: Arc<dyn Observer>,
    ) -> impl Future<Output = Reply<Self::Response>> + Send {
        async move {
            let collector = Arc::new(Collector { observer, notices: Mutex::default() });
            let mut app = app.clone();
            app.observer = collector.clone();
            let result = self.run(&app).await;
            let notices = collector.notices.lock().unwrap_or_else(PoisonError::into_inner).clone();
            Reply { result, notices }
        }
    }
}

pub struct Reply<T> {
    pub result: Result<T>,
    pub notices: Vec<Notice>,
}

struct Collector {
    observer: Arc<dyn Observer>,
    notices: Mutex<Vec<Notice>>,
}

impl Observer for Collector {
    fn waiting(&self, reason: &str) {
        self.observer.waiting(reason);
    }

    fn warn(&self, text: &str) {
        self.notice(Notice { warning: true, message: text.to_owned(), code: Code::General });
    }

    fn notice(&self, notice: Notice) {
        self.notices.lock().unwrap_or_else(PoisonError::into_inner).push(notice.clone());
        self.observer.notice(notice);
    }
}
