//! A refused or failed request.

use axum::Json;
use axum::http::{StatusCode, header};
use axum::response::{IntoResponse, Response};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::experiment::{Refusal, scrub};

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
#[schema(as = Error)]
pub struct ApiError {
    /// The cause, for people.
    pub error: String,
    pub code: Code,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Code {
    BadRequest,
    Unauthorized,
    Forbidden,
    Disabled,
    NotFound,
    MethodNotAllowed,
    TooLarge,
    TooMany,
    Failed,
}

impl Code {
    pub fn because(self, cause: impl AsRef<str>) -> ApiError {
        ApiError {
            error: scrub(cause.as_ref(), &[]).into_owned(),
            code: self,
        }
    }

    fn status(self) -> StatusCode {
        match self {
            Self::BadRequest => StatusCode::BAD_REQUEST,
            Self::Unauthorized => StatusCode::UNAUTHORIZED,
            Self::Forbidden | Self::Disabled => StatusCode::FORBIDDEN,
            Self::NotFound => StatusCode::NOT_FOUND,
            Self::MethodNotAllowed => StatusCode::METHOD_NOT_ALLOWED,
            Self::TooLarge => StatusCode::PAYLOAD_TOO_LARGE,
            Self::TooMany => StatusCode::TOO_MANY_REQUESTS,
            Self::Failed => StatusCode::INTERNAL_SERVER_ERROR,
        }
    }
}

impl From<Refusal> for ApiError {
    fn from(refusal: Refusal) -> Self {
        Code::BadRequest.because(refusal.0)
    }
}

impl From<anyhow::Error> for ApiError {
    fn from(error: anyhow::Error) -> Self {
        match error.is::<Refusal>() {
            true => Code::BadRequest.because(format!("{error:#}")),
            false => Code::Failed.because(format!("{error:#}")),
        }
    }
}

impl IntoResponse for ApiError {
    fn into_response(self) -> Response {
        let challenge = [(header::WWW_AUTHENTICATE, "Bearer")];
        let challenge = (self.code == Code::Unauthorized).then_some(challenge);
        (self.code.status(), challenge, Json(self)).into_response()
    }
}
