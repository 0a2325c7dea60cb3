//! The network between the disposable server and its standby. What is on the way when it breaks is lost.

use std::io;
use std::net::Ipv4Addr;
use std::time::Duration;

use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::{mpsc, watch};
use tokio::task::JoinSet;
use tokio::time::{Instant, sleep_until};

/// Together at most 256 MB. Beyond that the primary waits, and the standby falls further behind.
const CHUNK: usize = 1 << 14;
const MOST_CHUNKS: usize = 1 << 14;

/// Dropping it breaks it.
pub struct DelayedLink {
    pub port: u16,
    delay: watch::Sender<Duration>,
    _accepting: JoinSet<()>,
}

impl DelayedLink {
    /// It has no delay at first.
    pub async fn to(primary: u16) -> io::Result<Self> {
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).await?;
        let port = listener.local_addr()?.port();
        let ((delay, delays), mut accepting) = (watch::channel(Duration::ZERO), JoinSet::new());
        accepting.spawn(async move {
            let mut connections = JoinSet::new();
            while let Ok((standby, _)) = listener.accept().await {
                while connections.try_join_next().is_some() {}
                connections.spawn(relay(standby, primary, delays.clone()));
            }
        });
        Ok(Self {
            port,
            delay,
            _accepting: accepting,
        })
    }

    pub fn set_delay(&self, delay: Duration) {
        self.delay.send_replace(delay);
    }
}

async fn relay(
    mut standby: TcpStream,
    port: u16,
    delay: watch::Receiver<Duration>,
) -> io::Result<()> {
    let mut primary = TcpStream::connect((Ipv4Addr::LOCALHOST, port)).await?;
    standby.set_nodelay(true)?;
    primary.set_nodelay(true)?;
    let ((mut from_standby, mut to_standby), (mut from_primary, mut to_primary)) =
        (standby.split(), primary.split());
    let (send, mut on_the_way) = mpsc::channel(MOST_CHUNKS);
    let receiving = async move {
        let mut chunk = [0; CHUNK];
        while let Ok(length @ 1..) = from_primary.read(&mut chunk).await {
            let due = Instant::now() + *delay.borrow();
            let _the_standby_has_gone = send.send((due, chunk[..length].to_vec())).await;
        }
    };
    let delivering = async {
        while let Some((due, chunk)) = on_the_way.recv().await {
            // A timer takes a millisecond even when it is due.
            if due > Instant::now() {
                sleep_until(due).await;
            }
            to_standby.write_all(&chunk).await?;
        }
        Ok(())
    };
    tokio::select! {
        copied = tokio::io::copy(&mut from_standby, &mut to_primary) => copied.map(drop),
        ((), delivered) = async { tokio::join!(receiving, delivering) } => delivered,
    }
}
