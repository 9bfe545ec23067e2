use geass_model::Error;

/// A request as a driver wrote it.
#[derive(Clone)]
pub(crate) struct Draft {
    pub method: String,
    pub url: String,
    pub headers: Vec<(String, String)>,
    pub body: Vec<u8>,
}

/// A request with no reply to show. A `denied` or `driver-fault` error ends the call.
#[derive(Clone)]
pub(crate) struct Unanswered {
    pub maybe_sent: bool,
    pub error: Error,
}

impl From<Error> for Unanswered {
    fn from(error: Error) -> Self {
        Self { maybe_sent: false, error }
    }
}
