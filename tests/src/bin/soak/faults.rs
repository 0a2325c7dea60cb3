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
    /// It ends a connection, and keeps one end in the dark.
    HalfEnds,
    Drops,
    /// It acts on replies only.
    Relays,
    /// It lasts, and takes no trigger.
    Untriggered,
}

/// `orphan` and `vanish` leave the most to undo, and so come twice.
const KINDS: &[(&str, &str, Family)] = &[
    ("reset", "", Family::Ends),
    ("close", "", Family::Ends),
    ("error", "", Family::Ends),
    ("orphan", "", Family::HalfEnds),
    ("orphan", "", Family::HalfEnds),
    ("vanish", "", Family::HalfEnds),
    ("vanish", "", Family::HalfEnds),
    ("blackhole", "", Family::Drops),
    ("loss", "percent = 20", Family::Drops),
    ("stall", "", Family::Relays),
    ("latency", "delay = '30ms'", Family::Relays),
    ("bandwidth", "rate = '20kB/s'", Family::Relays),
    ("corrupt", "", Family::Relays),
    ("refuse", "", Family::Untriggered),
];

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
    let (kind, own_keys, family) = pick(random, KINDS);
    let is_triggered = family != Family::Untriggered && random.u8(..3) != 0;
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
        (false, Family::Ends) => sometimes("every = '40ms'"),
        (false, _) => sometimes("every = '120ms'\nhold = '80ms'"),
    }
    Fault { kind, when, keys }
}

impl Fault {
    pub fn to_toml(&self) -> String {
        let Self { kind, when, keys } = self;
        format!(
            "[[fault]]\nkind = '{kind}'\nwhen = '{when}'\n{}\n",
            keys.join("\n")
        )
    }
}
