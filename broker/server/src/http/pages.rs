//! The routes that are not the JSON API: probes, metrics, and the console's own files.

use std::sync::Arc;

use axum::extract::Path;
use axum::http::StatusCode;
use axum::http::header::CONTENT_TYPE;
use axum::response::{Html, IntoResponse};
use axum::{Extension, Json};
use utoipa::openapi::OpenApi;

use super::guard::Visit;
use super::problem::Problem;
use crate::access::{Caller, On, Operation};
use crate::metrics::scrape;

macro_rules! assets {
    ($($name:literal: $kind:literal,)*) => {
        [$(($name, concat!($kind, "; charset=utf-8"), include_str!(concat!("../../console/", $name)))),*]
    };
}

const ASSETS: [(&str, &str, &str); 10] = assets! {
    "api.js": "text/javascript",
    "dom.js": "text/javascript",
    "groups.js": "text/javascript",
    "history.js": "text/javascript",
    "icon.svg": "image/svg+xml",
    "main.js": "text/javascript",
    "overview.js": "text/javascript",
    "records.js": "text/javascript",
    "style.css": "text/css",
    "topic.js": "text/javascript",
};

/// Whether the process is alive.
#[utoipa::path(get, path = "/healthz", tag = "node", security(()), responses((status = OK, description = "It is", body = String)))]
pub(super) async fn health() -> &'static str {
    "alive\n"
}

/// Whether the node serves clients.
#[utoipa::path(get, path = "/readyz", tag = "node", security(()), responses(
    (status = OK, description = "It does", body = String),
    (status = SERVICE_UNAVAILABLE, description = "It is starting or stopping", body = String),
))]
pub(super) async fn readiness(Extension(visit): Extension<Arc<Visit>>) -> impl IntoResponse {
    match visit.node() {
        Some(_) => (StatusCode::OK, "ready\n"),
        None => (StatusCode::SERVICE_UNAVAILABLE, "starting or stopping\n"),
    }
}

/// This node's metrics. It takes Describe on the cluster.
#[utoipa::path(get, path = "/metrics", tag = "node", responses(
    (status = OK, description = "Prometheus's text format", body = String),
    (status = "default", description = "Why not", body = Problem),
))]
pub(super) async fn metrics(
    Extension(caller): Extension<Arc<Caller>>,
) -> Result<impl IntoResponse, Problem> {
    caller.needs(Operation::Describe, On::Cluster)?;
    Ok((
        [(CONTENT_TYPE, "text/plain; version=0.0.4; charset=utf-8")],
        scrape(caller.node.clone()).await,
    ))
}

/// The console.
#[utoipa::path(get, path = "/", tag = "console", responses((status = OK, description = "Its page", content_type = "text/html")))]
pub(super) async fn console() -> Html<&'static str> {
    Html(include_str!("../../console/index.html"))
}

/// A file of the console's. Their names may change in any release.
#[utoipa::path(get, path = "/console/{file}", tag = "console", params(("file" = String, Path)), responses((status = OK, description = "The file")))]
pub(super) async fn asset(Path(file): Path<String>) -> Result<impl IntoResponse, Problem> {
    let found = ASSETS.into_iter().find(|(name, ..)| *name == file);
    let (_, kind, text) = found.ok_or(Problem::missing("the console has no such file"))?;
    Ok(([(CONTENT_TYPE, kind)], text))
}

/// This document.
#[utoipa::path(get, path = "/api/openapi.json", tag = "node", responses((status = OK, description = "OpenAPI 3.1", content_type = "application/json")))]
pub(super) async fn openapi(Extension(document): Extension<Arc<OpenApi>>) -> impl IntoResponse {
    Json(document)
}
