//! The kinds of fault. Each is one file that implements [`Definition`], its `mod` line, and its
//! line in `kinds!`. The files share this one's imports.

mod bandwidth;
mod blackhole;
mod close;
mod command;
mod corrupt;
mod definition;
mod demote;
mod error;
mod exhaust;
mod failover;
mod fatal;
mod freeze;
mod http_error;
mod kill;
mod latency;
mod loss;
mod memory;
mod on_trigger;
mod orphan;
mod refuse;
mod reset;
mod restart;
mod stall;
mod terminate;
mod throttle;
mod vanish;

use std::any::Any;
use std::time::Duration;

use fastrand::Rng;
use serde::{Deserialize, Serialize};

pub use definition::{ServerAndTarget, behaviour};
pub use error::ErrorCode;
use error::Severity;
pub use kill::Signal;
pub use memory::MemoryLimit;

use super::describe::{command_line, span};
use super::input::{Node, Problem, Section, one_of};
use super::keys::{self, Group, Key, Shape, key};
use super::values::{self, choice};
use super::{
    Argv, Behaviour, Cut, Direction, Ending, ForgedSegment, ProcessAct, Relay, Remains, ServerAct,
    Times,
};
use definition::{Definition, Keys, Lifetime, Symptom};
use {Lifetime::*, Symptom::*};

/// What is known of a kind before a fault of it is read.
pub struct Reader {
    pub name: &'static str,
    pub keys: &'static [Key],
    pub needs_target: fn() -> bool,
    read: fn(&Section) -> Option<Kind>,
}

/// Makes of each line a variant of [`Kind`], and a struct of the same name and fields, for which
/// the kind's file implements [`Definition`] and, if it has fields, [`Keys`].
macro_rules! kinds {
    (@keys $kind:ident) => { &[] };
    (@keys $kind:ident $($field:ident)+) => { $kind::KEYS };
    ($($name:literal => $kind:ident $({ $($(#[$serde:meta])* $field:ident: $type:ty),* })?,)*) => {
        /// Its serialised form is part of the history.
        #[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
        #[serde(tag = "kind")]
        pub enum Kind {
            $(#[serde(rename = $name)] $kind $({ $($(#[$serde])* $field: $type),* })?,)*
        }

        $(struct $kind { $($($field: $type),*)? })*

        pub const KINDS: &[Reader] = &[$(Reader {
            name: $name,
            keys: kinds!(@keys $kind $($($field)*)?),
            needs_target: $kind::needs_target,
            read: |_section| {
                $(let $kind { $($field),* } = $kind::read(_section)?;)?
                Some(Kind::$kind $({ $($field),* })?)
            },
        }),*];

        impl Kind {
            /// As the file spells it.
            pub fn name(&self) -> &'static str {
                match self { $(Self::$kind { .. } => $name,)* }
            }

            fn definition(&self) -> Box<dyn Definition> {
                match self { $(Self::$kind $({ $($field),* })? => {
                    Box::new($kind { $($($field: Clone::clone($field)),*)? })
                })* }
            }

            fn fields(&self) -> Vec<&dyn Any> {
                match self { $(Self::$kind $({ $($field),* })? => vec![$($($field),*)?],)* }
            }

            /// Lets passwords be scrubbed from any kind's commands and texts, with no code in its file.
            pub(super) fn fields_mut(&mut self) -> Vec<&mut dyn Any> {
                match self { $(Self::$kind $({ $($field),* })? => vec![$($($field),*)?],)* }
            }
        }
    };
}

kinds! {
    "reset" => Reset,
    "close" => Close,
    "refuse" => Refuse,
    "blackhole" => Blackhole { direction: Direction },
    "stall" => Stall,
    "orphan" => Orphan,
    "vanish" => Vanish,
    "latency" => Latency { #[serde(with = "humantime_serde")] delay: Duration, #[serde(with = "humantime_serde")] jitter: Duration },
    "bandwidth" => Bandwidth { bytes_per_second: u64 },
    "loss" => Loss { percent: f64, direction: Direction },
    "error" => Error { #[serde(flatten)] code: ErrorCode, message: String, #[serde(default, skip_serializing_if = "Severity::is_fatal")] severity: Severity },
    "corrupt" => Corrupt,
    "kill" => Kill { signal: Signal, listener: Option<u16> },
    "freeze" => Freeze { listener: Option<u16> },
    "throttle" => Throttle { cpu: f64 },
    "memory" => Memory { limit: MemoryLimit },
    "terminate" => Terminate,
    "restart" => Restart { run: Option<Argv> },
    "demote" => Demote,
    "failover" => Failover { #[serde(with = "humantime_serde")] lag: Duration },
    "exhaust" => Exhaust,
    "command" => Command { run: Argv, undo: Option<Argv> },
}

impl Reader {
    pub fn has(&self, key: &str) -> bool {
        self.keys.iter().any(|own| own.name == key)
    }
}

/// A fault's `kind`, with the keys that belong to it.
pub fn read(section: &Section) -> Option<Kind> {
    let all = Vec::from_iter(KINDS);
    let kind = section.require("kind", "\"reset\"", |node| {
        choice(node, "kind", &all, |kind| kind.name)
    })?;
    for key in keys::of("fault").filter(|key| section.has(key) && !kind.has(key)) {
        let owners = KINDS.iter().filter(|other| other.has(key));
        let owners = one_of(owners.map(|owner| owner.name));
        if !owners.is_empty() {
            let problem = Problem::new(format!("{} takes no `{key}`", kind.name));
            section.error(key, problem.help(format!("`{key}` goes with {owners}")));
        }
    }
    (kind.read)(section)
}
