//! What pgchaos's kernel programs and its user space share: the types that cross between them,
//! and the decisions, which do no I/O and so run on the host too.
//!
//! This crate is a part of pgchaos, and promises no stable interface.
#![cfg_attr(not(test), no_std)]
#![cfg_attr(
    target_arch = "bpf",
    feature(core_intrinsics, asm_experimental_arch),
    allow(internal_features)
)]
#![doc(hidden)]

pub mod atomic;
mod boundary;
mod capture;
mod chance;
mod code;
mod connection;
mod decide;
mod event;
mod excerpt;
mod login;
#[cfg(feature = "object")]
mod object;
mod packet;
mod rarely;
mod request_line;
mod rule;
pub mod rustls;
mod service;
mod settings;
mod tls;
mod unix;
pub mod wire;

pub use boundary::*;
pub use capture::*;
pub use chance::*;
pub use connection::*;
pub use decide::*;
pub use event::*;
pub use excerpt::Excerpt;
pub use login::*;
#[cfg(feature = "object")]
pub use object::OBJECT;
pub use packet::*;
pub use rarely::*;
pub use request_line::*;
pub use rule::*;
pub use service::*;
pub use settings::*;
pub use tls::*;
pub use unix::*;
