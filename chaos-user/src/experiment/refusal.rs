//! The error that means "bad input, or not safe": exit 2, with nothing touched.

use std::fmt;

/// A complete message for the user, with the cause and the way out.
#[derive(Debug)]
pub struct Refusal(pub String);

impl Refusal {
    pub fn new(message: impl Into<String>) -> Self {
        Self(message.into())
    }
}

impl fmt::Display for Refusal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

impl std::error::Error for Refusal {}
