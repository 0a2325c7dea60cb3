//! `cargo xtask deb`: a Debian package, for the release and architecture of this host.

mod control;
pub mod licences;
pub mod tree;

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result};

use self::tree::Tree;
use crate::process::Run;
use crate::setup::{self, needs};
use crate::{paths, product};

const PROGRAM: &str = "usr/bin/pgchaos";
const DOCUMENTS: &str = "usr/share/doc/pgchaos";

/// What pgchaos prints, and where it goes.
const PRINTED: [(&[&str], &str); 4] = [
    (
        &["completions", "bash"],
        "usr/share/bash-completion/completions/pgchaos",
    ),
    (
        &["completions", "zsh"],
        "usr/share/zsh/vendor-completions/_pgchaos",
    ),
    (
        &["completions", "fish"],
        "usr/share/fish/vendor_completions.d/pgchaos.fish",
    ),
    (&["schema"], "usr/share/pgchaos/experiment.schema.json"),
];

/// What the workspace holds, and where it goes.
const COPIED: [(&str, &str); 5] = [
    (
        "packaging/pgchaos.service",
        "usr/lib/systemd/system/pgchaos.service",
    ),
    ("packaging/default", "etc/default/pgchaos"),
    ("README.md", "usr/share/doc/pgchaos/README.md"),
    ("docs", "usr/share/doc/pgchaos/docs"),
    ("experiments", "usr/share/doc/pgchaos/experiments"),
];

/// Packs `binary`, or else a release build, and prints the package's path.
pub fn run(binary: Option<&Path>) -> Result<()> {
    setup::ensure(needs::DEB)?;
    let tree = match binary {
        Some(binary) => assemble(binary)?,
        None => assemble(product::build(&["--release"])?.path("pgchaos")?)?,
    };
    let folder = paths::target()?.join("debian");
    fs::create_dir_all(&folder)?;
    let package = folder.join(control::file_name()?);
    pack(&tree, "xz", &package)?;
    println!("{}", package.display());
    Ok(())
}

/// Leaves `pgchaos.deb` beside `binary`, uncompressed, as an emulated guest is slow to unpack it.
pub fn build_for_guest(binary: &Path) -> Result<()> {
    setup::ensure(needs::DEB)?;
    pack(&assemble(binary)?, "none", &binary.with_extension("deb"))
}

fn assemble(binary: &Path) -> Result<Tree> {
    let binary: PathBuf = (binary.canonicalize())
        .with_context(|| format!("there is no program {}", binary.display()))?;
    control::require_hosts_architecture(&binary)?;
    let tree = Tree::create()?;
    let program = tree.place(PROGRAM)?;
    Command::new("strip")
        .args(["--remove-section=.comment", "-o"])
        .args([&program, &binary])
        .run()?;
    for (arguments, to) in PRINTED {
        tree.write(to, &(Command::new(&program).args(arguments).read()? + "\n"))?;
    }
    for (from, to) in COPIED {
        tree.copy(from, to)?;
    }
    let pages = tree.place("usr/share/man/man1")?;
    Command::new(&program)
        .args(["man", "--out"])
        .arg(&pages)
        .run()?;
    Command::new("gzip")
        .args(["--best", "--no-name", "--recursive"])
        .arg(&pages)
        .run()?;
    tree.write(&format!("{DOCUMENTS}/copyright"), &licences::own()?)?;
    tree.write(
        &format!("{DOCUMENTS}/copyright-of-crates"),
        &licences::of_crates()?,
    )?;
    fs::create_dir(tree.place("etc/pgchaos/experiments")?)?;
    control::write(&tree, &program)?;
    Ok(tree)
}

fn pack(tree: &Tree, compression: &str, package: &Path) -> Result<()> {
    // Whatever the umask was.
    Command::new("chmod")
        .args(["-R", "u=rwX,go=rX"])
        .arg(tree.root())
        .run()?;
    Command::new("dpkg-deb")
        .args(["--root-owner-group", &format!("-Z{compression}"), "--build"])
        .args([tree.root(), package])
        .read()
        .map(drop)
}
