//! What the programs read of a service that is not Postgres: the starts of HTTP messages and of
//! TLS records.

use chaos_ebpf::{Exchange, starts_record};

use crate::fuzzing::Target;

fn is_answer(exchange: &mut Exchange, reply: &[u8]) -> bool {
    exchange.note_reply(|| reply.first_chunk().copied())
}

/// A line is a segment: `>` or `<` for its direction, then its bytes.
#[test]
fn sniffing() {
    let target = Target {
        name: "HTTP and TLS sniffing",
        samples: &[
            ">POST / HTTP/1.1\n<HTTP/1.1 100 Continue\n<HTTP/1.1 503 Busy\n<body\n>GET /\n<HTTP/1.0 200 OK",
            ">\x16\x03\x01hello\n<\x16\x03\x03hello\n>\x14\x03\x03finished\n>\x17\x03\x03ciphertext of more bytes than any ping has\n<\x17\x03\x03",
        ],
        words: "> < HTTP/ 429 500 \x17\x03\x03 \x14\x03\x03",
        rounds: 5000,
    };
    target.bytes(|input| {
        let (mut exchange, mut calls, mut answers) = (Exchange::FRESH, 0, 0);
        for line in input.split(|&byte| byte == b'\n') {
            match *line {
                [b'>', a, b, c, ..] if starts_record([a, b, c]) => {
                    calls +=
                        u8::from(exchange.note_encrypted_request([a, b, c], line.len() as u32));
                }
                [b'>', a, b, c, ..] => calls += u8::from(exchange.note_plain_request([a, b, c])),
                _ => answers += u8::from(is_answer(&mut exchange, line.get(1..).unwrap_or(line))),
            }
            (calls, answers) = (calls % 8, answers % 8);
        }
        // Whatever came before, and whatever its body holds, the next reply counts by its status.
        for (status, is_success) in [("503", false), ("200", true), ("429", false)] {
            assert!(exchange.note_plain_request(*b"GET"));
            let head = format!("HTTP/1.1 {status} ");
            let counted = [head.as_bytes(), input].map(|reply| is_answer(&mut exchange, reply));
            assert_eq!(counted, [is_success; 2]);
        }
        (calls, answers)
    });
}
