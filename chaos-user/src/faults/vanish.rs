//! `vanish`: the server gets a reset and the agent hears nothing, now or later.

use super::{Cut, Ending, Forgery, Remains};

pub struct Vanish;

impl Ending for Vanish {
    fn end(&self, cut: &Cut) -> Vec<Forgery> {
        cut.resets_for_server()
    }

    fn remains(&self) -> Remains {
        Remains::Agent
    }
}
