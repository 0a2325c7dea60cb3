//! What dpkg is told of the package: `packaging/debian`, and the fields that depend on the build.

use std::path::Path;
use std::process::Command;
use std::{env, fs};

use anyhow::{Context, Result, ensure};
use object::Object;

use super::tree::Tree;
use crate::process::Run;

const VERSION: &str = env!("CARGO_PKG_VERSION");

pub fn file_name() -> Result<String> {
    Ok(format!("pgchaos_{VERSION}_{}.deb", architecture()?))
}

pub fn write(tree: &Tree, program: &Path) -> Result<()> {
    let usage = tree.command("du").args(["-sk", "--apparent-size"]).read()?;
    let sum_each = ["usr", "-type", "f", "-exec", "md5sum", "{}", "+"];
    let sums = tree.command("find").args(sum_each).read()?;
    tree.copy("packaging/debian", "DEBIAN")?;
    let fields = [
        ("Version", VERSION.to_owned()),
        ("Architecture", architecture()?),
        ("Maintainer", maintainer()),
        ("Installed-Size", usage.trim_end_matches(['.', '\t']).into()),
        ("Depends", libraries(program)?),
    ];
    let mut control = fs::read_to_string(tree.place("DEBIAN/control")?)?;
    control.extend(fields.map(|(name, value)| format!("{name}: {value}\n")));
    tree.write("DEBIAN/control", &control)?;
    tree.write("DEBIAN/md5sums", &(sums + "\n"))
}

/// The package is labelled as the host's, and the host runs the program to print the manual.
pub fn require_hosts_architecture(program: &Path) -> Result<()> {
    let built_for = |path: &Path| -> Result<_> {
        let bytes = fs::read(path)?;
        let file = object::File::parse(&*bytes);
        Ok((file.with_context(|| format!("{} is not a program", path.display()))?).architecture())
    };
    let (its, own) = (built_for(program)?, built_for(&env::current_exe()?)?);
    ensure!(
        its == own,
        "{} is built for {its:?} and this host is {own:?}; make the package on a host of its kind",
        program.display()
    );
    Ok(())
}

fn architecture() -> Result<String> {
    Command::new("dpkg").arg("--print-architecture").read()
}

/// Whoever builds the package, by the variables that Debian's own tools read.
fn maintainer() -> String {
    let name = env::var("DEBFULLNAME").unwrap_or_else(|_| "pgchaos".into());
    let address = env::var("DEBEMAIL").unwrap_or_else(|_| "pgchaos@localhost".into());
    format!("{name} <{address}>")
}

/// The packages of the shared libraries, in the versions that have the program's symbols. The
/// program must be in a tree that has its `DEBIAN`.
fn libraries(program: &Path) -> Result<String> {
    // dpkg-shlibdeps wants to run in a source package.
    let source = Tree::create()?;
    source.write("debian/control", "Source: pgchaos\n")?;
    let printed = source
        .command("dpkg-shlibdeps")
        .arg("-O")
        .arg(program)
        .read()?;
    let libraries = printed.strip_prefix("shlibs:Depends=");
    Ok(libraries.context("dpkg-shlibdeps named no library")?.into())
}
