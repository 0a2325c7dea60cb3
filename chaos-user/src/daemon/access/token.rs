//! The secret that guards the TCP port.

use std::path::Path;
use std::sync::Arc;

use axum::http::{HeaderMap, header};
use subtle::ConstantTimeEq;

use super::text;
use crate::daemon::TOKEN_VARIABLE;
use crate::daemon::error::{ApiError, Code};
use crate::experiment::Refusal;

const SHORTEST_TOKEN: usize = 16;

#[derive(Clone)]
pub struct Token(Arc<str>);

impl Token {
    pub fn find(file: Option<&Path>) -> Result<Self, Refusal> {
        let text = match file {
            Some(file) => std::fs::read_to_string(file).map_err(|error| {
                let file = file.display();
                Refusal(format!("cannot read the token in {file}: {error}"))
            })?,
            None => std::env::var(TOKEN_VARIABLE).map_err(|_| {
                Refusal(format!(
                    "--listen needs a token. Give --token-file FILE or set {TOKEN_VARIABLE}; \
                     `openssl rand -hex 24` makes one."
                ))
            })?,
        };
        let token = text.trim_start_matches('\u{feff}').trim();
        if token.len() < SHORTEST_TOKEN || !token.bytes().all(|byte| byte.is_ascii_graphic()) {
            return Err(Refusal(format!(
                "the token must be one word of at least {SHORTEST_TOKEN} ASCII characters; \
                 `openssl rand -hex 24` makes one."
            )));
        }
        Ok(Self(token.into()))
    }

    pub(super) fn check(&self, headers: &HeaderMap) -> Result<(), ApiError> {
        let given = text(headers, header::AUTHORIZATION.as_str())
            .and_then(|value| value.split_once(' '))
            .filter(|(scheme, _)| scheme.eq_ignore_ascii_case("bearer"));
        match given {
            Some((_, token)) if token.trim().as_bytes().ct_eq(self.0.as_bytes()).into() => Ok(()),
            Some(_) => Err(Code::Unauthorized.because("the token is wrong")),
            None => Err(Code::Unauthorized
                .because("there is no token; send the header `Authorization: Bearer TOKEN`")),
        }
    }
}
