//! The connections whose segments are about to leave, in a file for the guardian.
//!
//! A SIGKILL can come between one end's segment and the other's, even within one system call. An
//! entry of the journal for each would grow without bound, so this one file is written over.

use std::fs::{self, File};
use std::io::ErrorKind;
use std::os::unix::fs::FileExt;
use std::path::Path;
use std::rc::Rc;

use anyhow::{Context, Result};

use super::half_open::HalfOpen;
use super::undo_entry::{RemoveEntry, UndoEntry, UndoJournal};

pub struct PendingResets {
    journal: Rc<dyn UndoJournal>,
    file: Option<(File, RemoveEntry)>,
    serial: u64,
}

impl PendingResets {
    pub fn new(journal: Rc<dyn UndoJournal>) -> Self {
        Self {
            journal,
            file: None,
            serial: 0,
        }
    }

    /// Call it before their segments are sent, and after those of the last call have been.
    pub fn note(&mut self, cuts: &[HalfOpen]) {
        // A full disk is no reason to leave them held.
        if let Err(error) = self.write(cuts) {
            tracing::debug!("cannot note the latest cuts: {error:#}");
        }
    }

    /// No segment is on its way any more.
    pub fn unjournal(&mut self) {
        if let Some((_, remove_entry)) = self.file.take() {
            remove_entry();
        }
    }

    fn write(&mut self, cuts: &[HalfOpen]) -> Result<()> {
        let (file, _) = match &mut self.file {
            Some(open) => open,
            unopened => {
                let path = self.journal.path_beside("latest-cuts");
                let file = File::create(&path)?;
                unopened.insert((file, self.journal.record(&UndoEntry::PendingResets(path))?))
            }
        };
        self.serial += 1;
        Ok(file.write_all_at(&encode(self.serial, cuts)?, 0)?)
    }
}

pub fn read(path: &Path) -> Result<Vec<HalfOpen>> {
    match fs::read(path) {
        // It went with the run's folder, and no retry would bring it back.
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(Vec::new()),
        Err(error) => Err(error).with_context(|| format!("cannot read {}", path.display())),
        Ok(bytes) => Ok(decode(&bytes)),
    }
}

/// The serial number at both ends shows whether the write got to its end.
fn encode(serial: u64, cuts: &[HalfOpen]) -> serde_json::Result<Vec<u8>> {
    serde_json::to_vec(&(serial, cuts, serial))
}

/// Nothing if the write was cut short, since then no segment had left. Older bytes may follow.
fn decode(bytes: &[u8]) -> Vec<HalfOpen> {
    let mut values = serde_json::Deserializer::from_slice(bytes).into_iter::<(u64, _, u64)>();
    match values.next() {
        Some(Ok((first, cuts, last))) if first == last => cuts,
        _ => Vec::new(),
    }
}

#[test]
fn only_a_whole_write_is_read_whatever_it_replaced() {
    let cuts = |ports: &[u16]| Vec::from_iter(ports.iter().map(|&it| HalfOpen::example(it, &[])));
    let new = cuts(&[40001, 40002]);
    for old in [cuts(&[50001, 50002]), cuts(&[50001, 50002, 50003])] {
        let (old, bytes) = (encode(1, &old).unwrap(), encode(2, &new).unwrap());
        let after = |written: usize| decode(&[&bytes[..written], &old[written..]].concat());
        assert_eq!(after(bytes.len()), new);
        assert!((2..bytes.len() - 1).all(|written| after(written).is_empty()));
    }
}
