//! A hint that keeps the instructions of an ordinary packet together. Between two packets they leave
//! the processor's caches, so each line of them and each jump costs more than its work does.

/// Gives the condition, which is false for an ordinary packet.
#[inline(always)]
pub fn rarely(condition: bool) -> bool {
    if condition {
        core::hint::cold_path();
    }
    condition
}

#[inline(always)]
pub fn mostly(condition: bool) -> bool {
    !rarely(!condition)
}
