//! Spreads system calls by the thousand over the cores.

use std::thread;

/// Less work than this is done sooner than a thread starts.
const LEAST_A_THREAD: usize = 64;
const MOST_THREADS: usize = 4;

/// Gives `work` the items in a few parts, side by side, and returns its results in their order.
pub fn in_parts<T: Sync, R: Send>(items: &[T], work: impl Fn(&[T]) -> R + Sync) -> Vec<R> {
    let mut threads = (items.len() / LEAST_A_THREAD).min(MOST_THREADS);
    if threads > 1 {
        threads = thread::available_parallelism().map_or(1, |cores| threads.min(cores.get()));
    }
    let mut parts = items.chunks(items.len().div_ceil(threads.max(1)).max(1));
    let (first, work) = (parts.next(), &work);
    thread::scope(|scope| {
        let start = |part| thread::Builder::new().spawn_scoped(scope, move || work(part));
        let others: Vec<_> = parts.map(|part| (part, start(part))).collect();
        // A thread fails to start if the host has run out of processes.
        let others = (others.into_iter()).map(|(part, it)| it.map_or_else(|_| work(part), joined));
        first.map(work).into_iter().chain(others).collect()
    })
}

/// Passes a panic on.
pub fn joined<T>(thread: thread::ScopedJoinHandle<T>) -> T {
    (thread.join()).unwrap_or_else(|panic| std::panic::resume_unwind(panic))
}

#[test]
fn each_item_is_worked_on_once_and_the_results_keep_their_order() {
    for count in [0, 1, 127, 128, 1001] {
        let items: Vec<u32> = (0..count).collect();
        assert_eq!(in_parts(&items, <[_]>::to_vec).concat(), items);
    }
}
