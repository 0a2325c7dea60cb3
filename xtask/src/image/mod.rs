//! `cargo xtask image`: a container image of pgchaos. It is made of this host's files, so it takes
//! no engine and no base image.

pub mod archive;

use std::fs;
use std::os::unix::fs::symlink;
use std::path::Path;
use std::process::Command;

use anyhow::{Context, Result, ensure};

use crate::deb::licences;
use crate::deb::tree::Tree;
use crate::process::Run;
use crate::setup::{self, needs};
use crate::{paths, product};

/// As packaging/kubernetes/pgchaos.yaml has it. No registry is asked for a name under `localhost`.
const NAME: &str = concat!("localhost/pgchaos:", env!("CARGO_PKG_VERSION"));
const PROGRAM: &str = "/usr/bin/pgchaos";

/// Where Debian keeps the licences of the other programs in the image.
const NOTICES: [&str; 4] = [
    "/usr/share/common-licenses",
    "/usr/share/doc/libc6/copyright",
    "/usr/share/doc/libgcc-s1/copyright",
    "/usr/share/doc/busybox-static/copyright",
];

/// Packs `binary`, or else a release build, and prints the archive's path.
pub fn run(binary: Option<&Path>) -> Result<()> {
    let archive = paths::target()?.join("pgchaos-image.tar");
    match binary {
        Some(binary) => build(binary, &archive)?,
        None => build(product::build(&["--release"])?.path("pgchaos")?, &archive)?,
    }
    println!("{}", archive.display());
    Ok(())
}

pub fn build(binary: &Path, archive: &Path) -> Result<()> {
    ensure!(binary.is_file(), "there is no program {}", binary.display());
    let tree = with_busybox()?;
    let program = tree.place(&PROGRAM[1..])?;
    let mut strip = Command::new("strip");
    strip.arg("-o").args([&program, binary]).run()?;
    let libraries = Command::new("ldd").arg(&program).read()?;
    ensure!(
        !libraries.contains("not found"),
        "a library is missing:\n{libraries}"
    );
    let libraries = (libraries.split_whitespace()).filter(|word| word.starts_with('/'));
    let notices = NOTICES.into_iter().filter(|it| Path::new(it).exists());
    for file in libraries.chain(notices) {
        tree.copy(file, &file[1..])?;
    }
    tree.write("usr/share/doc/pgchaos/copyright", &licences::own()?)?;
    let of_crates = licences::of_crates()?;
    tree.write("usr/share/doc/pgchaos/copyright-of-crates", &of_crates)?;
    tree.write("etc/passwd", "root:x:0:0:root:/tmp:/bin/sh\n")?;
    tree.write("etc/group", "root:x:0:\n")?;
    archive::pack(&tree, NAME, PROGRAM, archive)
}

/// A shell and its tools, which `kubectl cp` and an experiment's commands need.
pub fn with_busybox() -> Result<Tree> {
    setup::ensure(needs::IMAGE)?;
    let busybox = setup::static_busybox().context("there is no static busybox")?;
    let tree = Tree::create()?;
    fs::copy(&busybox, tree.place("bin/busybox")?)?;
    let applets = Command::new(busybox).arg("--list").read()?;
    for applet in applets.lines().filter(|it| *it != "busybox") {
        symlink("busybox", tree.place(&format!("bin/{applet}"))?)?;
    }
    for folder in ["tmp", "run"] {
        fs::create_dir(tree.place(folder)?)?;
    }
    Ok(tree)
}

#[test]
fn the_daemon_set_names_this_image() {
    let manifest = include_str!("../../../packaging/kubernetes/pgchaos.yaml");
    assert!(manifest.contains(&format!("image: {NAME}\n")));
}
