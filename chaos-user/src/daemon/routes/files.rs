//! A run's history, reports and logs.

use std::io;

use axum::body::Body;
use axum::extract::State;
use axum::http::header;
use axum::response::{IntoResponse, Response};
use tokio::fs::File;
use tokio::io::AsyncReadExt;

use super::{InPath, Refused, Shared};
use crate::daemon::error::{ApiError, Code};

const CHUNK: usize = 64 << 10;
/// A report holds agents' output. Whatever that is, it never runs as the daemon's origin.
const POLICY: &str = "sandbox";

/// One of a run's `files`
#[utoipa::path(get, path = "/runs/{id}/{file}", operation_id = "get_file",
    params(("id" = String, Path), ("file" = String, Path, example = "report.json")),
    responses((status = OK, description = "The file, as far as it is written"), Refused))]
pub async fn serve(
    State(runs): Shared,
    path: InPath<(String, String)>,
) -> Result<Response, ApiError> {
    let (id, name) = path?.0;
    let run = runs.get(&id)?;
    if !run.files.contains(&name) {
        let files = run.files.join(", ");
        return Err(Code::NotFound.because(format!("the run has no file {name:?}; it has {files}")));
    }
    let path = runs.store.folder_of(&run.id).join(&name);
    let mut options = File::options();
    let opened = options.read(true).custom_flags(libc::O_NOFOLLOW).open(path);
    let unreadable = |error| Code::Failed.because(format!("cannot read {name}: {error}"));
    let file = opened.await.map_err(unreadable)?;
    let content_type = match name.rsplit('.').next() {
        Some("json") => "application/json",
        Some("jsonl") => "application/x-ndjson",
        Some("html") => "text/html; charset=utf-8",
        Some("xml") => "application/xml",
        _ => "text/plain; charset=utf-8",
    };
    let headers = [
        (header::CONTENT_TYPE, content_type),
        (header::CONTENT_SECURITY_POLICY, POLICY),
    ];
    let chunks = futures_util::stream::try_unfold(file, async |mut file| {
        let mut chunk = Vec::with_capacity(CHUNK);
        let length = file.read_buf(&mut chunk).await?;
        io::Result::Ok((length > 0).then_some((chunk, file)))
    });
    Ok((headers, Body::from_stream(chunks)).into_response())
}
