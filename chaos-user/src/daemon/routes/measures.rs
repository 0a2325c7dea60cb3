//! The daemon's status and its metrics.

use axum::Json;
use axum::extract::State;
use axum::http::header;
use axum::response::IntoResponse;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::{Refused, Shared};
use crate::daemon::metrics::Metrics;
use crate::daemon::{access, prometheus};
use crate::observe::Headcount;
use crate::run::require_no_stop_file;

#[derive(Serialize, Deserialize, ToSchema)]
pub struct Status {
    /// Whether both gates are open.
    pub enabled: bool,
    /// Why not.
    pub reason: Option<String>,
    pub version: String,
    /// The runs whose faults may be live.
    pub active: usize,
    /// Of those runs and of those that are settling. An agent that several aim at counts once, at its worst.
    pub agents: Headcount,
}

/// Whether faults can be injected, and how many are. It answers without the gate.
#[utoipa::path(get, path = "/status",
    responses((status = OK, description = "The status", body = Status), Refused))]
pub async fn status(State(runs): Shared) -> Json<Status> {
    let closed_gate = access::gate().err().map(|refusal| refusal.error);
    let reason = closed_gate.or_else(|| Some(require_no_stop_file().err()?.0));
    Json(Status {
        enabled: reason.is_none(),
        reason,
        version: env!("CARGO_PKG_VERSION").into(),
        active: runs.active().len(),
        agents: runs.agents(),
    })
}

/// Faults fired, the recovery rate and recovery times
#[utoipa::path(get, path = "/metrics",
    responses((status = OK, description = "The metrics", body = Metrics), Refused))]
pub async fn metrics(State(runs): Shared) -> Json<Metrics> {
    Json(runs.totals().summary(runs.active().len()))
}

/// The metrics, for Prometheus
#[utoipa::path(get, path = "/metrics", responses(
    (status = OK, description = "OpenMetrics text", content_type = "application/openmetrics-text"),
    Refused))]
pub async fn prometheus(State(runs): Shared) -> impl IntoResponse {
    let page = prometheus::render(runs.totals(), runs.active().len());
    ([(header::CONTENT_TYPE, prometheus::CONTENT_TYPE)], page)
}
