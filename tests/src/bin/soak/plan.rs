//! All that a cycle leaves to chance, drawn from its seed.

use std::time::Duration;

use fastrand::Rng;
use pgchaos_tests::Event;

use crate::faults::{self, Fault};

#[derive(Debug)]
pub struct Plan {
    pub seed: u64,
    pub server: Server,
    /// The agents' namespace translates the server's address, so held replies need an nft table.
    pub translated: bool,
    pub target: Target,
    pub faults: Vec<Fault>,
    pub duration: Duration,
    pub has_rollback_command: bool,
    /// pgchaos gets the dsn, and not just the port.
    pub is_observed: bool,
    pub blow: Blow,
    pub moment: Moment,
    /// From that moment to the blow.
    pub delay: Duration,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Server {
    Plain,
    Tls,
    Disposable,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Target {
    Cgroup,
    Pid,
    Process,
    Command,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Blow {
    Kill,
    /// The next start has to sweep up.
    KillWithGuardian,
    Terminate,
    StopThenContinue,
    StopThenKill,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Moment {
    Spawned,
    /// After this event of the history.
    After(Event),
    /// As the duration runs out.
    AtItsEnd,
    /// In the rollback that Ctrl-C has begun.
    Interrupted,
}

impl Plan {
    pub fn draw(seed: u64, only_failovers: bool) -> Self {
        // Neighbouring seeds would begin alike.
        let random = &mut Rng::with_seed(seed).fork();
        let server = [
            (Server::Plain, 66),
            (Server::Tls, 30),
            (Server::Disposable, if only_failovers { 20 } else { 4 }),
        ];
        let server = weighted(random, &server);
        let target = match server {
            Server::Disposable => Target::Command,
            _ => pick(
                random,
                &[
                    Target::Cgroup,
                    Target::Pid,
                    Target::Process,
                    Target::Command,
                ],
            ),
        };
        let blows = [
            (Blow::Kill, 64),
            (Blow::KillWithGuardian, 14),
            (Blow::Terminate, 12),
            (Blow::StopThenContinue, 5),
            (Blow::StopThenKill, 5),
        ];
        let moments = [
            (Moment::Spawned, 1),
            (Moment::After(Event::Started), 1),
            (Moment::After(Event::Attached), 1),
            (Moment::After(Event::Armed), 2),
            (Moment::After(Event::Hit), 4),
            (Moment::AtItsEnd, 2),
            (Moment::Interrupted, 2),
        ];
        Self {
            seed,
            server,
            translated: server != Server::Disposable && random.u8(..4) == 0,
            target,
            faults: match random.u8(..4) == 0 || only_failovers {
                true => faults::draw_of_failovers(random, server),
                false => {
                    Vec::from_iter((0..random.u8(1..=3)).map(|_| faults::draw(random, server)))
                }
            },
            duration: Duration::from_millis(random.u64(400..700)),
            has_rollback_command: random.u8(..3) == 0,
            blow: weighted(random, &blows),
            moment: weighted(random, &moments),
            // From 100 µs to 200 ms, as often in one decade as in another.
            delay: Duration::from_micros(100).mul_f64(2000_f64.powf(random.f64())),
            is_observed: target == Target::Command || random.u8(..8) == 0,
        }
    }

    pub fn has(&self, kind: &str) -> bool {
        self.faults.iter().any(|fault| fault.kind == kind)
    }
}

pub fn pick<T: Copy>(random: &mut Rng, choices: &[T]) -> T {
    choices[random.usize(..choices.len())]
}

fn weighted<T: Copy>(random: &mut Rng, choices: &[(T, usize)]) -> T {
    let lots = choices.iter();
    let lots = lots.flat_map(|&(choice, weight)| std::iter::repeat_n(choice, weight));
    pick(random, &lots.collect::<Vec<_>>())
}
