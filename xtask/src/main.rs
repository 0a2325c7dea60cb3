//! The project's chores, run as `cargo xtask TASK`.

mod bench;
mod build_and_run;
mod clients;
mod conda;
mod cross;
mod deb;
mod drivers;
mod ebpf;
mod failovers;
mod go;
mod image;
mod links;
mod lint;
mod paths;
mod process;
mod product;
mod programs;
mod queues;
mod root;
mod setup;
mod soak;
mod stages;
mod test;
mod try_install;
mod vm;

use std::ffi::OsString;
use std::process::ExitCode;

use anyhow::Result;

const USAGE: &str = "\
usage: cargo xtask TASK

  build-and-run [ARGS…]   build pgchaos and run it with ARGS, or else its demo
  test [--all] [FILTER]   run the unit and end-to-end tests; with --all, leave none out for want of micromamba
  bench [NAME…]           run the quick benchmarks, or the named ones, on a release build
  soak [--cycles N] [--seed N] [--lanes N]
                          kill pgchaos at random moments, and look for what it leaves behind
  lint                    run the formatters and linters, and check the docs' links
  build-ebpf [--check]    compile the eBPF object, or compare it with the committed one
  vm [--kernel 6.1|6.12] [--arch arm64] [--suite NAME] [--short] [--timeout SECONDS]
     [FILTER | -- COMMAND…]
                          run the guest tests, or a command, on Debian's kernels in QEMU
  deb [--binary PATH]     make a Debian package of a release build, or of that program
  image [--binary PATH]   make a container image of the same, as an archive
  try-install             install from git and from the crates with stable Rust, and run the demo

Each task installs what it lacks. See docs/development.md.";

/// These two are pgchaos's own, so that a failed build is never taken for a verdict.
const BAD_INPUT: u8 = 2;
const HOST_FAILED: u8 = 5;

fn main() -> ExitCode {
    let mut args = std::env::args_os().skip(1);
    let task = args.next().unwrap_or_default();
    let outcome = if ebpf::rustc_wrapper::is_called() {
        ebpf::rustc_wrapper::run()
    } else {
        dispatch(&task.to_string_lossy(), &args.collect::<Vec<_>>())
    };
    outcome.unwrap_or_else(|error| {
        eprintln!("xtask: {error:#}");
        HOST_FAILED.into()
    })
}

fn dispatch(task: &str, args: &[OsString]) -> Result<ExitCode> {
    match (task, args) {
        ("build-and-run", _) => return build_and_run::run(args),
        ("help" | "--help" | "-h", _) => println!("{USAGE}"),
        (_, [flag]) if flag == "--help" || flag == "-h" => println!("{USAGE}"),
        ("test", _) => return test::run(args),
        ("bench", _) => return bench::run(args),
        ("soak", _) => return soak::run(args),
        ("lint", []) => lint::run()?,
        ("build-ebpf", []) => ebpf::build()?,
        ("build-ebpf", [flag]) if flag == "--check" => ebpf::check()?,
        ("deb", []) => deb::run(None)?,
        ("deb", [flag, binary]) if flag == "--binary" => deb::run(Some(binary.as_ref()))?,
        ("image", []) => image::run(None)?,
        ("image", [flag, binary]) if flag == "--binary" => image::run(Some(binary.as_ref()))?,
        ("try-install", []) => try_install::run()?,
        ("vm", _) => match vm::Options::parse(args) {
            Ok(options) => return vm::run(&options),
            Err(error) => return Ok(misuse(&error.to_string())),
        },
        (test::RUNNER_TASK, _) => return test::start_binary(args),
        (root::RESTORE_TASK, _) => return root::restore_environment(args),
        _ => return Ok(misuse("no such task or flag")),
    }
    Ok(ExitCode::SUCCESS)
}

fn misuse(cause: &str) -> ExitCode {
    eprintln!("xtask: {cause}\n\n{USAGE}");
    BAD_INPUT.into()
}
