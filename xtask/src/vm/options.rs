//! The command line of `cargo xtask vm`.

use std::ffi::OsString;
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};

use super::arch::Arch;
use super::kernel::Series;
use super::suites::Suite;

pub struct Options {
    pub arch: Arch,
    pub kernels: Vec<&'static Series>,
    /// The one suite to run, or whose guest a command gets.
    pub suite: Option<&'static Suite>,
    /// Boots the first kernel only, without systemd, and leaves to the host what hardly depends on the kernel.
    pub short: bool,
    /// In place of each suite's own.
    pub time_limit: Option<Duration>,
    pub work: Work,
}

#[derive(Debug, PartialEq)]
pub enum Work {
    Tests { filter: Option<OsString> },
    Command(Vec<OsString>),
}

impl Options {
    pub fn parse(args: &[OsString]) -> Result<Self> {
        let mut options = Self {
            arch: Arch::Amd64,
            kernels: Vec::new(),
            suite: None,
            short: false,
            time_limit: None,
            work: Work::Tests { filter: None },
        };
        let (mut kernel, mut suite) = (None, None);
        let mut args = args.iter();
        while let Some(arg) = args.next() {
            let text = arg.to_string_lossy();
            let (flag, attached) = match text.split_once('=') {
                Some((flag, value)) => (flag, Some(value)),
                None => (&*text, None),
            };
            let mut value = || {
                (attached.or_else(|| args.next()?.to_str()))
                    .with_context(|| format!("{flag} needs a value"))
            };
            match flag {
                "--arch" => options.arch = Arch::named(value()?)?,
                "--kernel" => kernel = Some(value()?.to_owned()),
                "--suite" => suite = Some(value()?.to_owned()),
                "--systemd" => suite = Some("systemd".into()),
                "--short" => options.short = true,
                "--timeout" => {
                    let seconds = value()?.parse().context("--timeout takes whole seconds")?;
                    options.time_limit = Some(Duration::from_secs(seconds));
                }
                _ if flag != "--" && flag.starts_with('-') => bail!("vm has no flag {flag}"),
                _ if options.work != (Work::Tests { filter: None }) => {
                    bail!("vm takes one filter or one command")
                }
                "--" => {
                    let command: Vec<_> = args.by_ref().cloned().collect();
                    ensure!(!command.is_empty(), "a command must follow `--`");
                    options.work = Work::Command(command);
                }
                _ => {
                    options.work = Work::Tests {
                        filter: Some(arg.clone()),
                    }
                }
            }
        }
        options.kernels = match kernel {
            Some(name) => vec![Series::named(options.arch, &name)?],
            None => Series::of(options.arch).collect(),
        };
        if let Some(name) = suite {
            options.suite = Some(Suite::named(options.arch, &name)?);
        }
        if options.short {
            options.kernels.truncate(1);
        }
        Ok(options)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parse(line: &str) -> Result<Options> {
        Options::parse(&line.split(' ').map(OsString::from).collect::<Vec<_>>())
    }

    #[test]
    fn flags_after_the_dashes_belong_to_the_command() {
        let options = parse("--kernel=6.12 -- ls --systemd").unwrap();
        assert_eq!(options.kernels[0].name, "6.12");
        assert!(options.suite.is_none());
        assert_eq!(
            options.work,
            Work::Command(vec!["ls".into(), "--systemd".into()])
        );
    }

    #[test]
    fn the_kernel_is_the_architectures_whichever_flag_comes_first() {
        let options = parse("--kernel 6.12 --arch arm64").unwrap();
        let kernels = options.kernels.iter().map(|it| (it.name, it.arch));
        assert_eq!(Vec::from_iter(kernels), [("6.12", Arch::Arm64)]);
    }

    #[test]
    fn mistakes_are_refused() {
        for line in [
            "--kernel 5.4",
            "--kernel",
            "--",
            "a b",
            "a -- ls",
            "--kvm",
            "--suite x",
            "--arch riscv64",
            "--arch arm64 --systemd",
        ] {
            assert!(parse(line).is_err(), "{line}");
        }
    }
}
