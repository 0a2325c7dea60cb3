//! `reset` and `refuse`: both ends get an RST. `refuse` is a reset at the first SYN.

use super::{Cut, Ending, Forgery};

pub struct Reset;

impl Ending for Reset {
    fn end(&self, cut: &Cut) -> Vec<Forgery> {
        let mut segments = cut.resets_for_server();
        segments.push(cut.reset_for_agent());
        segments
    }
}
