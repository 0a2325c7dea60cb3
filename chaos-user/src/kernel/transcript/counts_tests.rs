//! The recorder's counts against those of the kernel's parser, which `skip` goes by.

use bytemuck::Zeroable;
use chaos_ebpf::wire::{Matcher, MemoryStore, Pattern, Session, UprobeSite, When, compile};
use chaos_ebpf::{Directions, Excerpt};

use super::conversation::Conversation;
use super::recorder::Recorder;

type Write = (Directions, Vec<u8>);

/// The moments, each with its `min_rows`, in the order of [`assert_agreement`]'s counts.
const MOMENTS: [(When, Option<u64>); 6] = [
    (When::BeforeStatement, None),
    (When::AfterStatement, None),
    (When::AfterStatement, Some(1)),
    (When::BeforeCommit, None),
    (When::AfterCommit, None),
    (When::AfterCommit, Some(1)),
];

fn counted_by_the_kernel(writes: &[Write], statement: &str) -> [u64; 6] {
    let matchers = MOMENTS.map(|(when, min_rows)| Matcher {
        when: Some(when),
        pattern: Some(Pattern::Statement(statement)),
        min_rows,
    });
    let compiled = compile(&matchers).unwrap();
    let (tables, store) = (compiled.tables, MemoryStore::new(compiled));
    let mut session = Session::zeroed();
    session.start_at_handshake();
    for (direction, bytes) in writes {
        let len = bytes.len() as u32;
        session.read_plaintext(*direction, &bytes[..], len, UprobeSite::Agent, &store);
    }
    std::array::from_fn(|rule| session.take_trips(rule as u32, &tables).into())
}

/// Gives the counts of each statement that ran.
fn assert_agreement(name: &str, writes: &[Write]) -> Vec<[u64; 6]> {
    let (mut conversation, mut recorder) = (Conversation::default(), Recorder::new(true));
    for (direction, bytes) in writes {
        let excerpt = Excerpt {
            at: 0,
            len: bytes.len() as u32,
            captured: bytes.len() as u32,
            direction: *direction,
            site: chaos_ebpf::UprobeSite::AGENT,
            ..Excerpt::zeroed()
        };
        conversation.hear(&excerpt, bytes, &mut recorder);
    }
    let agreed = recorder.heard.statements.iter().map(|it| {
        let counts = [
            it.sent,
            it.runs,
            it.runs - it.empty_runs,
            it.commits_sent,
            it.commits,
            it.commits - it.empty_commits,
        ];
        let mut expected = counted_by_the_kernel(writes, &it.text);
        // A tag without a number, as DDL has, is not empty, and `min_rows` never matches it.
        if expected[2] == 0 && it.empty_runs == 0 {
            (expected[2], expected[5]) = (expected[1], expected[4]);
        }
        assert_eq!(counts, expected, "{name}: {}", it.text);
        counts
    });
    agreed.collect()
}

#[test]
fn the_counts_of_real_drivers_statements_are_those_of_a_trigger() {
    let folder = concat!(
        env!("CARGO_MANIFEST_DIR"),
        "/../chaos-ebpf/tests/wire/captures"
    );
    let mut statements = 0;
    for path in std::fs::read_dir(folder).unwrap() {
        let path = path.unwrap().path();
        let write = |line: &str| {
            let mut parts = line[2..].split('\\');
            let mut bytes = parts.next().unwrap().as_bytes().to_vec();
            for part in parts {
                bytes.push(u8::from_str_radix(&part[..2], 16).unwrap());
                bytes.extend(part[2..].bytes());
            }
            match line.starts_with('>') {
                true => (Directions::REQUEST, bytes),
                false => (Directions::REPLY, bytes),
            }
        };
        if !path.ends_with("tls.txt") {
            let text = std::fs::read_to_string(&path).unwrap();
            let writes: Vec<_> = text.lines().skip(1).map(write).collect();
            statements += assert_agreement(&path.to_string_lossy(), &writes).len();
        }
    }
    assert!(statements > 30, "{statements}");
}

/// Writes are parted by ` / `, and messages by `,`. `X` stands for Parse, Bind and Execute.
fn script(text: &str) -> Vec<Write> {
    let frame = |kind: &str, body: &str| {
        let length = (body.len() as u32 + 4).to_be_bytes();
        [kind.as_bytes(), &length, body.as_bytes()].concat()
    };
    let write = |write: &str| {
        let is_request = write.starts_with('>');
        let messages = write[1..].split(',').map(|it| match it.split_at(1) {
            ("X", sql) => [
                frame("P", &format!("\0{sql}\0\0\0")),
                frame("B", "\0\0\0\0\0\0\0\0"),
                frame("E", "\0\0\0\0\0"),
            ]
            .concat(),
            (kind @ ("Z" | "S" | "H"), body) => frame(kind, body),
            (kind, body) => frame(kind, &format!("{body}\0")),
        });
        match is_request {
            true => (Directions::REQUEST, messages.flatten().collect()),
            false => (Directions::REPLY, messages.flatten().collect()),
        }
    };
    let startup = b"\0\0\0\x10\0\x03\0\0user\0a\0\0".to_vec();
    let rest = ["<ZI"].into_iter().chain(text.split(" / ")).map(write);
    [(Directions::REQUEST, startup)]
        .into_iter()
        .chain(rest)
        .collect()
}

#[test]
fn failures_rollbacks_and_pipelines_are_counted_as_a_trigger_counts_them() {
    const ONCE: &str = ">Qdelete from t / <CDELETE 1,ZI";
    let cases = [
        // A failure before the first success, and a run that finds no row.
        (">Qdelete from t / <Ex,ZI", [2, 1, 1, 2, 1, 1]),
        (">Xdelete from t,S / <CDELETE 0,ZI", [2, 2, 1, 2, 2, 1]),
        (
            ">Qbegin;delete from t;rollback;select 1 / <CBEGIN,CDELETE 1,CROLLBACK,CSELECT 1,ZI",
            [2, 2, 2, 1, 1, 1],
        ),
        (
            ">Qbegin;delete from t / <CBEGIN,Ex,ZE / >Qcommit / <CROLLBACK,ZI",
            [2, 1, 1, 1, 1, 1],
        ),
        (
            ">Qbegin;savepoint a;delete from t / <CBEGIN,CSAVEPOINT,Ex,ZE / \
             >Qrollback to a / <CROLLBACK,ZT / >Qcommit / <CCOMMIT,ZI",
            [2, 1, 1, 2, 1, 1],
        ),
        // A deferred constraint fails the commit.
        (
            ">Qbegin;delete from t / <CBEGIN,CDELETE 1,ZT / >Qcommit / <Ex,ZI",
            [2, 2, 2, 2, 1, 1],
        ),
        (
            ">Qdelete from t;select 1/0;delete from t / <CDELETE 1,Ex,ZI",
            [3, 2, 2, 2, 1, 1],
        ),
        (
            ">Xdelete from t,Xdelete from t,S,Xdelete from t,S / \
             <CDELETE 0,CDELETE 1,ZI,CDELETE 0,ZI",
            [4, 4, 2, 3, 3, 2],
        ),
        (
            ">Xdelete from t,H / <Ex / >Xdelete from t,S / <ZI",
            [3, 1, 1, 1, 1, 1],
        ),
    ];
    for (case, expected) in cases {
        let counts = assert_agreement(case, &script(&format!("{case} / {ONCE}")));
        assert_eq!(counts[0], expected, "{case}");
    }
}

#[test]
fn ddl_and_the_writes_beside_it_are_counted_as_a_trigger_counts_them() {
    let cases: [(_, &[_]); 3] = [
        (
            ">Qcreate table t () / <CCREATE TABLE,ZI / >Qcreate table t () / <Ex,ZI",
            &[[2, 1, 1, 2, 1, 1]],
        ),
        (
            ">Qalter table t add a int;update t set a = 1;do $$ begin end; $$ / \
             <CALTER TABLE,CUPDATE 3,CDO,ZI",
            &[[1; 6]; 3],
        ),
        (
            ">Qbegin / <CBEGIN,ZT / >Xdrop table t,S / <CDROP TABLE,ZT / \
             >Qdelete from u;delete from u / <CDELETE 1,CDELETE 1,ZT / >Qcommit / <CCOMMIT,ZI",
            &[[1; 6], [2, 2, 2, 1, 1, 1]],
        ),
    ];
    for (case, expected) in cases {
        assert_eq!(assert_agreement(case, &script(case)), expected, "{case}");
    }
}

#[test]
fn lists_of_any_length_are_counted_as_one_statement() {
    let case = ">Qdelete from t where a in (1) / <CDELETE 1,ZI / \
                >Xdelete from t where a in (2 + $1),S / <CDELETE 0,ZI";
    assert_eq!(assert_agreement(case, &script(case)), [[2, 2, 1, 2, 2, 1]]);
}
