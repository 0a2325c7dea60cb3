//! Random faults, of the kinds and triggers that go together.

use fastrand::Rng;

use crate::plan::{Server, pick};

#[derive(Debug)]
pub struct Fault {
    pub kind: &'static str,
    pub when: &'static str,
    keys: Vec<String>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Family {
    /// It is over as soon as it has fired.
    Ends,
    Lasts,
    /// It acts on replies only.
    Relays,
    /// It lasts, and takes no trigger.
    Untriggered,
    /// It is over at once, and takes no trigger.
    Sweeps,
}

/// Those that leave the most to undo come twice.
const KINDS: &[(&str, &str, Family)] = &[
    ("reset", "", Family::Ends),
    ("close", "", Family::Ends),
    ("error", "", Family::Ends),
    ("orphan", "", Family::Lasts),
    ("orphan", "", Family::Lasts),
    ("vanish", "", Family::Lasts),
    ("vanish", "", Family::Lasts),
    ("blackhole", "", Family::Lasts),
    ("loss", "percent = 20", Family::Lasts),
    ("stall", "", Family::Relays),
    ("latency", "delay = '30ms'", Family::Relays),
    ("bandwidth", "rate = '20kB/s'", Family::Relays),
    ("corrupt", "", Family::Relays),
    ("refuse", "", Family::Untriggered),
    ("kill", "", Family::Ends),
    ("kill", "signal = 'STOP'", Family::Lasts),
    ("freeze", "", Family::Lasts),
    ("freeze", "", Family::Lasts),
    ("terminate", "", Family::Sweeps),
    ("command", BREAK_AND_MEND, Family::Untriggered),
];

/// They hit every client by design, and so are kept from the bystander's server.
const ON_A_WHOLE_SERVER: &[(&str, &str, Family)] = &[
    ("restart", "", Family::Untriggered),
    ("exhaust", "", Family::Untriggered),
];

/// Each with its `when` and its keys. The soak's own trigger and schedule are not added.
#[rustfmt::skip]
const OF_FAILOVERS: &[(&str, &str, &str)] = &[
    ("error", "before-statement", "severity = 'error'\nsql = 'insert into entries'"),
    ("error", "before-statement", "severity = 'error'\nsqlstate = '57014'"),
    ("error", "before-commit", "severity = 'error'"),
    ("error", "before-commit", "severity = 'error'\ntimes = 2"),
    ("demote", "now", ""),
    ("demote", "now", "at = '50ms'\nhold = '80ms'"),
    ("demote", "after-commit", ""),
    ("terminate", "before-commit", ""),
    ("terminate", "after-commit", ""),
    ("refuse", "after-commit", "hold = '200ms'"),
    ("error", "login", "sqlstate = '57P03'"),
    ("vanish", "login", ""),
    ("error", "in-transaction", "hold = '300ms'"),
    ("blackhole", "idle", "idle_for = '100ms'"),
    ("orphan", "request", "after_request_bytes = 1000"),
];

#[rustfmt::skip]
const OF_THE_DISPOSABLE_SERVER: &[(&str, &str, &str)] = &[
    ("failover", "now", ""),
    ("failover", "after-commit", "lag = '200ms'"),
    ("failover", "before-commit", "hold = '100ms'"),
    ("restart", "before-commit", ""),
];

/// The file that a `command` fault makes, and its `undo` removes.
pub const BREAKAGE: &str = "broken";
const BREAK_AND_MEND: &str =
    "run = ['sh', '-c', 'touch broken; sleep 600 &']\nundo = ['rm', '-f', 'broken']";

const TRIGGERS: [&str; 10] = [
    "request",
    "connect",
    "cancel",
    "idle",
    "before-statement",
    "in-flight",
    "after-statement",
    "in-transaction",
    "before-commit",
    "after-commit",
];

pub fn draw(random: &mut Rng, server: Server) -> Fault {
    let is_whole = server == Server::Disposable && random.bool();
    let (kind, own_keys, family) = pick(random, if is_whole { ON_A_WHOLE_SERVER } else { KINDS });
    let is_triggered =
        !matches!(family, Family::Untriggered | Family::Sweeps) && random.u8(..3) != 0;
    let when = if is_triggered {
        pick(random, &TRIGGERS)
    } else {
        "now"
    };
    let misses_tls = server == Server::Tls && matches!(kind, "error" | "corrupt");
    if misses_tls || family == Family::Relays && when.starts_with("before") {
        return draw(random, server);
    }

    let mut keys = vec![own_keys.to_owned()];
    let mut sometimes = |key: &str| keys.extend((random.u8(..3) == 0).then(|| key.to_owned()));
    sometimes("at = '50ms'");
    if when.ends_with("statement") || when == "in-flight" {
        sometimes("sql = 'insert into entries'");
    }
    match (is_triggered, family) {
        (true, Family::Ends) => sometimes("times = 2"),
        (true, _) => sometimes("hold = '80ms'"),
        (false, Family::Ends | Family::Sweeps) => sometimes("every = '40ms'"),
        (false, _) => sometimes("every = '120ms'\nhold = '80ms'"),
    }
    Fault { kind, when, keys }
}

/// One of the faults that failovers bring, and sometimes another that follows it.
pub fn draw_of_failovers(random: &mut Rng, server: Server) -> Vec<Fault> {
    let rows = match server {
        Server::Disposable => OF_THE_DISPOSABLE_SERVER,
        _ => OF_FAILOVERS,
    };
    let (kind, when, keys) = pick(random, rows);
    let keys = vec![keys.to_owned(), "name = 'first'".into()];
    let follower = random.bool().then(|| {
        let mut follower = draw(random, server);
        follower.keys.push("after = 'first'".into());
        follower
    });
    [Fault { kind, when, keys }]
        .into_iter()
        .chain(follower)
        .collect()
}

impl Fault {
    pub fn needs_dsn(&self) -> bool {
        matches!(self.kind, "terminate" | "demote") || self.keys[0].contains("severity")
    }

    pub fn is_lethal(&self) -> bool {
        self.kind == "kill" && self.keys[0].is_empty()
    }

    pub fn to_toml(&self) -> String {
        let Self { kind, when, keys } = self;
        format!(
            "[[fault]]\nkind = '{kind}'\nwhen = '{when}'\n{}\n",
            keys.join("\n")
        )
    }
}
