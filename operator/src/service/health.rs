//! The health routes and the metrics.

use std::sync::Arc;

use axum::Router;
use axum::http::{StatusCode, header};
use axum::routing::get;
use tokio::net::TcpListener;

use super::leader::Election;
use crate::Operator;

const OPEN_METRICS: &str = "application/openmetrics-text; version=1.0.0; charset=utf-8";

pub(super) async fn serve(listener: TcpListener, operator: Arc<Operator>, election: Arc<Election>) {
    let metrics = Arc::clone(&operator.metrics);
    let render = move || async move { ([(header::CONTENT_TYPE, OPEN_METRICS)], metrics.render()) };
    // A replica that stands by is ready too, or a rolling update would wait for ever.
    let readiness = move || async move {
        match (operator.is_loaded(), election.is_standing_by()) {
            (true, _) => (StatusCode::OK, "leading\n"),
            (_, true) => (StatusCode::OK, "standing by\n"),
            _ => (StatusCode::SERVICE_UNAVAILABLE, "the cluster has not been read yet\n"),
        }
    };
    let router = Router::new()
        .route("/healthz", get(|| async { "ok\n" }))
        .route("/readyz", get(readiness))
        .route("/metrics", get(render));
    geass_listener::serve(listener, router, std::future::pending()).await;
}
