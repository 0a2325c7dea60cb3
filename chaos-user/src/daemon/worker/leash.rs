//! Ends a worker's run when the daemon says so, dies or stands still.

use std::io::Read;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::thread;
use std::time::Duration;

use tokio::sync::mpsc::{UnboundedReceiver, unbounded_channel};

use crate::history::STOPPED;

pub const HEARTBEAT: u8 = b'.';
pub const STOP: u8 = b'!';

/// Leaves time for the rollback within the 3 s that any fault may outlast a frozen pgchaos.
const SILENCE_LIMIT: Duration = Duration::from_millis(2500);

/// Takes over standard input. Gives one reason to stop, once there is one.
pub fn hold() -> UnboundedReceiver<&'static str> {
    let (heard, words) = mpsc::channel();
    thread::spawn(move || {
        // It reads on after a stop, or the daemon's heartbeats would fill the pipe.
        for byte in std::io::stdin().lock().bytes().map_while(Result::ok) {
            let _stopped_already = heard.send(byte);
        }
    });
    let (tell, reasons) = unbounded_channel();
    thread::spawn(move || tell.send(await_reason(&words)));
    reasons
}

fn await_reason(words: &mpsc::Receiver<u8>) -> &'static str {
    loop {
        match words.recv_timeout(SILENCE_LIMIT) {
            Ok(HEARTBEAT) => {}
            Ok(_) => return STOPPED,
            Err(RecvTimeoutError::Timeout) => return "the daemon's silence",
            Err(RecvTimeoutError::Disconnected) => return "the daemon's death",
        }
    }
}
