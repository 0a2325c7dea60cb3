//! The routes, and the OpenAPI document that is made of them.

mod events;
mod experiments;
mod files;
mod injections;
mod measures;
mod runs;

use std::sync::Arc;

use axum::extract::State;
use axum::extract::rejection::{PathRejection, QueryRejection};
use axum::http::{Method, Uri, header};
use axum::response::{IntoResponse, Response};
use axum::routing::get;
use axum::{Json, Router, middleware};
use utoipa::openapi::security::{Http, HttpAuthScheme, SecurityRequirement, SecurityScheme};
use utoipa::openapi::{ComponentsBuilder, Info, OpenApi, Paths};
use utoipa_axum::router::OpenApiRouter;
use utoipa_axum::routes;

pub use injections::Stopped;
pub use measures::Status;

use super::error::{ApiError, Code};
use super::runs::Runs;
use super::{access, page};

pub const PREFIX: &str = "/api/chaos";

type Shared = State<Arc<Runs>>;
/// Extractors whose rejections a handler turns into JSON, with `?`.
type InPath<T> = Result<axum::extract::Path<T>, PathRejection>;
type InQuery<T> = Result<axum::extract::Query<T>, QueryRejection>;
type Answer<T> = Result<Json<T>, ApiError>;

/// What any route may answer.
#[derive(utoipa::IntoResponses)]
#[response(status = "default", description = "Refused, or failed")]
#[expect(dead_code, reason = "it is only described")]
struct Refused(ApiError);

pub fn router(runs: Arc<Runs>) -> Router {
    let gated = OpenApiRouter::new()
        .routes(routes!(injections::list, injections::make))
        .routes(routes!(injections::show, injections::remove))
        .routes(routes!(injections::reset))
        .routes(routes!(experiments::list))
        .routes(routes!(experiments::start))
        .routes(routes!(runs::list))
        .routes(routes!(runs::show, runs::stop))
        .routes(routes!(files::serve))
        .routes(routes!(events::stream))
        .routes(routes!(measures::metrics));
    let ungated = OpenApiRouter::new().routes(routes!(measures::status));
    let gate = middleware::from_fn(access::require_gate);
    let (api, document) = OpenApiRouter::with_openapi(base_document())
        .nest(PREFIX, gated)
        .routes(routes!(measures::prometheus))
        .route_layer(gate.clone())
        .nest(PREFIX, ungated)
        .split_for_parts();
    let document = get(async move || Json(document)).route_layer(gate);
    api.route(&format!("{PREFIX}/openapi.json"), document)
        .with_state(runs)
        .fallback(no_route)
        .method_not_allowed_fallback(wrong_method)
        .layer(middleware::from_fn(access::admit))
        .merge(page::routes().method_not_allowed_fallback(wrong_method))
        .layer(middleware::map_response(forbid_caching_and_sniffing))
}

fn base_document() -> OpenApi {
    let mut info = Info::new("pgchaos", env!("CARGO_PKG_VERSION"));
    info.description =
        Some("A call returns once it has taken effect. Over TCP it needs the token.".into());
    let mut document = OpenApi::new(info, Paths::new());
    let token = SecurityScheme::Http(Http::new(HttpAuthScheme::Bearer));
    let components = ComponentsBuilder::new()
        .security_scheme("token", token)
        .schema_from::<ApiError>()
        .schema_from::<Code>();
    document.components = Some(components.build());
    document.security = Some(vec![SecurityRequirement::new("token", [""; 0])]);
    document
}

async fn no_route(uri: Uri) -> ApiError {
    let path = uri.path();
    Code::NotFound.because(format!(
        "there is no route {path}; {PREFIX}/openapi.json lists them"
    ))
}

async fn wrong_method(method: Method, uri: Uri) -> ApiError {
    Code::MethodNotAllowed.because(format!("{} does not take {method}", uri.path()))
}

async fn forbid_caching_and_sniffing(response: Response) -> impl IntoResponse {
    let no_store = [(header::CACHE_CONTROL, "no-store")];
    let no_sniff = [(header::X_CONTENT_TYPE_OPTIONS, "nosniff")];
    (no_store, no_sniff, response)
}

impl From<PathRejection> for ApiError {
    fn from(rejection: PathRejection) -> Self {
        Code::BadRequest.because(rejection.body_text())
    }
}

impl From<QueryRejection> for ApiError {
    fn from(rejection: QueryRejection) -> Self {
        Code::BadRequest.because(rejection.body_text())
    }
}
