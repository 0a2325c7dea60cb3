//! `orphan`: the agent gets a reset and the server hears nothing, so its backend lives on.

use super::{Cut, Ending, Forgery, Remains};

pub struct Orphan;

impl Ending for Orphan {
    fn end(&self, cut: &Cut) -> Vec<Forgery> {
        vec![cut.reset_for_agent()]
    }

    fn remains(&self) -> Remains {
        Remains::Server
    }
}
