use std::time::{Duration, SystemTime, UNIX_EPOCH};

use axum::body::{Body, to_bytes};
use axum::extract::{Request, State};
use axum::response::Response;
use serde_json::json;
use tokio::net::TcpListener;
use tokio::time::timeout;

use crate::Simulation;
use crate::framework::json_reply;

/// Well above the largest user data that any cloud takes.
const MAX_BODY_BYTES: usize = 2 << 20;
const BODY_TIMEOUT: Duration = Duration::from_secs(20);

/// Serves the simulation over HTTP, on the wall clock, until `shutdown` completes.
pub async fn serve(
    simulation: Simulation,
    listener: TcpListener,
    shutdown: impl Future<Output = ()> + Send + 'static,
) {
    let router = axum::Router::new().fallback(answer).with_state(simulation);
    geass_listener::serve(listener, router, shutdown).await;
}

async fn answer(State(simulation): State<Simulation>, request: Request) -> Response {
    let (head, body) = request.into_parts();
    let reply = match timeout(BODY_TIMEOUT, to_bytes(body, MAX_BODY_BYTES)).await {
        Ok(Ok(body)) => simulation.handle(now_ms(), http::Request::from_parts(head, body.into())),
        _ => {
            let why = format!("the body is cut off or over {MAX_BODY_BYTES} bytes");
            json_reply(413, &json!({"error": why}))
        }
    };
    reply.map(Body::from)
}

fn now_ms() -> u64 {
    let since_epoch = SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default();
    u64::try_from(since_epoch.as_millis()).unwrap_or(u64::MAX)
}
