//! The signals that ask pgchaos to stop.

use std::task::Poll;

use anyhow::Result;
use nix::sys::signal::Signal;
use tokio::signal::unix::{self, SignalKind};

pub struct Signals(Vec<(Signal, unix::Signal)>);

impl Signals {
    pub fn listen() -> Result<Self> {
        // Under nohup, a hangup is meant to be ignored.
        let ignored = procfs::process::Process::myself()?.status()?.sigign;
        let hangup = (ignored & 1 << (Signal::SIGHUP as u64 - 1) == 0).then_some(Signal::SIGHUP);
        let wanted = [Signal::SIGINT, Signal::SIGTERM, Signal::SIGQUIT]
            .into_iter()
            .chain(hangup);
        let streams =
            wanted.map(|signal| Ok((signal, unix::signal(SignalKind::from_raw(signal as i32))?)));
        Ok(Self(streams.collect::<Result<_>>()?))
    }

    pub async fn next(&mut self) -> Signal {
        std::future::poll_fn(|context| {
            let mut streams = self.0.iter_mut();
            let arrived = streams.find_map(|(signal, stream)| {
                stream.poll_recv(context).is_ready().then_some(*signal)
            });
            arrived.map_or(Poll::Pending, Poll::Ready)
        })
        .await
    }
}
