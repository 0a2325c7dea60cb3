//! libpq's `require_auth`. The driver answers whatever the server asks, so the stream is watched,
//! and fails before the driver has read a request that is ruled out.

use std::io;
use std::pin::Pin;
use std::task::{Context, Poll, ready};

use futures_util::future::BoxFuture;
use futures_util::{FutureExt, TryFutureExt};
use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};
use tokio_postgres::tls::{ChannelBinding, TlsConnect, TlsStream};

/// A stream, or what makes a TLS stream, on which only some methods of authentication may be used.
pub struct Guarded<T> {
    inner: T,
    /// `None` once there is nothing more to watch for.
    allowed: Option<Vec<&'static str>>,
    opening: Vec<u8>,
}

impl<T> Guarded<T> {
    pub fn new(inner: T, allowed: Option<Vec<&'static str>>) -> Self {
        Self {
            inner,
            allowed,
            opening: Vec::new(),
        }
    }

    fn inspect(&mut self, received: &[u8]) -> io::Result<()> {
        let Some(allowed) = &self.allowed else {
            return Ok(());
        };
        self.opening.extend(received);
        // A server without TLS first says so in one byte.
        let method = match *self.opening.strip_prefix(b"N").unwrap_or(&self.opening) {
            [b'R', _, _, _, _, a, b, c, d, ..] => method(u32::from_be_bytes([a, b, c, d])),
            [] | [b'R', ..] => return Ok(()),
            // TLS, whose own stream is watched; or something at which the driver gives up.
            _ => {
                self.allowed = None;
                return Ok(());
            }
        };
        if !allowed.contains(&method) {
            return Err(io::Error::other(format!(
                "the server's method of authentication is `{method}`, which require_auth rules out"
            )));
        }
        self.allowed = None;
        Ok(())
    }
}

/// By the code of an Authentication message.
fn method(code: u32) -> &'static str {
    match code {
        0 => "none",
        3 => "password",
        5 => "md5",
        7 => "gss",
        9 => "sspi",
        // The only SASL mechanism that the driver has.
        10 => "scram-sha-256",
        _ => "unknown",
    }
}

impl<S: AsyncRead + Unpin> AsyncRead for Guarded<S> {
    fn poll_read(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        buffer: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        let before = buffer.filled().len();
        ready!(Pin::new(&mut self.inner).poll_read(context, buffer))?;
        let verdict = self.inspect(&buffer.filled()[before..]);
        Poll::Ready(verdict.inspect_err(|_| buffer.set_filled(before)))
    }
}

impl<S: AsyncWrite + Unpin> AsyncWrite for Guarded<S> {
    fn poll_write(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        bytes: &[u8],
    ) -> Poll<io::Result<usize>> {
        Pin::new(&mut self.inner).poll_write(context, bytes)
    }

    fn poll_flush(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.inner).poll_flush(context)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.inner).poll_shutdown(context)
    }
}

impl<S: TlsStream + Unpin> TlsStream for Guarded<S> {
    fn channel_binding(&self) -> ChannelBinding {
        self.inner.channel_binding()
    }
}

impl<S, T> TlsConnect<S> for Guarded<T>
where
    T: TlsConnect<S>,
    T::Future: Send + 'static,
{
    type Stream = Guarded<T::Stream>;
    type Error = T::Error;
    type Future = BoxFuture<'static, Result<Self::Stream, Self::Error>>;

    fn connect(self, stream: S) -> Self::Future {
        let Self { inner, allowed, .. } = self;
        let guard = move |encrypted| Guarded::new(encrypted, allowed);
        inner.connect(stream).map_ok(guard).boxed()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_first_request_is_judged_however_it_is_cut() {
        let passes = |opening: &[u8], size| {
            let mut stream = Guarded::new((), Some(vec!["scram-sha-256"]));
            (opening.chunks(size)).all(|chunk| stream.inspect(chunk).is_ok())
        };
        for size in 1..12 {
            assert!(passes(b"R\0\0\0\x17\0\0\0\x0aSCRAM", size));
            assert!(passes(b"NR\0\0\0\x17\0\0\0\x0aR\0\0\0\x08\0\0\0\0", size));
            assert!(passes(b"S\x16\x03\x03R\0\0\0\x08\0\0\0\x03", size));
            assert!(!passes(b"R\0\0\0\x08\0\0\0\x03", size));
            assert!(!passes(b"NR\0\0\0\x08\0\0\0\0", size));
        }
    }
}
