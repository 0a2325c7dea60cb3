use chaos_ebpf::{Directions, Excerpt, UprobeSite};

use super::conversation::Conversation;
use super::recorder::Recorder;

#[derive(Default)]
struct Wire {
    conversation: Conversation,
    recorder: Recorder,
    sent: [u32; 2],
    segment: usize,
}

impl Wire {
    /// Every segment is sent twice, as after a loss.
    fn say(&mut self, direction: Directions, messages: &[(u8, &str)]) {
        let framed = messages.iter().flat_map(|(kind, body)| {
            let length = (body.len() as u32 + 4).to_be_bytes();
            [&[*kind][..], &length, body.as_bytes()].concat()
        });
        for bytes in framed.collect::<Vec<_>>().chunks(self.segment) {
            let sent = &mut self.sent[usize::from(direction == Directions::REPLY)];
            let excerpt = Excerpt {
                at: 0,
                session: 1,
                seq: *sent,
                len: bytes.len() as u32,
                captured: bytes.len() as u32,
                direction,
                site: UprobeSite::NONE,
                padding: [0; 2],
            };
            *sent += excerpt.len;
            self.conversation.hear(&excerpt, bytes, &mut self.recorder);
            self.conversation.hear(&excerpt, bytes, &mut self.recorder);
        }
    }

    fn exchange(&mut self, requests: &[(u8, &str)], replies: &[(u8, &str)]) {
        self.say(Directions::REQUEST, requests);
        self.say(Directions::REPLY, replies);
    }
}

#[test]
fn statements_are_masked_counted_and_grouped_however_they_are_cut() {
    for segment in [1, 3, 7, 1000] {
        let mut wire = Wire {
            segment,
            ..Wire::default()
        };
        wire.exchange(&[(b'p', "hunter2\0")], &[(b'Z', "I")]);
        wire.exchange(&[(b'Q', "BEGIN\0")], &[(b'C', "BEGIN\0"), (b'Z', "T")]);
        let run = [(b'B', "\0s1\0"), (b'E', "\0"), (b'S', "")];
        wire.say(Directions::REQUEST, &[(b'P', "s1\0UPDATE t SET a=$1\0")]);
        wire.exchange(&run, &[(b'C', "UPDATE 0\0"), (b'Z', "T")]);
        wire.exchange(&run, &[(b'C', "UPDATE 10\0"), (b'Z', "T")]);
        wire.exchange(&[(b'Q', "END\0")], &[(b'C', "COMMIT\0"), (b'Z', "I")]);
        wire.exchange(&[(b'Q', "select 1/0\0")], &[(b'E', "x"), (b'Z', "I")]);
        wire.exchange(
            &[(b'Q', "select 'hunter2'; delete from t\0")],
            &[(b'C', "SELECT 1\0"), (b'C', "DELETE 2\0"), (b'Z', "I")],
        );

        let heard = wire.recorder.heard;
        let seen = heard.statements.iter();
        let seen = seen.map(|it| (it.text.as_str(), it.runs, it.empty_runs, it.leaves_open));
        assert_eq!(
            seen.collect::<Vec<_>>(),
            [
                ("update t set a = ?", 2, 1, true),
                ("select ?", 1, 0, false),
                ("delete from t", 1, 0, false)
            ]
        );
        let shapes = heard.transactions.iter();
        let shapes = shapes.map(|it| (it.statements.len(), it.is_interactive));
        assert_eq!(shapes.collect::<Vec<_>>(), [(1, true), (2, false)]);
    }
}

#[test]
fn after_a_gap_the_next_request_is_read() {
    let mut wire = Wire {
        segment: 1000,
        ..Wire::default()
    };
    wire.exchange(&[(b'Q', "select a\0")], &[(b'T', "")]);
    wire.sent[1] += 100;
    wire.say(Directions::REPLY, &[(b'Z', "I")]);
    wire.exchange(
        &[(b'Q', "select b\0")],
        &[(b'C', "SELECT 1\0"), (b'Z', "I")],
    );
    let texts = wire.recorder.heard.statements.iter().map(|it| &it.text);
    assert_eq!(texts.collect::<Vec<_>>(), ["select b"]);
    assert_eq!(wire.recorder.heard.unread, 1);
}

#[test]
fn a_prepared_transaction_is_committed_by_commit_prepared_as_it_is_for_a_trigger() {
    for (ending, committed) in [("ROLLBACK PREPARED\0", 0), ("COMMIT PREPARED\0", 1)] {
        let mut wire = Wire {
            segment: 1000,
            ..Wire::default()
        };
        let tags = ["BEGIN\0", "DELETE 1\0", "PREPARE TRANSACTION\0"].map(|tag| (b'C', tag));
        wire.exchange(
            &[(b'Q', "begin; delete from t; prepare transaction 'x'\0")],
            &tags,
        );
        wire.say(Directions::REPLY, &[(b'Z', "I")]);
        assert_eq!(wire.recorder.heard.transactions, []);
        wire.exchange(&[(b'Q', ending)], &[(b'C', ending), (b'Z', "I")]);
        assert_eq!(wire.recorder.heard.transactions.len(), committed);
    }
}

#[test]
fn large_parameters_hide_no_statement_and_one_too_long_to_keep_is_counted() {
    let mut wire = Wire {
        segment: 60_000,
        ..Wire::default()
    };
    let large = "x".repeat(1 << 20);
    let bind = format!("\0s1\0{large}");
    let done = [(b'C', "INSERT 0 1\0"), (b'Z', "I")];
    let parse = (b'P', "s1\0insert into t values ($1)\0");
    wire.exchange(&[parse, (b'B', &bind), (b'E', "\0"), (b'S', "")], &done);
    wire.exchange(
        &[(b'Q', &format!("insert into u values ('{large}')\0"))],
        &done,
    );
    let heard = wire.recorder.heard;
    assert_eq!(heard.statements[0].text, "insert into t values (?)");
    assert_eq!((heard.statements.len(), heard.unread), (1, 1));
}
