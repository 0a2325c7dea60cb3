//! `error`: the agent reads a FATAL and then end of file, as when its backend is terminated.

use super::close::close_with;
use super::{Cut, Ending, Forgery};

pub struct Fatal {
    error_response: Vec<u8>,
}

impl Fatal {
    pub fn new(sqlstate: &str, message: &str) -> Self {
        let mut fields = Vec::new();
        for (code, text) in [
            (b'S', "FATAL"),
            (b'V', "FATAL"),
            (b'C', sqlstate),
            (b'M', message),
        ] {
            fields.push(code);
            // A zero would end the field, and let the user's text start another.
            fields.extend(text.bytes().filter(|&byte| byte != 0));
            fields.push(0);
        }
        fields.push(0);
        let length = (fields.len() as u32 + 4).to_be_bytes();
        Self {
            error_response: [b"E".as_slice(), &length, &fields].concat(),
        }
    }
}

impl Ending for Fatal {
    fn end(&self, cut: &Cut) -> Vec<Forgery> {
        // In the middle of a row, the agent would read the error as that row's data.
        match cut.is_mid_message {
            true => close_with(cut, &[]),
            false => close_with(cut, &self.error_response),
        }
    }

    fn sends_message(&self) -> bool {
        true
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn the_message_stays_one_field() {
        let fatal = super::Fatal::new("57P01", "a\0Db");
        assert_eq!(
            fatal.error_response,
            b"E\0\0\0\x1fSFATAL\0VFATAL\0C57P01\0MaDb\0\0"
        );
    }
}
