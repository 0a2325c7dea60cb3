//! The Unix socket and the TCP port.

use std::fs::{self, Permissions};
use std::io::{self, ErrorKind};
use std::net::SocketAddr;
use std::os::unix::fs::{FileTypeExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::Result;
use axum::serve::Listener;
use axum::{Extension, Router, middleware};
use hyper_util::rt::{TokioIo, TokioTimer};
use hyper_util::service::TowerToHyperService;
use nix::sys::stat::{Mode, umask};
use nix::unistd::Group;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::{TcpListener, UnixListener};
use tokio_rustls::TlsAcceptor;

use super::Identity;
use super::access::{Caller, Peer, Token};
use super::connection_limit::{ConnectionLimit, wait_for_slot};
use crate::experiment::Refusal;

/// For a TLS handshake, and for the head of the next request.
const TIMEOUT: Duration = Duration::from_secs(15);
const LARGEST_HEAD: usize = 32 << 10;

/// Its file goes when it is dropped.
pub struct Socket {
    listener: UnixListener,
    path: PathBuf,
}

impl Socket {
    pub fn bind(path: &Path, group: Option<&str>) -> Result<Self, Refusal> {
        let gid = group.map(gid_of).transpose()?;
        let refused =
            |error: io::Error| Refusal(format!("cannot listen on {}: {error}", path.display()));
        remove_stale_socket(path).map_err(refused)?;
        // Nobody may connect before the permissions are set.
        let usual = umask(Mode::from_bits_truncate(0o177));
        let listener = UnixListener::bind(path);
        umask(usual);
        let socket = Self {
            listener: listener.map_err(refused)?,
            path: path.to_owned(),
        };
        if gid.is_some() {
            std::os::unix::fs::lchown(path, None, gid)
                .and_then(|()| fs::set_permissions(path, Permissions::from_mode(0o660)))
                .map_err(refused)?;
        }
        Ok(socket)
    }

    pub async fn serve(mut self, router: Router) {
        accept_within_limit(&mut self.listener, router, |stream, _, router| async move {
            if let Ok(peer) = stream.peer_cred() {
                let caller = Caller::on_socket(peer.uid(), peer.pid());
                serve_connection(stream, Peer::Local(caller), router).await;
            }
        })
        .await;
    }
}

impl Drop for Socket {
    fn drop(&mut self) {
        let _else_the_next_start = fs::remove_file(&self.path);
    }
}

fn gid_of(group: &str) -> Result<u32, Refusal> {
    let named = Group::from_name(group).ok().flatten();
    (named.map(|group| group.gid.as_raw()))
        .or(group.parse().ok())
        .ok_or_else(|| Refusal(format!("there is no group {group:?}; `groupadd` makes one")))
}

/// Removes a dead daemon's socket, and nothing else.
fn remove_stale_socket(path: &Path) -> io::Result<()> {
    let Ok(found) = path.symlink_metadata() else {
        return path.parent().map_or(Ok(()), fs::create_dir_all);
    };
    if !found.file_type().is_socket() {
        return Err(io::Error::other("a file that is no socket is in the way"));
    }
    match std::os::unix::net::UnixStream::connect(path) {
        Ok(_) => Err(io::Error::other("another daemon listens there")),
        Err(error) if error.kind() == ErrorKind::ConnectionRefused => fs::remove_file(path),
        Err(error) => Err(error),
    }
}

pub struct Tcp {
    listener: TcpListener,
    token: Token,
    tls: Option<TlsAcceptor>,
}

impl Tcp {
    pub fn bind(address: SocketAddr, token: Token, identity: Option<&Identity>) -> Result<Self> {
        let tls = identity.map(Identity::acceptor).transpose()?;
        if tls.is_none() && !address.ip().to_canonical().is_loopback() {
            return Err(Refusal(format!(
                "{address} is beyond loopback, where the token needs TLS. \
                 Give --tls-cert and --tls-key, or listen on 127.0.0.1."
            ))
            .into());
        }
        let listener = std::net::TcpListener::bind(address)
            .map_err(|error| Refusal(format!("cannot listen on {address}: {error}")))?;
        listener.set_nonblocking(true)?;
        Ok(Self {
            listener: TcpListener::from_std(listener)?,
            token,
            tls,
        })
    }

    pub fn url(&self) -> io::Result<String> {
        let scheme = if self.tls.is_some() { "https" } else { "http" };
        Ok(format!("{scheme}://{}", self.listener.local_addr()?))
    }

    pub async fn serve(mut self, router: Router) {
        accept_within_limit(&mut self.listener, router, |stream, address, router| {
            let peer = Peer::Remote(Caller::over_tcp(address.ip()), self.token.clone());
            let tls = self.tls.clone();
            async move {
                let _only_slower = stream.set_nodelay(true);
                let Some(tls) = tls else {
                    return serve_connection(stream, peer, router).await;
                };
                if let Ok(Ok(stream)) = tokio::time::timeout(TIMEOUT, tls.accept(stream)).await {
                    serve_connection(stream, peer, router).await;
                }
            }
        })
        .await;
    }
}

async fn accept_within_limit<L: Listener, F: Future<Output = ()> + Send + 'static>(
    listener: &mut L,
    router: Router,
    serve_one: impl Fn(L::Io, L::Addr, Router) -> F,
) {
    let limit = ConnectionLimit::new();
    let router = router.layer(middleware::from_fn(wait_for_slot));
    loop {
        let (stream, address) = listener.accept().await;
        let serve = |ticket| serve_one(stream, address, router.clone().layer(Extension(ticket)));
        limit.admit(serve).await;
    }
}

async fn serve_connection(stream: impl AsyncRead + AsyncWrite + Unpin, peer: Peer, router: Router) {
    let service = TowerToHyperService::new(router.layer(Extension(peer)));
    let _the_clients_trouble = hyper::server::conn::http1::Builder::new()
        .timer(TokioTimer::new())
        .header_read_timeout(TIMEOUT)
        .max_buf_size(LARGEST_HEAD)
        .serve_connection(TokioIo::new(stream), service)
        .await;
}
