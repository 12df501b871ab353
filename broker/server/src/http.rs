//! The HTTP side of a node: whether it is alive, and whether it serves clients.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use axum::Router;
use axum::http::StatusCode;
use axum::routing::get;
use tokio::net::TcpListener;

/// Serves until it is dropped.
pub(crate) async fn serve(listener: TcpListener, is_ready: Arc<AtomicBool>) {
    let readiness = move || async move {
        match is_ready.load(Ordering::Relaxed) {
            true => (StatusCode::OK, "ready\n"),
            false => (StatusCode::SERVICE_UNAVAILABLE, "starting or stopping\n"),
        }
    };
    let routes =
        Router::new().route("/healthz", get(async || "alive\n")).route("/readyz", get(readiness));
    if let Err(error) = axum::serve(listener, routes).await {
        tracing::error!("the HTTP server has stopped: {error}");
    }
}
