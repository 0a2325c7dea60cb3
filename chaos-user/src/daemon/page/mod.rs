//! The live page. It holds no data, so it is served without a token; its script brings one.

use axum::Router;
use axum::http::header;
use axum::routing::get;

/// A report is shown in a frame without scripts, which inherits this and has inline styles.
const POLICY: &str = "default-src 'self'; style-src 'self' 'unsafe-inline'; img-src 'self' data:; \
    frame-src blob:; frame-ancestors 'self'; base-uri 'none'; form-action 'none'";

const FILES: [(&str, &str, &str); 3] = [
    ("/", "text/html; charset=utf-8", include_str!("index.html")),
    (
        "/page.js",
        "text/javascript; charset=utf-8",
        include_str!("page.js"),
    ),
    (
        "/page.css",
        "text/css; charset=utf-8",
        include_str!("page.css"),
    ),
];

pub fn routes() -> Router {
    let add = |router: Router, (path, content_type, text)| {
        let headers = [
            (header::CONTENT_TYPE, content_type),
            (header::CONTENT_SECURITY_POLICY, POLICY),
        ];
        router.route(path, get(async move || (headers, text)))
    };
    FILES.into_iter().fold(Router::new(), add)
}
