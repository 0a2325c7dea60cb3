//! Runs, live and past.

use std::time::Duration;

use axum::Json;
use axum::extract::State;
use serde::Deserialize;
use utoipa::IntoParams;

use super::{Answer, InPath, InQuery, Refused, Shared};
use crate::daemon::run::Run;

const LONGEST_WAIT: Duration = Duration::from_secs(60);

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
#[serde(deny_unknown_fields)]
pub struct WaitQuery {
    /// How long to wait for the run to end, such as 30s. Over 60s counts as 60s.
    #[serde(default, with = "humantime_serde")]
    #[param(value_type = Option<String>)]
    wait: Option<Duration>,
}

/// Every injection and experiment that is live or kept
#[utoipa::path(get, path = "/runs", operation_id = "list_runs",
    responses((status = OK, description = "The newest first", body = [Run]), Refused))]
pub async fn list(State(runs): Shared) -> Json<Vec<Run>> {
    Json(runs.all())
}

/// One run
#[utoipa::path(get, path = "/runs/{id}", operation_id = "get_run",
    params(("id" = String, Path), WaitQuery),
    responses((status = OK, description = "As it is now, or after the wait", body = Run), Refused))]
pub async fn show(
    State(runs): Shared,
    id: InPath<String>,
    query: InQuery<WaitQuery>,
) -> Answer<Run> {
    let id = id?;
    if let Some((wait, live)) = query?.wait.zip(runs.live(&id)) {
        let _else_as_it_is = tokio::time::timeout(wait.min(LONGEST_WAIT), live.ended()).await;
    }
    runs.get(&id).map(Json)
}

/// End a run early
#[utoipa::path(delete, path = "/runs/{id}", operation_id = "stop_run",
    params(("id" = String, Path)),
    responses((status = OK, description = "It is rolled back", body = Run), Refused))]
pub async fn stop(State(runs): Shared, id: InPath<String>) -> Answer<Run> {
    runs.stop(&id?).await.map(Json)
}
