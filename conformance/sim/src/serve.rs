use std::time::{SystemTime, UNIX_EPOCH};

use axum::body::{Body, to_bytes};
use axum::extract::{Request, State};
use axum::response::Response;
use serde_json::json;
use tokio::net::TcpListener;

use crate::Simulation;
use crate::framework::json_reply;

/// Well above the largest user data that any cloud takes.
const MAX_BODY_BYTES: usize = 2 << 20;

/// Serves the simulation over HTTP, on the wall clock, until `shutdown` completes.
pub async fn serve(
    simulation: Simulation,
    listener: TcpListener,
    shutdown: impl Future<Output = ()> + Send + 'static,
) -> std::io::Result<()> {
    let router = axum::Router::new().fallback(answer).with_state(simulation);
    axum::serve(listener, router).with_graceful_shutdown(shutdown).await
}

async fn answer(State(simulation): State<Simulation>, request: Request) -> Response {
    let (head, body) = request.into_parts();
    let reply = match to_bytes(body, MAX_BODY_BYTES).await {
        Ok(body) => simulation.handle(now_ms(), http::Request::from_parts(head, body.into())),
        Err(_) => {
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
