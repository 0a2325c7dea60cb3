//! The runs' histories, as they are written.

use std::convert::Infallible;
use std::sync::Arc;

use axum::extract::State;
use axum::response::sse::{Event, KeepAlive, Sse};
use futures_util::Stream;
use serde::Deserialize;
use serde_json::json;
use tokio::sync::broadcast::Receiver;
use tokio::sync::broadcast::error::RecvError;
use utoipa::IntoParams;

use super::{InQuery, Refused, Shared};
use crate::daemon::error::ApiError;
use crate::daemon::live::Live;
use crate::daemon::runs::EventLine;
use crate::history::timestamp;

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
#[serde(deny_unknown_fields)]
pub struct Filter {
    /// Only this run's events. The stream then ends with the run.
    run: Option<String>,
}

enum Subject {
    All,
    /// `None` if it has ended.
    One(Option<Arc<Live>>),
}

/// Server-sent events, from now on
///
/// Each is a line of a history, with the run's id as `run`. A listener that falls behind gets
/// `{"event": "missed", "count": N}` in place of what it missed.
#[utoipa::path(get, path = "/events", operation_id = "events", params(Filter),
    responses((status = OK, description = "The stream", content_type = "text/event-stream"), Refused))]
pub async fn stream(
    State(runs): Shared,
    filter: InQuery<Filter>,
) -> Result<Sse<impl Stream<Item = Result<Event, Infallible>>>, ApiError> {
    let subject = match &filter?.run {
        Some(id) => runs.get(id).map(|_| Subject::One(runs.live(id)))?,
        None => Subject::All,
    };
    let listener = (runs.events.subscribe(), subject);
    let events = futures_util::stream::unfold(listener, async |(mut events, subject)| {
        let data = next(&mut events, &subject).await?;
        Some((Ok(Event::default().data(data)), (events, subject)))
    });
    Ok(Sse::new(events).keep_alive(KeepAlive::default()))
}

async fn next(events: &mut Receiver<EventLine>, subject: &Subject) -> Option<String> {
    loop {
        let (received, wanted) = match subject {
            Subject::All => (events.recv().await, None),
            Subject::One(live) => {
                let live = live.as_ref()?;
                tokio::select! {
                    // Its last events may still be waiting.
                    biased;
                    received = events.recv() => (received, Some(&live.id)),
                    _ = live.ended() => return None,
                }
            }
        };
        match received {
            Ok((id, line)) if wanted.is_none_or(|wanted| *wanted == id) => {
                return Some(with_run(&line, &id));
            }
            Ok(_) => {}
            Err(RecvError::Lagged(count)) => {
                let time = timestamp(std::time::SystemTime::now());
                let missed = json!({ "event": "missed", "time": time, "count": count });
                return Some(missed.to_string());
            }
            Err(RecvError::Closed) => return None,
        }
    }
}

/// Splices it in, which spares each listener parsing every line. `started` has it already.
fn with_run(line: &str, id: &str) -> String {
    match line.strip_suffix('}') {
        Some(open) if !line.starts_with(r#"{"event":"started""#) => {
            format!("{open},\"run\":{}}}", json!(id))
        }
        _ => line.to_owned(),
    }
}
