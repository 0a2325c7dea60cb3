//! The transcript of a connection that may carry anything, and lose any of it.

use chaos_ebpf::{Directions, Excerpt, UprobeSite};

use super::conversation::Conversation;
use super::recorder::Recorder;
use crate::fuzzing::Target;

/// A line is an excerpt: `>` or `<` for its direction, a mishap, then a message's type and body.
const SAMPLES: [&str; 2] = [
    ">.Qbegin\0\n<.CBEGIN\0\n<.ZT\n>.Ps\0update t set a = 'x'\0\n>/B\0s\0\n>.E\0\n>.S\n\
     <.CUPDATE 1\0\n<.ZT\n>.Qend\0\n</CCOMMIT\0\n<.ZI",
    ">!\0\0\0\x08\x04\x03\0\0\n>.Qselect 1; delete from t\0\n<~Drow\n<.CSELECT 0\0\n<?Ex\n<.ZI",
];

fn transcribe(input: &[u8], site: UprobeSite, copies: usize) -> Recorder {
    let (mut conversation, mut recorder) = (Conversation::default(), Recorder::default());
    let mut sent = [u32::MAX - 20; 2];
    for line in input.split(|&byte| byte == b'\n') {
        let [side, mishap, kind, body @ ..] = line else {
            continue;
        };
        let (direction, seq) = match side {
            b'>' => (Directions::REQUEST, &mut sent[0]),
            _ => (Directions::REPLY, &mut sent[1]),
        };
        let framed = [&[*kind][..], &(body.len() as u32 + 4).to_be_bytes(), body].concat();
        let bytes = if *mishap == b'!' { &line[2..] } else { &framed };
        *seq = seq.wrapping_add(u32::from(*mishap == b'?'));
        for piece in bytes.chunks(if *mishap == b'/' { 3 } else { bytes.len() }) {
            let captured = if *mishap == b'~' { &piece[..5] } else { piece };
            let excerpt = Excerpt {
                at: 0,
                session: 1,
                seq: *seq,
                len: piece.len() as u32,
                captured: captured.len() as u32,
                direction,
                site,
                padding: [0; 2],
            };
            *seq = seq.wrapping_add(excerpt.len);
            (0..copies).for_each(|_| conversation.hear(&excerpt, captured, &mut recorder));
        }
    }
    recorder
}

#[test]
fn transcripts() {
    let target = Target {
        name: "transcripts",
        samples: &SAMPLES,
        words: "> < ! ? ~ / Q P B E S C Z I s ROLLBACK savepoint ; $$",
        rounds: 2000,
    };
    target.bytes(|input| {
        let heard = transcribe(input, UprobeSite::NONE, 1).heard;
        assert_eq!(
            transcribe(input, UprobeSite::NONE, 2).heard,
            heard,
            "resent"
        );
        for heard in [&heard, &transcribe(input, UprobeSite::SERVER, 1).heard] {
            for it in &heard.statements {
                assert!(it.empty_runs <= it.runs && it.runs <= it.sent);
                assert!(it.empty_commits <= it.commits && it.commits <= it.runs);
            }
            let is_known = |text: &String| heard.statements.iter().any(|it| it.text == *text);
            assert!(
                heard
                    .transactions
                    .iter()
                    .flat_map(|it| &it.statements)
                    .all(is_known)
            );
        }
        (heard.statements.len(), heard.transactions.len())
    });
}
