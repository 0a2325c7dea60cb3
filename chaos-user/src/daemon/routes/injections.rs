//! What is live now: making it, and ending it.

use axum::body::Bytes;
use axum::extract::State;
use axum::http::StatusCode;
use axum::{Extension, Json};
use itertools::Itertools;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::{Answer, InPath, Refused, Shared};
use crate::daemon::access::Caller;
use crate::daemon::error::{ApiError, Code};
use crate::daemon::request::{Injection, Request};
use crate::daemon::run::Run;

#[derive(Serialize, Deserialize, ToSchema)]
pub struct Stopped {
    /// The ids of the runs that were live.
    pub stopped: Vec<String>,
}

/// The injections and experiments whose faults may be live
#[utoipa::path(get, path = "/injections", operation_id = "list_injections",
    responses((status = OK, description = "The oldest first", body = [Run]), Refused))]
pub async fn list(State(runs): Shared) -> Json<Vec<Run>> {
    Json(runs.active())
}

/// Inject one fault
#[utoipa::path(post, path = "/injections", operation_id = "inject", request_body = Injection,
    responses((status = CREATED, description = "It is armed", body = Run), Refused))]
pub async fn make(
    State(runs): Shared,
    Extension(caller): Extension<Caller>,
    body: Bytes,
) -> Result<(StatusCode, Json<Run>), ApiError> {
    let run = runs.start(Request::injection(&body)?, caller).await?;
    Ok((StatusCode::CREATED, Json(run)))
}

/// One injection, live or not
#[utoipa::path(get, path = "/injections/{id}", operation_id = "get_injection",
    params(("id" = String, Path)),
    responses((status = OK, description = "As it is now", body = Run), Refused))]
pub async fn show(State(runs): Shared, id: InPath<String>) -> Answer<Run> {
    runs.get(&id?).map(Json)
}

/// End an injection
#[utoipa::path(delete, path = "/injections/{id}", operation_id = "remove_injection",
    params(("id" = String, Path)),
    responses((status = OK, description = "It is rolled back", body = Run), Refused))]
pub async fn remove(State(runs): Shared, id: InPath<String>) -> Answer<Run> {
    runs.stop(&id?).await.map(Json)
}

/// End every injection and experiment
#[utoipa::path(post, path = "/reset",
    responses((status = OK, description = "All are rolled back", body = Stopped), Refused))]
pub async fn reset(State(runs): Shared) -> Answer<Stopped> {
    let ended = runs.stop_all().await;
    let errors = (ended.iter())
        .flat_map(|run| (run.errors.iter()).map(|error| format!("{}: {error}", run.id)))
        .join("; ");
    if !errors.is_empty() {
        return Err(
            Code::Failed.because(format!("all runs have ended, but not all well. {errors}"))
        );
    }
    let stopped = ended.into_iter().map(|run| run.id).collect();
    Ok(Json(Stopped { stopped }))
}
