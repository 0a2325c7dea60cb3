//! Builds the automaton for every rule's `sql` (Aho and Corasick's, with each failure link
//! resolved). Case and white space are folded in here, so the kernel only follows `next`.

use super::alloc::collections::VecDeque;
use super::alloc::vec;
use super::alloc::vec::Vec;

use bytemuck::Zeroable;

use crate::wire::sql::is_space;
use crate::wire::{MAX_STATES, State};

pub struct Trie(Vec<State>);

impl Trie {
    pub fn new() -> Self {
        Self(vec![State::zeroed()])
    }

    /// Says whether there was room.
    pub fn insert(&mut self, sql: &str, rule: usize) -> bool {
        let mut bytes: Vec<u8> = sql.bytes().map(fold).collect();
        bytes.dedup_by(|a, b| (*a, *b) == (b' ', b' '));
        let mut at = 0;
        for byte in bytes.into_iter().map(usize::from) {
            if self.0[at].next[byte] == 0 {
                if self.0.len() == MAX_STATES {
                    return false;
                }
                self.0[at].next[byte] = self.0.len() as u16;
                self.0.push(State::zeroed());
            }
            at = self.0[at].next[byte].into();
        }
        self.0[at].found |= 1 << rule;
        true
    }

    pub fn into_automaton(self) -> Vec<State> {
        let mut states = self.0;
        // Breadth first, so that the state of a prefix's longest suffix is finished before it.
        let mut queue = VecDeque::from([(0, 0, false)]);
        while let Some((at, suffix, after_space)) = queue.pop_front() {
            let (children, fallback) = (states[at].next, states[suffix]);
            states[at].found |= fallback.found;
            for byte in 0..=u8::MAX {
                let folded = fold(byte);
                let child = children[usize::from(folded)];
                let otherwise = if at == 0 {
                    0
                } else {
                    fallback.next[usize::from(folded)]
                };
                states[at].next[usize::from(byte)] = match child {
                    0 if after_space && folded == b' ' => at as u16,
                    0 => otherwise,
                    _ => child,
                };
                if child != 0 && byte == folded {
                    queue.push_back((child.into(), otherwise.into(), byte == b' '));
                }
            }
        }
        states
    }
}

fn fold(byte: u8) -> u8 {
    if is_space(byte) {
        b' '
    } else {
        byte.to_ascii_lowercase()
    }
}
