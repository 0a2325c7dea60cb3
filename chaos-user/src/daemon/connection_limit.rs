//! Bounds a listener's connections, in such a way that a fault can always be ended.
//!
//! A connection over the limit is accepted all the same, and waits for a slot with its request
//! read. A request that ends faults needs no slot.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use axum::Extension;
use axum::extract::Request;
use axum::http::{HeaderValue, Method, header};
use axum::middleware::Next;
use axum::response::{IntoResponse, Response};
use tokio::sync::{Notify, OwnedSemaphorePermit, Semaphore, watch};
use tokio::time::{Instant, timeout, timeout_at};

use super::error::Code;
use super::routes::PREFIX;

/// For each listener, so that many clients on the port cannot keep root from the socket.
const MOST_SERVED: usize = 256;
/// With both listeners full, the daemon stays within the usual 1,024 descriptors.
const MOST_WAITING: usize = 64;
/// If no slot comes free for this long, the connection that has waited longest is closed.
const STALL_LIMIT: Duration = Duration::from_secs(1);
const TIME_TO_LEAVE: Duration = Duration::from_millis(20);

pub struct ConnectionLimit {
    slots: Semaphore,
    queue: Arc<Semaphore>,
    must_evict: Notify,
    last_admitted: Mutex<Instant>,
}

/// Whether one connection may be served yet.
pub struct Ticket {
    /// `None` while it waits.
    has_slot: watch::Sender<Option<bool>>,
    /// An urgent request is being served.
    is_urgent: AtomicBool,
}

impl ConnectionLimit {
    pub fn new() -> Arc<Self> {
        Arc::new(Self {
            slots: Semaphore::new(MOST_SERVED),
            queue: Arc::new(Semaphore::new(MOST_WAITING)),
            must_evict: Notify::new(),
            last_admitted: Mutex::new(Instant::now()),
        })
    }

    /// Starts to serve a connection, once there is room for it in the queue.
    pub async fn admit<F>(self: &Arc<Self>, serve: impl FnOnce(Arc<Ticket>) -> F)
    where
        F: Future<Output = ()> + Send + 'static,
    {
        let queued = self.join_queue().await;
        let ticket = Arc::new(Ticket {
            has_slot: watch::Sender::new(None),
            is_urgent: AtomicBool::new(false),
        });
        let (limit, connection) = (self.clone(), serve(ticket.clone()));
        tokio::spawn(async move { limit.serve_in_turn(queued, &ticket, connection).await });
    }

    async fn join_queue(&self) -> Option<OwnedSemaphorePermit> {
        loop {
            let deadline = (*self.last_admitted() + STALL_LIMIT).max(Instant::now());
            let queued = || self.queue.clone().acquire_owned();
            if let Ok(queued) = timeout_at(deadline, queued()).await {
                return queued.ok();
            }
            if self.last_admitted().elapsed() >= STALL_LIMIT {
                self.must_evict.notify_one();
                if let Ok(queued) = timeout(2 * TIME_TO_LEAVE, queued()).await {
                    return queued.ok();
                }
            }
        }
    }

    async fn serve_in_turn(
        &self,
        queued: Option<OwnedSemaphorePermit>,
        ticket: &Ticket,
        connection: impl Future<Output = ()>,
    ) {
        let mut connection = std::pin::pin!(connection);
        let slot = tokio::select! {
            biased;
            slot = self.slots.acquire() => slot.ok(),
            () = &mut connection => return,
            () = self.must_evict.notified() => None,
        };
        ticket.has_slot.send_replace(Some(slot.is_some()));
        if slot.is_some() {
            *self.last_admitted() = Instant::now();
            drop(queued);
            return connection.await;
        }
        // Long enough to be told why, or to finish an urgent request.
        while timeout(TIME_TO_LEAVE, &mut connection).await.is_err()
            && ticket.is_urgent.load(Ordering::Relaxed)
        {}
    }

    fn last_admitted(&self) -> MutexGuard<'_, Instant> {
        (self.last_admitted.lock()).unwrap_or_else(PoisonError::into_inner)
    }
}

/// Runs before every route.
pub async fn wait_for_slot(
    Extension(ticket): Extension<Arc<Ticket>>,
    request: Request,
    next: Next,
) -> Response {
    let is_urgent = is_urgent(request.method(), request.uri().path());
    ticket.is_urgent.store(is_urgent, Ordering::Relaxed);
    let mut turn = ticket.has_slot.subscribe();
    let is_served =
        is_urgent || (turn.wait_for(Option::is_some).await).is_ok_and(|it| *it == Some(true));
    let mut response = match is_served {
        true => next.run(request).await,
        false => Code::TooMany
            .because(format!(
                "{MOST_SERVED} connections are open, which is the limit; close some listeners to the events"
            ))
            .into_response(),
    };
    ticket.is_urgent.store(false, Ordering::Relaxed);
    if *turn.borrow() != Some(true) {
        let close = HeaderValue::from_static("close");
        response.headers_mut().insert(header::CONNECTION, close);
    }
    response
}

/// Whether the request ends faults, or shows whether any is active.
fn is_urgent(method: &Method, path: &str) -> bool {
    match path.strip_prefix(PREFIX) {
        Some("/reset") => method == Method::POST,
        Some("/status") => method == Method::GET,
        _ => method == Method::DELETE,
    }
}
