//! `error` on the database with the severity FATAL: the agent reads it and then end of file, as
//! when its backend is terminated.

use chaos_ebpf::{ACK, FIN, RST};

use super::close::close_with;
use super::{Cut, Ending, ForgedSegment, Remains};
use crate::experiment::Side;

pub struct Fatal {
    response: Vec<u8>,
    /// The end of file comes only when the fault's `hold` is over.
    is_held: bool,
}

impl Fatal {
    pub fn new(sqlstate: &str, message: &str, is_held: bool) -> Self {
        // A zero would end the field, and let the user's text start another.
        let [sqlstate, message] = [sqlstate, message].map(|text| text.replace('\0', ""));
        let fields = format!("SFATAL\0VFATAL\0C{sqlstate}\0M{message}\0\0");
        let length = (fields.len() as u32 + 4).to_be_bytes();
        let response = [b"E".as_slice(), &length, fields.as_bytes()].concat();
        Self { response, is_held }
    }

    /// In the middle of a row, the agent would read the error as that row's data. Under TLS it has
    /// had it already, at its login.
    fn bytes_for(&self, cut: &Cut) -> &[u8] {
        match cut.is_mid_message || cut.is_encrypted {
            true => &[],
            false => &self.response,
        }
    }
}

impl Ending for Fatal {
    fn end(&self, cut: &Cut) -> Vec<ForgedSegment> {
        let mut segments = close_with(cut, self.bytes_for(cut));
        if self.is_held {
            segments.iter_mut().for_each(|it| it.flags &= !FIN);
        }
        segments
    }

    fn remains(&self) -> Remains {
        match self.is_held {
            true => Remains::Agent,
            false => Remains::Nothing,
        }
    }

    /// The reset is what a closed socket answers to a write. A read still gives end of file.
    fn last_for_agent(&self, cut: &Cut) -> Vec<ForgedSegment> {
        let sent = self.bytes_for(cut).len() as u32;
        let (seq, ack) = (cut.numbers.rcv_nxt.wrapping_add(sent), cut.numbers.snd_una);
        let mut fin = ForgedSegment::bare(Side::Agent, FIN | ACK, seq, ack);
        fin.window = u16::MAX;
        let reset = |seq| ForgedSegment::bare(Side::Agent, RST, seq, 0);
        // The last is for an agent that the error has not reached.
        vec![fin, reset(seq.wrapping_add(1)), cut.reset_for_agent()]
    }

    fn message(&self) -> Option<&[u8]> {
        Some(&self.response)
    }
}

#[test]
fn the_message_stays_one_field() {
    let expected = b"E\0\0\0\x1fSFATAL\0VFATAL\0C57P01\0MaDb\0\0";
    assert_eq!(Fatal::new("57P01", "a\0Db", false).response, expected);
}
