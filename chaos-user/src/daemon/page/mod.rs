//! The live page. It holds no data, so it is served without a token; its script brings one.

use axum::Router;
use axum::http::header;
use axum::routing::{MethodRouter, get};

/// A report is shown in a frame without scripts, which inherits this and has inline styles.
const POLICY: &str = "default-src 'self'; style-src 'self' 'unsafe-inline'; img-src 'self' data:; \
    frame-src blob:; frame-ancestors 'self'; base-uri 'none'; form-action 'none'";

pub fn routes() -> Router {
    Router::new()
        .route("/", text("html", include_str!("index.html")))
        .route("/page.js", text("javascript", include_str!("page.js")))
        .route("/page.css", text("css", include_str!("page.css")))
}

fn text(subtype: &str, body: &'static str) -> MethodRouter {
    let content_type = format!("text/{subtype}; charset=utf-8");
    let headers = [
        (header::CONTENT_TYPE, content_type),
        (header::CONTENT_SECURITY_POLICY, POLICY.into()),
    ];
    get((headers, body))
}
