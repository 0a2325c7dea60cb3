//! Fuzzes the Postgres framing. From the repository's root:
//!
//! ```sh
//! cargo +nightly fuzz run wire -- -dict=fuzz/wire.dict
//! ```
#![no_main]

#[path = "../../chaos-ebpf/tests/wire/arbitrary.rs"]
mod arbitrary;
#[path = "../../chaos-ebpf/tests/wire/connection.rs"]
mod connection;

libfuzzer_sys::fuzz_target!(|input: &[u8]| arbitrary::check(input));
