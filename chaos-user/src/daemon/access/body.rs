//! Reads a request's body, within its limits.

use std::time::Duration;

use axum::body::Body;
use http_body_util::BodyExt;

use crate::daemon::error::{ApiError, Code};

const LARGEST_BODY: usize = 64 << 10;
/// A client that is still sending when the connection closes sees a reset, and not why it was refused.
const MOST_DISCARDED: usize = 64 << 20;
const TIMEOUT: Duration = Duration::from_secs(10);

pub async fn read(body: Body) -> Result<Vec<u8>, ApiError> {
    tokio::time::timeout(TIMEOUT, read_within_limit(body))
        .await
        .map_err(|_| Code::BadRequest.because("the body did not arrive in time"))?
}

async fn read_within_limit(mut body: Body) -> Result<Vec<u8>, ApiError> {
    let (mut kept, mut length) = (Vec::new(), 0);
    while length <= MOST_DISCARDED
        && let Some(frame) = body.frame().await
    {
        let data = match frame {
            Ok(frame) => frame.into_data().unwrap_or_default(),
            Err(_) if length > LARGEST_BODY => break,
            Err(error) => {
                return Err(Code::BadRequest.because(format!("cannot read the body: {error}")));
            }
        };
        length += data.len();
        if length <= LARGEST_BODY {
            kept.extend_from_slice(&data);
        }
    }
    if length > LARGEST_BODY {
        let cause = format!("the body is over the limit of {} KiB", LARGEST_BODY >> 10);
        return Err(Code::TooLarge.because(cause));
    }
    Ok(kept)
}
