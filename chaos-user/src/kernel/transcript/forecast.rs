//! Counts the requests that would commit a statement, as a `before-commit` trigger does. That
//! trigger decides before the server answers, so it also counts commits that then fail.

use std::collections::HashSet;

use chaos_ebpf::wire::Verb;

use super::recorder::Recorder;

/// It follows `commit_in_request.rs` of the kernel's parser, with texts in place of rules.
#[derive(Default)]
pub struct Forecast {
    /// The statements sent in the transaction under way.
    work: HashSet<String>,
    /// As ReadyForQuery would give it; 0 if not known.
    status: u8,
    /// The server has refused a part of the batch that is being sent, and skips the rest.
    pub has_failed: bool,
    /// The server reads a COPY's data, and ignores Sync.
    pub is_copying: bool,
}

impl Forecast {
    /// Takes the status of a server that has answered every request.
    pub fn correct(&mut self, status: u8) {
        (self.status, self.has_failed, self.is_copying) = (status, false, false);
        if status == b'I' {
            self.work.clear();
        }
    }

    pub fn execute(&mut self, text: Option<&str>, verb: Verb, recorder: &mut Recorder) {
        if let Some(text) = text.filter(|text| recorder.sent(text))
            && !self.work.contains(text)
        {
            self.work.insert(text.into());
        }
        self.is_copying = verb == Verb::COPY_IN;
        if verb == Verb::COMMIT_PREPARED {
            self.work = recorder.sent_to_prepare.pop().unwrap_or_default();
        } else if verb == Verb::PREPARE_TRANSACTION {
            recorder.sent_to_prepare.push(self.work.clone());
        }
        let commits = [Verb::COMMIT, Verb::COMMIT_AND_CHAIN, Verb::COMMIT_PREPARED];
        if commits.contains(&verb) && self.status != b'E' && !self.has_failed {
            recorder.sent_commit(&self.work);
        }
        match verb {
            Verb::BEGIN if self.status != b'E' => self.status = b'T',
            Verb::ROLLBACK_TO => self.status = b'T',
            Verb::COMMIT | Verb::ROLLBACK | Verb::PREPARE_TRANSACTION | Verb::COMMIT_PREPARED => {
                self.end_transaction(b'I');
            }
            Verb::COMMIT_AND_CHAIN | Verb::ROLLBACK_AND_CHAIN => self.end_transaction(b'T'),
            _ => {}
        }
    }

    pub fn end_batch(&mut self, recorder: &mut Recorder) {
        match (self.status, self.has_failed) {
            (b'I', false) => {
                recorder.sent_commit(&self.work);
                self.work.clear();
            }
            (b'I', true) => self.work.clear(),
            (b'T', true) => self.status = b'E',
            _ => {}
        }
        (self.has_failed, self.is_copying) = (false, false);
    }

    fn end_transaction(&mut self, status: u8) {
        self.work.clear();
        self.status = status;
    }
}
