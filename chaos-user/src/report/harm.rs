//! Which finding to tell of first.

/// Wrong data and repeated calls, then work that cannot go on. The other kinds come after these.
const BY_HARM: [&str; 13] = [
    "duplicate-write",
    "repeated-call",
    "missing-write",
    "diverged-data",
    "duplicate-execution",
    "lost-write",
    "broken-invariant",
    "broken-correlation",
    "failed-test",
    "cannot-resume",
    "stuck-task",
    "hung-agent",
    "orphaned-lock",
];

/// Of a kind of finding. The most harmful has rank 0.
pub fn harm_rank(kind: &str) -> usize {
    let rank = BY_HARM.iter().position(|&it| it == kind);
    rank.unwrap_or(BY_HARM.len())
}
