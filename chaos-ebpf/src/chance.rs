//! Seeded chance that needs no state, so that it gives the same answer on any CPU in any order.

use bytemuck::{Pod, Zeroable};

/// A probability, in parts of 2^32.
#[repr(transparent)]
#[derive(Clone, Copy, Debug, PartialEq, Eq, Pod, Zeroable)]
pub struct Chance(u64);

impl Chance {
    pub const CERTAIN: Self = Self(1 << 32);

    /// From a fraction between 0 and 1.
    #[cfg(not(target_arch = "bpf"))]
    pub fn of(fraction: f64) -> Self {
        Self((fraction * Self::CERTAIN.0 as f64) as u64)
    }

    /// Whether draw number `draw` from `seed` comes up.
    #[inline(always)]
    pub fn comes_up(self, seed: u64, draw: u64) -> bool {
        mix(seed, draw) >> 32 < self.0
    }
}

/// A well-spread value for each pair: SplitMix64's output at position `index`.
#[inline(always)]
pub fn mix(seed: u64, index: u64) -> u64 {
    let mut bits = seed.wrapping_add(index.wrapping_add(1).wrapping_mul(0x9e37_79b9_7f4a_7c15));
    bits = (bits ^ (bits >> 30)).wrapping_mul(0xbf58_476d_1ce4_e5b9);
    bits = (bits ^ (bits >> 27)).wrapping_mul(0x94d0_49bb_1331_11eb);
    bits ^ (bits >> 31)
}
