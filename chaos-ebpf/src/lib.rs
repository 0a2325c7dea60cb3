//! What the kernel programs and user space share.
#![cfg_attr(not(test), no_std)]

#[cfg(feature = "object")]
mod object;
#[cfg(feature = "object")]
pub use object::OBJECT;
