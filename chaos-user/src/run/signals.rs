//! The signals that ask pgchaos to stop.

use std::sync::atomic::{AtomicBool, Ordering};
use std::task::Poll;

use anyhow::Result;
use nix::sys::signal::Signal;
use tokio::signal::unix::{self, SignalKind};
use tokio::sync::mpsc::UnboundedReceiver;

static HAS_COME: AtomicBool = AtomicBool::new(false);

pub struct Signals {
    streams: Vec<(Signal, unix::Signal)>,
    others: Option<UnboundedReceiver<&'static str>>,
}

impl Signals {
    pub fn listen() -> Result<Self> {
        let mut own = Self::open()?;
        tokio::spawn(async move {
            own.next().await;
            HAS_COME.store(true, Ordering::Relaxed);
        });
        Self::open()
    }

    /// Whether one has come since the first [`Self::listen`], whoever took it.
    pub fn has_come() -> bool {
        HAS_COME.load(Ordering::Relaxed)
    }

    fn open() -> Result<Self> {
        // Under nohup, a hangup is meant to be ignored.
        let ignored = procfs::process::Process::myself()?.status()?.sigign;
        let hangup = (ignored & 1 << (Signal::SIGHUP as u64 - 1) == 0).then_some(Signal::SIGHUP);
        let wanted = [Signal::SIGINT, Signal::SIGTERM, Signal::SIGQUIT];
        let open = |signal| Ok((signal, unix::signal(SignalKind::from_raw(signal as i32))?));
        let streams = wanted.into_iter().chain(hangup).map(open);
        let (streams, others) = (streams.collect::<Result<_>>()?, None);
        Ok(Self { streams, others })
    }

    /// Further reasons to stop, each worded to stand where a signal's name would.
    pub fn and(mut self, others: UnboundedReceiver<&'static str>) -> Self {
        self.others = Some(others);
        self
    }

    pub async fn next(&mut self) -> &'static str {
        std::future::poll_fn(|context| {
            if let Some(others) = &mut self.others
                && let Poll::Ready(Some(reason)) = others.poll_recv(context)
            {
                return Poll::Ready(reason);
            }
            let mut streams = self.streams.iter_mut();
            let arrived = streams.find_map(|(signal, stream)| {
                (stream.poll_recv(context).is_ready()).then_some(signal.as_str())
            });
            arrived.map_or(Poll::Pending, Poll::Ready)
        })
        .await
    }
}
