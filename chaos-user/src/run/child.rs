//! A run in a process of its own: both sides of the protocol that the daemon and `explore` use.
//!
//! The child's standard input carries its order as a line of JSON (it may hold a password, and
//! anyone can read a command line), and then a byte for each heartbeat or request to stop. Its
//! standard output carries what the run prints, and then a [`Reply`] as a line of JSON. A child
//! that has done its work waits for another order, until its standard input ends.

use std::io::BufRead;
use std::process::Stdio;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::thread;
use std::time::Duration;

use anyhow::{Context, Result, bail};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader, Lines};
use tokio::process::{ChildStdin, ChildStdout, Command};
use tokio::sync::mpsc::{UnboundedSender, unbounded_channel};
use tokio::time::{Instant, MissedTickBehavior};

use super::Signals;
use crate::experiment::{Refusal, scrub};
use crate::history::STOPPED;
use crate::history::spool::STDOUT;

const HEARTBEAT: u8 = b'.';
const STOP: u8 = b'!';
const BETWEEN_HEARTBEATS: Duration = Duration::from_millis(250);
/// Leaves time for the rollback within the 3 s that any fault may outlast a frozen pgchaos.
const SILENCE_LIMIT: Duration = Duration::from_millis(2500);
/// How long a child has to roll back, once it is told to stop.
const STOP_LIMIT: Duration = Duration::from_secs(15);

#[derive(Serialize, Deserialize)]
enum Reply<T> {
    Done(T),
    Refused(String),
    /// An error or a panic.
    Failed(String),
}

/// The hidden `subcommand` of pgchaos, which must call [`serve`].
pub fn command(subcommand: &str) -> Command {
    // This link outlasts an upgrade. In a group of its own, Ctrl-C reaches it only through us.
    let mut command = Command::new("/proc/self/exe");
    command.arg0("pgchaos").arg(subcommand).process_group(0);
    command
}

/// The parent's side. Dropping it has an idle child exit.
pub struct Child {
    process: tokio::process::Child,
    input: ChildStdin,
    lines: Lines<BufReader<ChildStdout>>,
}

impl Child {
    pub fn start(mut command: Command) -> Result<Self> {
        command.stdin(Stdio::piped()).stdout(Stdio::piped());
        let process = command.stderr(Stdio::null()).spawn();
        let mut process = process.context("cannot start the run's process")?;
        let pipes = process.stdin.take().zip(process.stdout.take());
        let (input, output) = pipes.context("the run's process has no pipes")?;
        Ok(Self {
            process,
            input,
            lines: BufReader::new(output).lines(),
        })
    }

    /// Gives what the child's work gave, or its error, which may be a [`Refusal`]. After an error the
    /// child has ended.
    ///
    /// It is told to stop when `stop` resolves. If it overruns [`STOP_LIMIT`] while `may_kill`
    /// says yes, it is killed, which leaves the rollback to its guardian.
    pub async fn ask<T: DeserializeOwned>(
        &mut self,
        order: &impl Serialize,
        stop: impl Future<Output = ()>,
        may_kill: impl Fn() -> bool,
        mut on_line: impl FnMut(String),
    ) -> Result<T> {
        let order = serde_json::to_string(order)? + "\n";
        let keep_alive = async {
            let _its_exit_says_why = self.input.write_all(order.as_bytes()).await;
            let mut beats = tokio::time::interval(BETWEEN_HEARTBEATS);
            beats.set_missed_tick_behavior(MissedTickBehavior::Delay);
            let (mut stop, mut deadline) = (std::pin::pin!(stop), None);
            while !deadline.is_some_and(|deadline| Instant::now() > deadline && may_kill()) {
                let byte = tokio::select! {
                    _ = beats.tick() => HEARTBEAT,
                    () = &mut stop, if deadline.is_none() => {
                        deadline = Some(Instant::now() + STOP_LIMIT);
                        STOP
                    }
                };
                let _its_exit_says_why = self.input.write_all(&[byte]).await;
            }
        };
        let mut reply = Reply::Failed(String::new());
        let listen = async {
            while !matches!(reply, Reply::Done(_))
                && let Some(line) = self.lines.next_line().await?
            {
                match serde_json::from_str(&line) {
                    Ok(latest) => reply = latest,
                    Err(_) => on_line(line),
                }
                // A busy child must not keep its parent from the others' heartbeats.
                tokio::task::consume_budget().await;
            }
            anyhow::Ok(())
        };
        tokio::select! {
            biased;
            () = keep_alive => self.process.start_kill()?,
            listened = listen => listened?,
        }
        let (cause, is_refusal) = match reply {
            Reply::Done(result) => return Ok(result),
            Reply::Refused(cause) => (cause, true),
            Reply::Failed(cause) => (cause, false),
        };
        match self.process.wait().await? {
            _ if is_refusal => Err(Refusal(cause).into()),
            status if cause.is_empty() => bail!("the run's process ended with {status}."),
            _ => bail!("the run's process failed: {cause}"),
        }
    }

    /// Returns once it has exited.
    pub async fn dismiss(mut self) {
        drop(self.input);
        let _it_has_given_its_results = self.process.wait().await;
    }
}

/// For a child that gets one order. See [`Child::ask`].
pub async fn supervise<T: DeserializeOwned>(
    command: Command,
    order: &impl Serialize,
    stop: impl Future<Output = ()>,
    may_kill: impl Fn() -> bool,
    on_line: impl FnMut(String),
) -> Result<T> {
    let mut child = Child::start(command)?;
    let result = child.ask(order, stop, may_kill, on_line).await;
    child.dismiss().await;
    result
}

/// How the history names what ended a run, when that was its parent's fate.
#[derive(Clone, Copy)]
pub struct Watchdog {
    pub on_death: &'static str,
    /// `None` lets the run go on while its parent is paused.
    pub on_silence: Option<&'static str>,
}

/// The child's side. Takes over standard input, and gives the process's exit code.
pub async fn serve<O: DeserializeOwned, T: Serialize>(
    watchdog: Watchdog,
    mut work: impl AsyncFnMut(O, &mut Signals) -> Result<T>,
) -> Result<u8> {
    // Started through /proc/self/exe, it would show as "exe".
    let _cosmetic = nix::sys::prctl::set_name(c"pgchaos");
    std::panic::set_hook(Box::new(|panic| {
        let _nobody_to_tell = send(&Reply::<()>::Failed(scrubbed(&panic.to_string())));
    }));
    let served = async {
        let ((orders, mut each_order), (stop, reasons)) =
            (unbounded_channel(), unbounded_channel());
        let mut signals = Signals::listen()?.and(reasons);
        let bytes = read_input(orders);
        thread::spawn(move || stop.send(watchdog.await_reason(&bytes, SILENCE_LIMIT)));
        while let Some(order) = each_order.recv().await {
            send(&Reply::Done(
                work(serde_json::from_str(&order)?, &mut signals).await?,
            ))?;
        }
        anyhow::Ok(())
    };
    match served.await {
        Ok(()) => {}
        Err(error) if error.is::<Refusal>() => {
            send(&Reply::<()>::Refused(scrubbed(&format!("{error:#}"))))?
        }
        Err(error) => send(&Reply::<()>::Failed(scrubbed(&format!("{error:#}"))))?,
    }
    Ok(0)
}

fn scrubbed(text: &str) -> String {
    scrub(text, &[]).into_owned()
}

fn send(reply: &Reply<impl Serialize>) -> Result<()> {
    Ok(STDOUT.push((serde_json::to_string(reply)? + "\n").as_bytes())?)
}

/// Passes on the orders, and gives the other bytes.
fn read_input(orders: UnboundedSender<String>) -> mpsc::Receiver<u8> {
    let (sender, bytes) = mpsc::channel();
    thread::spawn(move || {
        let mut input = std::io::stdin().lock();
        // It reads on after a stop, or the heartbeats would fill the pipe.
        while let Ok(&[byte, ..]) = input.fill_buf() {
            let mut order = String::new();
            if byte == HEARTBEAT || byte == STOP {
                input.consume(1);
                let _stopped_already = sender.send(byte);
            } else if input.read_line(&mut order).is_err() || orders.send(order).is_err() {
                return;
            }
        }
    });
    bytes
}

impl Watchdog {
    fn await_reason(self, bytes: &mpsc::Receiver<u8>, silence_limit: Duration) -> &'static str {
        loop {
            match (bytes.recv_timeout(silence_limit), self.on_silence) {
                (Ok(HEARTBEAT), _) | (Err(RecvTimeoutError::Timeout), None) => {}
                (Ok(_), _) => return STOPPED,
                (Err(RecvTimeoutError::Timeout), Some(reason)) => return reason,
                (Err(RecvTimeoutError::Disconnected), _) => return self.on_death,
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    async fn reply_of(script: &str) -> Result<u8> {
        let mut child = Command::new("sh");
        child.args(["-c", &format!("read order; {script}")]);
        supervise(child, &7, async {}, || false, drop).await
    }

    #[tokio::test]
    async fn the_parent_gets_a_result_a_refusal_or_the_cause_of_death() {
        let until_stopped = r#"until [ "$(head -c1)" = ! ]; do :; done; echo "{\"Done\":$order}""#;
        assert_eq!(reply_of(until_stopped).await.unwrap(), 7);
        let refused = reply_of(r#"echo '{"Refused":"no: error: x"}'"#).await;
        let Refusal(cause) = refused.unwrap_err().downcast().unwrap();
        assert_eq!(cause, "no: error: x");
        let died = reply_of("echo 'error: x' >&2; exit 2").await.unwrap_err();
        assert!(!died.is::<Refusal>() && died.to_string().ends_with("exit status: 2."));
    }
}
