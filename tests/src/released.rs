//! The files in `released/`, which a release wrote and which are never changed.

use std::path::Path;
use std::process::Command;

use serde_json::Value;

use crate::{Pgchaos, output_of};

/// A working folder with a copy of them.
pub fn with_files_of(name: &str) -> Pgchaos {
    let pgchaos = Pgchaos::create();
    let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("released");
    let files = folder.join(name).read_dir().unwrap();
    let files = files.map(|file| file.unwrap().path());
    let mut copy = Command::new("cp");
    output_of(copy.arg("-R").args(files).arg(pgchaos.folder()));
    // Git keeps no modes, and the daemon refuses a folder that others can write to.
    let mut close = Command::new("chmod");
    output_of(close.args(["-R", "go-w"]).arg(pgchaos.folder()));
    pgchaos
}

/// Fields may be added, and sentences reworded.
#[track_caller]
pub fn assert_keeps(then: &Value, now: &Value, place: &str) {
    match (then, now) {
        (Value::Object(then), Value::Object(_)) => then
            .iter()
            .for_each(|(key, value)| assert_keeps(value, &now[key], &format!("{place}.{key}"))),
        (Value::Array(then), Value::Array(now)) => {
            assert_eq!(then.len(), now.len(), "the length of {place}: {now:?}");
            (then.iter().zip(now)).for_each(|(then, now)| assert_keeps(then, now, place));
        }
        (Value::String(then), Value::String(_)) if then.split(' ').count() > 5 => {}
        _ => assert_eq!(then, now, "{place}"),
    }
}
