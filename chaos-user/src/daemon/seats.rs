//! Bounds a listener's connections, in such a way that a fault can always be ended.
//!
//! A connection over the limit is accepted all the same, and waits for a seat with its request
//! read. A request that ends faults needs no seat.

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

/// For each listener, so that a crowd on the port cannot keep root from the socket.
const MOST_SEATED: usize = 256;
/// With both listeners full, the daemon stays within the usual 1,024 descriptors.
const MOST_WAITING: usize = 64;
/// If no seat comes free for this long, the longest waiter makes way for the next connection.
const STANDSTILL: Duration = Duration::from_secs(1);
const TIME_TO_LEAVE: Duration = Duration::from_millis(20);

pub struct Seats {
    seats: Semaphore,
    places: Arc<Semaphore>,
    must_make_way: Notify,
    last_seated: Mutex<Instant>,
}

/// One connection's.
pub struct Ticket {
    /// `None` while it waits.
    is_seated: watch::Sender<Option<bool>>,
    /// An urgent request is being served.
    is_urgent: AtomicBool,
}

impl Seats {
    pub fn new() -> Arc<Self> {
        Arc::new(Self {
            seats: Semaphore::new(MOST_SEATED),
            places: Arc::new(Semaphore::new(MOST_WAITING)),
            must_make_way: Notify::new(),
            last_seated: Mutex::new(Instant::now()),
        })
    }

    /// Starts to serve a connection, once there is a place for it to wait in.
    pub async fn admit<F>(self: &Arc<Self>, serve: impl FnOnce(Arc<Ticket>) -> F)
    where
        F: Future<Output = ()> + Send + 'static,
    {
        let place = self.find_place().await;
        let ticket = Arc::new(Ticket {
            is_seated: watch::Sender::new(None),
            is_urgent: AtomicBool::new(false),
        });
        let (seats, conversation) = (self.clone(), serve(ticket.clone()));
        tokio::spawn(async move { seats.attend(place, &ticket, conversation).await });
    }

    async fn find_place(&self) -> Option<OwnedSemaphorePermit> {
        loop {
            let deadline = (*self.last_seated() + STANDSTILL).max(Instant::now());
            let place = || self.places.clone().acquire_owned();
            if let Ok(place) = timeout_at(deadline, place()).await {
                return place.ok();
            }
            if self.last_seated().elapsed() >= STANDSTILL {
                self.must_make_way.notify_one();
                if let Ok(place) = timeout(2 * TIME_TO_LEAVE, place()).await {
                    return place.ok();
                }
            }
        }
    }

    async fn attend(
        &self,
        place: Option<OwnedSemaphorePermit>,
        ticket: &Ticket,
        conversation: impl Future<Output = ()>,
    ) {
        let mut conversation = std::pin::pin!(conversation);
        let seat = tokio::select! {
            biased;
            seat = self.seats.acquire() => seat.ok(),
            () = &mut conversation => return,
            () = self.must_make_way.notified() => None,
        };
        ticket.is_seated.send_replace(Some(seat.is_some()));
        if seat.is_some() {
            *self.last_seated() = Instant::now();
            drop(place);
            return conversation.await;
        }
        // Long enough to be told why, or to finish an urgent request.
        while timeout(TIME_TO_LEAVE, &mut conversation).await.is_err()
            && ticket.is_urgent.load(Ordering::Relaxed)
        {}
    }

    fn last_seated(&self) -> MutexGuard<'_, Instant> {
        (self.last_seated.lock()).unwrap_or_else(PoisonError::into_inner)
    }
}

/// Stands before every route.
pub async fn wait_for_seat(
    Extension(ticket): Extension<Arc<Ticket>>,
    request: Request,
    next: Next,
) -> Response {
    let is_urgent = is_urgent(request.method(), request.uri().path());
    ticket.is_urgent.store(is_urgent, Ordering::Relaxed);
    let mut turn = ticket.is_seated.subscribe();
    let is_served =
        is_urgent || (turn.wait_for(Option::is_some).await).is_ok_and(|it| *it == Some(true));
    let mut response = match is_served {
        true => next.run(request).await,
        false => Code::TooMany
            .because(format!(
                "{MOST_SEATED} connections are open, which is the limit; close some listeners to the events"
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
