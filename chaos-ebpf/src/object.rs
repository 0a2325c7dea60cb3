//! The compiled programs, committed so that installing pgchaos needs only stable Rust.

/// An ELF parser reads the file's 64-bit headers in place.
#[repr(C, align(8))]
struct Aligned<Bytes: ?Sized>(Bytes);

static ALIGNED: &Aligned<[u8]> = &Aligned(*include_bytes!("../object/pgchaos.bpf.o"));

/// The ELF object that `cargo xtask build-ebpf` made from this crate's `hooks` binary.
pub static OBJECT: &[u8] = &ALIGNED.0;
