//! Refuses to embed an object that was compiled from other sources than these.

#[cfg(feature = "object")]
mod source_digest;

fn main() -> std::io::Result<()> {
    println!("cargo::rerun-if-changed=build.rs");

    #[cfg(feature = "object")]
    {
        println!("cargo::rerun-if-changed=src");
        println!("cargo::rerun-if-changed={}", source_digest::FILE);
        if !source_digest::is_current(&std::env::current_dir()?)? {
            println!(
                "cargo::error=the eBPF sources changed since object/pgchaos.bpf.o was compiled; \
                 run `cargo xtask build-ebpf`"
            );
        }
    }
    Ok(())
}
