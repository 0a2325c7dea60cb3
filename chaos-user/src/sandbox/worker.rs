//! A thread for work that must not hold up the one that renews the lease.

use std::sync::{OnceLock, mpsc};

type Job = Box<dyn FnOnce() + Send>;

/// Its thread starts with the first job, and lives as long as it does.
#[derive(Default)]
pub struct Worker(OnceLock<mpsc::Sender<Job>>);

impl Worker {
    /// Jobs run one at a time, in the order of these calls.
    pub fn run(&self, job: impl FnOnce() + Send + 'static) {
        let thread = self.0.get_or_init(|| {
            let (sender, jobs) = mpsc::channel::<Job>();
            std::thread::spawn(move || jobs.iter().for_each(|job| job()));
            sender
        });
        thread.send(Box::new(job)).expect("no job panics");
    }
}
