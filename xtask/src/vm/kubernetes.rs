//! The programs and images of a Kubernetes node, for tests/tests/guest_kubernetes.

use std::fs;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};

use anyhow::Result;

use super::debian;
use super::job::Additions;
use crate::process::Run;
use crate::setup::{self, needs};
use crate::{conda, image, paths};

const VERSION: &str = "1.34";

pub fn fetch() -> Result<Additions> {
    setup::ensure(needs::KUBERNETES)?;
    let (kubernetes, runtime) = (kubernetes()?, runtime()?);
    let images = paths::target()?.join("debug/images");
    fs::create_dir_all(&images)?;
    let pgchaos = paths::target()?.join("debug/pgchaos");
    image::build(&pgchaos, &images.join("pgchaos.tar"))?;
    build_test_image(&images.join("test.tar"))?;
    Ok(Additions {
        search_path: vec![kubernetes.join("bin"), runtime.join("usr/bin")],
        variables: vec![
            (
                "PGCHAOS_TEST_CNI".into(),
                runtime.join("usr/lib/cni").into(),
            ),
            ("PGCHAOS_TEST_IMAGES".into(), images.into()),
        ],
        ..Additions::default()
    })
}

fn kubernetes() -> Result<PathBuf> {
    paths::cached(&format!("kubernetes-{VERSION}"), |prefix| {
        let [node, server, client] =
            ["node", "server", "client"].map(|it| format!("kubernetes-{it}={VERSION}"));
        conda::create(
            prefix,
            &[&node, &server, &client, "etcd"],
            "for a guest to run",
        )
    })
}

/// Unpacked, since installing containerd would start it on the host.
fn runtime() -> Result<PathBuf> {
    paths::cached("containerd-and-cni", |root| {
        eprintln!(
            "xtask: unpacking containerd into {} for a guest to run",
            root.display()
        );
        let packages = ["containerd", "containernetworking-plugins"];
        debian::unpack(&packages.map(String::from), root)
    })
}

/// Of the sandboxes and of the tests' pods, which get their programs by mounting the guest's /usr.
fn build_test_image(archive: &Path) -> Result<()> {
    let tree = image::with_busybox()?;
    for folder in ["lib", "lib64"] {
        symlink(format!("usr/{folder}"), tree.place(folder)?)?;
    }
    tree.write(
        "pause.c",
        "int pause(void); int main(void) { for (;;) pause(); }",
    )?;
    (tree
        .command("cc")
        .args(["-static", "-o", "pause", "pause.c"]))
    .run()?;
    image::archive::pack(&tree, "localhost/test:1", "/pause", archive)
}
