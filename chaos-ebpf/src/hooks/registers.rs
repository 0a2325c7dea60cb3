//! A probed function's registers, on either architecture.

use aya_ebpf::EbpfContext;

use crate::maps::setting;

/// Their places in x86-64's `pt_regs`, which ptrace(2) has made an ABI. On arm64, `xN` is at `N`.
const R14: usize = 1;
const BX: usize = 5;
const R9: usize = 8;
const R8: usize = 9;
const AX: usize = 10;
const CX: usize = 11;
const DX: usize = 12;
const SI: usize = 13;
const DI: usize = 14;

/// The verifier lets a program read its context only at offsets that stand in the instruction.
macro_rules! register {
    ($registers:expr, $x86_64:expr, $arm64:expr) => {
        match setting!(probes.is_arm64) {
            0 => register!($registers, $x86_64),
            _ => register!($registers, $arm64),
        }
    };
    ($registers:expr, $place:expr) => {{
        let value: u64;
        // SAFETY: it only reads a word of the program's context, whose bounds the verifier checks.
        unsafe {
            core::arch::asm!(
                "{value} = *(u64 *)({context} + {offset})",
                value = lateout(reg) value,
                context = in(reg) $registers.0,
                offset = const 8 * $place,
                options(readonly, nostack),
            );
        }
        value
    }};
}

#[derive(Clone, Copy)]
pub struct Registers(*mut core::ffi::c_void);

impl Registers {
    #[inline(always)]
    pub fn of(context: &impl EbpfContext) -> Self {
        Self(context.as_ptr())
    }

    #[inline(always)]
    pub fn argument<const INDEX: usize>(self) -> u64 {
        register!(self, [DI, SI, DX, CX][INDEX], INDEX)
    }

    /// By Go's internal ABI (src/cmd/compile/abi-internal.md). Also a result, at a return instruction.
    #[inline(always)]
    pub fn go_argument<const INDEX: usize>(self) -> u64 {
        register!(self, [AX, BX, CX, DI, SI, R8, R9][INDEX], INDEX)
    }

    #[inline(always)]
    pub fn goroutine(self) -> u64 {
        register!(self, R14, 28)
    }

    /// Of a Rust function that returns in memory: that address, then its arguments.
    #[inline(always)]
    pub fn rust_argument<const INDEX: usize>(self) -> u64 {
        register!(self, [DI, SI, DX, CX][INDEX], [8, 0, 1, 2][INDEX])
    }

    #[inline(always)]
    pub fn returned(self) -> u64 {
        register!(self, AX, 0)
    }
}
