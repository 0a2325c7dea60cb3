//! The framing of the Postgres protocol, versions 3.0 and 3.2: which rules a run of bytes trips.
//!
//! A [`Session`] follows one connection. Its request half reads what the agent sends, and its
//! reply half what the server answers. They may run at once, so each writes only its own fields.
//!
//! The same code runs on the host and in the kernel, and the verifier shapes it. All state lives
//! in the session, which is a map value, whose contents the verifier does not track; and every
//! loop is a `repeat`, whose body it does not unroll.
//!
//! Quoted section names are from the chapter "Frontend/Backend Protocol" of the Postgres manual.

mod clear;
mod commit_in_reply;
mod commit_in_request;
mod frame;
mod hash;
#[cfg(not(target_arch = "bpf"))]
mod host;
mod matched_statements;
mod messages;
mod outcome;
mod pending;
mod repeat;
mod replies;
mod requests;
mod seek;
mod session;
mod shared;
mod source;
mod sql;
mod store;
mod stream;
mod tables;
mod tag;
mod transaction;

pub use clear::clear;
#[cfg(not(target_arch = "bpf"))]
pub use host::*;
pub use matched_statements::Committer;
pub use messages::{Header, starts_request};
pub use outcome::{Flags, Outcome, When};
pub use pending::Change;
pub use repeat::repeat;
pub use requests::Requests;
pub use session::{Session, UprobeSite};
pub use source::{Source, WINDOW, Window};
pub use sql::{Statement, TEXT_BYTES, Text, Verb};
pub use store::{Name, Store};
pub use stream::Segment;
pub use tables::{MAX_MATCHERS, MAX_STATES, State, Tables};
