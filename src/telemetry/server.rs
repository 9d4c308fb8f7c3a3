//! `/metrics`, `/healthz` and `/readyz`.

use std::sync::Arc;

use axum::Router;
use axum::http::StatusCode;
use axum::http::header::CONTENT_TYPE;
use axum::routing::get;
use tokio::net::TcpListener;

use super::Health;

const OPENMETRICS: &str = "application/openmetrics-text; version=1.0.0; charset=utf-8";

pub async fn serve(
    listener: TcpListener,
    health: Arc<Health>,
    metrics: impl Fn() -> String + Clone + Send + Sync + 'static,
) -> std::io::Result<()> {
    let probe = |check: fn(&Health) -> Result<(), String>| {
        let health = health.clone();
        get(move || async move {
            check(&health).map(|()| "ok\n").map_err(|why| (StatusCode::SERVICE_UNAVAILABLE, why))
        })
    };
    let routes = Router::new()
        .route("/metrics", get(move || async move { ([(CONTENT_TYPE, OPENMETRICS)], metrics()) }))
        .route("/healthz", probe(Health::liveness))
        .route("/readyz", probe(Health::readiness));
    axum::serve(listener, routes).await
}
