//! Who gets in. What they may then aim at is the allow-list's to say.

mod body;
mod caller;
mod token;

use axum::Extension;
use axum::extract::Request;
use axum::http::{HeaderMap, header};
use axum::middleware::Next;
use axum::response::Response;

pub use caller::Caller;
pub use token::Token;

use super::error::{ApiError, Code};
use crate::run::require_enabled;

/// What is known of a connection before it has sent anything.
#[derive(Clone)]
pub enum Peer {
    /// The socket's permissions have let it in.
    Local(Caller),
    Remote(Caller, Token),
}

/// Runs before every route of the API, and hands it the [`Caller`].
pub async fn admit(
    Extension(peer): Extension<Peer>,
    request: Request,
    next: Next,
) -> Result<Response, ApiError> {
    let (mut head, body) = request.into_parts();
    let caller = match peer {
        // No token guards the socket, and a page could reach it through a forwarded port.
        Peer::Local(_) if is_from_browser(&head.headers) => {
            let cause = "the socket serves no web page or origin; a browser needs --listen";
            return Err(Code::Forbidden.because(cause));
        }
        Peer::Local(caller) => caller,
        Peer::Remote(..) if is_from_elsewhere(&head.headers) => {
            return Err(Code::Forbidden.because("a page on another origin cannot use the daemon"));
        }
        Peer::Remote(caller, token) => token.check(&head.headers).map(|()| caller)?,
    };
    let body = body::read(body).await?;
    head.extensions.insert(caller);
    Ok(next.run(Request::from_parts(head, body.into())).await)
}

/// Runs before every route but status.
pub async fn require_gate(request: Request, next: Next) -> Result<Response, ApiError> {
    gate()?;
    Ok(next.run(request).await)
}

pub fn gate() -> Result<(), ApiError> {
    require_enabled()
        .map_err(|_| Code::Disabled.because("the daemon was started without PGCHAOS_ENABLED=true"))
}

fn is_from_browser(headers: &HeaderMap) -> bool {
    headers.contains_key(header::ORIGIN) || headers.contains_key("sec-fetch-site")
}

/// The scheme is not compared, since a proxy in front may end TLS.
fn is_from_elsewhere(headers: &HeaderMap) -> bool {
    let origin = text(headers, "origin").and_then(|origin| origin.split_once("://"));
    let is_own = origin
        .zip(text(headers, "host"))
        .is_some_and(|((_, origin), host)| origin.eq_ignore_ascii_case(host));
    headers.contains_key(header::ORIGIN) && !is_own
        || matches!(
            text(headers, "sec-fetch-site"),
            Some("cross-site" | "same-site")
        )
}

fn text<'a>(headers: &'a HeaderMap, name: &str) -> Option<&'a str> {
    headers.get(name)?.to_str().ok()
}
