use std::time::Duration;

use axum::Json;
use axum::http::{StatusCode, header};
use axum::response::{IntoResponse, Response};
use geass_model::ErrorKind;
use serde_json::json;

use geass_app::{Error, Kind};

const USUAL_WAIT: Duration = Duration::from_secs(3);

/// An answer that is not a success.
pub struct Refusal {
    status: StatusCode,
    kind: &'static str,
    message: String,
    retry_after: Option<Duration>,
}

impl Refusal {
    pub fn new(status: StatusCode, kind: &'static str, message: impl Into<String>) -> Self {
        Self { status, kind, message: message.into(), retry_after: None }
    }

    /// The work goes on, and the same request should be sent again.
    pub fn not_yet(message: impl Into<String>) -> Self {
        Self {
            retry_after: Some(USUAL_WAIT),
            ..Self::new(StatusCode::SERVICE_UNAVAILABLE, "in-progress", message)
        }
    }

    pub fn no_machine() -> Self {
        Self::new(StatusCode::NOT_FOUND, "not-found", "there is no such machine")
    }
}

impl From<Error> for Refusal {
    fn from(error: Error) -> Self {
        let status = match error.kind {
            Kind::Call(ErrorKind::Credentials | ErrorKind::Permission) => StatusCode::FORBIDDEN,
            Kind::Call(ErrorKind::Invalid) => StatusCode::BAD_REQUEST,
            Kind::Call(ErrorKind::Conflict) => StatusCode::CONFLICT,
            Kind::Call(ErrorKind::Throttled) => StatusCode::TOO_MANY_REQUESTS,
            Kind::Call(ErrorKind::Denied | ErrorKind::DriverFault) => {
                StatusCode::INTERNAL_SERVER_ERROR
            }
            Kind::Call(_) => StatusCode::BAD_GATEWAY,
            _ => StatusCode::INTERNAL_SERVER_ERROR,
        };
        let usual = (status == StatusCode::TOO_MANY_REQUESTS).then_some(USUAL_WAIT);
        Self {
            retry_after: error.retry_after.or(usual),
            ..Self::new(status, error.kind.as_str(), error.message)
        }
    }
}

impl From<geass_model::Error> for Refusal {
    fn from(error: geass_model::Error) -> Self {
        Error::from(error).into()
    }
}

impl IntoResponse for Refusal {
    fn into_response(self) -> Response {
        let body = Json(json!({ "error": { "kind": self.kind, "message": self.message } }));
        let wait = self
            .retry_after
            .map(|wait| [(header::RETRY_AFTER, wait.as_millis().div_ceil(1000).to_string())]);
        let challenge = (self.status == StatusCode::UNAUTHORIZED)
            .then_some([(header::WWW_AUTHENTICATE, "Bearer")]);
        (self.status, wait, challenge, body).into_response()
    }
}
