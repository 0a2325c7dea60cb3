//! The processes that run trials. Each runs one after another, and keeps its programs loaded.

use std::cell::RefCell;
use std::rc::Rc;

use anyhow::Result;
use futures_util::future::join_all;
use serde::Serialize;
use serde::de::DeserializeOwned;
use tokio::sync::watch;

use crate::run::child::{self, Child};

/// Its clones share the processes.
#[derive(Clone)]
pub struct Runners {
    idle: Rc<RefCell<Vec<Child>>>,
    /// Changes when the trials are to stop.
    pub stop: watch::Receiver<()>,
}

impl Runners {
    pub fn new(stop: watch::Receiver<()>) -> Self {
        let idle = Rc::default();
        Self { idle, stop }
    }

    /// `None` if it was stopped. The process gets another order only if `is_sound` accepts the result.
    pub(super) async fn ask<T: DeserializeOwned>(
        &mut self,
        order: &impl Serialize,
        is_sound: impl FnOnce(&T) -> bool,
    ) -> Result<Option<T>> {
        let idle = self.idle.borrow_mut().pop();
        let mut runner = idle.map_or_else(|| Child::start(child::command("explore-trial")), Ok)?;
        let mut was_stopped = false;
        let stop = async {
            let _either_way = self.stop.changed().await;
            was_stopped = true;
        };
        let result = runner.ask(order, stop, || false, drop).await;
        match !was_stopped && result.as_ref().is_ok_and(is_sound) {
            true => self.idle.borrow_mut().push(runner),
            false => runner.dismiss().await,
        }
        (!was_stopped).then_some(result).transpose()
    }

    /// Returns once the idle ones have exited.
    pub async fn dismiss(&self) {
        let idle = self.idle.take();
        join_all(idle.into_iter().map(Child::dismiss)).await;
    }
}
