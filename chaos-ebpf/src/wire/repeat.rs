//! The one loop of the parser.

/// The most turns that `bpf_loop` allows.
pub const MAX_TURNS: u32 = 1 << 23;

/// Calls `body` with 0, 1, … until it returns false, at most `turns` times.
#[cfg(not(target_arch = "bpf"))]
#[inline(always)]
pub fn repeat(turns: u32, body: impl FnMut(u32) -> bool) {
    let _ = (0..turns).all(body);
}

#[cfg(target_arch = "bpf")]
#[inline(always)]
pub fn repeat<F: FnMut(u32) -> bool>(turns: u32, mut body: F) {
    extern "C" fn turn<F: FnMut(u32) -> bool>(index: u32, body: &mut F) -> i64 {
        // The helper goes on after 0 and stops after 1.
        if body(index) { 0 } else { 1 }
    }
    let callback = turn::<F> as *mut core::ffi::c_void;
    // SAFETY: the helper only passes the third argument to the callback, before it returns.
    unsafe { aya_ebpf::helpers::generated::bpf_loop(turns, callback, (&raw mut body).cast(), 0) };
}
