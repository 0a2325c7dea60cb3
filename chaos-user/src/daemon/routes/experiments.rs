//! The experiments that the daemon can run.

use axum::body::Bytes;
use axum::extract::State;
use axum::http::StatusCode;
use axum::{Extension, Json};
use serde::Serialize;
use utoipa::ToSchema;

use super::{Refused, Shared};
use crate::daemon::access::Caller;
use crate::daemon::error::ApiError;
use crate::daemon::request::{Experiment, Request};
use crate::daemon::run::Run;
use crate::experiment::{Draft, catalogue};

#[derive(Serialize, ToSchema)]
pub struct Offer {
    name: String,
    hypothesis: Option<String>,
    /// `folder` or `built-in`.
    source: &'static str,
}

/// The files in the experiments folder, and the catalogue
#[utoipa::path(get, path = "/experiments", operation_id = "list_experiments",
    responses((status = OK, description = "The folder's first", body = [Offer]), Refused))]
pub async fn list(State(runs): Shared) -> Json<Vec<Offer>> {
    let folder = &runs.policy.folder;
    let files = folder.names().into_iter().filter_map(|name| {
        let (name, path) = folder.find(&name).ok()??;
        // A broken file is listed too, and running it tells what is wrong.
        let draft = Draft::load(&path.to_string_lossy()).ok();
        Some(Offer {
            name,
            hypothesis: draft.and_then(|draft| draft.hypothesis()),
            source: "folder",
        })
    });
    let unshadowed = catalogue().filter(|(name, ..)| matches!(folder.find(name), Ok(None)));
    let built_in = unshadowed.map(|(name, hypothesis, _)| Offer {
        name: name.into(),
        hypothesis: Some(hypothesis),
        source: "built-in",
    });
    Json(files.chain(built_in).collect())
}

/// Start an experiment
#[utoipa::path(post, path = "/experiments/predefined", operation_id = "start_experiment",
    request_body = Experiment,
    responses((status = CREATED, description = "It is armed, or has ended", body = Run), Refused))]
pub async fn start(
    State(runs): Shared,
    Extension(caller): Extension<Caller>,
    body: Bytes,
) -> Result<(StatusCode, Json<Run>), ApiError> {
    let run = runs.start(Request::experiment(&body)?, caller).await?;
    Ok((StatusCode::CREATED, Json(run)))
}
